"""`scrub`, which takes values out of records, and `rekey`, which encrypts them to a new key."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from kubectl_safeapply.cluster.session import Session
from kubectl_safeapply.errors import EnvelopeError, ObjectError
from kubectl_safeapply.kube.annotations import CHANGE_CAUSE, RECORD
from kubectl_safeapply.kube.kinds import REVISION
from kubectl_safeapply.kube.objects import ObjectRef, annotations, is_secret
from kubectl_safeapply.kube.paths import Object, Path
from kubectl_safeapply.kube.resources import Address, Resource
from kubectl_safeapply.kube.workloads import WORKLOADS
from kubectl_safeapply.merge.handover import STOCK_MANAGER, record_owner
from kubectl_safeapply.merge.ownership import is_applied_by
from kubectl_safeapply.options import Context, DryRun
from kubectl_safeapply.parallel import in_parallel
from kubectl_safeapply.records.history import delete_old_revisions
from kubectl_safeapply.records.writing import RecordEdit, write_record
from kubectl_safeapply.results import Coverage, Listener, Rewrite
from kubectl_safeapply.scan.audit import KINDS_OF_COPIES
from kubectl_safeapply.scan.contents import Census
from kubectl_safeapply.scan.selection import Scan, Selection, live_findings
from kubectl_safeapply.secrecy.detect.findings import Findings
from kubectl_safeapply.secrecy.mask.objects import mask_object
from kubectl_safeapply.secrecy.record.envelope import is_sealed_with, seal, unseal
from kubectl_safeapply.secrecy.record.format import (
    encode_record,
    envelope_of,
    fits,
    is_own_record,
    is_stripped,
    read_record,
    record_text,
    without_envelope,
)
from kubectl_safeapply.secrecy.record.sealing import SealedIfDue, Sealing
from kubectl_safeapply.secrecy.rules.hits import Sensitive

_NOT_JSON = "its record is not a JSON object and may hold values"
_WOULD_BE_REFILLED = (
    "its record is deleted, as the next `kubectl apply --server-side` would refill a stripped one; "
    "kubectl safeapply will apply it server-side"
)


def scrub_cluster(
    context: Context, selection: Selection, report: Callable[[Rewrite], None], *, history: bool
) -> Coverage:
    """Removes exposed values from records and change-causes. Only warns of other annotations.

    If `history` is set, it also deletes the old revisions that hold a credential.
    """
    session, options, listener = context
    scan, census = Scan(session, selection, listener), Census(options.knowledge)
    findings_in = live_findings(session, options.knowledge)

    def has_a_template(resource: Resource) -> bool:
        return history and resource.group_kind in (*WORKLOADS, REVISION)

    def look(address: Address, obj: Object) -> Iterator[Address]:
        if history:
            census.add(obj)
        if findings_in(address, obj).leaks():
            yield _at_owners_version(session, address, obj)

    def decide(address: Address, live: Object) -> RecordEdit:
        return _scrubbed(findings_in(address, live), options.sealing)

    leaking = scan.visit(
        "auditing",
        look,
        reads_contents=has_a_template,
        is_late=lambda resource: history and resource.kind in KINDS_OF_COPIES,
        with_owned=True,
    )
    progress = partial(listener.progress, "scrubbing")
    _rewrite_all(session, leaking, decide, options.dry_run, progress, report)
    if history:
        delete_old_revisions(context, census, report)
    options.knowledge.warn_of_unmatched(listener.warn, is_about_records=not history)
    return scan.coverage


def _scrubbed(findings: Findings, sealing: Sealing) -> RecordEdit:
    live, leaks = findings.obj, findings.leaks()
    exposed = leaks.pop(RECORD, None)
    cause = None
    if leaks.pop(CHANGE_CAUSE, None):
        # Masking the change-cause is safe, as only people read it. Other annotations are left as
        # they are, because a program may need their values.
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
    name, holds = f"the annotation {annotation}", "holds" if shown else "may hold"
    if () in shown:
        return f"{name} holds a credential; it is left, as something may read it"
    return f"{name} {holds} values; it is another tool's, so it is left alone"


def _sealed_if_due(stripped: Object, old: Object, live: Object, sealing: Sealing) -> SealedIfDue:
    """Adds an envelope to `stripped` if the user asked for one, or if the record `old` had one.

    Adds none under `--secrets strip`, if `old` is another object's record, or if `old` was already
    stripped without an envelope. Returns the record and any warning.
    """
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
        # An envelope must restore the whole manifest, but `old` has lost some of its values.
        why = "not sealed, as its record had lost other values already; apply it to seal them all"
        return SealedIfDue(stripped, why if sealing.mode else None)
    return sealing.next_record(
        stripped, recorded, ref, old, other_annotations=annotations(live), object_changes=False
    )


def rekey_cluster(
    session: Session,
    selection: Selection,
    sealing: Sealing,
    dry_run: DryRun | None,
    listener: Listener,
    report: Callable[[Rewrite], None],
) -> Coverage:
    """Re-encrypts each sealed record, and calls `report` with the outcome.

    Skips a record that was copied from another kind, as from a Deployment to its ReplicaSet.
    """
    keys, sealer = sealing.keys, sealing.sealer
    if not keys or not sealer:
        raise EnvelopeError("rekey must open each envelope; give --key-file or SAFEAPPLY_KEY")
    scan = Scan(session, selection, listener)

    def look(address: Address, obj: Object) -> Iterator[Address]:
        record = read_record(obj) or {}
        if envelope_of(record) is not None and record.get("kind") == address.resource.kind:
            yield _at_owners_version(session, address, obj)

    def decide(address: Address, live: Object) -> RecordEdit:
        record, unchanged = read_record(live) or {}, RecordEdit(record_text(live), Findings(live))
        if envelope_of(record) is None:
            return unchanged
        if not is_own_record(record, live):
            why = "its record is a copy of another object's, so no key opens it here"
            return unchanged._replace(warnings=(why,))
        # Decrypt even if the key is already the new one, so that a damaged envelope is reported.
        recorded = unseal(record, address.ref, keys)
        if is_sealed_with(record, sealer):
            return unchanged
        resealed = seal(without_envelope(record), recorded, address.ref, sealer)
        if not fits(annotations(live), text := encode_record(resealed)):
            raise ObjectError("the new envelope would not fit in its annotations")
        return unchanged._replace(text=text)

    sealed = scan.visit("looking for envelopes", look)
    _rewrite_all(session, sealed, decide, dry_run, partial(listener.progress, "resealing"), report)
    return scan.coverage


def _at_owners_version(session: Session, address: Address, obj: Object) -> Address:
    """The object's address in the API version with which its record was last written."""
    # managedFields has an Update entry for each manager and API version. A patch in another version
    # would move the record to a new entry, apart from the other fields that its manager owns.
    owner = record_owner(obj)
    version = str(owner.header.get("apiVersion")) if owner else address.resource.api_version
    if version == address.resource.api_version:
        return address
    served = session.discovery.find(version, address.resource.kind)
    return address._replace(resource=served or address.resource)


def _rewrite_all(
    session: Session,
    addresses: Sequence[Address],
    decide: Callable[[Address, Object], RecordEdit],
    dry_run: DryRun | None,
    progress: Callable[[int, int], None],
    report: Callable[[Rewrite], None],
) -> None:
    """Rewrites records in parallel. Reports each at once, so an interrupt loses no outcome."""
    finished: list[Address] = []

    def rewrite(address: Address) -> None:
        try:
            done = write_record(session.client, address, partial(decide, address), dry_run)
        except (ObjectError, EnvelopeError) as error:
            report(Rewrite(address.ref, error=str(error)))
        else:
            if done:
                _, edit, changed, server_warnings = done
                outcome = Rewrite(address.ref, changed, edit.warnings, server_warnings)
                report(outcome._replace(still_leaks=edit.still_leaks))
        finished.append(address)
        progress(len(finished), len(addresses))

    in_parallel(rewrite, addresses, session.workers)
