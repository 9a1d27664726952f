"""What a stripped record remembers: the fields that were named, but not those that were guessed.

A guess is made anew on each run. If it were remembered, the second diff of a config file would hide
the whole file. So a record notes which of its redactions were guesses. Without a note, they were
the `env` variables whose names say so, which is all that most records have.
"""

from collections.abc import Iterable, Iterator, Mapping

from kubectl_safeapply.merge.pointers import format_pointer
from kubectl_safeapply.objects import (
    Object,
    Path,
    annotations,
    as_map,
    get_at,
    scalars,
    with_metadata,
)
from kubectl_safeapply.secrecy.finding.detectors import Sensitive
from kubectl_safeapply.secrecy.finding.guesses.names import Hint, hint_of
from kubectl_safeapply.secrecy.finding.guesses.values import is_harmless
from kubectl_safeapply.secrecy.finding.inherited import inherited_paths
from kubectl_safeapply.secrecy.records.record import GUESSED, PLACEHOLDER, is_stripped, strip


def strip_found(recorded: Object, found: Mapping[Path, Sensitive]) -> Object:
    """`recorded` may be a record that has lost some of its values already."""
    paths = [path for path, each in found.items() if not each.is_for_output_only]
    if not paths:
        return recorded
    stripped = strip(recorded, paths)
    guessed = {path for path in paths if found[path].is_guess}
    if is_stripped(recorded):
        earlier = _redacted(recorded)
        guessed |= _guessed(recorded, earlier)
        paths += earlier
    if guessed == _named_like_credentials(stripped, paths) and GUESSED not in annotations(stripped):
        return stripped
    return _with_note(stripped, guessed)


def remembered_paths(obj: Object, record: Object) -> Iterator[Path]:
    # In a record with no marker, the placeholder is just what some manifest said.
    if is_stripped(record):
        redacted = _redacted(record)
        named = {
            path
            for path in redacted - _guessed(record, redacted)
            if not _is_in_a_secret(record, path)
        }
        if named:
            yield from inherited_paths(obj, record, named, redacted)


def as_seen_beside(record: Object, live: Object) -> Object:
    """A variable that a record redacts, though no guess would hide its live value, was no guess.

    Earlier releases hid every value under such a name. It stays hidden.
    """
    if GUESSED in annotations(record) or "spec" not in live:
        return record
    assumed = _named_like_credentials(record, _redacted(record))
    if not assumed:
        return record
    harmless = {
        name
        for path, value in scalars(live)
        if (name := _variable_at(live, path)) and is_harmless(str(value), hint_of(name))
    }
    guessed = {path for path in assumed if _variable_at(record, path) not in harmless}
    return record if guessed == assumed else _with_note(record, guessed)


def _redacted(record: Object) -> set[Path]:
    return {path for path, value in scalars(record) if value == PLACEHOLDER}


def _guessed(record: Object, redacted: set[Path]) -> set[Path]:
    if GUESSED not in annotations(record):
        return _named_like_credentials(record, redacted)
    noted = set(str(annotations(record)[GUESSED]).split(","))
    return {path for path in redacted if _as_pointer(path) in noted}


def _with_note(record: Object, guessed: set[Path]) -> Object:
    note = ",".join(sorted(map(_as_pointer, guessed)))
    return with_metadata(record, annotations=annotations(record) | {GUESSED: note})


def _as_pointer(path: Path) -> str:
    return format_pointer(tuple(map(str, path))).replace(",", "%2C")


def _named_like_credentials(record: Object, paths: Iterable[Path]) -> set[Path]:
    return {path for path in paths if hint_of(_variable_at(record, path)) >= Hint.POSSIBLE}


def _variable_at(obj: Object, path: Path) -> str:
    """The name of the variable whose value this is, if it is one."""
    if path[-3:-2] != ("env",) or path[-1] != "value":
        return ""
    return str(as_map(get_at(obj, path[:-1])).get("name", ""))


def _is_in_a_secret(record: Object, path: Path) -> bool:
    """Those will be found again, and more exactly."""
    return any(
        step in ("data", "stringData") and as_map(get_at(record, path[:at])).get("kind") == "Secret"
        for at, step in enumerate(path)
    )
