"""Writing a manifest's record, stripped or sealed, without applying the manifest."""

from collections.abc import Sequence
from functools import partial

from kubectl_safeapply.cluster.parallel import in_parallel
from kubectl_safeapply.cluster.session import Session
from kubectl_safeapply.errors import InputError, ObjectError
from kubectl_safeapply.manifests.manifest import Manifest
from kubectl_safeapply.merge.handover import CLIENT_SIDE_MANAGER, SERVER_SIDE_MANAGER, STOCK_MANAGER
from kubectl_safeapply.merge.ownership import is_applied_by
from kubectl_safeapply.objects import Object, annotations, is_secret
from kubectl_safeapply.operations import outcomes
from kubectl_safeapply.operations.kinds import Kinds
from kubectl_safeapply.operations.options import ApplyOptions
from kubectl_safeapply.operations.planning import mask_with
from kubectl_safeapply.operations.record_writes import NewRecord, write_record
from kubectl_safeapply.operations.selection import NOT_FOUND
from kubectl_safeapply.operations.targets import ManifestError, Target, TargetMaker
from kubectl_safeapply.results import Listener, Outcome, Result
from kubectl_safeapply.secrecy.input_checks import placeholder_problems
from kubectl_safeapply.secrecy.record import (
    encode_record,
    fits,
    read_record,
    record_text,
    same_record,
    strip,
)
from kubectl_safeapply.secrecy.sealing import Sealing

_REFILLS = "the next `kubectl apply --server-side` would refill its record, values and all"


def set_records(
    session: Session,
    manifests: Sequence[Manifest],
    options: ApplyOptions,
    listener: Listener,
    *,
    create: bool,
) -> list[Outcome]:
    if not manifests:
        raise InputError("no objects passed to set-last-applied")

    def write(target: Target) -> Outcome:
        decide = partial(_new_record, target, sealing=options.sealing, create=create)
        try:
            done = write_record(
                session.client, target.address, decide, options.dry_run, CLIENT_SIDE_MANAGER
            )
            if done is None:
                raise ObjectError(f"{NOT_FOUND}; apply it first")
            masked = done.record.mask.object(done.object) if options.with_objects else None
        except ObjectError as error:
            return outcomes.failure(target, error, None, options)
        ours = tuple(f"{target.name}: {text}" for text in done.record.warnings)
        result = Result(
            target.ref,
            "configured" if done.changed else "unchanged",
            target.recorded["apiVersion"],
            warnings=ours + done.server_warnings,
            object=masked,
        )
        return Outcome(result, done.server_warnings)

    maker = TargetMaker(Kinds(session, ()), options.sensitive, listener.warn)
    return in_parallel(write, maker.make_all(manifests), session.workers)


def _new_record(target: Target, live: Object, *, sealing: Sealing, create: bool) -> NewRecord:
    mask, old = mask_with(target.mask, live), read_record(live)
    sensitive = mask.paths(target.recorded)
    if problems := list(placeholder_problems(target.recorded, sensitive)):
        raise ManifestError(problems)
    caution = _check_mode(live, is_sensitive=bool(sensitive) or is_secret(live), create=create)
    record, warning = sealing.next_record(
        strip(target.recorded, sensitive),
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
    return NewRecord(record_text(live) if same_record(old, record) else text, mask, warnings)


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
