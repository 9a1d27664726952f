"""Reading records: masked, or for `--reveal` as they were applied."""

from collections.abc import Callable, Sequence

from kubectl_safeapply.cluster.parallel import in_parallel
from kubectl_safeapply.cluster.resources import Address
from kubectl_safeapply.cluster.session import Session
from kubectl_safeapply.errors import EnvelopeError, ObjectError
from kubectl_safeapply.manifests.manifest import Manifest
from kubectl_safeapply.manifests.selector import parse_selector
from kubectl_safeapply.objects import Object, ObjectRef
from kubectl_safeapply.operations.plan.kinds import Kinds
from kubectl_safeapply.operations.plan.targets import Target, TargetMaker
from kubectl_safeapply.operations.records.masks import RecordMasks
from kubectl_safeapply.operations.records.selection import NOT_FOUND, Scan, Selection
from kubectl_safeapply.results import LastApplied, Listener, Unreadable
from kubectl_safeapply.secrecy.envelope import unseal
from kubectl_safeapply.secrecy.keys import Keyring
from kubectl_safeapply.secrecy.masking import mask_record, reveal
from kubectl_safeapply.secrecy.record import (
    envelope_of,
    is_own_record,
    is_stripped,
    read_record,
    record_text,
)
from kubectl_safeapply.secrecy.sensitivity import Sensitivity

_NO_RECORD = "no last-applied-configuration annotation found"
_A_COPY = "its record is a copy of another object's"


class Viewer:
    def __init__(
        self,
        session: Session,
        sensitivity: Sensitivity,
        listener: Listener,
        *,
        reveals: bool,
        keys: Keyring,
    ) -> None:
        self._session = session
        self._reveals = reveals
        self._keys = keys
        self._listener = listener
        self.masks = RecordMasks(sensitivity, session)

    def of_selection(self, selection: Selection) -> tuple[list[LastApplied], Sequence[Unreadable]]:
        def look(address: Address, obj: Object) -> list[LastApplied]:
            if record_text(obj) is None and not selection.has_names:
                return [LastApplied(address.ref, warning=_NO_RECORD)]
            return [self._view(address, obj)]

        scan = Scan(self._session, selection, self._listener)
        return scan.visit("reading", look), scan.coverage.unreadable

    def of_manifests(
        self, read_input: Callable[[], list[Manifest]], selector: str
    ) -> list[LastApplied]:
        def look(target: Target) -> LastApplied:
            try:
                if obj := self._session.client.get(target.address, metadata_only=True):
                    return self._view(target.address, obj, target.recorded)
                return LastApplied(target.ref, error=NOT_FOUND)
            except ObjectError as error:
                return LastApplied(target.ref, error=str(error))

        selects = parse_selector(selector)
        manifests = [each for each in read_input() if selects(each.body)]
        maker = TargetMaker(Kinds(self._session, ()), Sensitivity(), self._listener.warn)
        return in_parallel(look, maker.make_all(manifests), self._session.workers)

    def _view(self, address: Address, obj: Object, manifest: Object | None = None) -> LastApplied:
        ref, record = address.ref, read_record(obj)
        mask = self.masks.mask_of(obj, address).including(manifest)
        if record is None:
            why = "its last-applied annotation is not a JSON object"
            return LastApplied(ref, error=why if record_text(obj) else _NO_RECORD)
        if self._reveals:
            try:
                return LastApplied(ref, reveal(_as_applied(record, obj, self._keys)))
            except (EnvelopeError, ObjectError) as error:
                return LastApplied(ref, error=str(error))
        warning = None if is_own_record(record, obj) else _A_COPY
        return LastApplied(ref, mask_record(mask, record, obj), warning)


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
