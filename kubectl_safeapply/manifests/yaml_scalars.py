"""Converts YAML scalars to the values that kubectl reads them as.

kubectl reads YAML 1.1 with Go's number syntax, writes the result as JSON and reads that again.
So `y` is true and `0o14` is 12, while dates stay strings and `1.0` ends as an integer.
"""

import base64
import math
import re
import struct
from typing import Final

from kubectl_safeapply.kube.paths import Json
from kubectl_safeapply.manifests.documents import BadNode

MERGE_KEY: Final = "<<"
STANDARD_TAG: Final = "tag:yaml.org,2002:"

_WORDS: dict[str, Json] = {
    spelling: meaning
    for words, meaning in [
        (["y", "yes", "on", "true"], True),
        (["n", "no", "off", "false"], False),
        (["", "~", "null"], None),
    ]
    for word in words
    for spelling in (word, word.title(), word.upper())
}
_NUMBER_STARTS = frozenset("+-.0123456789")
_NOT_FINITE = re.compile(r"[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN)")
_INTEGER = re.compile(r"([-+]?)(?:(0x[0-9a-f]+|0o[0-7]+|0b[01]+|[1-9][0-9]{0,19})|(0[0-7]*))", re.I)
_FLOAT = re.compile(r"[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?")
_INT64 = range(-(2**63), 2**63)
_TAGGED_TYPES = {"int": (int,), "float": (int, float), "bool": (bool,), "null": (type(None),)}


def go_number(number: int | float) -> int | float:
    """Returns the number as Go's JSON would print it. Raises OverflowError beyond float64."""
    if isinstance(number, int) and number in _INT64:
        return number
    rounded = float(number)
    if not math.isfinite(rounded):
        raise OverflowError
    if not rounded.is_integer() or abs(rounded) >= 1e21:
        return rounded
    # Go prints the shortest digits that identify the float and pads them with zeros.
    digits, _, exponent = repr(rounded).partition("e")
    if not exponent:
        return int(rounded)
    whole, _, fraction = digits.partition(".")
    return int(whole + fraction.ljust(int(exponent), "0"))


def plain_value(text: str) -> Json:
    """Returns the value of an unquoted scalar."""
    value = _resolve(text)
    return go_number(value) if type(value) in (int, float) else value


def plain_key(text: str) -> str:
    """Returns an unquoted key as kubectl reads it. For example, `yes` becomes `true`."""
    value = _resolve(text)
    return _float32_text(value) if isinstance(value, float) else key_text(value)


def key_text(value: Json) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int):
        return str(value)
    if isinstance(value, float):
        return _float32_text(value)
    if value is None:
        raise BadNode("a key is empty or null; write it in quotes")
    raise BadNode(
        "a map or a list is used as a key; render the template if this is one, "
        "or put a value that starts with { or [ in quotes"
    )


def tagged_value(tag: str, text: str) -> Json:
    name = tag.removeprefix(STANDARD_TAG) if tag.startswith(STANDARD_TAG) else None
    if name in ("str", "timestamp"):
        return text
    if name == "binary":
        try:
            return base64.b64decode("".join(text.split()), validate=True).decode()
        except ValueError:
            raise BadNode("a !!binary value is not base64 of UTF-8 text; drop the tag") from None
    if name not in _TAGGED_TYPES:
        raise BadNode(
            "a value that starts with ! is read as a YAML tag and would be lost; put it in quotes"
        )
    value = plain_value(text)
    if type(value) not in _TAGGED_TYPES[name]:
        raise BadNode("a value is not of the type that its tag names; fix it or drop the tag")
    return value


def _resolve(text: str) -> Json:
    if text[:1] not in _NUMBER_STARTS:
        return _WORDS.get(text, text)
    if _NOT_FINITE.fullmatch(text):
        raise BadNode("infinity and NaN have no form in JSON; put the value in quotes")
    digits = text.replace("_", "")
    if match := _INTEGER.fullmatch(digits):
        sign, prefixed, octal = match.groups()
        integer = int(sign + prefixed, 0) if prefixed else int(sign + octal, 8)
        if integer in _INT64 or (not sign and integer < 2**64):
            return integer
    if not _FLOAT.fullmatch(digits):
        return text
    try:
        # In a number like `.5_0`, Go allows `_` only between digits. float() has the same rule, so
        # give it `text`, which still has the underscores.
        number = float(text if text[0] == "." else digits)
    except ValueError:
        return text
    return number if math.isfinite(number) else text


def _float32_text(number: float) -> str:
    """Formats a float key as kubectl does, with the fewest digits that identify its float32."""
    try:
        packed = struct.pack("<f", number)
    except OverflowError:
        return ".inf" if number > 0 else "-.inf"
    (single,) = struct.unpack("<f", packed)
    for precision in range(9):
        text = f"{single:.{precision}e}"
        if abs(float(text)) <= 3.4028235e38 and struct.pack("<f", float(text)) == packed:
            break
    exponent = int(text.partition("e")[2])
    return f"{float(text):.{max(precision - exponent, 0)}f}" if -4 <= exponent < 6 else text
