"""Matches the items of two versions of a list, and orders the items of a merged list."""

from collections import Counter, deque

from kubectl_safeapply.kube.paths import Json, as_map
from kubectl_safeapply.kube.schemas import ItemKey, Schema

# An item's merge key, and how many earlier items have that key. The count tells duplicates apart.
Slot = tuple[ItemKey, int]

_BY_NAME = Schema({"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"]})


def by_slot(items: list[Json], schema: Schema) -> dict[Slot, Json]:
    seen: Counter[ItemKey] = Counter()
    slots = {}
    for item in items:
        key = schema.key_of(item)
        slots[key, seen[key]] = item
        seen[key] += 1
    return slots


def counterparts(items: list[Json], others: list[Json], schema: Schema) -> list[int | None]:
    """Returns each item's index in `others`, or None. Matches on merge key, name or position."""
    if schema.list_keys is None:
        if not all("name" in as_map(item) for item in items):
            return [index if index < len(others) else None for index in range(len(items))]
        schema = _BY_NAME
    positions = {slot: index for index, slot in enumerate(by_slot(others, schema))}
    return [positions.get(slot) for slot in by_slot(items, schema)]


def twins(items: list[Json], others: list[Json], schema: Schema) -> list[Json]:
    """Returns, for each item, the matching item of `others`, or None."""
    return [None if at is None else others[at] for at in counterparts(items, others, schema)]


def interleave(ours: list[Slot], others: list[Slot], live: list[Slot]) -> list[Slot]:
    """Returns the order of a merged list, as kubectl would have it.

    `ours` are the manifest's items, and keep their order. `others` are other writers' items. Each
    of those stays ahead of the items that it precedes in `live`.
    """
    position = {slot: index for index, slot in enumerate(live)}
    waiting = deque(others)
    order = []
    for slot in ours:
        while waiting and position[waiting[0]] < position.get(slot, -1):
            order.append(waiting.popleft())
        order.append(slot)
    return [*order, *waiting]
