"""`view-last-applied` and `set-last-applied`: showing a record, and writing only the record."""

from collections.abc import Sequence
from functools import partial

from kubectl_safeapply.cluster.session import Session
from kubectl_safeapply.errors import EnvelopeError, InputError, ObjectError
from kubectl_safeapply.kube.objects import (
    ObjectRef,
    annotations,
    is_secret,
    metadata,
    with_metadata,
)
from kubectl_safeapply.kube.paths import Object
from kubectl_safeapply.kube.resources import Address
from kubectl_safeapply.kube.selectors import parse_selector
from kubectl_safeapply.manifests.manifest import Manifest
from kubectl_safeapply.merge.handover import CLIENT_SIDE_MANAGER, SERVER_SIDE_MANAGER, STOCK_MANAGER
from kubectl_safeapply.merge.ownership import is_applied_by
from kubectl_safeapply.options import ApplyOptions
from kubectl_safeapply.parallel import in_parallel
from kubectl_safeapply.plan.install_hooks import warn_of_skipped
from kubectl_safeapply.plan.kinds import Kinds
from kubectl_safeapply.plan.planner import findings_in_live, read_live
from kubectl_safeapply.plan.target_maker import TargetMaker
from kubectl_safeapply.plan.targets import Target
from kubectl_safeapply.records.writing import RecordEdit, write_record
from kubectl_safeapply.results import DetailedResult, LastApplied, Listener, Result, Unreadable
from kubectl_safeapply.run.show import not_applied
from kubectl_safeapply.scan.export import Export
from kubectl_safeapply.scan.selection import NOT_FOUND, Scan, Selection, live_findings
from kubectl_safeapply.secrecy.detect.findings import Findings
from kubectl_safeapply.secrecy.detect.knowledge import Knowledge, names_kind
from kubectl_safeapply.secrecy.detect.known import known_values
from kubectl_safeapply.secrecy.mask.objects import mask_object, mask_record, reveal
from kubectl_safeapply.secrecy.record.envelope import unseal
from kubectl_safeapply.secrecy.record.format import (
    encode_record,
    envelope_of,
    fits,
    is_own_record,
    is_stripped,
    read_record,
    record_text,
    same_record,
)
from kubectl_safeapply.secrecy.record.keys import Keyring
from kubectl_safeapply.secrecy.record.sealing import Sealing
from kubectl_safeapply.write.history import NotApplied

_NO_RECORD = "no last-applied-configuration annotation found"
_A_COPY = "its record is a copy of another object's"
_REFILLS = "the next `kubectl apply --server-side` would refill its record, values and all"

_Views = tuple[list[LastApplied], Sequence[Unreadable]]


class Viewer:
    """Gets records for `view-last-applied`. They are masked unless `reveals` is set."""

    def __init__(
        self, knowledge: Knowledge, listener: Listener, *, reveals: bool, keys: Keyring
    ) -> None:
        self._knowledge = knowledge
        self._reveals = reveals
        self._keys = keys
        self._listener = listener

    def of_selection(self, session: Session, selection: Selection) -> _Views:
        def look(address: Address, obj: Object) -> list[LastApplied]:
            if record_text(obj) is None and not selection.has_names:
                return [LastApplied(address.ref, warning=_NO_RECORD)]
            return [self._view(address.ref, findings_in(address, obj))]

        findings_in = live_findings(session, self._knowledge)
        scan = Scan(session, selection, self._listener)
        return scan.visit("reading", look), scan.coverage.unreadable

    def of_export(self, export: Export, selection: Selection) -> _Views:
        """Views the records of objects in files.

        An object without a record of its own is skipped, unless the user asked for it by name.
        """
        views, missing = [], set(selection.pairs)
        for manifest in export.objects(self._listener):
            obj = _with_recorded_identity(manifest.body)
            ref, record = ObjectRef.of(obj), read_record(obj)
            matching = {
                (kind, name)
                for kind, name in selection.pairs
                if names_kind(kind.lower(), obj) and name in (None, ref.name)
            }
            missing -= matching
            is_applied = record_text(obj) and (record is None or is_own_record(record, obj))
            if (matching or not selection.pairs) and (is_applied or selection.has_names):
                views.append(self._view(ref, Findings.of_live(obj, self._knowledge)))
        absent = [
            Unreadable("/".join(filter(None, pair)), "the input has no such object", is_error=True)
            for pair in sorted(missing, key=str)
        ]
        if not views and not absent and not export.unreadable:
            absent.append(Unreadable("the input", f"{_NO_RECORD} in it", is_error=True))
        return views, [*export.unreadable, *absent]

    def of_manifests(
        self, session: Session, manifests: Sequence[Manifest], selector: str
    ) -> list[LastApplied]:
        def look(target: Target) -> LastApplied:
            try:
                if obj := session.client.get(target.address, metadata_only=True):
                    findings = findings_in(target.address, obj).with_clues_from(target.recorded)
                    return self._view(target.address.ref, findings)
                return LastApplied(target.ref, error=NOT_FOUND)
            except ObjectError as error:
                return LastApplied(target.ref, error=str(error))

        findings_in = live_findings(session, self._knowledge)
        selects = parse_selector(selector)
        chosen = [each for each in manifests if selects(each.body)]
        maker = TargetMaker(Kinds(session, ()), Knowledge(), self._listener.warn)
        return in_parallel(look, maker.make_all(chosen), session.workers)

    def _view(self, ref: ObjectRef, findings: Findings) -> LastApplied:
        obj, record = findings.obj, read_record(findings.obj)
        if record is None:
            why = "its last-applied annotation is not a JSON object"
            return LastApplied(ref, error=why if record_text(obj) else _NO_RECORD)
        if self._reveals:
            try:
                return LastApplied(ref, reveal(_as_applied(record, obj, self._keys)))
            except (EnvelopeError, ObjectError) as error:
                return LastApplied(ref, error=str(error))
        warning = None if is_own_record(record, obj) else _A_COPY
        return LastApplied(ref, mask_record(findings), warning)


