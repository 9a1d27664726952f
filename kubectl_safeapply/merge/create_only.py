"""The `create-only` annotation: its fields are set if absent, and then left to other writers."""

from kubectl_safeapply.kube.annotations import CREATE_ONLY
from kubectl_safeapply.kube.paths import Json, Object
from kubectl_safeapply.kube.pointers import Matcher, Pointer, annotated_pointers
from kubectl_safeapply.kube.schemas import Schema
from kubectl_safeapply.merge.lists import twins
from kubectl_safeapply.merge.special_fields import ACCOUNT_FIELDS


def create_only_pointers(obj: Object) -> list[Pointer]:
    """Parses `create-only`. A pointer to either service account field covers both fields."""
    pointers = annotated_pointers(obj, CREATE_ONLY)
    accounts = [pointer[:-1] for pointer in pointers if pointer[-1] in ACCOUNT_FIELDS]
    return pointers + [(*pod, field) for pod in accounts for field in ACCOUNT_FIELDS]


def with_live_values(desired: Json, live: Json, pointers: list[Pointer], schema: Schema) -> Json:
    return _pinned(desired, live, Matcher(pointers), schema)


def _pinned(desired: Json, live: Json, matcher: Matcher, schema: Schema) -> Json:
    if live is None or not (matcher.ended or matcher.onward):
        return desired
    if matcher.ended:
        return live
    if isinstance(live, dict) and isinstance(desired, dict | None):
        pinned = dict(desired or {})
        for key, value in live.items():
            kept = _pinned(pinned.get(key), value, matcher.into(key, value), schema.field(key))
            if kept is not None:
                pinned[key] = kept
        return pinned or desired
    if isinstance(live, list) and isinstance(desired, list):
        present = twins(desired, live, schema)
        return [
            _pinned(item, present[index], matcher.into(index, item), schema.item)
            for index, item in enumerate(desired)
        ]
    return desired
