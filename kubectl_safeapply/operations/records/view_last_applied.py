"""Reading records: masked, or for `--reveal` as they were applied."""

from collections.abc import Callable, Sequence

from kubectl_safeapply.cluster.resources import Address
from kubectl_safeapply.cluster.session import Session
from kubectl_safeapply.errors import EnvelopeError, ObjectError
from kubectl_safeapply.manifests.manifest import Manifest
from kubectl_safeapply.manifests.selector import parse_selector
from kubectl_safeapply.objects import Object, ObjectRef, metadata, with_metadata
from kubectl_safeapply.operations.plan.kinds import Kinds
from kubectl_safeapply.operations.plan.targets import Target, TargetMaker
from kubectl_safeapply.operations.records.exports import Export
from kubectl_safeapply.operations.records.live_findings import live_findings
from kubectl_safeapply.operations.records.selection import NOT_FOUND, Scan, Selection
from kubectl_safeapply.parallel import in_parallel
from kubectl_safeapply.results import LastApplied, Listener, Unreadable
from kubectl_safeapply.secrecy.finding.findings import Findings
from kubectl_safeapply.secrecy.finding.knowledge import Knowledge
from kubectl_safeapply.secrecy.finding.named_fields import names_kind
from kubectl_safeapply.secrecy.records.envelope import unseal
from kubectl_safeapply.secrecy.records.keys import Keyring
from kubectl_safeapply.secrecy.records.record import (
    envelope_of,
    is_own_record,
    is_stripped,
    read_record,
    record_text,
)
from kubectl_safeapply.secrecy.showing.masking import mask_record, reveal

_NO_RECORD = "no last-applied-configuration annotation found"
_A_COPY = "its record is a copy of another object's"

_Views = tuple[list[LastApplied], Sequence[Unreadable]]


class Viewer:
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
        """The records in an export. An object with none is skipped, unless it was named."""
        views, missing = [], set(selection.pairs)
        for manifest in export.objects(self._listener):
            obj = _with_recorded_identity(manifest.body)
            ref, record = ObjectRef.of(obj), read_record(obj)
            asking = {
                (kind, name)
                for kind, name in selection.pairs
                if names_kind(kind.lower(), obj) and name in (None, ref.name)
            }
            missing -= asking
            is_applied = record_text(obj) and (record is None or is_own_record(record, obj))
            if (asking or not selection.pairs) and (is_applied or selection.has_names):
                views.append(self._view(ref, Findings.of_live(obj, self._knowledge)))
        absent = [
            Unreadable("/".join(filter(None, pair)), "the input has no such object", is_error=True)
            for pair in sorted(missing, key=str)
        ]
        if not views and not absent and not export.unreadable:
            absent.append(Unreadable("the input", f"{_NO_RECORD} in it", is_error=True))
        return views, [*export.unreadable, *absent]

    def of_manifests(
        self, session: Session, read_input: Callable[[], list[Manifest]], selector: str
    ) -> list[LastApplied]:
        def look(target: Target) -> LastApplied:
            try:
                if obj := session.client.get(target.address, metadata_only=True):
                    findings = findings_in(target.address, obj).knowing(target.recorded)
                    return self._view(target.address.ref, findings)
                return LastApplied(target.ref, error=NOT_FOUND)
            except ObjectError as error:
                return LastApplied(target.ref, error=str(error))

        findings_in = live_findings(session, self._knowledge)
        selects = parse_selector(selector)
        manifests = [each for each in read_input() if selects(each.body)]
        maker = TargetMaker(Kinds(session, ()), Knowledge(), self._listener.warn)
        return in_parallel(look, maker.make_all(manifests), session.workers)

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
    """The object with its record's identity, as an export of metadata may lack the kind."""
    record = read_record(obj) or {}
    if obj["kind"] in ("", "PartialObjectMetadata") and isinstance(record.get("kind"), str):
        obj = obj | {"apiVersion": str(record.get("apiVersion")), "kind": record["kind"]}
    recorded = metadata(record).get("namespace")
    if isinstance(recorded, str) and not metadata(obj).get("namespace"):
        return with_metadata(obj, namespace=recorded)
    return obj


def _as_applied(record: Object, obj: Object, keys: Keyring) -> Object:
    if envelope_of(record) is not None:
        return unseal(record, ObjectRef.of(obj), keys)
    if not is_own_record(record, obj):
        # Piped into an apply, it would overwrite that other object.
        raise ObjectError(f"{_A_COPY}, so it is not revealed")
    if is_stripped(record):
        raise ObjectError(
            "its values were not kept, as the record is stripped; "
            "an apply with --secrets encrypt keeps them"
        )
    return record
