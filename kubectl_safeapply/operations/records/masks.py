"""Masks for the commands that look at records. A typo in `--sensitive` must not pass as clean."""

from collections.abc import Callable
from functools import partial

from kubectl_safeapply.cluster.discovery import Discovery
from kubectl_safeapply.cluster.resources import Address
from kubectl_safeapply.cluster.session import Session
from kubectl_safeapply.merge.pointers import format_pointer, matches
from kubectl_safeapply.objects import Object
from kubectl_safeapply.secrecy.finding.findings import Mask, Sensitivity
from kubectl_safeapply.secrecy.finding.named_fields import SensitiveField
from kubectl_safeapply.secrecy.records.record import read_record


class RecordMasks:
    def __init__(self, given: Sensitivity, session: Session | None = None) -> None:
        self._session = session
        discovery = session.discovery if session else None
        self._idle = {field: _with_full_kind(field, discovery) for field in given.fields}
        self._sensitivity = given._replace(fields=list(self._idle.values()))

    def mask_of(self, obj: Object, address: Address | None = None) -> Mask:
        """It also notes which of the flags the object's record has use for."""
        record = read_record(obj) if self._idle else None
        for given, field in list(self._idle.items()):
            if record and field.names_kind_of(record) and any(matches(record, [field.pointer])):
                self._idle.pop(given, None)
        if self._session and address:
            return self._sensitivity.of_live(
                obj, partial(self._session.schemas.of, address.resource)
            )
        return self._sensitivity.of_live(obj)

    def warn_of_idle(self, warn: Callable[[str], None]) -> None:
        self._sensitivity.rules.warn_of_idle(warn)
        for kind, pointer in self._idle:
            warn(f"--sensitive {kind}:{format_pointer(pointer)} matches nothing in any record")


def _with_full_kind(field: SensitiveField, discovery: Discovery | None) -> SensitiveField:
    """A record does not know its kind's short names."""
    resource = discovery.find_by_name(field.kind) if discovery else None
    return field._replace(kind=f"{resource.kind.lower()}.{resource.group}") if resource else field
