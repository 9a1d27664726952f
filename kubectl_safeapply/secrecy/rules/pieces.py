"""Searches a text of any size, by cutting it into pieces that are small enough for the rules."""

import re
from collections.abc import Iterator

from kubectl_safeapply.secrecy.rules.guesser import DENSE, Guesser
from kubectl_safeapply.secrecy.rules.hits import Hit, Span

_LONGEST_PIECE = 2**17
# When a long line is cut in two, the halves overlap by about this much, to keep `name=value` whole.
_OVERLAP = 2**12
# A line break that is not inside an indented block, a continued line, or base64.
_BETWEEN_ENTRIES = r"(?<![\\\r])\r?\n(?![\s#-]|[A-Za-z0-9+/=]+\r?\n)"
_KIND_SECRET = r"kind\W+Secret"


def hits_in_pieces(text: str, guesser: Guesser, offset: int = 0) -> Iterator[Hit]:
    """Searches a text, cutting it in halves while it is too large. Adds `offset` to each hit."""
    cut = _cut_between_entries(text) if len(text) > _LONGEST_PIECE else None
    if not cut and guesser.in_text(text) is DENSE:
        # A cut inside an entry hides its structure from the rules, so it is the last resort.
        cut = _cut_between_entries(text) or _cut_between_words(text)
    if cut:
        yield from hits_in_pieces(text[: cut[0]], guesser, offset)
        yield from hits_in_pieces(text[cut[1] :], guesser, offset + cut[1])
    elif found := guesser.in_text(text):
        for start, end in found.spans_in(text):
            yield found.detector, offset + start, offset + end


def _cut_between_entries(text: str) -> Span | None:
    """Returns where a text's first half ends and its second begins. None if it can't be cut."""
    # A Secret's data is recognized by its `kind` line, so cut a text with a Secret only at `---`.
    between = r"\n(?=---)" if re.search(_KIND_SECRET, text) else _BETWEEN_ENTRIES
    line = re.compile(between).search(text, len(text) // 2)
    return (line.end(), line.end()) if line and line.end() < len(text) else None


def _cut_between_words(text: str) -> Span | None:
    if re.search(_KIND_SECRET, text) or len(text) < 4 * _OVERLAP:
        return None
    middle = len(text) // 2
    word = re.compile(r"[\s,;]").search
    start, end = word(text, middle - _OVERLAP, middle), word(text, middle, middle + _OVERLAP)
    return (end.end(), start.end()) if start and end else None
