"""Prints masked changes as a unified diff, or through KUBECTL_EXTERNAL_DIFF."""

import difflib
import os
import shlex
import subprocess
import tempfile
from collections.abc import Iterator, Sequence

from kubectl_safeapply.errors import InputError, printable
from kubectl_safeapply.output.console import Console
from kubectl_safeapply.output.documents import to_yaml
from kubectl_safeapply.output.plan import PlanEntry
from kubectl_safeapply.results import Result

_COLOURS = {"diff ": "1", "--- ": "1", "+++ ": "1", "@@": "36", "-": "31", "+": "32"}
_LONGEST_FILE_NAME = 240
# In older RapidFuzz versions, Indel needs one bit of memory per pair of an old and a new line.
# Above this many pairs, use Levenshtein instead.
_MOST_PAIRS = 10**9


def print_diff(console: Console, entries: Sequence[PlanEntry]) -> bool:
    """Prints the diff, and returns whether anything differs."""
    for entry in entries:
        if entry.verb == "deferred":
            console.line(f"{entry.name} deferred: its CRD is not installed yet")
        elif entry.detail.restarted:
            console.line(f"{entry.name} would be restarted")
    if program := os.environ.get("KUBECTL_EXTERNAL_DIFF", "").strip():
        console.finish()
        differs = _run_external(program, [entry for entry in entries if entry.has_diff])
        return differs or any(entry.differs and not entry.has_diff for entry in entries)
    paint = _coloured if console.uses_colour else str
    for entry in entries:
        console.document("".join(f"{paint(line)}\n" for line in unified_diff(entry)))
    return any(entry.differs for entry in entries)


def unified_diff(entry: PlanEntry) -> list[str]:
    """Returns the lines of one object's diff. The first three are the header."""
    if not entry.has_diff:
        return []
    name = _file_name(entry.detail.result)
    old, new = f"{'BASE' if entry.detail.is_from_base else 'LIVE'}/{name}", f"MERGED/{name}"
    live, merged = (text.splitlines() for text in _sides(entry))
    return [f"diff -u -N {old} {new}", f"--- {old}", f"+++ {new}", *hunks(live, merged)]


def _sides(entry: PlanEntry) -> list[str]:
    return ["" if side is None else to_yaml(side) for side in entry.change]


def _file_name(result: Result) -> str:
    """Returns the file name that kubectl's diff uses, such as `apps.v1.Deployment.default.web`."""
    ref = result.ref
    name = ".".join([result.api_version, ref.kind, ref.namespace, ref.name])
    return printable(name).replace("/", ".").replace("\\", "_")


def _coloured(line: str) -> str:
    colour = next((code for start, code in _COLOURS.items() if line.startswith(start)), None)
    return f"\x1b[{colour}m{line}\x1b[0m" if colour else line


def _run_external(program: str, entries: list[PlanEntry]) -> bool:
    with tempfile.TemporaryDirectory(prefix="kubectl-safeapply-") as root:
        folders = [os.path.join(root, side) for side in ("LIVE", "MERGED")]
        for folder in folders:
            os.mkdir(folder)
        for number, entry in enumerate(entries):
            name = _file_name(entry.detail.result)
            if len(name) > _LONGEST_FILE_NAME:
                name = f"{name[:_LONGEST_FILE_NAME]}.{number}"
            for folder, text in zip(folders, _sides(entry), strict=True):
                with open(os.path.join(folder, name), "w", encoding="utf-8") as file:
                    file.write(text)
        try:
            code = subprocess.run([*shlex.split(program), *folders]).returncode
        except (OSError, ValueError) as error:
            raise InputError(f"cannot run KUBECTL_EXTERNAL_DIFF: {error}") from None
    if code not in (0, 1):
        raise InputError(f"KUBECTL_EXTERNAL_DIFF ended with exit code {code}")
    return code == 1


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
    """A SequenceMatcher that finds common lines with RapidFuzz, because difflib is quadratic."""

    def __init__(self, old: Sequence[str], new: Sequence[str]) -> None:
        super().__init__()
        self._runs = [difflib.Match(0, 0, 0)]
        for run in _common_runs(old, new):
            a, b, size = self._runs[-1]
            if (a + size, b + size) == run[:2]:
                self._runs[-1] = difflib.Match(a, b, size + run.size)
            else:
                self._runs.append(run)
        self._runs.append(difflib.Match(len(old), len(new), 0))

    def get_matching_blocks(self) -> list[difflib.Match]:
        return self._runs


def _common_runs(old: Sequence[str], new: Sequence[str]) -> Iterator[difflib.Match]:
    # For speed, lines that only one side has are left out of the search.
    numbers = {line: number for number, line in enumerate(set(old) & set(new))}
    old_at, new_at = (
        [at for at, line in enumerate(side) if line in numbers] for side in (old, new)
    )
    left, right = [numbers[old[at]] for at in old_at], [numbers[new[at]] for at in new_at]
    pending = [(0, 0, len(left))]
    if left != right:
        from rapidfuzz.distance import Indel, Levenshtein

        method = Indel if len(left) * len(right) < _MOST_PAIRS else Levenshtein
        blocks = method.editops(left, right).as_matching_blocks()
        pending = [(block.a, block.b, block.size) for block in reversed(blocks)]
    while pending:
        a, b, size = pending.pop()
        last = size - 1
        if size and old_at[a + last] - old_at[a] == last == new_at[b + last] - new_at[b]:
            yield difflib.Match(old_at[a], new_at[b], size)
        elif size:  # a line that was left out of the search interrupts the block
            half = size // 2
            pending += [(a + half, b + half, size - half), (a, b, half)]
