"""`mask --text`: masks credentials in any text, including logs and diffs with line prefixes."""

import re
from bisect import bisect
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, islice, pairwise, repeat, takewhile
from typing import NewType

from kubectl_safeapply.kube.paths import Path
from kubectl_safeapply.secrecy.detect.copies import find_copies
from kubectl_safeapply.secrecy.detect.search import parts_of
from kubectl_safeapply.secrecy.record.format import PLACEHOLDER
from kubectl_safeapply.secrecy.rules.guesser import Guesser
from kubectl_safeapply.secrecy.rules.hits import Fields, Hit, Span, compiled, found_from
from kubectl_safeapply.secrecy.rules.pieces import hits_in_pieces

MaskedText = NewType("MaskedText", str)

# Colour codes are removed, because a code between a name and its value would defeat the rules.
_COLOUR = r"\x1b\[[0-9;]*[mK]"
# Splits a line into log prefixes (a time, `[source]`, a level, or the prefix of klog, CRI or Docker
# Compose), a diff's `mark` such as `+`, and the `rest`.
_LINE = r"""(?x)
    (?: (?: \d[\d:/.,TZ+-]{5,} | \[[^\]\n]{1,200}\] | (?i:trace|debug|info|warn|warning|error):?
          | [IWEF]\d{4}\ [^\]\n]{1,99}\] | std(?:out|err)\ [FP] | [\w.-]{1,99}\ +\| ) [ ] ){0,9}
    (?P<mark>[+<>-](?!--)|[ ])? (?P<rest>.*\n?)
"""
# `_LINE` matches only well-known log prefixes. This matches one piece of any other prefix: a word
# such as `myhost `, or grep's `file:12:`.
_FIELD = r"[ \t]{0,9}(?:\S{1,200}?[-:]\d+[-:](?!\d)|\S{1,200}[ \t])"
_MOST_FIELDS = 12
# A line on which YAML has wrapped a quoted string: it has `\"` or `\n`, and no closing quote.
_FOLDED = r"""(?=.*\\["n]).*?(?<![^\\]")(?P<end>\\?\r?\n)(?<![^\\]"\r\n)"""
_SIDES_OF_A_DIFF = (("-", "<"), ("+", ">"))
_TOO_LARGE = (
    "{}:{}: {} characters are hidden unread, as they have too many credentials or too deep a "
    "nesting to search; if they are manifests, mask them without --text"
)


def mask_texts(
    texts: Sequence[tuple[str, str]], guesser: Guesser, warn: Callable[[str], None]
) -> MaskedText:
    """Masks and joins the (name, text) pairs. A credential found in one text is hidden in all."""
    plain = [re.sub(_COLOUR, "", text) for _, text in texts]
    found: Fields = {}
    for number, ((name, _), text) in enumerate(zip(texts, plain, strict=True)):
        hits = list(_hits(text, guesser))
        for start, end in dict(hit[1:] for hit in hits if hit[0] == "dense").items():
            warn(_TOO_LARGE.format(name, text.count("\n", 0, start) + 1, f"{end - start:,}"))
        if each := found_from(hits):
            found["", number] = each
    found |= dict(find_copies({"": plain}, parts_of({"": plain}, found), found))

    def masked(path: Path, text: str) -> str:
        return found[path].replaced_in(text, repeat(PLACEHOLDER)) if path in found else text

    return MaskedText("".join(masked(("", at), text) for at, text in enumerate(plain)))


def _hits(text: str, guesser: Guesser) -> Iterator[Hit]:
    """Searches the text as it is, and again without line prefixes, once for each side of a diff."""
    starts, views = [0, *(each.end() for each in re.finditer("\n", text))], set()
    for beginnings in (starts, _after_shared_fields(text, starts)):
        lines = [line for at in beginnings if (line := compiled(_LINE).match(text, at))]
        prefixes = (text[at : line.start("rest")] for at, line in zip(starts, lines, strict=True))
        for dropped in _SIDES_OF_A_DIFF if "".join(prefixes).strip(" ") else ():
            views.add(tuple(line.span("rest") for line in lines if line["mark"] not in dropped))
    whole = tuple(pairwise([*starts, len(text)]))
    views |= {_unfolded(text, view) for view in (whole, *views)} | {whole}
    for view in views:
        yield from _in_lines(text, view, guesser)


def _unfolded(text: str, lines: tuple[Span, ...]) -> tuple[Span, ...]:
    """Trims the spans `lines`, so that joining them undoes YAML's folding of quoted strings."""
    trimmed = list(lines)
    for number, (line, following) in enumerate(pairwise(lines)):
        fold = compiled(_FOLDED).fullmatch(text, *line)
        if fold and (indent := compiled(r" +(\\(?= ))?").match(text, *following)):
            trimmed[number] = trimmed[number][0], fold.start("end")
            # A plain line break stands for one space, and one after a backslash for nothing.
            trimmed[number + 1] = indent.end() - (fold["end"][0] != "\\"), following[1]
    return tuple(trimmed)


def _after_shared_fields(text: str, starts: list[int]) -> list[int]:
    """Returns where each line's prefix ends, given the positions `starts` at which lines begin.

    A line's prefix is the leading words that it shares with the previous or the next line.
    """
    fields = [list(islice(_fields_at(text, start), _MOST_FIELDS)) for start in starts]
    # Times and line numbers differ from line to line, so fields are compared without their digits.
    shapes = [[re.sub(r"[-:]?\d+[-:]?|\s", "", field[0]) for field in each] for each in fields]
    shared = [0, *(_length_in_common(a, b) for a, b in pairwise(shapes)), 0]
    return [
        each[count - 1].end() if count else start
        for start, each, count in zip(starts, fields, map(max, pairwise(shared)), strict=True)
    ]


def _fields_at(text: str, position: int) -> Iterator[re.Match[str]]:
    while field := compiled(_FIELD).match(text, position):
        position = field.end()
        yield field


def _length_in_common(one: list[str], other: list[str]) -> int:
    return sum(1 for _ in takewhile(bool, map(str.__eq__, one, other)))


def _in_lines(text: str, lines: tuple[Span, ...], guesser: Guesser) -> Iterator[Hit]:
    """Searches the spans `lines` as one joined text, and yields hits at their places in `text`."""
    starts = [0, *accumulate(end - start for start, end in lines)]

    def in_text(position: int) -> int:
        number = bisect(starts, position) - 1
        return lines[number][0] + position - starts[number]

    joined = "".join(text[a:b] for a, b in lines)
    # A file quoted as a string has the two characters `\n` for each line break. Also search with
    # those turned into a real CRLF, which is two characters too, so that no position shifts.
    for each in dict.fromkeys([joined, joined.replace("\\n", "\r\n")]):
        for rule, start, end in hits_in_pieces(each, guesser):
            yield rule, in_text(start), in_text(end - 1) + 1
