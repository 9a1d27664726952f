"""What a stripped record remembers: the fields that were named, but not those that were guessed.

A guess is made anew on each run. If it were remembered, the second diff of a config file would hide
the whole file. So a record notes which of its placeholders stand for guesses, and all others are
remembered.
"""

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from kubectl_safeapply.merge.pointers import format_pointer
from kubectl_safeapply.objects import (
    Object,
    Path,
    annotations,
    as_map,
    get_at,
    holds_values,
    is_secret,
    scalars,
    with_metadata,
    without,
)
from kubectl_safeapply.secrecy.finding.detectors import Sensitive
from kubectl_safeapply.secrecy.finding.inherited import inherited_paths
from kubectl_safeapply.secrecy.records.record import GUESSED, PLACEHOLDER, is_stripped, strip


@holds_values
class Memory(NamedTuple):
    record: Object
    named: set[Path]
    redacted: set[Path]  # the named fields, the guessed ones and a Secret's values

    def paths_in(self, obj: Object) -> Iterator[Path]:
        """Where the named fields are in another version of the object."""
        return inherited_paths(obj, self.record, self.named, self.redacted)


def memories_of(record: Object | None) -> list[Memory]:
    """One memory, or none if the record names no field."""
    # In a record with no marker, the placeholder is just what some manifest said.
    if not record or not is_stripped(record):
        return []
    if is_secret(record) and PLACEHOLDER not in repr(without(record, ["data", "stringData"])):
        return []  # as most are, of which an audit may meet thousands
    redacted = _redacted(record)
    # A Secret's values are found again in any case, and more exactly.
    named = {at for at in redacted - _guessed(record, redacted) if not _is_in_a_secret(record, at)}
    return [Memory(record, named, redacted)] if named else []


def guesses_of(record: Object | None) -> list[Memory]:
    """One memory of the fields that the record redacts as guesses, or none."""
    if not record or not is_stripped(record) or GUESSED not in annotations(record):
        return []
    redacted = _redacted(record)
    return [Memory(record, _guessed(record, redacted), redacted)]


def memory_of(obj: Object, paths: Collection[Path]) -> list[Memory]:
    """One memory by which these fields are found in other versions of the object, or none."""
    return [Memory(strip(obj, paths), set(paths), set(paths))] if paths else []


def stripped(recorded: Object, found: Mapping[Path, Sensitive]) -> Object:
    """A manifest as a record keeps it. It may be a record that has lost some values already."""
    paths = [path for path, each in found.items() if not each.is_for_output_only]
    if not paths:
        return recorded
    record = strip(recorded, paths)
    guessed = {path for path in paths if found[path].is_guess}
    if is_stripped(recorded):
        guessed |= _guessed(recorded, _redacted(recorded))
    if not guessed:
        return record
    note = ",".join(sorted(map(_as_pointer, guessed)))
    return with_metadata(record, annotations=annotations(record) | {GUESSED: note})


def _redacted(record: Object) -> set[Path]:
    return {path for path, value in scalars(record) if value == PLACEHOLDER}


def _guessed(record: Object, redacted: set[Path]) -> set[Path]:
    if not (note := annotations(record).get(GUESSED)):
        return set()
    noted = set(str(note).split(","))
    return {path for path in redacted if _as_pointer(path) in noted}


def _as_pointer(path: Path) -> str:
    return format_pointer(tuple(map(str, path))).replace(",", "%2C")


def _is_in_a_secret(record: Object, path: Path) -> bool:
    return any(
        step in ("data", "stringData") and as_map(get_at(record, path[:at])).get("kind") == "Secret"
        for at, step in enumerate(path)
    )
