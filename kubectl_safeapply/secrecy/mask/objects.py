"""Masks objects for output. Only this module makes `Masked` and `Revealed`, which printers need."""

from itertools import repeat
from typing import NamedTuple, NewType

from kubectl_safeapply.kube.annotations import RECORD
from kubectl_safeapply.kube.moved import is_moved_config_map, with_string_data
from kubectl_safeapply.kube.objects import metadata, with_annotation, with_metadata
from kubectl_safeapply.kube.paths import Object, get_at, replace_at, without, without_path
from kubectl_safeapply.secrecy.detect.findings import Findings
from kubectl_safeapply.secrecy.detect.into_secrets import SecretValues
from kubectl_safeapply.secrecy.detect.moved_keys import findings_as_config_map
from kubectl_safeapply.secrecy.mask.changes import marked_sides
from kubectl_safeapply.secrecy.record.format import (
    MARKER,
    PLACEHOLDER,
    encode_record,
    record_text,
    without_own_entries,
)
from kubectl_safeapply.secrecy.rules.guesser import BUILT_IN
from kubectl_safeapply.secrecy.rules.hits import Fields

Masked = NewType("Masked", Object)
Revealed = NewType("Revealed", Object)  # a manifest with its values, for `--reveal` alone

_BOOKKEEPING = ("creationTimestamp", "generation", "resourceVersion", "uid")


class MaskedChange(NamedTuple):
    """Both sides of a diff, without the record or server-set metadata such as `uid`."""

    before: Masked | None
    after: Masked | None


def reveal(manifest: Object) -> Revealed:
    return Revealed(manifest)


def mask_object(findings: Findings) -> Masked:
    masked = _hide(findings.obj, findings.sensitive)
    if record_text(findings.obj) is not None:
        record = mask_record(findings)
        masked = with_annotation(masked, RECORD, encode_record(record) if record else PLACEHOLDER)
    return Masked(masked)


def mask_and_mark(findings: Findings) -> Masked:
    """Masks an object. If that hides a value, adds MARKER so that the result can't be applied."""
    return Masked(_marked_if_changed(mask_object(findings), findings.obj))


def mask_record(findings: Findings) -> Masked | None:
    """Returns the object's record, masked and without an envelope. None if it has no valid one."""
    if (record := findings.record_of(findings.obj)) is None:
        return None
    masked = _hide(record, findings.leaked_in(RECORD) or {})
    if record.get("kind") != findings.obj.get("kind"):
        # A controller copied this record from an object of another kind. Also hide in the record
        # the fields that are marked sensitive on this object.
        masked = _hide(masked, findings.of(masked).sensitive)
    return Masked(without_own_entries(_marked_if_changed(masked, record)))


def _hide(obj: Object, found: Fields) -> Object:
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


def mask_change(
    before: Findings | None, after: Findings | None, in_secrets: SecretValues | None = None
) -> MaskedChange:
    """Masks both sides of a diff, so that a changed value still shows as a changed line."""
    if any(side and is_moved_config_map(side.obj) for side in (before, after)):
        old, new = (side and findings_as_config_map(side) for side in (before, after))
        change = _masked_change(old, new, in_secrets)
        return MaskedChange(*(side and Masked(with_string_data(side)) for side in change))
    return _masked_change(before, after, in_secrets)


def _masked_change(
    before: Findings | None, after: Findings | None, in_secrets: SecretValues | None
) -> MaskedChange:
    old, new = before or Findings({}), after or Findings({})
    old, new = (side.with_clues_from(old.obj).with_clues_from(new.obj) for side in (old, new))
    in_old = old.with_copies_of(new.obj, new.fields)
    in_old = in_secrets.with_moved_values(old.obj, new.obj, in_old) if in_secrets else in_old
    sides = marked_sides(old.obj, new.obj, in_old, new.with_copies_of(old.obj, old.fields))
    return MaskedChange(*(_without_bookkeeping(side) if side else None for side in sides))


def _without_bookkeeping(side: Object) -> Masked:
    bare = with_annotation(side, RECORD, None)
    return Masked(bare | {"metadata": without(metadata(bare), _BOOKKEEPING)})


def mask_text(text: str) -> str:
    """Masks what the built-in rules find in a text, such as a field path that quotes list keys."""
    found = BUILT_IN.in_text(text)
    return found.replaced_in(text, repeat(PLACEHOLDER)) if found else text
