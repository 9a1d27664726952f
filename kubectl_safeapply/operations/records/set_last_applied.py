"""Writing a manifest's record, stripped or sealed, without applying the manifest."""

from collections.abc import Callable
from functools import partial

from kubectl_safeapply.cluster.session import Session
from kubectl_safeapply.errors import InputError, ObjectError
from kubectl_safeapply.manifests.manifest import Manifest
from kubectl_safeapply.merge.handover import CLIENT_SIDE_MANAGER, SERVER_SIDE_MANAGER, STOCK_MANAGER
from kubectl_safeapply.merge.ownership import is_applied_by
from kubectl_safeapply.objects import Object, annotations, is_secret
from kubectl_safeapply.operations.apply.safe_results import failure
from kubectl_safeapply.operations.options import ApplyOptions
from kubectl_safeapply.operations.plan.kinds import Kinds
from kubectl_safeapply.operations.plan.targets import Target, TargetMaker
from kubectl_safeapply.operations.records.selection import NOT_FOUND
from kubectl_safeapply.operations.records.writing import RecordEdit, write_record
from kubectl_safeapply.parallel import in_parallel
from kubectl_safeapply.results import DetailedResult, Listener, Result
from kubectl_safeapply.secrecy.records.record import (
    encode_record,
    fits,
    is_stripped,
    read_record,
    record_text,
    same_record,
)
from kubectl_safeapply.secrecy.records.sealing import Sealing
from kubectl_safeapply.secrecy.showing.masking import mask_object

_REFILLS = "the next `kubectl apply --server-side` would refill its record, values and all"


def set_records(
    session: Session,
    read_input: Callable[[], list[Manifest]],
    options: ApplyOptions,
    listener: Listener,
    *,
    create: bool,
) -> list[DetailedResult]:
    if not (manifests := read_input()):
        raise InputError("no objects passed to set-last-applied")

    def write(target: Target) -> DetailedResult:
        decide = partial(_new_record, target, sealing=options.sealing, create=create)
        try:
            done = write_record(
                session.client, target.address, decide, options.dry_run, CLIENT_SIDE_MANAGER
            )
            if done is None:
                raise ObjectError(f"{NOT_FOUND}; apply it first")
            findings = done.record.findings.of(done.object)
            masked = mask_object(findings) if options.with_objects else None
        except ObjectError as error:
            return failure(target, error, options)
        ours = tuple(f"{target.name}: {text}" for text in done.record.warnings)
        result = Result(
            target.ref,
            "configured" if done.changed else "unchanged",
            target.recorded["apiVersion"],
            warnings=ours + done.server_warnings,
            object=masked,
        )
        return DetailedResult(result, done.server_warnings, masked)

    maker = TargetMaker(Kinds(session, ()), options.knowledge, listener.warn)
    targets = [target for target in maker.make_all(manifests) if not target.why_skipped]
    options.knowledge.warn_of_idle(listener.warn)
    return in_parallel(write, targets, session.workers)


def _new_record(target: Target, live: Object, *, sealing: Sealing, create: bool) -> RecordEdit:
    findings, old = target.findings_beside(live), read_record(live)
    stripped = findings.as_record()
    caution = _check_mode(
        live, is_sensitive=is_stripped(stripped) or is_secret(live), create=create
    )
    record, warning = sealing.next_record(
        stripped,
        target.recorded,
        target.ref,
        old,
        other_annotations=annotations(live),
        # The manifest may match the object and not the envelope; only the key could tell.
        object_changes=True,
    )
    text = encode_record(record)
    if not fits(annotations(live), text):
        raise ObjectError("its record would not fit in the annotations; an apply needs none")
    warnings = tuple(filter(None, [caution, warning]))
    return RecordEdit(record_text(live) if same_record(old, record) else text, findings, warnings)


def _check_mode(live: Object, *, is_sensitive: bool, create: bool) -> str | None:
    """Refuses an object that must get no record. For one that may, returns any warning."""
    if is_applied_by(live, SERVER_SIDE_MANAGER):
        raise ObjectError(
            "it is applied server-side, which keeps no record; "
            "an apply with --server-side=false brings the record back"
        )
    is_refilled = is_applied_by(live, STOCK_MANAGER)
    if record_text(live) is None and is_refilled and is_sensitive:
        raise ObjectError(f"it gets no record, as {_REFILLS}; kubectl safeapply needs none for it")
    if record_text(live) is None and not create:
        raise ObjectError(
            "no last-applied-configuration annotation found; pass --create-annotation to create it"
        )
    return _REFILLS if is_refilled else None
