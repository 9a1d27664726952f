"""Finding values in annotations, in a cluster or in an export of one."""

from collections.abc import Iterator

from kubectl_safeapply.cluster.session import Session
from kubectl_safeapply.objects import ObjectRef, format_path
from kubectl_safeapply.operations.records.exports import Export
from kubectl_safeapply.operations.records.live_findings import live_findings
from kubectl_safeapply.operations.records.selection import Scan, Selection
from kubectl_safeapply.results import Coverage, Finding, Listener
from kubectl_safeapply.secrecy.finding.findings import Findings
from kubectl_safeapply.secrecy.finding.knowledge import Knowledge


def audit_cluster(
    session: Session, selection: Selection, knowledge: Knowledge, listener: Listener
) -> tuple[list[Finding], Coverage]:
    scan, findings_in = Scan(session, selection, listener), live_findings(session, knowledge)
    leaks = scan.visit("auditing", lambda at, obj: _leaks(findings_in(at, obj)))
    knowledge.warn_of_idle(listener.warn, is_about_records=True)
    return leaks, scan.coverage


def audit_export(
    export: Export, knowledge: Knowledge, listener: Listener
) -> tuple[list[Finding], Coverage]:
    leaks = [
        leak
        for manifest in export.objects(listener)
        for leak in _leaks(Findings.of_live(manifest.body, knowledge), manifest.where())
    ]
    knowledge.warn_of_idle(listener.warn, is_about_records=True)
    return leaks, export.coverage


def _leaks(findings: Findings, source: str = "") -> Iterator[Finding]:
    for name, shown in findings.leaks().items():
        paths = sorted(shown, key=str)
        fields = tuple(format_path(path or ("metadata", "annotations", name)) for path in paths)
        rules = tuple(shown[path].detector for path in paths)
        yield Finding(ObjectRef.of(findings.obj), name, fields, rules, source)
