"""`--sensitive` in commands that look at records. A typo must not pass for a clean result."""

from collections.abc import Callable, Sequence

from kubectl_safeapply.cluster.discovery import Discovery
from kubectl_safeapply.merge.pointers import format_pointer, matches
from kubectl_safeapply.objects import Object
from kubectl_safeapply.secrecy.record import read_record
from kubectl_safeapply.secrecy.sensitive import SensitiveField


class NamedFields:
    def __init__(self, given: Sequence[SensitiveField], discovery: Discovery | None = None) -> None:
        self._idle = {field: _with_full_kind(field, discovery) for field in given}
        self.fields = list(self._idle.values())

    def note(self, obj: Object) -> None:
        record = read_record(obj) if self._idle else None
        for given, field in list(self._idle.items()):
            if record and field.names_kind_of(record) and any(matches(record, [field.pointer])):
                self._idle.pop(given, None)

    def warn_of_idle(self, warn: Callable[[str], None]) -> None:
        for kind, pointer in self._idle:
            warn(f"--sensitive {kind}:{format_pointer(pointer)} matches nothing in any record")


def _with_full_kind(field: SensitiveField, discovery: Discovery | None) -> SensitiveField:
    """A record does not know its kind's short names."""
    resource = discovery.find_by_name(field.kind) if discovery else None
    return field._replace(kind=f"{resource.kind.lower()}.{resource.group}") if resource else field
