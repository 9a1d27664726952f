"""JSON, byte for byte as Go writes it."""

import json
import re
from decimal import Decimal

from kubectl_safeapply.objects import Json

_ESCAPES = [(char, f"\\u{ord(char):04x}") for char in "<>&\u2028\u2029"]
_STRING_OR_SMALL_FLOAT = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"|(\d[\d.]*)e-0(\d)')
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
