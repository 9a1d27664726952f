"""Values that must never show, and the scan for them."""

import base64
import secrets

MARKS = ("CANARY", "8675309")


def canary():
    return f"CANARY{secrets.token_hex(6)}"


def b64(text):
    return base64.b64encode(text.encode()).decode()


def _spellings(mark):
    """The mark itself, and the part of its base64 that is the same at each of three offsets."""
    yield mark
    for offset in range(3):
        encoded = b64("x" * offset + mark)
        yield encoded[(offset * 8 + 5) // 6 : (offset + len(mark)) * 8 // 6]


_SPELLINGS = [spelling for mark in MARKS for spelling in _spellings(mark)]
# Timestamps and ids in the audit log can hold any run of digits, but never these neighbours.
_DIGITS_AND_IDS = set("0123456789abcdef")


def find_canary(text):
    """The surroundings of the first canary in the text, or None."""
    for spelling in _SPELLINGS:
        at = text.find(spelling)
        while at >= 0:
            neighbours = {text[at - 1 : at], text[at + len(spelling) : at + len(spelling) + 1]}
            if not (spelling.isdigit() and neighbours & _DIGITS_AND_IDS):
                return text[max(at - 200, 0) : at + 200]
            at = text.find(spelling, at + 1)
    return None


def assert_no_canary(text, place):
    found = find_canary(text)
    assert found is None, f"a canary reached {place}: {found}"
