"""Fields that are set when absent and then left to other writers."""

from kubectl_safeapply.merge.lists import by_slot
from kubectl_safeapply.merge.pointers import Pointer, annotated_pointers, below
from kubectl_safeapply.merge.schema import Schema
from kubectl_safeapply.objects import Json, Object, as_map

CREATE_ONLY = "kubectl-safeapply/create-only"

_BY_NAME = Schema({"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"]})


def create_only_pointers(obj: Object) -> list[Pointer]:
    return annotated_pointers(obj, CREATE_ONLY)


def with_live_values(desired: Json, live: Json, pointers: list[Pointer], schema: Schema) -> Json:
    """The manifest, with the live value wherever a pointer matches one."""
    if live is None or not pointers:
        return desired
    if () in pointers:
        return live
    if isinstance(live, dict) and isinstance(desired, dict | None):
        pinned = dict(desired or {})
        for key, value in live.items():
            kept = with_live_values(
                pinned.get(key), value, below(pointers, key, value), schema.field(key)
            )
            if kept is not None:
                pinned[key] = kept
        return pinned or desired
    if isinstance(live, list) and isinstance(desired, list):
        pairs = enumerate(zip(desired, counterparts(desired, live, schema), strict=True))
        return [
            with_live_values(item, other, below(pointers, index, item), schema.item)
            for index, (item, other) in pairs
        ]
    return desired


def counterparts(items: list[Json], others: list[Json], schema: Schema) -> list[Json]:
    """For each item, the same one in another list, or None: by key, by name, or by position."""
    if schema.list_keys is None:
        if not all("name" in as_map(item) for item in items):
            return (others + [None] * len(items))[: len(items)]
        schema = _BY_NAME
    slots = by_slot(others, schema)
    return [slots.get(slot) for slot in by_slot(items, schema)]
