"""Keeps hiding the fields that, in an earlier apply, the user marked sensitive or sops decrypted.

The placeholders in a stripped record show which fields those were. Guessed fields get placeholders
too, so the record lists them in its GUESSED annotation, and each run guesses them anew. Otherwise,
after one apply, a diff of a config file would hide the whole file, not just the password in it.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from kubectl_safeapply.kube.kinds import DATA_SECTIONS
from kubectl_safeapply.kube.objects import annotations, holds_values, is_secret, with_annotation
from kubectl_safeapply.kube.paths import (
    Json,
    Object,
    Path,
    as_map,
    by_names,
    children,
    get_at,
    scalars,
    without,
)
from kubectl_safeapply.kube.pointers import format_pointer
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
    """Fields to hide, and a stripped record by which to find them even if list items have moved."""

    record: Object
    hidden: set[Path]  # the fields to hide, as paths in `record`
    redacted: set[Path]  # all placeholders in `record`, including `hidden`

    def paths_in(self, obj: Object) -> Iterator[Path]:
        """Yields the path of each `hidden` field in `obj`, where list items may have moved."""
        return _inherited_paths(obj, self.record, self.hidden, self.redacted)


def memories_of(record: Object | None) -> list[Memory]:
    """Returns a `Memory` of the fields that a record redacts, except guesses and Secret data."""
    # In a record that was never stripped, `<redacted>` is just text from the manifest.
    if not record or not is_stripped(record):
        return []
    if is_secret(record) and PLACEHOLDER not in repr(without(record, ["data", "stringData"])):
        return []  # a shortcut for the usual Secret, because an audit may read thousands
    redacted = set(redacted_paths(record))
    # A Secret's values need no memory, because every search finds them.
    named = {at for at in redacted - _guessed(record, redacted) if not _is_in_a_secret(record, at)}
    return [Memory(record, named, redacted)] if named else []


def memories_of_guesses(record: Object | None) -> list[Memory]:
    if not record or not is_stripped(record) or GUESSED not in annotations(record):
        return []
    redacted = set(redacted_paths(record))
    return [Memory(record, _guessed(record, redacted), redacted)]


def memory_of(obj: Object, paths: Collection[Path]) -> list[Memory]:
    return [Memory(strip(obj, paths), set(paths), set(paths))] if paths else []


def stripped(recorded: Object, found: Mapping[Path, Sensitive]) -> Object:
    """Redacts the fields `found` in a manifest or record, and lists the guesses under GUESSED."""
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
        """Returns a `Memory` of the live fields that the sops file lacks, as they may be secret."""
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
        # Without a record, a field that was removed from the file looks like a server default.
        # So count only the fields in a data section, or beside an encrypted field.
        places = {_keys_of(at)[:-1] for at in self.paths} | {(name,) for name in DATA_SECTIONS}
        old = record or live
        dropped = [
            at
            for at, value in scalars(without(old, ["metadata", "status"]))
            if (field := by_names(old, at)) not in fields
            and (field, value) not in clear
            and (record or _keys_of(at)[:-1] in places)
        ]
        return memory_of(old, dropped)


def _keys_of(path: Path) -> Path:
    return tuple(step for step in path if isinstance(step, str))


@holds_values
class _Node(NamedTuple):
    path: Path
    value: Json


class _ItemName(NamedTuple):
    name: str | None  # None for a list item that has no name, or whose name is redacted


_NAMELESS = _ItemName(None)
_Groups = dict[str | _ItemName, list[_Node]]  # a map's children by key, and a list's by name


def _inherited_paths(
    obj: Object, record: Object, wanted: set[Path], redacted: set[Path]
) -> Iterator[Path]:
    """Yields the paths in `obj` that may correspond to the `wanted` placeholders of `record`.

    `redacted` has all of the record's placeholders. Object and record are walked together, pairing
    a map's children by key and a list's items by name. Items that can't be paired are compared as
    a group, because any new item may be any old one. Each value in such a group is yielded, unless
    the record shows that value in plain text in the same group.
    """
    ancestors = {path[:length] for path in wanted for length in range(len(path) + 1)}

    def follow(new: list[_Node], old: list[_Node], *, is_env: bool = False) -> Iterator[Path]:
        if not any(node.path in ancestors for node in old):
            return
        is_one_list = len(new) == len(old) == 1 and isinstance(new[0].value, list)
        if is_one_list and _is_as_recorded(new[0].value, old[0], redacted):
            below = (path for path, _ in scalars(new[0].value))
            yield from (new[0].path + path for path in below if old[0].path + path in wanted)
            return
        if any(node.path in wanted for node in old):
            yield from _not_shown(new, [node.value for node in old if node.path not in redacted])
        new_groups, old_groups = _grouped_children(new, set()), _grouped_children(old, redacted)
        unpaired = new_groups.pop(_NAMELESS, [])
        for label, group in new_groups.items():
            if label in old_groups:
                yield from follow(group, old_groups[label], is_env=label == "env")
            elif isinstance(label, _ItemName):
                unpaired += group
        if unpaired:
            # A new name in `env` is a new variable. In other lists, it may be a renamed old item.
            items = [label for label in old_groups if isinstance(label, _ItemName)]
            origins = [_NAMELESS] if is_env else items
            yield from follow(unpaired, [node for label in origins for node in old_groups[label]])

    return follow([_Node((), obj)], [_Node((), record)])


def _is_as_recorded(value: Json, old: _Node, redacted: set[Path]) -> bool:
    """Whether `value` equals the record's node `old`, apart from the redacted values."""
    if old.path in redacted:
        return not isinstance(value, dict | list | None)
    if not isinstance(old.value, dict | list):
        return bool(value == old.value)
    if type(value) is not type(old.value) or len(value) != len(old.value):
        return False
    return as_map(value).keys() == as_map(old.value).keys() and all(
        _is_as_recorded(value[step], _Node((*old.path, step), child), redacted)
        for step, child in children(old.value)
    )


def _not_shown(new: list[_Node], shown: list[Json]) -> Iterator[Path]:
    """Yields the paths in `new` whose values are not among those `shown` in the record."""
    # Count the values, because a password may equal the user name beside it. If `new` has `admin`
    # twice and the record shows it only once, both are yielded.
    surplus = Counter(repr(value) for _, value in new if not isinstance(value, dict | list))
    surplus.subtract(repr(value) for value in shown if not isinstance(value, dict | list))
    shown_types = set(map(type, shown))
    for path, value in new:
        is_collection = isinstance(value, dict | list)
        if type(value) not in shown_types if is_collection else surplus[repr(value)] > 0:
            yield from (at for at, _ in scalars(value, path))


def _grouped_children(parents: list[_Node], redacted: set[Path]) -> _Groups:
    groups: _Groups = defaultdict(list)
    for path, parent in parents:
        for step, child in children(parent):
            name = as_map(child).get("name")
            is_named = isinstance(name, str) and (*path, step, "name") not in redacted
            label = step if isinstance(step, str) else _ItemName(name if is_named else None)
            groups[label].append(_Node((*path, step), child))
    return groups
