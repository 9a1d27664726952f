"""An object's sensitive values: the certain ones, the guessed ones, and their copies."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from kubectl_safeapply.merge.pointers import Pointer, annotated_pointers, paths_below
from kubectl_safeapply.merge.schema import LazySchema, Schema, no_schema
from kubectl_safeapply.merge.secret_data import decode_base64
from kubectl_safeapply.objects import Json, Object, Path, get_at, holds_values, scalars
from kubectl_safeapply.secrecy.finding.detectors import Sensitive
from kubectl_safeapply.secrecy.finding.guesses.copies import (
    find_copies,
    is_distinctive,
    texts_beside,
)
from kubectl_safeapply.secrecy.finding.guesses.fields import guess_fields
from kubectl_safeapply.secrecy.finding.named_fields import PUBLIC
from kubectl_safeapply.secrecy.finding.remembered import Memory

_IDENTITY = {("apiVersion",), ("kind",), ("metadata", "name"), ("metadata", "namespace")}
# A key of YAML in block or flow style, or of JSON.
_KEY_IN_TEXT = r"""(?:^[ \t-]*|[{,]\s*)["']?(?:%s)["']?\s*:"""
_SECRET_KIND_IN_TEXT = _KEY_IN_TEXT % "kind" + r"""\s*["']?Secret\b"""
_SECRET_DATA_IN_TEXT = _KEY_IN_TEXT % "data|stringData"
_SECRET, _NAMED, _REMEMBERED = Sensitive("secret"), Sensitive("named"), Sensitive("record")


@holds_values
class Clues(NamedTuple):
    """What is known of one object beyond its content. They hold for any version of it."""

    pointers: Sequence[Pointer] = ()  # the fields that the user names
    public: Sequence[Pointer] = ()
    memories: Sequence[Memory] = ()
    values: frozenset[str] = frozenset()  # of named fields, which a manifest may have moved
    schema: LazySchema = no_schema
    depth: int = 0  # in how many annotations the object is wrapped, as a copy in a copy


def search(obj: Object) -> dict[Path, Sensitive]:
    """What the content alone tells. This is the costly part, and needs no clues."""
    found = guess_fields(obj)
    _add_secrets(obj, (), found)
    return found


def with_clues(obj: Object, evident: dict[Path, Sensitive], clues: Clues) -> dict[Path, Sensitive]:
    """All sensitive fields, given the result of `search`."""
    found = _unless_public(evident, obj, clues.public)
    found |= {at: each for at, each in _named(obj, clues).items() if found.get(at) is not _SECRET}
    if found or clues.values:
        found |= copies_in(obj, found, chain(clues.values, parts_of(obj, found)), clues.public)
    for path, each in found.items():
        # The server shows such a value in managedFields, so the record gives nothing more away.
        if each.is_guess and _must_stay_readable(path, clues.schema):
            found[path] = each._replace(is_for_output_only=True)
    return found


def named_values(obj: Object, clues: Clues) -> set[str]:
    """The named fields' values that are distinctive enough to be known again in another field."""
    values = (get_at(obj, path) for path in _named(obj, clues))
    return {value for value in values if isinstance(value, str) and is_distinctive(value, obj)}


def _named(obj: Object, clues: Clues) -> dict[Path, Sensitive]:
    named = {path: _REMEMBERED for memory in clues.memories for path in memory.paths_in(obj)}
    if clues.values:
        named |= {at: _REMEMBERED for at, text in texts_beside(obj, {}) if text in clues.values}
    if clues.pointers:
        named |= dict.fromkeys(paths_below(obj, clues.pointers), _NAMED)
    return {at: each for at, each in named.items() if not _must_stay_readable(at, clues.schema)}


def parts_of(obj: Object, found: dict[Path, Sensitive]) -> Iterator[str]:
    """The values that were found, and for a Secret's `data` also what they decode to."""
    for path, each in found.items():
        for part in map(str, each.parts_of(get_at(obj, path))):
            if each.detector != "checksum":
                yield part.strip()
            if each.detector == "secret" and path[-2:-1] == ("data",):
                yield (decode_base64(part) or b"").decode(errors="replace").strip()


def copies_in(
    obj: Object, found: dict[Path, Sensitive], values: Iterable[str], public: Sequence[Pointer] = ()
) -> dict[Path, Sensitive]:
    texts = list(texts_beside(obj, found))
    copies = dict(find_copies(obj, texts, values, found)) if texts else {}
    return _unless_public(copies, obj, public)


def _unless_public(
    found: dict[Path, Sensitive], obj: Object, public: Sequence[Pointer]
) -> dict[Path, Sensitive]:
    shown = paths_below(obj, [*public, *annotated_pointers(obj, PUBLIC)]) if found else ()
    return {at: each for at, each in found.items() if at not in shown or not each.is_guess}


def _must_stay_readable(path: Path, schema: LazySchema) -> bool:
    is_annotation = path[:-1] == ("metadata", "annotations")
    if path in _IDENTITY or (is_annotation and str(path[-1]).startswith("kubectl-safeapply/")):
        return True
    if _is_in_a_container(path):
        return False
    return any(
        isinstance(step, int) and _tells_items_apart(path, at, schema())
        for at, step in enumerate(path)
    )


def _is_in_a_container(path: Path) -> bool:
    """Whether it is a variable or an argument. Knowing those spares a download of the schema."""
    if path[-3:-2] == ("env",) and path[-1] == "value":
        return True
    return path[-2:-1] in (("args",), ("command",)) and path[-4:-3] in (
        ("containers",),
        ("initContainers",),
    )


def _tells_items_apart(path: Path, at: int, schema: Schema) -> bool:
    keys, rest = schema.at(path[:at]).list_keys, path[at + 1 :]
    return keys == () or (len(rest) == 1 and rest[0] in (keys or ()))


def _add_secrets(node: Json, path: Path, found: dict[Path, Sensitive]) -> None:
    """Adds the values of Secrets, at any depth."""
    is_map = type(node) is dict
    # `mask` asks no server, which would refuse the misspelt kinds.
    is_secret_manifest = is_map and node.get("kind") in ("Secret", "secret", "SECRET", "Secrets")
    for step, child in node.items() if is_map else enumerate(node):
        if is_secret_manifest and step in ("data", "stringData"):
            found |= {at: _SECRET for at, _ in scalars(child, (*path, step))}
        elif type(child) is str:
            if "Secret" in child and _is_secret_as_text(child):
                place = (*path, step)
                found[place] = _SECRET
        elif isinstance(child, dict | list) and step != "managedFields":
            _add_secrets(child, (*path, step), found)


def _is_secret_as_text(text: str) -> bool:
    patterns = (_SECRET_KIND_IN_TEXT, _SECRET_DATA_IN_TEXT)
    return all(re.search(pattern, text, re.MULTILINE) for pattern in patterns)
