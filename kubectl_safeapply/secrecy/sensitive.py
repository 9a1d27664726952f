"""Which values of an object are sensitive."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from kubectl_safeapply.errors import InputError
from kubectl_safeapply.merge.pointers import Pointer, annotated_pointers, matches, parse_pointer
from kubectl_safeapply.merge.schema import UNKNOWN, Schema
from kubectl_safeapply.objects import Json, Object, Path, as_map, children, scalars
from kubectl_safeapply.secrecy.credential_names import is_credential_name

PLACEHOLDER = "<redacted>"
SENSITIVE = "kubectl-safeapply/sensitive"

_IDENTITY = {("apiVersion",), ("kind",), ("metadata", "name"), ("metadata", "namespace")}
_SECRET_KIND_IN_TEXT = re.compile(r"""(^[ \t-]*kind|"kind")\s*:\s*["']?Secret\b["']?""", re.M)
_SECRET_DATA_IN_TEXT = re.compile(r"""^[ \t-]*(stringD|d)ata\s*:|"(stringD|d)ata"\s*:""", re.M)


class SensitiveField(NamedTuple):
    """One `--sensitive KIND:POINTER`."""

    kind: str
    pointer: Pointer

    @classmethod
    def parse(cls, text: str) -> "SensitiveField":
        kind, colon, pointer = text.partition(":")
        if not kind or not colon or "/" in kind:
            raise InputError("--sensitive takes KIND:POINTER, such as ConfigMap:/data/password")
        return cls(kind.lower(), parse_pointer(pointer, "--sensitive"))


def pointers_for(
    obj: Object, fields: Iterable[SensitiveField], aliases: Iterable[str] = ()
) -> list[Pointer]:
    """What the user names for an object, by annotation or flag. `aliases` are its kind's names."""
    group = str(obj.get("apiVersion", "")).rpartition("/")[0]
    names = {str(obj.get("kind", "")).lower(), *aliases}
    names |= {f"{name}.{group}" for name in names}
    flagged = [field.pointer for field in fields if field.kind in names]
    return annotated_pointers(obj, SENSITIVE) + flagged


def find_sensitive(
    obj: Object,
    pointers: Sequence[Pointer] = (),
    records: Iterable[Object | None] = (),
    schema: Callable[[], Schema] = lambda: UNKNOWN,
) -> set[Path]:
    """The paths of an object's sensitive scalars. Whatever `records` redact is sensitive too."""
    found = set(_evident(obj, ()))
    named = {path for at, node in matches(obj, list(pointers)) for path, _ in scalars(node, at)}
    for record in filter(None, records):
        named.update(_already_redacted(obj, record))
    return found | {path for path in named - found if not _must_stay_readable(path, schema())}


def _must_stay_readable(path: Path, schema: Schema) -> bool:
    if path in _IDENTITY or (len(path) == 3 and str(path[2]).startswith("kubectl-safeapply/")):
        return True
    for at, step in enumerate(path):
        if isinstance(step, int):
            keys, rest = schema.at(path[:at]).list_keys, path[at + 1 :]
            if keys == () or (len(rest) == 1 and rest[0] in (keys or ())):
                return True
    return False


def _evident(node: Json, path: Path) -> Iterator[Path]:
    """Secrets' values and credentials in `env`, at any depth."""
    is_secret_manifest = isinstance(node, dict) and node.get("kind") == "Secret"
    for step, child in children(node):
        if is_secret_manifest and step in ("data", "stringData"):
            yield from (at for at, _ in scalars(child, (*path, step)))
        elif isinstance(child, str):
            if "Secret" in child and _is_secret_as_text(child):
                yield (*path, step)
        elif isinstance(child, dict | list) and step != "managedFields":
            if step == "env" and isinstance(child, list):
                yield from _credentials(child, (*path, step))
            yield from _evident(child, (*path, step))


def _credentials(variables: list[Json], path: Path) -> Iterator[Path]:
    for index, variable in enumerate(map(as_map, variables)):
        if is_credential_name(str(variable.get("name", ""))):
            yield from (at for at, _ in scalars(variable.get("value"), (*path, index, "value")))


def _is_secret_as_text(text: str) -> bool:
    return bool(_SECRET_KIND_IN_TEXT.search(text) and _SECRET_DATA_IN_TEXT.search(text))


def _already_redacted(obj: Object, record: Object) -> Iterator[Path]:
    redacted = {path for path, value in scalars(record) if value == PLACEHOLDER}
    # What the other rules explain they will find again, and more exactly.
    redacted = redacted and redacted - set(_evident(record, ()))
    ways = {path[:length] for path in redacted for length in range(len(path) + 1)}
    if ways:
        yield from _follow(obj, (), [((), record)], ways, is_same_place=True)


def _follow(
    node: Json, path: Path, places: list[tuple[Path, Json]], ways: set[Path], *, is_same_place: bool
) -> Iterator[Path]:
    """Walks an object beside the places in the record that a node may stem from.

    List items move, so an item with no name may stem from any. Its value is then redacted unless
    the record shows it in the clear.
    """
    if not any(at in ways for at, _ in places):
        return
    if any(at in ways and old == PLACEHOLDER for at, old in places):
        if is_same_place or not any(old == node != PLACEHOLDER for _, old in places):
            yield from (at for at, _ in scalars(node, path))
        return
    old_children = [((*at, step), old) for at, parent in places for step, old in children(parent)]
    by_label: dict[object, list[tuple[Path, Json]]] = {}
    for at, old in old_children:
        by_label.setdefault(_label(at[-1], old), []).append((at, old))
    for step, child in children(node):
        label = _label(step, child)
        matched = by_label.get(label, [])
        is_new_item = isinstance(step, int) and not matched and path[-1:] != ("env",)
        is_same = is_same_place and label is not None and not is_new_item
        origins = old_children if is_new_item else matched
        yield from _follow(child, (*path, step), origins, ways, is_same_place=is_same)


def _label(step: str | int, node: Json) -> object:
    if isinstance(step, str):
        return step
    name = as_map(node).get("name")
    return ("name", name) if isinstance(name, str) and name != PLACEHOLDER else None
