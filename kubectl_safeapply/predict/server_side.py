"""Predicts the result of a server-side apply, and whether a patch must correct it.

The server merges the manifest in. Then it removes each field that our manager owned and that the
manifest now omits, unless another manager owns that field too. The field's children go with it.
"""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from kubectl_safeapply.kube.objects import holds_values
from kubectl_safeapply.kube.paths import Json, Object, Path, as_map, children, get_at
from kubectl_safeapply.kube.schemas import Schema
from kubectl_safeapply.merge.comparison import same
from kubectl_safeapply.merge.lists import by_slot, counterparts, interleave
from kubectl_safeapply.merge.ownership import FieldPath, Locator, keyed_path, prefixes


@holds_values
class Ownership(NamedTuple):
    ours: Collection[FieldPath]
    theirs: Collection[FieldPath]  # the fields that other managers own
    # Other managers' fields that we must not remove, even to make the object valid.
    guarded: Collection[FieldPath]


@holds_values
class Merged(NamedTuple):
    object: Object
    needs_patch: bool  # an apply alone would give a different object, or be refused
    removes: bool  # some field of the live object is removed


def merge_server_side(
    applied: Object, live: Object, ownership: Ownership, schema: Schema, *, keeps_others: bool
) -> Merged:
    """Predicts the object after a server-side apply of `applied`, plus any correcting patch.

    With `keeps_others`, if the manifest drops a map, other managers' entries in that map are kept.
    """
    present = Locator(live, finds_nulls=True)
    dropped = _dropped(applied, present, ownership, schema)
    by_server = {path for path in dropped if dropped.isdisjoint(prefixes(path[:-1]))}
    removed = by_server
    if keeps_others:
        removed = {at for path in by_server for at in _paths_to_remove(live, path, dropped, schema)}
    if displaced := set(_displaced(applied, live, schema, ())) - removed:
        guarded = {at for path in present.paths_of(ownership.guarded) for at in prefixes(path)}
        removed = removed | (displaced - guarded)
    needs_patch = removed != by_server or any(
        _is_emptied(live, parent, removed, applied, schema) for parent in {p[:-1] for p in removed}
    )
    return Merged(overlaid(applied, _without(live, removed), schema), needs_patch, bool(removed))


def overlaid(applied: Json, live: Json, schema: Schema) -> Json:
    """Returns `applied` merged into `live`, without removing the fields that `applied` omits.

    A null replaces the live value, unless the live value is a non-empty, non-atomic map.
    """
    if same(applied, live):
        return live
    if isinstance(applied, dict | None) and isinstance(live, dict) and not schema.is_owned_whole:
        fields = as_map(applied).items()
        merged = {key: overlaid(value, live.get(key), schema.field(key)) for key, value in fields}
        return (live | merged) or applied
    if not (isinstance(applied, list) and isinstance(live, list) and schema.list_keys is not None):
        return applied
    wanted, present = by_slot(applied, schema), by_slot(live, schema)
    # A new item goes just before the manifest's next item that is already live, or else last.
    order, at = list(present), len(present)
    position = {slot: index for index, slot in enumerate(order)}
    for slot in reversed(wanted):
        if slot in present:
            at = position[slot]
        else:
            order.insert(at, slot)
    others = [slot for slot in present if slot not in wanted]
    return [
        overlaid(wanted[slot], present.get(slot), schema.item) if slot in wanted else present[slot]
        for slot in interleave(list(wanted), others, order)
    ]


def _dropped(applied: Object, present: Locator, ownership: Ownership, schema: Schema) -> set[Path]:
    """Returns the paths of the live fields that only we own and that the manifest omits."""
    wanted = Locator(applied, finds_nulls=True)
    unwanted = {path for path in ownership.ours if path not in wanted}
    if not unwanted:
        return set()
    left = _with_structs(unwanted, schema) - _with_structs(ownership.theirs, schema)
    return set(present.paths_of(path for path in left if path not in wanted))


def _with_structs(paths: Collection[FieldPath], schema: Schema) -> set[FieldPath]:
    """Returns `paths` plus the struct fields above them, which the server counts as owned too."""
    around = {prefix for path in paths for prefix in prefixes(path[:-1])}
    return {*paths, *(path for path in around if path[-1] in schema.at(path[:-1]).properties)}


def _paths_to_remove(live: Object, path: Path, dropped: set[Path], schema: Schema) -> list[Path]:
    """Returns `[path]`, or for a map that we share with other managers, only our entries' paths."""
    node, field = get_at(live, path), schema.at(path)
    is_shared = isinstance(path[-1], str) and field.is_free_form and not field.is_owned_whole
    entries = [(*path, key) for key in as_map(node)] if is_shared else []
    ours = []
    for entry in entries:
        if entry in dropped:
            ours += _paths_to_remove(live, entry, dropped, schema)
    return [path] if ours == entries else ours


def _displaced(applied: Json, live: Json, schema: Schema, path: Path) -> Iterator[Path]:
    """Yields live fields that the manifest rules out, like `rollingUpdate` under `Recreate`.

    Such a field may be a default, which nobody owns. An apply would keep it, and be invalid.
    """
    if not schema.built_in or type(applied) is not type(live) or applied == live:
        return
    if isinstance(applied, dict):
        is_union = schema.retains_keys or schema.short_name == "EnvVar"
        if is_union and not same(overlaid(applied, live, schema), live):
            yield from ((*path, key) for key in live.keys() - applied.keys())
        for key, value in applied.items():
            yield from _displaced(value, live.get(key), schema.field(key), (*path, key))
    elif isinstance(applied, list) and schema.list_keys:
        for item, at in zip(applied, counterparts(applied, live, schema), strict=True):
            if at is not None:
                yield from _displaced(item, live[at], schema.item, (*path, at))


def _is_emptied(
    live: Object, path: Path, removed: set[Path], applied: Object, schema: Schema
) -> bool:
    """Whether a map or list loses all its entries. A server-side apply would then make it null."""
    field = schema.at(path)
    if field.built_in and field.is_free_form:
        return False  # built-in kinds treat a null map or list as an empty one
    if not all((*path, step) in removed for step, _ in children(get_at(live, path))):
        return False
    found = Locator(applied).find(keyed_path(live, path, schema))
    return not (found and found[1])


def _without(node: Json, paths: Collection[Path]) -> Json:
    if not paths:
        return node
    below: dict[str | int, list[Path]] = {}
    for path in paths:
        below.setdefault(path[0], []).append(path[1:])
    kept = [
        (step, _without(child, below.get(step, ())))
        for step, child in children(node)
        if () not in below.get(step, ())
    ]
    return dict(kept) if isinstance(node, dict) else [child for _, child in kept]
