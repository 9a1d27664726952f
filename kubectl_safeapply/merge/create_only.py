"""Fields that are set when absent and then left to other writers."""

from kubectl_safeapply.merge.built_in_kinds import ACCOUNT_FIELDS
from kubectl_safeapply.merge.lists import counterparts
from kubectl_safeapply.merge.pointers import Branches, Pointer, annotated_pointers
from kubectl_safeapply.merge.schema import Schema
from kubectl_safeapply.objects import Json, Object

CREATE_ONLY = "kubectl-safeapply/create-only"


def create_only_pointers(obj: Object) -> list[Pointer]:
    pointers = annotated_pointers(obj, CREATE_ONLY)
    accounts = [pointer[:-1] for pointer in pointers if pointer[-1] in ACCOUNT_FIELDS]
    return pointers + [(*pod, field) for pod in accounts for field in ACCOUNT_FIELDS]


def with_live_values(desired: Json, live: Json, pointers: list[Pointer], schema: Schema) -> Json:
    """The manifest, with the live value wherever a pointer matches one."""
    if live is None or not pointers:
        return desired
    if () in pointers:
        return live
    branches = Branches(pointers)
    if isinstance(live, dict) and isinstance(desired, dict | None):
        pinned = dict(desired or {})
        for key, value in live.items():
            kept = with_live_values(
                pinned.get(key), value, branches.below(key, value), schema.field(key)
            )
            if kept is not None:
                pinned[key] = kept
        return pinned or desired
    if isinstance(live, list) and isinstance(desired, list):
        present = [None if at is None else live[at] for at in counterparts(desired, live, schema)]
        return [
            with_live_values(item, present[index], branches.below(index, item), schema.item)
            for index, item in enumerate(desired)
        ]
    return desired
