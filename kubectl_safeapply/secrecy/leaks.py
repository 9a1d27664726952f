"""Finding values in annotations: in the record, and in the manifests that other tools keep."""

import base64
import binascii
import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from kubectl_safeapply.merge.pointers import Pointer, annotated_pointers
from kubectl_safeapply.merge.schema import UNKNOWN, Schema
from kubectl_safeapply.objects import RECORD, Json, Object, Path, annotations, get_at
from kubectl_safeapply.secrecy.record import parse_document
from kubectl_safeapply.secrecy.sensitive import (
    PLACEHOLDER,
    SENSITIVE,
    SensitiveField,
    find_sensitive,
    pointers_for,
)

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
) -> Iterator[Leak]:
    """`pointers` are for manifests of the object's own kind; `fields` reach copies of any kind."""
    for name, text in annotations(obj).items():
        document = stored_manifest(text)
        if document is None:
            if name == RECORD and text and (obj.get("kind") == "Secret" or _hints_at_values(text)):
                yield Leak(name, [])
        elif paths := exposed_paths(document, obj, fields, pointers, schema):
            yield Leak(name, sorted(paths, key=str))


def exposed_paths(
    document: Object,
    host: Object,
    fields: Sequence[SensitiveField],
    pointers: Sequence[Pointer],
    schema: Callable[[], Schema],
) -> set[Path]:
    # Some tools leave the kind out of their copy.
    document = {"apiVersion": host.get("apiVersion"), "kind": host.get("kind")} | document
    named = pointers_for(document, fields) + annotated_pointers(host, SENSITIVE)
    if document["kind"] == host.get("kind"):
        found = find_sensitive(document, [*named, *pointers], schema=schema)
    else:
        found = find_sensitive(document, named)
    return {path for path in found if get_at(document, path) != PLACEHOLDER}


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


def _hints_at_values(text: Json) -> bool:
    return any(word in str(text) for word in ("Secret", "env"))