def _with_recorded_identity(obj: Object) -> Object:
    """Fills in the kind and namespace from the record, if the exported object lacks them."""
    record = read_record(obj) or {}
    if obj["kind"] in ("", "PartialObjectMetadata") and isinstance(record.get("kind"), str):
        obj = obj | {"apiVersion": str(record.get("apiVersion")), "kind": record["kind"]}
    recorded = metadata(record).get("namespace")
    if isinstance(recorded, str) and not metadata(obj).get("namespace"):
        return with_metadata(obj, namespace=recorded)
    return obj


def _as_applied(record: Object, obj: Object, keys: Keyring) -> Object:
    """Returns the manifest as it was applied, with its values. Raises an error if it can't."""
    if envelope_of(record) is not None:
        return unseal(record, ObjectRef.of(obj), keys)
    if not is_own_record(record, obj):
        # A copied record has the other object's name, so applying it would overwrite that object.
        raise ObjectError(f"{_A_COPY}, so it is not revealed")
    if is_stripped(record):
        raise ObjectError(
            "its values were not kept, as the record is stripped; "
            "an apply with --secrets encrypt keeps them"
        )
    return record


def set_records(
    session: Session,
    manifests: Sequence[Manifest],
    options: ApplyOptions,
    listener: Listener,
    *,
    create: bool,
) -> list[DetailedResult]:
    """Writes each manifest's record to its live object. `create` allows adding a missing record."""
    if not manifests:
        raise InputError("no objects passed to set-last-applied")

    def write(target: Target) -> DetailedResult:
        decide = partial(_new_record, target, sealing=options.sealing, create=create)
        try:
            done = write_record(
                session.client, target.address, decide, options.dry_run, CLIENT_SIDE_MANAGER
            )
            if done is None:
                raise ObjectError(f"{NOT_FOUND}; apply it first")
            findings = done.edit.findings.of(done.object)
            masked = mask_object(findings) if options.with_objects else None
        except ObjectError as error:
            return not_applied(NotApplied.because_of(error, target, options))
        ours = tuple(f"{target.name}: {text}" for text in done.edit.warnings)
        result = Result(
            target.ref,
            "configured" if done.changed else "unchanged",
            target.recorded["apiVersion"],
            warnings=ours + done.server_warnings,
            object=masked,
        )
        return DetailedResult(result, done.server_warnings, masked)

    maker = TargetMaker(Kinds(session, ()), options.knowledge, listener.warn)
    listed = maker.make_all(manifests)
    warn_of_skipped(listed, listener.warn)
    targets = [target for target in listed if not target.why_skipped]
    options.knowledge.warn_of_unmatched(listener.warn)
    in_live = findings_in_live(targets, read_live(session, targets))
    known = known_values([*(target.findings for target in targets), *in_live])
    return in_parallel(write, [target.with_known(known) for target in targets], session.workers)


def _new_record(target: Target, live: Object, *, sealing: Sealing, create: bool) -> RecordEdit:
    findings, old = target.manifest_findings(live), read_record(live)
    stripped = findings.as_record()
    is_sensitive = is_stripped(stripped) or is_secret(live)
    caution = _check_may_have_record(live, is_sensitive=is_sensitive, create=create)
    record, warning = sealing.next_record(
        stripped,
        target.recorded,
        target.ref,
        old,
        other_annotations=annotations(live),
        # This command doesn't compare the manifest's values with the live object's. So assume that
        # they changed, and never keep an old envelope that we can't decrypt to check.
        object_changes=True,
    )
    text = encode_record(record)
    if not fits(annotations(live), text):
        raise ObjectError("its record would not fit in the annotations; an apply needs none")
    warnings = tuple(filter(None, [caution, warning]))
    return RecordEdit(record_text(live) if same_record(old, record) else text, findings, warnings)


def _check_may_have_record(live: Object, *, is_sensitive: bool, create: bool) -> str | None:
    """Raises ObjectError if the object must not get a record. Else returns a warning, or None."""
    if is_applied_by(live, SERVER_SIDE_MANAGER):
        raise ObjectError(
            "it is applied server-side, which keeps no record; "
            "an apply with --server-side=false brings the record back"
        )
    is_refilled = is_applied_by(live, STOCK_MANAGER)
    if record_text(live) is None and is_refilled and is_sensitive:
        raise ObjectError(f"it gets no record, as {_REFILLS}; kubectl safeapply needs none for it")
    if record_text(live) is None and not create:
        raise ObjectError(f"{_NO_RECORD}; pass --create-annotation to create it")
    return _REFILLS if is_refilled else None
