"""Pairing and ordering the items of keyed lists."""

from collections import Counter, deque

from kubectl_safeapply.merge.schema import ItemKey, Schema
from kubectl_safeapply.objects import Json

# A key, and how many earlier items share it: duplicates pair up in their order.
Slot = tuple[ItemKey, int]


def by_slot(items: list[Json], schema: Schema) -> dict[Slot, Json]:
    seen: Counter[ItemKey] = Counter()
    slots = {}
    for item in items:
        key = schema.key_of(item)
        slots[key, seen[key]] = item
        seen[key] += 1
    return slots


def interleave(ours: list[Slot], others: list[Slot], live: list[Slot]) -> list[Slot]:
    """Ours in the manifest's order, with others' items ahead of those they preceded, as kubectl."""
    position = {slot: index for index, slot in enumerate(live)}
    waiting = deque(others)
    order = []
    for slot in ours:
        while waiting and position[waiting[0]] < position.get(slot, -1):
            order.append(waiting.popleft())
        order.append(slot)
    return [*order, *waiting]
