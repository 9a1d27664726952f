"""What a stripped record remembers: the fields that were named, but not those that were guessed.

A guess is made anew on each run. If it were remembered, the second diff of a config file would hide
the whole file. So a record notes which of its placeholders stand for guesses, and all others are
remembered.

The fields that sops has decrypted are remembered too, and those that a sops file has since lost.
"""

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from kubectl_safeapply.kube.kinds import DATA_SECTIONS
from kubectl_safeapply.kube.objects import annotations, holds_values, is_secret, with_annotation
from kubectl_safeapply.kube.paths import Object, Path, as_map, by_names, get_at, scalars, without
from kubectl_safeapply.kube.pointers import format_pointer
from kubectl_safeapply.secrecy.detect.inherited import inherited_paths
from kubectl_safeapply.secrecy.record.format import (
    GUESSED,
    PLACEHOLDER,
    is_stripped,
    read_record,
    redacted_paths,
    strip,
)
from kubectl_safeapply.secrecy.rules.hits import Sensitive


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
    redacted = set(redacted_paths(record))
    # A Secret's values are found again in any case, and more exactly.
    named = {at for at in redacted - _guessed(record, redacted) if not _is_in_a_secret(record, at)}
    return [Memory(record, named, redacted)] if named else []


def guesses_of(record: Object | None) -> list[Memory]:
    """One memory of the fields that the record redacts as guesses, or none."""
    if not record or not is_stripped(record) or GUESSED not in annotations(record):
        return []
    redacted = set(redacted_paths(record))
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
        guessed |= _guessed(recorded, redacted_paths(recorded))
    if not guessed:
        return record
    note = ",".join(sorted(map(_as_pointer, guessed)))
    return with_annotation(record, GUESSED, note)


def _guessed(record: Object, redacted: Collection[Path]) -> set[Path]:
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


@holds_values
class Decrypted(NamedTuple):
    """A manifest from a sops file, and the paths of the values that were encrypted."""

    manifest: Object
    paths: Collection[Path]

    def dropped_from(self, live: Object) -> list[Memory]:
        """The fields that the file has lost. Nothing tells which of them were encrypted."""
        record, manifest = read_record(live), self.manifest
        if record and is_stripped(record):
            return []
        encrypted = {by_names(manifest, at) for at in self.paths}
        clear = {
            (by_names(manifest, at), value)
            for at, value in scalars(manifest)
            if at not in self.paths
        }
        fields = {field for field, _ in clear} - encrypted
        # With no record, only their place tells dropped fields from the server's defaults.
        places = {_steps(at)[:-1] for at in self.paths} | {(name,) for name in DATA_SECTIONS}
        old = record or live
        dropped = [
            at
            for at, value in scalars(without(old, ["metadata", "status"]))
            if (field := by_names(old, at)) not in fields
            and (field, value) not in clear
            and (record or _steps(at)[:-1] in places)
        ]
        return memory_of(old, dropped)


def _steps(path: Path) -> Path:
    return tuple(step for step in path if isinstance(step, str))
