"""The copies of a manifest that kubectl and other tools keep in annotations."""

import base64
import binascii
import re
import zlib

from kubectl_safeapply.objects import RECORD, Json, Object
from kubectl_safeapply.secrecy.finding.guesses.text import guess_in_text
from kubectl_safeapply.secrecy.records.record import parse_json_object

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


def stored_manifest(text: Json) -> Object | None:
    """An annotation's value, if it is a JSON object, plain or gzipped and in base64."""
    if not isinstance(text, str):
        return None
    if text.lstrip().startswith("{"):
        return parse_json_object(text)
    if not text.startswith(_GZIP_IN_BASE64):
        return None
    try:
        packed = base64.b64decode(text.replace("-", "+").replace("_", "/") + "==")
        return parse_json_object(zlib.decompressobj(wbits=31).decompress(packed, _LARGEST_UNPACKED))
    except (binascii.Error, ValueError, zlib.error):
        return None


def with_type(copy: Object, host: Object) -> Object:
    """Some tools leave the kind out of their copy. On a Secret, a wrong one must hide nothing."""
    kind = copy.get("kind")
    has_data = kind != "ConfigMap" and copy.keys() & {"data", "stringData"}
    if not kind or (has_data and host.get("kind") == "Secret"):
        kind = host.get("kind")
    return {"apiVersion": host.get("apiVersion")} | copy | {"kind": kind}


def may_hold_values(name: str, text: str, host: Object, *, is_named: bool) -> bool:
    """For an annotation that cannot be read as a manifest. `is_named`: its host has pointers."""
    is_secret = host.get("kind") == "Secret"
    if name in _KAPP_DIFFS:
        return bool(re.search(r"\b(data|stringData)\b" if is_secret else r"\benv\b", text))
    is_suspect = is_secret or is_named or "Secret" in text or "env" in text
    return name in _COPIES and (is_suspect or guess_in_text(text) is not None)
