"""The server's warnings about an object that has sensitive values.

A webhook can say anything about a value: quote it, encode it, or give its length or its hash. So a
warning is shown only if it quotes no value that we know, and reads as ordinary words.
"""

import json
import re
from collections.abc import Collection, Iterable, Sequence

from kubectl_safeapply.merge.imitation.validation import looks_like_a_field_name
from kubectl_safeapply.objects import RECORD, Object, is_secret, scalars, with_annotation
from kubectl_safeapply.secrecy.finding.findings import Findings
from kubectl_safeapply.secrecy.showing.masking import mask_object

WITHHELD = "the server sent a warning that is withheld, as it may tell of a sensitive value"

_SHORTEST_FRAGMENT = 6
# Digits that say nothing of a value: an item's position, a version, and PodSecurity's advice.
_HARMLESS_DIGITS = r"(?<=[a-z])\[\d{1,3}\]|\bv\d(?:(?:alpha|beta)\d|\.\d\d?)?\b|\bk8s\b|runAsUser=0"
_NUMBER_WORD = (
    r"(?i)(?:two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|\w+teen|hundred|thousand"
    r"|(?:twen|thir|for|fif|six|seven|eigh|nine)ty)"
)
_ACRONYMS = frozenset({"ALL", "API", "CPU", "DNS", "HTTP", "HTTPS", "IP", "JSON", "TLS", "URL"})
_QUOTED_WORD = r"""["'`](\w+)["'`]"""
_NAME = r"[\w./-]*\w"
# A webhook that shortens a value, as in `hun***` or `hun...`, still shows a part of it.
_SHORTENED = r"\*|\.\.|…"


def safe_warnings(
    texts: Sequence[str], findings: Findings, versions: Sequence[Object | None]
) -> tuple[str, ...]:
    """`versions` are those of the object that the server may have seen."""
    known = [findings.of(with_annotation(obj, RECORD, None)) for obj in versions if obj and texts]
    values = [value for each in known for value in each.values()]
    if not values and not any(is_secret(each.obj) for each in known):
        return tuple(texts)
    readable = (scalar for each in known for scalar in scalars(mask_object(each)))
    names = {str(name) for path, value in readable for name in (*path, value)}
    return tuple(_safe_warning(text, values, names) for text in texts)


def _safe_warning(text: str, values: Collection[str], names: Collection[str]) -> str:
    """`names` are the object's keys and its text that is not sensitive, which may hold digits."""
    unknown = (
        word
        for name in re.findall(_NAME, re.sub(_HARMLESS_DIGITS, "", text))
        if name.isdigit() or name not in names
        for word in re.split(r"[./-]+", name)
        if word and (word.isdigit() or word not in names)
    )
    is_plain = all(map(_is_ordinary_word, unknown)) and not re.search(_SHORTENED, text)
    # A short password may be only a part of a value, as in a URL.
    quoted = set(re.findall(_QUOTED_WORD, text)) - set(names)
    quotes_a_part = any(re.search(rf"\b{word}\b", value) for word in quoted for value in values)
    return text if is_plain and not quotes_a_part and not quotes_any(text, values) else WITHHELD


def _is_ordinary_word(word: str) -> bool:
    return word in _ACRONYMS or (
        looks_like_a_field_name(word) and not re.fullmatch(_NUMBER_WORD, word)
    )


def quotes_any(text: str, values: Iterable[str]) -> bool:
    """Whether the text holds a short value as a word, or any piece of a longer one."""
    lowered, size = text.lower(), _SHORTEST_FRAGMENT
    pieces = {lowered[at : at + size] for at in range(len(lowered) - size + 1)}
    # The server quotes a value with its escapes, or trimmed.
    quoted = (
        spelling.lower()
        for value in values
        for spelling in {value.strip(), json.dumps(value, ensure_ascii=False)[1:-1]}
    )
    return any(
        any(piece in value for piece in pieces)
        if len(value) >= size
        else value and re.search(rf"(?<!\w){re.escape(value)}(?!\w)", lowered)
        for value in quoted
    )
