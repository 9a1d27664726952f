"""Finding values in annotations, in a cluster or in an export of one."""

from collections.abc import Iterator

from kubectl_safeapply.cluster.session import Session
from kubectl_safeapply.objects import Object, ObjectRef, format_path
from kubectl_safeapply.operations.records.exports import Export
from kubectl_safeapply.operations.records.masks import RecordMasks
from kubectl_safeapply.operations.records.selection import Scan, Selection
from kubectl_safeapply.results import Coverage, Finding, Listener
from kubectl_safeapply.secrecy.finding.findings import Mask, Sensitivity


def audit_cluster(
    session: Session, selection: Selection, sensitivity: Sensitivity, listener: Listener
) -> tuple[list[Finding], Coverage]:
    scan, masks = Scan(session, selection, listener), RecordMasks(sensitivity, session)
    findings = scan.visit("auditing", lambda at, obj: _findings(obj, masks.mask_of(obj, at)))
    masks.warn_of_idle(listener.warn)
    return findings, scan.coverage


def audit_export(
    export: Export, sensitivity: Sensitivity, listener: Listener
) -> tuple[list[Finding], Coverage]:
    masks = RecordMasks(sensitivity)
    findings = [
        finding
        for manifest in export.objects(listener)
        for finding in _findings(manifest.body, masks.mask_of(manifest.body), manifest.where())
    ]
    masks.warn_of_idle(listener.warn)
    return findings, export.coverage


def _findings(obj: Object, mask: Mask, source: str = "") -> Iterator[Finding]:
    for name, shown in mask.leaks(obj).items():
        paths = sorted(shown, key=str)
        fields = tuple(format_path(path or ("metadata", "annotations", name)) for path in paths)
        rules = tuple(shown[path].detector for path in paths)
        yield Finding(ObjectRef.of(obj), name, fields, rules, source)
