"""What webhooks and policies say, in warnings and refusals, about an object with sensitive values.

They can say anything about a value: quote it, encode it, or give its length or its hash. So a word
is shown only if it has no piece of a value that we know, and is ordinary or a readable name.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence

from kubectl_safeapply.kube.annotations import RECORD
from kubectl_safeapply.kube.objects import is_secret, with_annotation
from kubectl_safeapply.kube.paths import Object, scalars
from kubectl_safeapply.predict.validation import looks_like_a_field_name
from kubectl_safeapply.secrecy.detect.findings import Findings
from kubectl_safeapply.secrecy.mask.objects import mask_object
from kubectl_safeapply.secrecy.record.format import PLACEHOLDER

_PIECE = 6
_LONGEST_TEXT = 2000
# A word, with the symbols inside it that a password may have, and any sign that it was shortened.
_WORD = r"""[^\s"'`()\[\]{},;:=]+(?:'(?:t|s)\b(?!'))?"""
_SHORTENED = r"\*|\.\.|…|(.)\1{3}"
# Digits that say nothing of a value: a version, an item's position, and PodSecurity's advice.
_VERSION = r"v\d(?:(?:alpha|beta)\d|\.\d\d?)?\b\+?|\bk8s\b"
_HARMLESS_NUMBER = r"(?<=[a-z]\[)\d{1,3}(?=\])|(?<=runAsUser=)0\b"
_ALSO_ORDINARY = r"[A-Z]{2,5}|[<>&|!]{1,2}|runAs(?:[A-Z][a-z]+)+"
_COMMON = ("and", "are", "for", "has", "may", "must", "not", "the", "use", "with")
_NUMBER_WORD = (
    r"(?i)two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|\w+teen|hundred|thousand"
    r"|(?:twen|thir|for|fif|six|seven|eigh|nine)ty"
)


class AdmissionFilter:
    """`versions` are those of the object that the server may have seen."""

    def __init__(self, findings: Findings, versions: Sequence[Object | None]) -> None:
        known = [findings.of(with_annotation(obj, RECORD, None)) for obj in versions if obj]
        self.values = [value for each in known for value in each.values()]
        self.is_needed = bool(self.values) or any(is_secret(each.obj) for each in known)
        # The object's keys, and its text that is not sensitive. These may hold digits.
        readable = (scalar for each in known for scalar in scalars(mask_object(each)))
        self._names = {str(name) for path, value in readable for name in (*path, value)}

    def __call__(self, text: str) -> str:
        """The text with the placeholder for each run of words that could tell of a value."""
        if not self.is_needed:
            return text
        text = text[:_LONGEST_TEXT].rpartition(" ")[0] if len(text) > _LONGEST_TEXT else text
        quoted = {at for start, end in _quotations(text, self.values) for at in range(start, end)}
        harmless = {match.start() for match in re.finditer(_HARMLESS_NUMBER, text)}

        def shown(word: re.Match[str]) -> str:
            is_safe = word.start() in harmless or self._is_plain(
                re.sub(r"[!?]\Z", "", word[0]), word
            )
            return word[0] if is_safe and quoted.isdisjoint(range(*word.span())) else "\0"

        # Symbols of a value lie between the words too, and the number of words is a length.
        marked = "".join(
            "\0" if at in quoted and char != " " else char for at, char in enumerate(text)
        )
        pieces, position = [], 0
        for word in re.finditer(_WORD, text):
            pieces += [marked[position : word.start()], shown(word)]
            position = word.end()
        result = re.sub(r"\0(?:\W{0,3}\0)*", PLACEHOLDER, "".join([*pieces, marked[position:]]))
        return " ".join(result.split())

    def _is_plain(self, word: str, match: re.Match[str]) -> bool:
        if re.search(_SHORTENED, word):
            return False
        word = word.rstrip(".").partition("'")[0]
        if word in self._names and not word.isdigit():
            return True
        # A short password may be only a part of a value, as in a URL, or be quoted in part.
        is_quoted = match.start() > 0 and match.string[match.start() - 1] in "\"'`"
        if (is_quoted or len(word) > 4) and word and any(word in value for value in self.values):
            return False
        if len(word) > 2 and word not in _COMMON and any(map(_as_a_part(word), self.values)):
            return False
        parts = re.split(r"[./_-]+", re.sub(rf"\b{_VERSION}", "", word))
        return all(self._is_ordinary(part) for part in parts if part)

    def _is_ordinary(self, word: str) -> bool:
        if word in self._names and not word.isdigit():
            return True
        is_word = looks_like_a_field_name(word) or re.fullmatch(_ALSO_ORDINARY, word)
        return bool(is_word) and not re.fullmatch(_NUMBER_WORD + "|[a-f]{8,}", word)


def _as_a_part(word: str) -> Callable[[str], object]:
    """A test of whether a value starts with the word, or sets it off as a URL does its password."""
    return re.compile(rf"\A{re.escape(word)}|[:=]{re.escape(word)}(?![^@;&\s])").search


def safe_warnings(
    texts: Sequence[str], findings: Findings, versions: Sequence[Object | None]
) -> tuple[str, ...]:
    return tuple(map(AdmissionFilter(findings, versions), texts)) if texts else ()


def quotes_any(text: str, values: Iterable[str]) -> bool:
    return any(_quotations(text, values))


def _quotations(text: str, values: Iterable[str]) -> Iterator[tuple[int, int]]:
    """Where the text holds a short value as a word, or any piece of a longer one."""
    lowered = "".join(char.lower()[0] for char in text)
    # The server quotes a value with its escapes, or trimmed.
    spellings = {
        spelling.lower()
        for value in values
        for spelling in (value.strip(), json.dumps(value, ensure_ascii=False)[1:-1])
    }
    long = "\0".join(each for each in spellings if len(each) >= _PIECE)
    for at in range(len(lowered) - _PIECE + 1):
        if lowered[at : at + _PIECE] in long:
            yield at, at + _PIECE
    for short in (each for each in spellings if 0 < len(each) < _PIECE):
        yield from (
            each.span() for each in re.finditer(rf"(?<!\w){re.escape(short)}(?!\w)", lowered)
        )
