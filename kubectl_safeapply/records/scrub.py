"""Taking values out of records that have them."""

from collections.abc import Callable, Iterator
from functools import partial

from kubectl_safeapply.cluster.session import Session
from kubectl_safeapply.errors import EnvelopeError
from kubectl_safeapply.kube.annotations import CHANGE_CAUSE, RECORD
from kubectl_safeapply.kube.objects import ObjectRef, annotations, is_secret
from kubectl_safeapply.kube.paths import Object, Path
from kubectl_safeapply.kube.resources import Address
from kubectl_safeapply.merge.handover import STOCK_MANAGER
from kubectl_safeapply.merge.ownership import is_applied_by
from kubectl_safeapply.options import DryRun
from kubectl_safeapply.records.writing import RecordEdit, at_owners_version, rewrite_all
from kubectl_safeapply.results import Coverage, Listener, Rewrite
from kubectl_safeapply.scan.selection import Scan, Selection, live_findings
from kubectl_safeapply.secrecy.detect.findings import Findings
from kubectl_safeapply.secrecy.detect.knowledge import Knowledge
from kubectl_safeapply.secrecy.mask.objects import mask_object
from kubectl_safeapply.secrecy.record.envelope import unseal
from kubectl_safeapply.secrecy.record.format import (
    encode_record,
    envelope_of,
    fits,
    is_own_record,
    is_stripped,
    read_record,
    record_text,
)
from kubectl_safeapply.secrecy.record.sealing import SealedIfDue, Sealing
from kubectl_safeapply.secrecy.rules.hits import Sensitive

_NOT_JSON = "its record is not a JSON object and may hold values"
_WOULD_BE_REFILLED = (
    "its record is deleted, as the next `kubectl apply --server-side` would refill a stripped one; "
    "kubectl safeapply will apply it server-side"
)


def scrub_cluster(
    session: Session,
    selection: Selection,
    knowledge: Knowledge,
    sealing: Sealing,
    dry_run: DryRun | None,
    listener: Listener,
    report: Callable[[Rewrite], None],
) -> Coverage:
    """Strips the records that expose values, and reports other annotations that do."""
    scan = Scan(session, selection, listener)
    findings_in = live_findings(session, knowledge)

    def look(address: Address, obj: Object) -> Iterator[Address]:
        if findings_in(address, obj).leaks():
            yield at_owners_version(session, address, obj)

    def decide(address: Address, live: Object) -> RecordEdit:
        return _scrubbed(findings_in(address, live), sealing)

    progress = partial(listener.progress, "scrubbing")
    rewrite_all(session, scan.visit("auditing", look), decide, dry_run, progress, report)
    knowledge.warn_of_idle(listener.warn, is_about_records=True)
    return scan.coverage


def _scrubbed(findings: Findings, sealing: Sealing) -> RecordEdit:
    live, leaks = findings.obj, findings.leaks()
    exposed = leaks.pop(RECORD, None)
    cause = None
    if leaks.pop(CHANGE_CAUSE, None):
        # Only people read it, so it can lose its values, which no other annotation can.
        cause = annotations(mask_object(findings))[CHANGE_CAUSE]
    left = [_why_left(name, shown) for name, shown in leaks.items()]

    def becomes(text: str | None, *warnings: str | None) -> RecordEdit:
        still_leaks = bool(left) or (exposed is not None and text == record_text(live))
        return RecordEdit(text, findings, (*filter(None, warnings), *left), cause, still_leaks)

    record = read_record(live)
    if exposed is None:
        return becomes(record_text(live))
    if is_applied_by(live, STOCK_MANAGER):
        sealing.refuse_to_drop(record, "its sealed record must be deleted, or kubectl refills it")
        return becomes(None, _WOULD_BE_REFILLED)
    if record is None and is_secret(live):
        return becomes(None, f"{_NOT_JSON}, so it is deleted")
    if record is None:
        return becomes(record_text(live), f"{_NOT_JSON}; apply the object again to replace it")
    new, warning = _sealed_if_due(findings.stripped_record(), record, live, sealing)
    if not fits(annotations(live), text := encode_record(new)):
        sealing.refuse_to_drop(record, "its sealed record would not fit once it is stripped")
        return becomes(None, "its record is deleted, as a stripped one would not fit")
    return becomes(text, warning)


def _why_left(annotation: str, shown: dict[Path, Sensitive]) -> str:
    if () in shown:
        return (
            f"the annotation {annotation} holds a credential; it is left, as something may read it"
        )
    return (
        f"the annotation {annotation} {'holds' if shown else 'may hold'} values; it is another "
        "tool's, so it is left alone"
    )


def _sealed_if_due(stripped: Object, old: Object, live: Object, sealing: Sealing) -> SealedIfDue:
    if sealing.mode == "strip" or not is_own_record(old, live):
        return SealedIfDue(stripped)
    ref, recorded = ObjectRef.of(live), old
    if envelope_of(old) is not None:
        try:
            recorded = unseal(old, ref, sealing.keys)
        except EnvelopeError as error:
            advice = "or else drop the sealed values with --secrets strip"
            raise EnvelopeError(f"{error}; {advice}") from None
    elif is_stripped(old):
        # An envelope must give the whole manifest back.
        why = "not sealed, as its record had lost other values already; apply it to seal them all"
        return SealedIfDue(stripped, why if sealing.mode else None)
    return sealing.next_record(
        stripped, recorded, ref, old, other_annotations=annotations(live), object_changes=False
    )
