"""An audit's findings, as a table or as JSON."""

from collections.abc import Sequence

from kubectl_safeapply.objects import Object
from kubectl_safeapply.output.console import Console
from kubectl_safeapply.output.scans import print_json, print_summary, print_table
from kubectl_safeapply.output.wording import counted
from kubectl_safeapply.results import Coverage, Finding

_LOOKED_AT = (
    "Looked at each object's own annotations, for Secrets' values, named fields and guessed "
    "credentials; `--contents` also searches data, specs and old revisions."
)


def print_findings(
    console: Console, findings: Sequence[Finding], coverage: Coverage, *, as_json: bool
) -> None:
    if as_json:
        print_json(console, "findings", map(_json, findings), coverage)
        return
    first = 0 if any(finding.source for finding in findings) else 1
    header = ("SOURCE", "NAMESPACE", "OBJECT", "ANNOTATION", "FIELDS", "RULES")
    print_table(console, header[first:], (_row(finding)[first:] for finding in findings))
    exposing = len({(finding.ref, finding.source) for finding in findings})
    verdict = f"found values in the metadata of {counted(exposing, 'object')}"
    print_summary(console, coverage, verdict if findings else "found no values in their metadata")
    if not findings and coverage.objects:
        console.line(_LOOKED_AT)
    if findings:
        console.note(
            "note: `kubectl safeapply scrub` takes values out of a cluster's records; "
            "then rotate them, as they may have been read. `--contents` looks beyond annotations"
        )


def _row(finding: Finding) -> tuple[str, ...]:
    fields = ", ".join(finding.fields) or "(unreadable; it may hold values)"
    place = (finding.source, finding.ref.namespace, str(finding.ref), finding.annotation)
    return *place, fields, ", ".join(finding.rules)


def _json(finding: Finding) -> Object:
    source = {"source": finding.source} if finding.source else {}
    return {
        **finding.ref._asdict(),
        "annotation": finding.annotation,
        "fields": finding.fields,
        "rules": finding.rules,
        **source,
    }
