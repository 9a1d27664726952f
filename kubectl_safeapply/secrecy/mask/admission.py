"""Masks the warnings and denials of admission webhooks and policies.

Such a message can quote a value, encode it, or give its length or hash. So a word is shown only if
it contains no part of a sensitive value. It must also be an ordinary word, or one that the masked
object shows anyway.
"""

import json
import re
from collections.abc import Iterable, Iterator, Sequence

from kubectl_safeapply.kube.annotations import RECORD
from kubectl_safeapply.kube.objects import is_secret, with_annotation
from kubectl_safeapply.kube.paths import Object, scalars
from kubectl_safeapply.predict.validation import looks_like_a_field_name
from kubectl_safeapply.secrecy.detect.findings import Findings
from kubectl_safeapply.secrecy.mask.objects import mask_object
from kubectl_safeapply.secrecy.record.format import PLACEHOLDER

_SHORTEST_PIECE = 6
_LONGEST_TEXT = 2000
# Most symbols count as part of a word, so that a password is not split, even one like `hun***`.
_WORD = r"""[^\s"'`()\[\]{},;:=]+(?:'(?:t|s)\b(?!'))?"""
_SHORTENED = r"\*|\.\.|…|(.)\1{3}"
# Digits that reveal nothing: an API version, a list index, and PodSecurity's `runAsUser=0`.
_VERSION = r"v\d(?:(?:alpha|beta)\d|\.\d\d?)?\b\+?|\bk8s\b"
_HARMLESS_NUMBER = r"(?<=[a-z]\[)\d{1,3}(?=\])|(?<=runAsUser=)0\b"
_ALSO_ORDINARY = r"[A-Z]{2,5}|[<>&|!]{1,2}|runAs(?:[A-Z][a-z]+)+"
_COMMON = ("and", "are", "for", "has", "may", "must", "not", "the", "use", "with")
_NUMBER_WORD = (
    r"(?i)two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|\w+teen|hundred|thousand"
    r"|(?:twen|thir|for|fif|six|seven|eigh|nine)ty"
)


class AdmissionFilter:
    """Masks messages about an object. `versions` are what the server may have seen of it."""

    def __init__(self, findings: Findings, versions: Sequence[Object | None]) -> None:
        known = [findings.of(with_annotation(obj, RECORD, None)) for obj in versions if obj]
        self.values = [value for each in known for value in each.values()]
        self.is_needed = bool(self.values) or any(is_secret(each.obj) for each in known)
        # The keys and values of the masked object are safe to show, even if they contain digits.
        readable = (scalar for each in known for scalar in scalars(mask_object(each)))
        self._names = {str(name) for path, value in readable for name in (*path, value)}

    def __call__(self, text: str) -> str:
        """Returns the text with `<redacted>` for each run of words that could reveal a value."""
        if not self.is_needed:
            return text
        text = text[:_LONGEST_TEXT].rpartition(" ")[0] if len(text) > _LONGEST_TEXT else text
        hidden = {at for start, end in _quotations(text, self.values) for at in range(start, end)}
        harmless = {match.start() for match in re.finditer(_HARMLESS_NUMBER, text)}
        for word in re.finditer(_WORD, text):
            positions = range(*word.span())
            is_safe = word.start() in harmless or self._is_safe(word)
            if not is_safe or not hidden.isdisjoint(positions):
                hidden.update(positions)
        marked = ["\0" if at in hidden and char != " " else char for at, char in enumerate(text)]
        # Adjacent hidden words share one placeholder, because a count would hint at a length.
        return " ".join(re.sub(r"\0(?:\W{0,3}\0)*", PLACEHOLDER, "".join(marked)).split())

    def _is_safe(self, match: re.Match[str]) -> bool:
        word = re.sub(r"[!?]\Z", "", match[0])
        if re.search(_SHORTENED, word):
            return False
        word = word.rstrip(".").partition("'")[0]
        if word in self._names and not word.isdigit():
            return True
        # The message may quote only a part of a value, such as the short password in a URL.
        is_quoted = match.start() > 0 and match.string[match.start() - 1] in "\"'`"
        if (is_quoted or len(word) > 4) and word and any(word in value for value in self.values):
            return False
        if len(word) > 2 and word not in _COMMON and _starts_or_is_set_in(word, self.values):
            return False
        parts = re.split(r"[./_-]+", re.sub(rf"\b{_VERSION}", "", word))
        return all(self._is_ordinary(part) for part in parts if part)

    def _is_ordinary(self, word: str) -> bool:
        if word in self._names and not word.isdigit():
            return True
        is_word = looks_like_a_field_name(word) or re.fullmatch(_ALSO_ORDINARY, word)
        return bool(is_word) and not re.fullmatch(_NUMBER_WORD + "|[a-f]{8,}", word)


def _starts_or_is_set_in(word: str, values: Iterable[str]) -> bool:
    """Whether any value starts with the word, or has it after `:` or `=`, as in `user:word@db`."""
    pattern = re.compile(rf"\A{re.escape(word)}|[:=]{re.escape(word)}(?![^@;&\s])")
    return any(map(pattern.search, values))


def safe_warnings(
    texts: Sequence[str], findings: Findings, versions: Sequence[Object | None]
) -> tuple[str, ...]:
    return tuple(map(AdmissionFilter(findings, versions), texts)) if texts else ()


def quotes_any(text: str, values: Iterable[str]) -> bool:
    return any(_quotations(text, values))


def _quotations(text: str, values: Iterable[str]) -> Iterator[tuple[int, int]]:
    """Yields spans that quote a value: any 6 characters of a long value, or a whole short one."""
    lowered = "".join(char.lower()[0] for char in text)
    # The server may quote a value trimmed, or with JSON's escapes.
    spellings = {
        spelling.lower()
        for value in values
        for spelling in (value.strip(), json.dumps(value, ensure_ascii=False)[1:-1])
    }
    long = "\0".join(each for each in sorted(spellings) if len(each) >= _SHORTEST_PIECE)
    for at in range(len(lowered) - _SHORTEST_PIECE + 1):
        if lowered[at : at + _SHORTEST_PIECE] in long:
            yield at, at + _SHORTEST_PIECE
    for short in (each for each in spellings if 0 < len(each) < _SHORTEST_PIECE):
        for match in re.finditer(rf"(?<!\w){re.escape(short)}(?!\w)", lowered):
            yield match.span()
