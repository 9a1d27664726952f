"""A plan at a glance: a line for each object that changes, and the totals."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property

from kubectl_safeapply.errors import printable
from kubectl_safeapply.kube.objects import span_namespaces
from kubectl_safeapply.kube.paths import Json, as_map, format_step
from kubectl_safeapply.merge.comparison import same
from kubectl_safeapply.output.applied import print_problems, print_superseded
from kubectl_safeapply.output.console import Console
from kubectl_safeapply.results import DetailedResult
from kubectl_safeapply.secrecy.mask.objects import MaskedChange, without_managed_fields

# In the order in which they are listed. What destroys something comes last, next to the totals.
_SIGNS = {
    "create": "+",
    "change": "~",
    "spared": "=",
    "deferred": "?",
    "unknown": "?",
    "failed": "!",
    "superseded": "-",
    "recreate": "!",
    "prune": "-",
}
_VERBS = {"created": "create", "configured": "change", "recreated": "recreate", "pruned": "prune"}
_REMARKS = {
    "deferred": "its CRD is not installed yet",
    "recreate": "DELETED and created again",
    "superseded": "superseded, and DELETED by the first run after its old pods have gone",
    "prune": "DELETED",
}
WHY_NOT_PREDICTED = (
    "the plugin does not know this kind's rules, so the server may refuse the change, "
    "and --force would then delete the object and create it again"
)
_MOST_PATHS = 3


class PlanEntry:
    """What the plan does to one object."""

    def __init__(self, detail: DetailedResult, name: str, *, show_managed_fields: bool) -> None:
        self.detail = detail
        self.name = printable(name)
        sides = detail.change or (None, None)
        self.change = MaskedChange(
            *(
                side if side is None or show_managed_fields else without_managed_fields(side)
                for side in sides
            )
        )
        action = detail.result.action
        self.has_diff = not same(*self.change)
        # That only the record would change is no difference.
        is_unchanged = action == "configured" and not self.has_diff
        self.verb = "unchanged" if is_unchanged else _VERBS.get(action, action)

    @property
    def destroys(self) -> bool:
        return self.verb in ("recreate", "prune", "superseded")

    @property
    def is_predicted(self) -> bool:
        return self.detail.is_predicted or not self.has_diff

    @property
    def differs(self) -> bool:
        return self.has_diff or self.verb in ("recreate", "prune", "deferred")

    @cached_property
    def changed_paths(self) -> list[str]:
        before, after = self.change
        paths = _changed_paths(before, after, "") if before and after else ()
        return [path.removeprefix(".") for path in paths]

    @property
    def line(self) -> str:
        remark = self.detail.why_unknown if self.verb == "unknown" else _REMARKS.get(self.verb, "")
        if self.verb == "change":
            more = len(self.changed_paths) - _MOST_PATHS
            remark = ", ".join(self.changed_paths[:_MOST_PATHS]) + f" and {more:,} more" * (
                more > 0
            )
        if self.verb == "spared":
            remark = self.detail.result.warnings[0].partition(", as ")[2]
        if not self.is_predicted:
            remark += "; NOT PREDICTED"
        if self.detail.doubt:
            remark += "; " * bool(remark) + "REFUSED unless an earlier write mends it"
        label = "later" if self.verb == "superseded" else self.verb
        head = f"{_SIGNS[self.verb]} {label:8}  {self.name}"
        return printable(f"{head}  ({remark})" if remark else head)


def entries_of(details: Sequence[DetailedResult], *, show_managed_fields: bool) -> list[PlanEntry]:
    with_namespace = span_namespaces(detail.result.ref for detail in details)
    return [
        PlanEntry(
            detail,
            detail.result.ref.describe(with_namespace=with_namespace),
            show_managed_fields=show_managed_fields,
        )
        for detail in details
    ]


def listed(entries: Sequence[PlanEntry]) -> list[PlanEntry]:
    return [entry for verb in _SIGNS for entry in entries if entry.verb == verb]


def totals(entries: Sequence[PlanEntry]) -> str:
    counts = Counter(entry.verb for entry in entries)
    actions = ", ".join(f"{counts[verb]} to {verb}" for verb in _VERBS.values())
    others = (
        f", {counts[what]} {what}"
        for what in (
            "superseded",
            "spared",
            "deferred",
            "skipped",
            "unknown",
            "failed",
            "unfinished",
        )
        if counts[what]
    )
    is_blind = any(entry.detail.hides_deletions for entry in entries)
    caution = " Some deletions can't be seen." if is_blind else ""
    return f"Plan: {actions}; {counts['unchanged']} unchanged{''.join(others)}.{caution}"


def print_plan_summary(
    console: Console, entries: Sequence[PlanEntry], *, only_destroying: bool, is_whole: bool
) -> None:
    for entry in listed(entries):
        if entry.destroys and console.uses_colour:
            console.document(f"\x1b[1;31m{entry.line}\x1b[0m\n")
        elif entry.destroys or not only_destroying:
            console.line(entry.line)
    console.line(totals(entries) + ("" if is_whole else " Incomplete."))


def print_notes(console: Console, entries: Sequence[PlanEntry]) -> None:
    """Prints the notes that every format gives on standard error."""
    print_superseded(console, [entry.detail for entry in entries])
    for entry in entries:
        print_problems(console, entry.detail)
        if entry.verb == "unknown":
            console.warn(f"{entry.name} is unknown, as {entry.detail.why_unknown}")
        if entry.detail.hides_deletions:
            console.warn("deletions may be missing from this plan, as it can't find them all")
        if not entry.is_predicted:
            console.note(f"note: {entry.name} is not predicted: {WHY_NOT_PREDICTED}")
        if entry.verb == "recreate":
            console.note(f"note: {entry.name} would be deleted and created again")
        if entry.verb == "prune" and not entry.has_diff:
            console.note(f"note: {entry.name} would be pruned, but could not be read for a diff")
        if entry.detail.change and not entry.has_diff:
            console.note(f"note: of {entry.name}, only the record or managedFields would change")


def _changed_paths(before: Json, after: Json, path: str) -> Iterator[str]:
    if same(before, after):
        return
    old, new = _parts(before), _parts(after)
    if old is None or new is None or type(before) is not type(after):
        yield path
        return
    found = [
        changed
        for step in old | new
        for changed in _changed_paths(old.get(step), new.get(step), path + step)
    ]
    is_by_position = isinstance(before, list) and "[0]" in old | new
    # With nothing found, only the order has changed.
    yield from [path] if not found or (is_by_position and len(old) != len(new)) else found


def _parts(node: Json) -> dict[str, Json] | None:
    """A map's or a list's children, by their steps in a path."""
    if isinstance(node, dict):
        return {format_step(key): node[key] for key in sorted(node)}
    if not isinstance(node, list):
        return None
    named = {f"[name={item['name']}]": item for item in node if "name" in as_map(item)}
    return named if len(named) == len(node) else {f"[{at}]": item for at, item in enumerate(node)}
