"""The hunks of a unified diff. difflib's own matching takes minutes on a long text."""

import difflib
from collections.abc import Iterator, Sequence

# Older versions of RapidFuzz keep a bit for each pair of lines to find the longest match.
_MOST_PAIRS = 10**9


def hunks(old: Sequence[str], new: Sequence[str]) -> Iterator[str]:
    for group in _Matcher(old, new).get_grouped_opcodes():
        (_, old_start, _, new_start, _), (_, _, old_end, _, new_end) = group[0], group[-1]
        yield f"@@ -{_range(old_start, old_end)} +{_range(new_start, new_end)} @@"
        for tag, old_from, old_to, new_from, new_to in group:
            sign = " " if tag == "equal" else "-"
            yield from (sign + line for line in old[old_from:old_to])
            if tag != "equal":
                yield from (f"+{line}" for line in new[new_from:new_to])


def _range(start: int, end: int) -> str:
    return str(end) if end - start == 1 else f"{start + (end > start)},{end - start}"


class _Matcher(difflib.SequenceMatcher[str]):
    """A matcher with its own search for common lines. difflib groups them into hunks."""

    def __init__(self, old: Sequence[str], new: Sequence[str]) -> None:
        super().__init__()
        self._runs = [difflib.Match(*run) for run in _runs(_common_lines(old, new))]
        self._runs.append(difflib.Match(len(old), len(new), 0))

    def get_matching_blocks(self) -> list[difflib.Match]:
        return self._runs


def _common_lines(old: Sequence[str], new: Sequence[str]) -> Iterator[tuple[int, int]]:
    """The positions of the lines that stay. Those that only one side has need no search."""
    numbers = {line: number for number, line in enumerate(set(old) & set(new))}
    old_at, new_at = (
        [at for at, line in enumerate(side) if line in numbers] for side in (old, new)
    )
    left, right = [numbers[old[at]] for at in old_at], [numbers[new[at]] for at in new_at]
    if left == right:
        yield from zip(old_at, new_at, strict=True)
        return
    from rapidfuzz.distance import Indel, Levenshtein

    edits = (Indel if len(left) * len(right) < _MOST_PAIRS else Levenshtein).editops(left, right)
    for run in edits.as_matching_blocks():
        yield from ((old_at[run.a + step], new_at[run.b + step]) for step in range(run.size))


def _runs(pairs: Iterator[tuple[int, int]]) -> list[list[int]]:
    """The runs of matching lines, each as its old start, its new start and its length."""
    runs: list[list[int]] = []
    for old_at, new_at in pairs:
        if runs and runs[-1][0] + runs[-1][2] == old_at and runs[-1][1] + runs[-1][2] == new_at:
            runs[-1][2] += 1
        else:
            runs.append([old_at, new_at, 1])
    return runs
