"""The rules that say which values of an object are sensitive."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

from kubectl_safeapply.merge.pointers import Pointer, matches
from kubectl_safeapply.merge.schema import LazySchema, Schema, no_schema
from kubectl_safeapply.objects import Json, Object, Path, as_map, children, scalars
from kubectl_safeapply.secrecy.credential_names import is_credential_name
from kubectl_safeapply.secrecy.inherited import inherited_paths
from kubectl_safeapply.secrecy.record import PLACEHOLDER, is_stripped

Rule = Literal["secret", "env", "named", "record", "stored-manifest"]

_IDENTITY = {("apiVersion",), ("kind",), ("metadata", "name"), ("metadata", "namespace")}
# A key of YAML in block or flow style, or of JSON.
_KEY_IN_TEXT = r"""(?:^[ \t-]*|[{,]\s*)["']?(?:%s)["']?\s*:"""
_SECRET_KIND_IN_TEXT = re.compile(_KEY_IN_TEXT % "kind" + r"""\s*["']?Secret\b""", re.M)
_SECRET_DATA_IN_TEXT = re.compile(_KEY_IN_TEXT % "data|stringData", re.M)


def find_sensitive(
    obj: Object,
    pointers: Sequence[Pointer] = (),
    records: Iterable[Object | None] = (),
    schema: LazySchema = no_schema,
) -> dict[Path, Rule]:
    """An object's sensitive scalars. Whatever `records` redact is sensitive too."""
    named: dict[Path, Rule] = {
        path: "record" for record in records if record for path in _already_redacted(obj, record)
    }
    for at, node in matches(obj, list(pointers)):
        named |= {path: "named" for path, _ in scalars(node, at)}
    hidden = {path: rule for path, rule in named.items() if not _must_stay_readable(path, schema())}
    return hidden | dict(_evident(obj, ()))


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


def _evident(node: Json, path: Path) -> Iterator[tuple[Path, Rule]]:
    """Secrets' values and credentials in `env`, at any depth."""
    is_secret_manifest = isinstance(node, dict) and node.get("kind") == "Secret"
    for step, child in children(node):
        if is_secret_manifest and step in ("data", "stringData"):
            yield from ((at, "secret") for at, _ in scalars(child, (*path, step)))
        elif isinstance(child, str):
            if "Secret" in child and _is_secret_as_text(child):
                yield (*path, step), "secret"
        elif isinstance(child, dict | list) and step != "managedFields":
            if step == "env" and isinstance(child, list):
                yield from ((at, "env") for at in _credentials(child, (*path, step)))
            yield from _evident(child, (*path, step))


def _credentials(variables: list[Json], path: Path) -> Iterator[Path]:
    for index, variable in enumerate(map(as_map, variables)):
        if is_credential_name(str(variable.get("name", ""))):
            yield from (at for at, _ in scalars(variable.get("value"), (*path, index, "value")))


def _is_secret_as_text(text: str) -> bool:
    return bool(_SECRET_KIND_IN_TEXT.search(text) and _SECRET_DATA_IN_TEXT.search(text))


def _already_redacted(obj: Object, record: Object) -> Iterator[Path]:
    # In a record with no marker, the placeholder is just what some manifest said.
    if is_stripped(record):
        hidden = {path for path, value in scalars(record) if value == PLACEHOLDER}
        # What the other rules explain they will find again, and more exactly.
        if redacted := hidden - dict(_evident(record, ())).keys():
            yield from inherited_paths(obj, record, redacted, hidden)
