"""A plan as a pull-request comment. Text from manifests is marked as code, so it isn't rendered."""

import html
import itertools
import re
from collections.abc import Sequence

from kubectl_safeapply.errors import printable
from kubectl_safeapply.output.console import counted
from kubectl_safeapply.output.diff import unified_diff
from kubectl_safeapply.output.plan import PlanEntry, listed, totals

# GitHub's limit on a comment's length. Counting bytes is safe however GitHub counts characters.
LIMIT = 65_536
_ROOM_FOR_NOTES = 600
# With fewer bytes than this, a shortened diff would say too little to be worth showing.
_SMALLEST_SHARE = 600
_LONGEST_LINE = 300


def to_markdown(
    entries: Sequence[PlanEntry], remarks: Sequence[str], *, has_failed: bool = False
) -> str:
    """Returns the plan as Markdown. `remarks` go below the totals, and are not escaped."""
    failure = ["**The run failed, so this plan is incomplete. Its log says why.**"] * has_failed
    head = "".join(f"{text}\n\n" for text in [*failure, f"**{totals(entries)}**", *remarks])
    room = LIMIT - _ROOM_FOR_NOTES - _size(head)
    summary, unlisted = _summary(listed(entries), room)
    sections, shortened, left_out = _sections(entries, room - _size(summary))
    cuts = [
        *([f"{counted(unlisted, 'object')} not listed"] if unlisted else []),
        *([f"{counted(shortened, 'diff')} shortened"] if shortened else []),
        *([f"{counted(left_out, 'diff')} left out"] if left_out else []),
    ]
    note = (
        f"To fit a comment, this plan has {', '.join(cuts)}. Every deletion is listed. "
        "`kubectl safeapply diff` prints it whole.\n\n"
    )
    return head + summary + (note if cuts else "") + sections


def _summary(entries: list[PlanEntry], room: int) -> tuple[str, int]:
    """Returns the summary, and how many lines were cut to fit `room` bytes. No deletion is cut."""
    destroying = [entry.line for entry in entries if entry.destroys]
    if _size("\n".join(destroying)) > room:
        destroying = _one_line_per_kind([entry for entry in entries if entry.destroys])
    # Reversed, so that creations are the first to be cut, and failures the last.
    others = [_line_with_error(entry) for entry in reversed(entries) if not entry.destroys]
    kept = _cut_to_fit(others, _fenced([*destroying, *others]), room)
    lines = [*reversed(kept), *destroying]
    return _fenced(lines) + "\n" if lines else "", len(others) - len(kept)


def _line_with_error(entry: PlanEntry) -> str:
    error = entry.detail.result.error or entry.detail.doubt
    return (f"{entry.line}  ({printable(error)})" if error else entry.line)[: 3 * _LONGEST_LINE]


def _one_line_per_kind(entries: list[PlanEntry]) -> list[str]:
    names: dict[str, list[str]] = {}
    for entry in entries:
        ref = entry.detail.result.ref
        kind = ref._replace(name="*").describe(with_namespace=True)
        names.setdefault(f"- {entry.verb} {kind}", []).append(ref.name)
    return [printable(f"{head}: {' '.join(each)}") for head, each in names.items()]


def _sections(entries: Sequence[PlanEntry], room: int) -> tuple[str, int, int]:
    """Returns the diffs that fit in `room` bytes, the number shortened, and the number left out."""
    wanted = [entry for entry in reversed(listed(entries)) if entry.has_diff]
    diffs = {entry: unified_diff(entry)[3:] for entry in wanted}
    whole = {entry: _section(entry, lines) for entry, lines in diffs.items()}
    needs = itertools.accumulate(min(_size(whole[entry]), _SMALLEST_SHARE) for entry in wanted)
    shown = wanted[: sum(need <= room for need in needs)]
    texts = {}
    # Smallest first, so that the larger diffs share the room that the small ones don't need.
    for place, entry in enumerate(sorted(shown, key=lambda entry: _size(whole[entry]))):
        share = room // (len(shown) - place)
        fits = _size(whole[entry]) <= share
        if text := whole[entry] if fits else _shortened(entry, diffs[entry], share):
            texts[entry], room = text, room - _size(text)
    shortened = sum(text is not whole[entry] for entry, text in texts.items())
    in_order = (texts[entry] for entry in listed(entries) if entry in texts)
    return "".join(in_order), shortened, len(wanted) - len(texts)


def _shortened(entry: PlanEntry, lines: list[str], share: int) -> str:
    """Returns the entry's diff section cut to `share` bytes, or "" if no line fits."""
    clipped = [line[:_LONGEST_LINE] + "…" * (len(line) > _LONGEST_LINE) for line in lines]
    ending = f"… shortened; the whole diff has {counted(len(lines), 'line')}"
    kept = _cut_to_fit(clipped, _section(entry, [*clipped, ending]), share)
    return _section(entry, [*kept, ending]) if kept else ""


def _cut_to_fit(lines: list[str], text: str, room: int) -> list[str]:
    """Drops lines from the end until `text`, which contains `lines`, would fit in `room` bytes."""
    sizes = [_size(line) + 1 for line in lines]
    frame = _size(text) - sum(sizes)
    return lines[: sum(frame + size <= room for size in itertools.accumulate(sizes))]


def _section(entry: PlanEntry, lines: list[str]) -> str:
    verb = f"<b>{entry.verb.upper()}</b>" if entry.destroys else entry.verb
    name = html.escape(entry.name).replace("@", "&#64;").replace("`", "&#96;")
    summary = f"<summary>{verb} <code>{name}</code></summary>"
    return f"<details>{summary}\n\n{_fenced(lines)}\n</details>\n\n"


def _fenced(lines: list[str]) -> str:
    """Puts the lines in a code fence that is longer than any run of backticks in them."""
    body = "\n".join(lines)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", body))])
    return f"{fence}diff\n{body}\n{fence}\n"


def _size(text: str) -> int:
    return len(text.encode())
