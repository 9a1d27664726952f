"""The types that all rules share. A hit is a part of a text that a rule wants to hide.

To add a rule, put it into the `RULES` of its file. The tests run every rule's examples. Every
pattern must run in linear time. So each repetition must have a bound, or start only at the
beginning of a word, or be consumed by the match so that its text is never searched again.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from typing import Literal, NamedTuple, get_args

from kubectl_safeapply.kube.encodings import encode_base64, text_of_base64
from kubectl_safeapply.kube.paths import Json, Path

_Certain = Literal["secret", "named", "sops", "record", "stored-manifest"]
_ByName = Literal["env", "key", "field", "pair", "markup", "flag", "change-cause", "checksum"]
_ByFormat = Literal["url", "webhook", "header", "private-key", "token", "manifest", "custom"]
_ByShapeAlone = Literal["generated", "encoded", "copy", "dense"]
# The name of a rule, as users see it. docs/reference/sensitive-values.md explains each.
Detector = Literal[_Certain, _ByName, _ByFormat, _ByShapeAlone]
_CERTAIN = frozenset(get_args(_Certain))

Span = tuple[int, int]  # a start and an end in a text
Hit = tuple[Detector, int, int]  # a rule, and the start and end of the text that it hides


class TextRule(NamedTuple):
    find: Callable[[str, str], Iterator[Hit]]  # takes the text, and the text in lower case
    cues: Sequence[str]  # `find` runs only if the lower-case text contains one of these
    hides: Sequence[str]  # examples, with what is hidden between « and »
    shows: Sequence[str]  # examples in which nothing is hidden
    needs_a_name: bool = False  # `find` runs only if the text has a name such as `password`


class OwnFormats(NamedTuple):
    """The names and patterns that the user lists under `credentials` in the rules file."""

    names: Sequence[str] = ()  # globs
    patterns: Sequence[Callable[[str], Iterable[Span]]] = ()


class Sensitive(NamedTuple):
    """Which rule found a scalar to be sensitive, and which parts of the scalar to hide."""

    detector: Detector
    spans: tuple[Span, ...] = ()  # sorted, and not touching; empty to hide the whole value
    is_for_output_only: bool = False  # hidden in output, but kept in the last-applied record

    @property
    def is_guess(self) -> bool:
        return self.detector not in _CERTAIN

    @property
    def certainty(self) -> Literal["certain", "likely", "possible"]:
        if not self.is_guess:
            return "certain"
        return "possible" if self.detector in get_args(_ByShapeAlone) else "likely"

    def spans_in(self, text: str) -> tuple[Span, ...]:
        return self.spans or ((0, len(text)),)

    def parts_of(self, value: Json) -> list[Json]:
        return [value[start:end] for start, end in self.spans] or [value]

    def replaced_in(self, value: Json, placeholders: Iterable[str]) -> str:
        """Returns the value with each sensitive part replaced by the next of the placeholders."""
        pieces, shown_from = [], 0
        for (start, end), placeholder in zip(self.spans, placeholders, strict=False):
            pieces += [value[shown_from:start], placeholder]
            shown_from = end
        return "".join([*pieces, value[shown_from:]]) if pieces else next(iter(placeholders))


Fields = dict[Path, Sensitive]


def joined(spans: Iterable[Span]) -> tuple[Span, ...]:
    """Sorts the spans, and merges any that overlap or touch."""
    apart: list[Span] = []
    for start, end in sorted(spans):
        if not apart or start > apart[-1][1]:
            apart.append((start, end))
        elif end > apart[-1][1]:
            apart[-1] = apart[-1][0], end
    return tuple(apart)


def for_the_record(found: Fields) -> Fields:
    """Returns the sensitive fields that must be stripped from the last-applied record."""
    return {path: each for path, each in found.items() if not each.is_for_output_only}


def spellings(value: object) -> list[str]:
    """Returns the value's forms: as text, base64-encoded, and decoded if it is valid base64."""
    text = str(value)
    decoded = text_of_base64(text)
    return [text, encode_base64(text), *([decoded] if decoded else [])]


def found_from(hits: Iterable[Hit], earlier: Sensitive | None = None) -> Sensitive | None:
    """Merges a string's hits, and any `earlier` result for that string, into one `Sensitive`.

    The result names the rule of `earlier`, or else the rule of the leftmost hit. Returns None if
    there is nothing to hide.
    """
    listed = [hit for hit in hits if hit[1] < hit[2]]
    if not listed or (earlier and not earlier.spans):
        return earlier
    spans = [hit[1:] for hit in listed]
    if earlier:
        return earlier._replace(spans=joined([*earlier.spans, *spans]))
    return Sensitive(min(listed, key=lambda hit: hit[1])[0], joined(spans))


@cache
def compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.ASCII)


def end_of_match(pattern: str, text: str, start: int) -> int:
    """Returns where the pattern's match at `start` ends, or `start` if it doesn't match there."""
    match = compiled(pattern).match(text, start)
    return match.end() if match else start


def line_before(text: str, position: int, longest: int) -> str:
    return text[max(0, position - longest) : position].rpartition("\n")[2]
