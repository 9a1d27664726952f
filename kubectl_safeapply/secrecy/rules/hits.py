"""What a rule is, and what it finds: which rule it was, and which parts of a value to hide.

To add a rule, give it an entry in the `RULES` of its file. The tests run every rule's examples.
No pattern may take more than linear time: each repetition is bounded, or can start only where a
word does, or is consumed by the match.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from typing import Literal, NamedTuple

from kubectl_safeapply.kube.encodings import decode_base64, encode_base64
from kubectl_safeapply.kube.paths import Json, Path

# docs/reference/sensitive-values.md explains each. The first five are certain; the others guess.
Detector = Literal[
    "secret",
    "named",
    "sops",
    "record",
    "stored-manifest",
    "env",
    "key",
    "field",
    "pair",
    "markup",
    "flag",
    "url",
    "webhook",
    "header",
    "private-key",
    "token",
    "generated",
    "manifest",
    "encoded",
    "custom",
    "change-cause",
    "copy",
    "checksum",
    "dense",
]
_CERTAIN = frozenset({"secret", "named", "sops", "record", "stored-manifest"})
_BY_SHAPE_ALONE = frozenset({"generated", "encoded", "copy", "dense"})

Span = tuple[int, int]  # the start and the end
Hit = tuple[Detector, int, int]


class TextRule(NamedTuple):
    find: Callable[[str, str], Iterator[Hit]]  # given the text, and the same in lower case
    cues: Sequence[str]  # a text is searched only if it has one of these, in lower case
    hides: Sequence[str]  # examples, with what is hidden between « and »
    shows: Sequence[str]  # examples in which nothing is hidden
    needs_a_name: bool = False  # whether the text must also have a credential's name


class OwnFormats(NamedTuple):
    """The `credentials` of the user's rules file."""

    names: Sequence[str] = ()  # globs
    patterns: Sequence[Callable[[str], Iterable[Span]]] = ()


class Sensitive(NamedTuple):
    """One sensitive scalar."""

    detector: Detector
    spans: tuple[Span, ...] = ()  # in order and apart; none if the whole value is to be hidden
    is_for_output_only: bool = False

    @property
    def is_guess(self) -> bool:
        return self.detector not in _CERTAIN

    @property
    def certainty(self) -> Literal["certain", "likely", "possible"]:
        if not self.is_guess:
            return "certain"
        return "possible" if self.detector in _BY_SHAPE_ALONE else "likely"

    def spans_in(self, text: str) -> tuple[Span, ...]:
        return self.spans or ((0, len(text)),)

    def parts_of(self, value: Json) -> list[Json]:
        return [value[start:end] for start, end in self.spans] or [value]

    def replaced_in(self, value: Json, placeholders: Iterable[str]) -> str:
        """The value with a placeholder in place of each sensitive part."""
        pieces, shown_from = [], 0
        for (start, end), placeholder in zip(self.spans, placeholders, strict=False):
            pieces += [value[shown_from:start], placeholder]
            shown_from = end
        return "".join([*pieces, value[shown_from:]]) if pieces else next(iter(placeholders))


Fields = dict[Path, Sensitive]


def joined(spans: Iterable[Span]) -> tuple[Span, ...]:
    """The spans in order, with those that touch joined into one."""
    apart: list[Span] = []
    for start, end in sorted(spans):
        if not apart or start > apart[-1][1]:
            apart.append((start, end))
        elif end > apart[-1][1]:
            apart[-1] = apart[-1][0], end
    return tuple(apart)


def for_the_record(found: Fields) -> Fields:
    """The fields that a record must not show."""
    return {path: each for path, each in found.items() if not each.is_for_output_only}


def spellings(value: object) -> list[str]:
    """A value as it is given, in base64 and, if it is base64 itself, as it was typed."""
    text, decoded = str(value), decode_base64(str(value))
    encoded = encode_base64(text)
    return [text, encoded, *([decoded.decode(errors="replace")] if decoded else [])]


def found_from(hits: Iterable[Hit], earlier: Sensitive | None = None) -> Sensitive | None:
    """The hits in one string as a finding, which is named after the rule that found the first."""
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
    """Where the pattern's match at `start` ends, or `start` if there is none."""
    match = compiled(pattern).match(text, start)
    return match.end() if match else start
