"""Which values of an object are sensitive."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from kubectl_safeapply.errors import InputError
from kubectl_safeapply.merge.pointers import Pointer, annotated_pointers, matches, parse_pointer
from kubectl_safeapply.merge.schema import UNKNOWN, Schema
from kubectl_safeapply.objects import Json, Object, Path, as_map, children, metadata, scalars
from kubectl_safeapply.secrecy.credential_names import is_credential_name
from kubectl_safeapply.secrecy.inherited import inherited_paths

PLACEHOLDER = "<redacted>"
PLACEHOLDERS = (PLACEHOLDER, f"{PLACEHOLDER} (before)", f"{PLACEHOLDER} (after)")
# Not a time, so stock kubectl refuses to replay the record over the real values.
MARKER = "values removed by kubectl-safeapply; this record cannot be applied"
SENSITIVE = "kubectl-safeapply/sensitive"

_IDENTITY = {("apiVersion",), ("kind",), ("metadata", "name"), ("metadata", "namespace")}
# A key of YAML in block or flow style, or of JSON.
_KEY_IN_TEXT = r"""(?:^[ \t-]*|[{,]\s*)["']?(?:%s)["']?\s*:"""
_SECRET_KIND_IN_TEXT = re.compile(_KEY_IN_TEXT % "kind" + r"""\s*["']?Secret\b""", re.M)
_SECRET_DATA_IN_TEXT = re.compile(_KEY_IN_TEXT % "data|stringData", re.M)


class SensitiveField(NamedTuple):
    """One `--sensitive KIND:POINTER`."""

    kind: str
    pointer: Pointer

    def names_kind_of(self, obj: Object, aliases: Iterable[str] = ()) -> bool:
        """`aliases` are the kind's names on the server. Its plural is guessed, for want of one."""
        name, _, qualifier = self.kind.partition(".")
        kind = str(obj.get("kind", "")).lower()
        group, _, version = str(obj.get("apiVersion", "")).rpartition("/")
        names = (kind, f"{kind}s", f"{kind}es", f"{kind[:-1]}ies", *aliases)
        return name in names and qualifier in ("", group, f"{version}.{group}")


def parse_fields(texts: Iterable[str]) -> list[SensitiveField]:
    """Each text is KIND:POINTER. As in the annotation, more may follow after commas."""
    fields = []
    for text in texts:
        kind = ""
        for part in map(str.strip, text.split(",")):
            if not part.startswith("/"):
                kind, _, part = map(str.strip, part.partition(":"))
            if not kind or "/" in kind:
                raise InputError("--sensitive takes KIND:POINTER, such as ConfigMap:/data/password")
            fields.append(SensitiveField(kind.lower(), parse_pointer(part, "--sensitive")))
    return fields


def pointers_for(
    obj: Object, fields: Iterable[SensitiveField], aliases: Sequence[str] = ()
) -> list[Pointer]:
    """What the user names for an object, by annotation or flag."""
    flagged = [field.pointer for field in fields if field.names_kind_of(obj, aliases)]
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
    is_annotation = path[:-1] == ("metadata", "annotations")
    if path in _IDENTITY or (is_annotation and str(path[-1]).startswith("kubectl-safeapply/")):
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
    # In a record with no marker, the placeholder is just what some manifest said.
    if metadata(record).get("creationTimestamp") == MARKER:
        hidden = {path for path, value in scalars(record) if value == PLACEHOLDER}
        # What the other rules explain they will find again, and more exactly.
        if redacted := hidden - set(_evident(record, ())):
            yield from inherited_paths(obj, record, redacted, hidden)
