"""A plan as a pull-request comment. All that comes from a manifest stands in code, as text."""

import html
import itertools
import re
from collections.abc import Sequence

from kubectl_safeapply.errors import printable
from kubectl_safeapply.output.diff import unified_diff
from kubectl_safeapply.output.plan import Step, listed, totals
from kubectl_safeapply.output.wording import counted

# GitHub's limit on a comment. It is kept in bytes, which holds however characters are counted.
LIMIT = 65_536
_ROOM_FOR_NOTES = 600
# A shorter diff would say too little to be worth its frame.
_SMALLEST_SHARE = 600
_LONGEST_LINE = 300


def to_markdown(steps: Sequence[Step], remarks: Sequence[str]) -> str:
    """`remarks` are our own sentences."""
    head = "".join(f"{text}\n\n" for text in [f"**{totals(steps)}**", *remarks])
    room = LIMIT - _ROOM_FOR_NOTES - _size(head)
    summary, unlisted = _summary(listed(steps), room)
    sections, shortened, left_out = _sections(steps, room - _size(summary))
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


def _summary(steps: list[Step], room: int) -> tuple[str, int]:
    """With the number of objects that it has no room for. It has every deletion, room or not."""
    destroying = [step.line for step in steps if step.destroys]
    if _size("\n".join(destroying)) > room:
        destroying = _grouped([step for step in steps if step.destroys])
    # A failure matters more than a change, and a change more than a creation.
    others = [_line_of(step) for step in reversed(steps) if not step.destroys]
    sizes = itertools.accumulate(_size(line) + 1 for line in others)
    frame = _size(_fenced([*destroying, *others])) - sum(_size(line) + 1 for line in others)
    kept = others[: sum(size <= room - frame for size in sizes)]
    lines = [*reversed(kept), *destroying]
    return _fenced(lines) + "\n" if lines else "", len(others) - len(kept)


def _line_of(step: Step) -> str:
    error = step.detail.result.error
    return (f"{step.line}  ({printable(error)})" if error else step.line)[: 3 * _LONGEST_LINE]


def _grouped(steps: list[Step]) -> list[str]:
    names: dict[str, list[str]] = {}
    for step in steps:
        ref = step.detail.result.ref
        kind = ref._replace(name="*").describe(with_namespace=True)
        names.setdefault(f"- {step.verb} {kind}", []).append(ref.name)
    return [printable(f"{head}: {' '.join(each)}") for head, each in names.items()]


def _sections(steps: Sequence[Step], room: int) -> tuple[str, int, int]:
    """The largest diffs give way first. Returns how many were shortened, and how many left out."""
    wanted = [step for step in reversed(listed(steps)) if step.has_diff]
    diffs = {step: unified_diff(step)[3:] for step in wanted}
    whole = {step: _section(step, lines) for step, lines in diffs.items()}
    needs = itertools.accumulate(min(_size(whole[step]), _SMALLEST_SHARE) for step in wanted)
    shown = wanted[: sum(need <= room for need in needs)]
    texts = {}
    for place, step in enumerate(sorted(shown, key=lambda step: _size(whole[step]))):
        share = room // (len(shown) - place)
        fits = _size(whole[step]) <= share
        if text := whole[step] if fits else _shortened(step, diffs[step], share):
            texts[step], room = text, room - _size(text)
    shortened = sum(text is not whole[step] for step, text in texts.items())
    in_order = (texts[step] for step in listed(steps) if step in texts)
    return "".join(in_order), shortened, len(wanted) - len(texts)


def _shortened(step: Step, lines: list[str], share: int) -> str:
    clipped = [line[:_LONGEST_LINE] + "…" * (len(line) > _LONGEST_LINE) for line in lines]
    ending = f"… shortened; the whole diff has {counted(len(lines), 'line')}"
    frame = _size(_section(step, [*clipped, ending])) - sum(_size(line) + 1 for line in clipped)
    sizes = itertools.accumulate(_size(line) + 1 for line in clipped)
    kept = clipped[: sum(size <= share - frame for size in sizes)]
    return _section(step, [*kept, ending]) if kept else ""


def _section(step: Step, lines: list[str]) -> str:
    verb = f"<b>{step.verb.upper()}</b>" if step.destroys else step.verb
    name = html.escape(step.name).replace("@", "&#64;").replace("`", "&#96;")
    summary = f"<summary>{verb} <code>{name}</code></summary>"
    return f"<details>{summary}\n\n{_fenced(lines)}\n</details>\n\n"


def _fenced(lines: list[str]) -> str:
    """Only a run of backticks as long as the fence could end it."""
    body = "\n".join(lines)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", body))])
    return f"{fence}diff\n{body}\n{fence}\n"


def _size(text: str) -> int:
    return len(text.encode())
