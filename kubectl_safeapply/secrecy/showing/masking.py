"""Copies of objects that are safe to print. Only this file makes the types that printers take."""

from itertools import repeat
from typing import NamedTuple, NewType

from kubectl_safeapply.objects import (
    RECORD,
    Object,
    Path,
    get_at,
    metadata,
    replace_at,
    with_annotation,
    with_metadata,
    without,
    without_path,
)
from kubectl_safeapply.secrecy.finding.detectors import Sensitive
from kubectl_safeapply.secrecy.finding.findings import Mask
from kubectl_safeapply.secrecy.finding.guesses.text import guess_in_text
from kubectl_safeapply.secrecy.records.record import (
    MARKER,
    PLACEHOLDER,
    encode_record,
    read_record,
    record_text,
    without_own_entries,
)
from kubectl_safeapply.secrecy.showing.changes import marked_sides

Masked = NewType("Masked", Object)
Revealed = NewType("Revealed", Object)  # a manifest with its values, for `--reveal` alone

_BOOKKEEPING = ("creationTimestamp", "generation", "resourceVersion", "uid")


class MaskedChange(NamedTuple):
    """Both sides of a diff, without the record or the server's bookkeeping."""

    before: Masked | None
    after: Masked | None


def reveal(manifest: Object) -> Revealed:
    return Revealed(manifest)


def mask_object(mask: Mask, obj: Object) -> Masked:
    masked = _hide(obj, mask.hidden(obj, read_record(obj)))
    if record_text(obj) is not None:
        record = read_record(obj)
        text = PLACEHOLDER if record is None else encode_record(mask_record(mask, record, obj))
        masked = with_annotation(masked, RECORD, text)
    return Masked(masked)


def mask_for_good(mask: Mask, obj: Object) -> Masked:
    """With the marker if it has lost a value, so that nothing applies it."""
    return Masked(_marked_if_changed(mask_object(mask, obj), obj))


def mask_record(mask: Mask, record: Object, host: Object) -> Masked:
    """An object's record, whoever wrote it, with no values and no envelope."""
    bare = without_own_entries(record)
    # The object can know more than its record: a newer annotation, or its kind.
    masked = _hide(bare, mask.shown_in_copy(bare, host))
    return Masked(_marked_if_changed(_hide(masked, mask.hidden(masked)), bare))


def mask_text(text: str) -> str:
    """For a line that quotes a part of an object, such as a path with a list's merge keys."""
    found = guess_in_text(text)
    return found.replaced_in(text, repeat(PLACEHOLDER)) if found else text


def _hide(obj: Object, found: dict[Path, Sensitive]) -> Object:
    hidden = {
        at: each.replaced_in(get_at(obj, at), repeat(PLACEHOLDER)) for at, each in found.items()
    }
    return replace_at(obj, hidden)


def _marked_if_changed(masked: Object, original: Object) -> Object:
    return masked if masked == original else with_metadata(masked, creationTimestamp=MARKER)


def masked_list(objects: list[Masked]) -> Masked:
    return Masked({"apiVersion": "v1", "kind": "List", "metadata": {}, "items": objects})


def without_managed_fields(obj: Masked) -> Masked:
    return Masked(without_path(obj, ("metadata", "managedFields")))


def mask_change(mask: Mask, before: Object | None, after: Object | None) -> MaskedChange:
    """Masked so that a changed value still makes a changed line."""
    mask = mask.including(before).including(after)
    old, new = (obj and with_annotation(obj, RECORD, None) for obj in (before, after))
    sides = marked_sides(old or {}, new or {}, *mask.hidden_in_both(old or {}, new or {}))
    return MaskedChange(
        *(
            None if obj is None else _without_bookkeeping(side)
            for obj, side in zip((old, new), sides, strict=True)
        )
    )


def _without_bookkeeping(side: Object) -> Masked:
    return Masked(side | {"metadata": without(metadata(side), _BOOKKEEPING)})
