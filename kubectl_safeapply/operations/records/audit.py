"""Finding values in annotations, in a cluster or in an export of one."""

from collections.abc import Iterator, Sequence

from kubectl_safeapply.cluster.session import Session
from kubectl_safeapply.manifests.selector import parse_selector
from kubectl_safeapply.manifests.sources import read_export
from kubectl_safeapply.objects import Object, ObjectRef, format_path
from kubectl_safeapply.operations.records.masks import RecordMasks
from kubectl_safeapply.operations.records.selection import Scan, Selection
from kubectl_safeapply.results import Coverage, Finding, Listener, Unreadable
from kubectl_safeapply.secrecy.sensitivity import Mask, Sensitivity


def audit_cluster(
    session: Session, selection: Selection, sensitivity: Sensitivity, listener: Listener
) -> tuple[list[Finding], Coverage]:
    scan, masks = Scan(session, selection, listener), RecordMasks(sensitivity, session)
    findings = scan.visit("auditing", lambda at, obj: _findings(obj, masks.mask_of(obj, at)))
    masks.warn_of_idle(listener.warn)
    return findings, scan.coverage


def audit_export(
    filenames: Sequence[str],
    sensitivity: Sensitivity,
    listener: Listener,
    *,
    recursive: bool,
    selector: str,
    namespace: str | None,
) -> tuple[list[Finding], Coverage]:
    selects, masks = parse_selector(selector), RecordMasks(sensitivity)
    findings: list[Finding] = []
    unreadable: list[Unreadable] = []

    def note(place: str, why: str) -> None:
        unreadable.append(Unreadable(place, why, is_error=True))

    read = selected = 0
    for manifest in read_export(
        filenames, recursive=recursive, warn=listener.warn, unreadable=note
    ):
        obj = manifest.body
        read += 1
        is_elsewhere = namespace and ObjectRef.of(obj).namespace not in ("", namespace)
        if not is_elsewhere and selects(obj):
            selected += 1
            findings += _findings(obj, masks.mask_of(obj), manifest.where())
        listener.progress("auditing", read, None)
    masks.warn_of_idle(listener.warn)
    if not read and not unreadable:
        note("the input", "it holds no Kubernetes object; make one with `kubectl get -o yaml`")
    return findings, Coverage("in the input", selected, tuple(unreadable))


def _findings(obj: Object, mask: Mask, source: str = "") -> Iterator[Finding]:
    for name, shown in mask.leaks(obj).items():
        paths = sorted(shown, key=str)
        fields = tuple(format_path(path or ("metadata", "annotations", name)) for path in paths)
        rules = tuple(shown[path].rule for path in paths)
        yield Finding(ObjectRef.of(obj), name, fields, rules, source)
