"""The summary of a plan: a line for each object that changes, and the totals."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property

from kubectl_safeapply.errors import printable
from kubectl_safeapply.kube.objects import span_namespaces
from kubectl_safeapply.kube.paths import Json, as_map, format_step
from kubectl_safeapply.merge.comparison import same
from kubectl_safeapply.output.applied import (
    print_problems,
    print_routine_warnings,
    print_superseded,
)
from kubectl_safeapply.output.console import Console, counted
from kubectl_safeapply.results import DetailedResult, first_few, folded
from kubectl_safeapply.secrecy.mask.objects import MaskedChange, without_managed_fields

# The sign that starts a summary line, by verb. Lines are printed in this order, with deletions last
# so that they are seen next to the totals.
_SIGNS = {
    "create": "+",
    "change": "~",
    "restart": "~",
    "spared": "=",
    "skipped": "=",
    "deferred": "?",
    "unknown": "?",
    "failed": "!",
    "superseded": "-",
    "recreate": "!",
    "prune": "-",
}
_VERBS = {"created": "create", "configured": "change", "recreated": "recreate", "pruned": "prune"}
_OTHER_TOTALS = (
    "unchanged",
    "superseded",
    "spared",
    "deferred",
    "skipped",
    "unknown",
    "failed",
    "unfinished",
)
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
        # A change only to the last-applied annotation or managedFields counts as unchanged.
        is_unchanged = action == "configured" and not self.has_diff
        self.verb = "unchanged" if is_unchanged else _VERBS.get(action, action)
        if detail.restarted and self.verb in ("unchanged", "restarted"):
            self.verb = "restart"

    @property
    def destroys(self) -> bool:
        return self.verb in ("recreate", "prune", "superseded")

    @property
    def is_predicted(self) -> bool:
        return self.detail.is_predicted or not self.has_diff

    @property
    def differs(self) -> bool:
        return self.has_diff or self.verb in ("recreate", "prune", "deferred", "restart")

    @cached_property
    def changed_paths(self) -> list[str]:
        before, after = self.change
        paths = _changed_paths(before, after, "") if before and after else ()
        return [path.removeprefix(".") for path in paths]

    @property
    def line(self) -> str:
        detail, remark = self.detail, _REMARKS.get(self.verb, "")
        if self.verb == "unknown":
            remark = detail.why_unknown
        elif self.verb == "change":
            remark = first_few(self.changed_paths)
        elif self.verb == "skipped":
            remark = detail.notes[0]
        elif self.verb == "spared":
            remark = detail.result.warnings[0].partition(", as ")[2]
        remarks = {
            remark: remark,
            "restarted": detail.restarted and self.verb != "restart",
            "NOT PREDICTED": not self.is_predicted,
            "REFUSED unless an earlier write mends it": detail.doubt,
            "by the base": detail.is_from_base,
        }
        label = "later" if self.verb == "superseded" else self.verb
        head = f"{_SIGNS[self.verb]} {label:8}  {self.name}"
        said = "; ".join(text for text, applies in remarks.items() if applies)
        return printable(f"{head}  ({said})" if said else head)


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
    """Returns an entry for each line of the summary. `unknown` objects of a kind share a line."""
    unknown: dict[object, list[PlanEntry]] = {}
    for entry in (each for each in entries if each.verb == "unknown"):
        detail = entry.detail
        is_special = detail.hides_deletions or detail.doubt
        kind = entry if is_special else (detail.result.ref.group_kind, detail.why_unknown)
        unknown.setdefault(kind, []).append(entry)
    lines = [
        *(each for each in entries if each.verb != "unknown"),
        *map(_shared_entry, unknown.values()),
    ]
    return [entry for verb in _SIGNS for entry in lines if entry.verb == verb]


def _shared_entry(entries: list[PlanEntry]) -> PlanEntry:
    refs = [entry.detail.result.ref for entry in entries]
    name = f"{len(refs):,} of {refs[0]._replace(name='*')}: {first_few([e.name for e in refs])}"
    return PlanEntry(entries[0].detail, name, show_managed_fields=False) if refs[1:] else entries[0]


def totals(entries: Sequence[PlanEntry]) -> str:
    counts = Counter(entry.verb for entry in entries)
    actions = [f"{counts[verb]} to {verb}" for verb in _VERBS.values()]
    if restarts := sum(entry.detail.restarted for entry in entries):
        actions.append(f"{restarts} to restart")
    others = [
        f"{counts[what]} {what}" for what in _OTHER_TOTALS if counts[what] or what == "unchanged"
    ]
    text = f"Plan: {', '.join(actions)}; {', '.join(others)}."
    if from_base := sum(entry.detail.is_from_base for entry in entries):
        text += f" {counted(from_base, 'object')} judged by the base."
    is_blind = any(entry.detail.hides_deletions for entry in entries)
    return f"{text} Some deletions can't be seen." if is_blind else text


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
    """Prints the plan's errors, warnings and notes to stderr, for any output format."""
    print_superseded(console, [entry.detail for entry in entries])
    print_routine_warnings(console, [entry.detail for entry in entries])
    for entry in entries:
        print_problems(console, entry.detail)
        if entry.detail.hides_deletions:
            console.warn(f"{entry.name} is unknown, as {entry.detail.why_unknown}")
            console.warn("deletions may be missing from this plan, as it can't find them all")
        if entry.verb == "recreate":
            console.note(f"note: {entry.name} would be deleted and created again")
        if entry.verb == "prune" and not entry.has_diff:
            console.note(f"note: {entry.name} would be pruned, but could not be read for a diff")
    unknown = (e for e in entries if e.verb == "unknown" and not e.detail.hides_deletions)
    for name, why in folded((e.name, e.detail.why_unknown) for e in unknown):
        console.warn(f"{name} is unknown, as {why}")
    for name, why in folded((e.name, WHY_NOT_PREDICTED) for e in entries if not e.is_predicted):
        console.note(f"note: {name} is not predicted: {why}")
    quiet = (e for e in entries if e.detail.change and not (e.has_diff or e.detail.is_from_base))
    for name, what in folded((e.name, "the record or managedFields") for e in quiet):
        console.note(f"note: of {name}, only {what} would change")


def _changed_paths(before: Json, after: Json, path: str) -> Iterator[str]:
    if same(before, after):
        return
    old, new = _children(before), _children(after)
    if old is None or new is None or type(before) is not type(after):
        yield path
        return
    found = [
        changed
        for step in old | new
        for changed in _changed_paths(old.get(step), new.get(step), path + step)
    ]
    is_by_position = isinstance(before, list) and "[0]" in old | new
    # Report the list itself if only its order changed, or if unnamed items were added or removed.
    yield from [path] if not found or (is_by_position and len(old) != len(new)) else found


def _children(node: Json) -> dict[str, Json] | None:
    """Returns the children of a map or list, keyed by path step: `.key`, `[name=web]` or `[0]`."""
    if isinstance(node, dict):
        return {format_step(key): node[key] for key in sorted(node)}
    if not isinstance(node, list):
        return None
    named = {f"[name={item['name']}]": item for item in node if "name" in as_map(item)}
    return named if len(named) == len(node) else {f"[{at}]": item for at, item in enumerate(node)}
