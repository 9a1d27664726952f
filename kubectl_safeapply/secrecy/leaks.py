"""Finding values in annotations: in the record, and in the manifests that other tools keep."""

import base64
import binascii
import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from kubectl_safeapply.merge.pointers import Pointer, annotated_pointers
from kubectl_safeapply.merge.schema import UNKNOWN, Schema
from kubectl_safeapply.objects import RECORD, Json, Object, Path, annotations, get_at
from kubectl_safeapply.secrecy.record import MARKER, parse_document, read_record, record_text
from kubectl_safeapply.secrecy.sensitive import (
    PLACEHOLDER,
    SENSITIVE,
    SensitiveField,
    find_sensitive,
    pointers_for,
)

_COPIES = (
    RECORD,
    "kapp.k14s.io/original",
    "kubecfg.ksonnet.io/last-applied-configuration",
    "qbec.io/last-applied",
)
# Lists of changes in YAML, with the old and new values.
_KAPP_DIFFS = ("kapp.k14s.io/original-diff", "kapp.k14s.io/original-diff-full")
_GZIP_IN_BASE64 = "H4sI"
_LARGEST_UNPACKED = 32 * 2**20


class Leak(NamedTuple):
    annotation: str
    paths: list[Path]  # empty when the annotation should hold a manifest, but cannot be read


def find_leaks(
    obj: Object,
    fields: Sequence[SensitiveField] = (),
    pointers: Sequence[Pointer] = (),
    schema: Callable[[], Schema] = lambda: UNKNOWN,
    records: Sequence[Object | None] = (),
) -> Iterator[Leak]:
    """`pointers` are for manifests of the object's own kind; `fields` reach copies of any kind."""
    for name, text in annotations(obj).items():
        document = (name == RECORD and read_record(obj)) or stored_manifest(text)
        if document is None:
            if text and _may_hold_values(name, str(text), obj, fields, pointers):
                yield Leak(name, [])
        elif paths := exposed_paths(document, obj, fields, pointers, schema, records):
            yield Leak(name, sorted(paths, key=str))


def exposed_paths(
    document: Object,
    host: Object,
    fields: Sequence[SensitiveField],
    pointers: Sequence[Pointer],
    schema: Callable[[], Schema],
    records: Sequence[Object | None] = (),
) -> set[Path]:
    """The values that a manifest shows, which was found in an annotation of `host`."""
    found = _shown_values(document, host, fields, pointers, schema, records)
    # A manifest that began as an export carries other tools' copies in its own annotations.
    for name, text in annotations(document).items():
        inner = stored_manifest(text)
        if inner and _shown_values(inner, host, fields, pointers, schema, records):
            found.add(("metadata", "annotations", name))
    return found


def _shown_values(
    document: Object,
    host: Object,
    fields: Sequence[SensitiveField],
    pointers: Sequence[Pointer],
    schema: Callable[[], Schema],
    records: Sequence[Object | None],
) -> set[Path]:
    document = {"apiVersion": host.get("apiVersion")} | document | {"kind": _kind(document, host)}
    named = pointers_for(document, fields) + annotated_pointers(host, SENSITIVE)
    if document["kind"] == host.get("kind"):
        own = read_record(host) if MARKER in (record_text(host) or "") else None
        found = find_sensitive(document, [*named, *pointers], [*records, own], schema)
    else:
        found = find_sensitive(document, named)
    return {path for path in found if get_at(document, path) != PLACEHOLDER}


def _kind(document: Object, host: Object) -> Json:
    """Some tools leave the kind out of their copy. On a Secret, a wrong one must hide nothing."""
    kind = document.get("kind")
    has_data = kind != "ConfigMap" and document.keys() & {"data", "stringData"}
    return host.get("kind") if not kind or (has_data and host.get("kind") == "Secret") else kind


def stored_manifest(text: Json) -> Object | None:
    """An annotation's value, if it is a JSON object, plain or gzipped and in base64."""
    if not isinstance(text, str):
        return None
    if text.lstrip().startswith("{"):
        return parse_document(text)
    if not text.startswith(_GZIP_IN_BASE64):
        return None
    try:
        packed = base64.b64decode(text.replace("-", "+").replace("_", "/") + "==")
        return parse_document(zlib.decompressobj(wbits=31).decompress(packed, _LARGEST_UNPACKED))
    except (binascii.Error, ValueError, zlib.error):
        return None


def _may_hold_values(
    name: str, text: str, host: Object, fields: Sequence[SensitiveField], named: Sequence[Pointer]
) -> bool:
    """For an annotation that cannot be read as a manifest."""
    is_secret = host.get("kind") == "Secret"
    if name in _KAPP_DIFFS:
        return bool(re.search(r"\b(data|stringData)\b" if is_secret else r"\benv\b", text))
    return name in _COPIES and bool(
        is_secret or named or pointers_for(host, fields) or "Secret" in text or "env" in text
    )
