"""Copies of objects that are safe to print. Only this file makes the types that printers take."""

from collections.abc import Collection
from typing import NamedTuple, NewType

from kubectl_safeapply.merge.comparison import same
from kubectl_safeapply.merge.lists import counterparts
from kubectl_safeapply.merge.schema import UNKNOWN
from kubectl_safeapply.objects import (
    RECORD,
    Json,
    Object,
    Path,
    as_list,
    as_map,
    get_at,
    metadata,
    replace_at,
    with_annotation,
    without,
    without_path,
)
from kubectl_safeapply.secrecy.record import (
    PLACEHOLDER,
    encode_record,
    read_record,
    record_text,
    redact,
    strip,
    without_envelope,
)
from kubectl_safeapply.secrecy.sensitivity import Mask

Masked = NewType("Masked", Object)
Revealed = NewType("Revealed", Object)  # a manifest with its values, for `--reveal` alone

_BEFORE, _AFTER = f"{PLACEHOLDER} (before)", f"{PLACEHOLDER} (after)"
PLACEHOLDERS = (PLACEHOLDER, _BEFORE, _AFTER)
_BOOKKEEPING = ("creationTimestamp", "generation", "resourceVersion", "uid")


class Change(NamedTuple):
    """Both sides of a diff, without the record or the server's bookkeeping."""

    before: Masked | None
    after: Masked | None


def reveal(manifest: Object) -> Revealed:
    return Revealed(manifest)


def mask_object(mask: Mask, obj: Object) -> Masked:
    masked = redact(obj, mask.fields(obj))
    if record_text(obj) is not None:
        record = read_record(obj)
        text = PLACEHOLDER if record is None else encode_record(mask_record(mask, record, obj))
        masked = with_annotation(masked, RECORD, text)
    return Masked(masked)


def mask_record(mask: Mask, record: Object, host: Object) -> Masked:
    """An object's record, whoever wrote it, with no values and no envelope."""
    # The object can know more than its record: a newer annotation, or its kind.
    record = strip(without_envelope(record), mask.shown_in_copy(record, host))
    return Masked(mask.stripped(record))


def masked_list(objects: list[Masked]) -> Masked:
    return Masked({"apiVersion": "v1", "kind": "List", "metadata": {}, "items": objects})


def without_managed_fields(obj: Masked) -> Masked:
    return Masked(without_path(obj, ("metadata", "managedFields")))


def mask_change(mask: Mask, before: Object | None, after: Object | None) -> Change:
    """Masked so that a changed value still makes a changed line."""
    mask = mask.including(before).including(after)
    old, new = (obj and with_annotation(obj, RECORD, None) for obj in (before, after))
    old_twins = _twins(old, new, mask.fields(old or {}))
    new_twins = _twins(new, old, mask.fields(new or {}))
    # A field that is sensitive on one side is hidden on both.
    old_twins |= {twin: path for path, twin in new_twins.items() if twin}
    new_twins |= {twin: path for path, twin in old_twins.items() if twin}
    return Change(_side(old, new, old_twins, _BEFORE), _side(new, old, new_twins, _AFTER))


def _side(
    obj: Object | None, other: Object | None, twins: dict[Path, Path | None], if_changed: str
) -> Masked | None:
    if obj is None:
        return None
    placeholders = {
        path: if_changed
        if twin and not same(get_at(obj, path), get_at(other, twin))
        else PLACEHOLDER
        for path, twin in twins.items()
    }
    masked = replace_at(obj, placeholders)
    return Masked(masked | {"metadata": without(metadata(masked), _BOOKKEEPING)})


def _twins(obj: Json, other: Json, paths: Collection[Path]) -> dict[Path, Path | None]:
    """For each path, that of the same field in the other object, whose items may have moved."""
    ancestors = {path[:length] for path in paths for length in range(len(path))}
    twins: dict[Path, Path | None] = dict.fromkeys(paths)

    def walk(node: Json, twin: Json, path: Path, twin_path: Path) -> None:
        if path in paths and twin is not None:
            twins[path] = twin_path
        elif path in ancestors and isinstance(node, dict):
            for key, child in node.items():
                walk(child, as_map(twin).get(key), (*path, key), (*twin_path, key))
        elif path in ancestors:
            for index, found in enumerate(counterparts(node, as_list(twin), UNKNOWN)):
                if found is not None:
                    walk(node[index], twin[found], (*path, index), (*twin_path, found))

    walk(obj, other, (), ())
    return twins
