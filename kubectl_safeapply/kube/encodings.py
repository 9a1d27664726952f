"""The server's encodings: JSON byte for byte as Go writes it, and a Secret's base64."""

import base64
import json
import re
from decimal import Decimal

from kubectl_safeapply.kube.objects import is_secret
from kubectl_safeapply.kube.paths import Json, Object, as_map, without

_ESCAPES = [(char, f"\\u{ord(char):04x}") for char in "<>&\u2028\u2029"]
_STRING_OR_SMALL_FLOAT = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"|(\d[\d.]*)e-0(\d)')
_BASE64 = re.compile(r"[A-Za-z0-9+/]*={0,2}")
_encode = json.JSONEncoder(sort_keys=True, separators=(",", ":"), ensure_ascii=False).encode


def go_json(value: Json) -> str:
    text = _encode(value)
    if "e-0" in text:
        text = _STRING_OR_SMALL_FLOAT.sub(_small_float, text)
    for char, escape in _ESCAPES:
        text = text.replace(char, escape)
    return text


def _small_float(match: re.Match[str]) -> str:
    digits, exponent = match.groups()
    if digits is None:
        return match[0]
    return f"{Decimal(match[0]):f}" if int(exponent) <= 6 else f"{digits}e-{exponent}"


def decode_base64(text: str) -> bytes | None:
    """Decodes like the server, which needs padding and ignores line breaks. None if invalid."""
    text = text.replace("\n", "").replace("\r", "")
    return None if len(text) % 4 or not _BASE64.fullmatch(text) else base64.b64decode(text)


def text_of_base64(encoded: str) -> str:
    """Decodes base64 leniently: invalid base64 gives "", and invalid UTF-8 gives U+FFFD."""
    return (decode_base64(encoded) or b"").decode(errors="replace")


def encode_base64(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


def fold_string_data(obj: Object, *, keep: str | None = None) -> Object:
    """Moves a Secret's `stringData` into `data`, as base64.

    A value equal to `keep`, such as the `<redacted>` placeholder, is moved without being encoded.
    """
    if not is_secret(obj) or not obj.keys() & {"data", "stringData"}:
        return obj
    data = {key: _canonical(value) for key, value in as_map(obj.get("data")).items()}
    for key, value in as_map(obj.get("stringData")).items():
        if isinstance(value, str) and value != keep:
            data[key] = encode_base64(value)
        elif value is not None or key not in data:
            data[key] = value
    is_null = obj.get("data") is None and obj.get("stringData") is None
    return {**without(obj, ["stringData"]), "data": None if is_null else data}


def _canonical(value: Json) -> Json:
    decoded = decode_base64(value) if isinstance(value, str) else None
    return value if decoded is None else base64.b64encode(decoded).decode()
