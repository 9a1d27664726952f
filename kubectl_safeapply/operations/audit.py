"""Finding values in annotations, in a cluster or in an export of one."""

from collections.abc import Iterator, Sequence
from functools import partial

from kubectl_safeapply.cluster.resources import Address
from kubectl_safeapply.cluster.session import Session
from kubectl_safeapply.manifests.selector import parse_selector
from kubectl_safeapply.manifests.sources import read_export
from kubectl_safeapply.objects import Object, ObjectRef, format_path
from kubectl_safeapply.operations.named_fields import NamedFields
from kubectl_safeapply.operations.selection import Scan, Selection
from kubectl_safeapply.results import Coverage, Finding, Listener, Unreadable
from kubectl_safeapply.secrecy.leaks import Leak, find_leaks
from kubectl_safeapply.secrecy.sensitive import SensitiveField


def audit_cluster(
    session: Session, selection: Selection, fields: Sequence[SensitiveField], listener: Listener
) -> tuple[list[Finding], Coverage]:
    scan = Scan(session, selection, listener)
    named = NamedFields(fields, session.discovery)

    def look(address: Address, obj: Object) -> Iterator[Finding]:
        named.note(obj)
        leaks = find_leaks(obj, named.fields, schema=partial(session.schemas.of, address.resource))
        return (_finding(address.ref, leak) for leak in leaks)

    findings = scan.visit("auditing", look)
    named.warn_of_idle(listener.warn)
    return findings, scan.coverage


def audit_export(
    filenames: Sequence[str],
    fields: Sequence[SensitiveField],
    listener: Listener,
    *,
    recursive: bool,
    selector: str,
    namespace: str | None,
) -> tuple[list[Finding], Coverage]:
    selects, named = parse_selector(selector), NamedFields(fields)
    findings: list[Finding] = []
    unreadable: list[Unreadable] = []

    def note(place: str, why: str) -> None:
        unreadable.append(Unreadable(place, why, is_error=True))

    read = selected = 0
    for manifest in read_export(
        filenames, recursive=recursive, warn=listener.warn, unreadable=note
    ):
        obj, ref = manifest.body, ObjectRef.of(manifest.body)
        read += 1
        is_elsewhere = namespace and ref.namespace not in ("", namespace)
        if not is_elsewhere and selects(obj):
            selected += 1
            named.note(obj)
            findings += (_finding(ref, leak, manifest.where()) for leak in find_leaks(obj, fields))
        listener.progress("auditing", read, None)
    named.warn_of_idle(listener.warn)
    if not read and not unreadable:
        note("the input", "it holds no Kubernetes object; make one with `kubectl get -o yaml`")
    return findings, Coverage("in the input", selected, tuple(unreadable))


def _finding(ref: ObjectRef, leak: Leak, source: str = "") -> Finding:
    return Finding(ref, leak.annotation, tuple(map(format_path, leak.paths)), source)
