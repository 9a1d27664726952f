"""Prints the plan of `diff` in the format that -o asks for."""

from collections.abc import Sequence
from typing import NamedTuple

from kubectl_safeapply.output.applied import print_unchecked, report_of
from kubectl_safeapply.output.console import Console
from kubectl_safeapply.output.diff import print_diff, unified_diff
from kubectl_safeapply.output.documents import OwnDocument, to_json
from kubectl_safeapply.output.markdown import LIMIT, to_markdown
from kubectl_safeapply.output.plan import (
    WHY_NOT_PREDICTED,
    PlanEntry,
    entries_of,
    print_notes,
    print_plan_summary,
)
from kubectl_safeapply.results import DetailedResult

_LEFT_TO_THE_SERVER = (
    "this plan was made with no request to write; only the server can check admission, quotas, "
    "your rights, CEL rules and most validation"
)


class PlanPrinter(NamedTuple):
    console: Console
    output: str | None
    is_read_only: bool
    show_managed_fields: bool
    prunes: bool

    def print(
        self, details: Sequence[DetailedResult], failure: BaseException | None = None
    ) -> bool:
        """Prints the plan, and returns whether anything differs. `failure` is the run's error."""
        console = self.console
        entries = entries_of(details, show_managed_fields=self.show_managed_fields)
        differs = any(entry.differs for entry in entries)
        print_notes(console, entries)
        if not self.is_read_only:
            print_unchecked(console, details)
        elif differs:
            console.note(f"note: {_LEFT_TO_THE_SERVER}")
        if self.output == "json":
            console.document(to_json(self._report(entries, failure)))
        elif self.output == "markdown":
            self._print_markdown(entries, differs=differs, has_failed=failure is not None)
        elif self.output is None:
            differs = print_diff(console, entries)
        has_summary = self.output == "summary" or (self.output is None and console.is_terminal)
        if has_summary and (entries or not failure):
            print_plan_summary(
                console, entries, only_destroying=not self.output, is_whole=not failure
            )
        return differs

    def _print_markdown(self, entries: list[PlanEntry], *, differs: bool, has_failed: bool) -> None:
        remarks = []
        if self.prunes and any(entry.verb == "failed" for entry in entries):
            remarks.append("**Deletions may be missing, as some objects failed.**")
        if not all(entry.is_predicted for entry in entries):
            remarks.append(f"Where a change is not predicted, {WHY_NOT_PREDICTED}.")
        if self.is_read_only and differs:
            remarks.append(f"Note: {_LEFT_TO_THE_SERVER}.")
        text = to_markdown(entries, remarks, has_failed=has_failed)
        if len(text) >= LIMIT:
            self.console.warn("the deletions alone are too many for one comment")
        self.console.document(text)

    def _report(self, entries: list[PlanEntry], failure: BaseException | None) -> OwnDocument:
        dry_run = "client" if self.is_read_only else "server"
        report = report_of([entry.detail for entry in entries], failure, dry_run)
        for fields, entry in zip(report["objects"], entries, strict=True):
            fields["changedPaths"] = entry.changed_paths
            fields["predicted"] = entry.is_predicted
            fields["fromBase"] = entry.detail.is_from_base
            fields["diff"] = "".join(f"{line}\n" for line in unified_diff(entry))
        return report
