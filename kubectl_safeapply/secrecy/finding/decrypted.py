"""What sops has decrypted, and what it had decrypted for an earlier apply by stock kubectl."""

from collections.abc import Collection
from typing import NamedTuple

from kubectl_safeapply.objects import (
    DATA_SECTIONS,
    Object,
    Path,
    by_names,
    holds_values,
    scalars,
    without,
)
from kubectl_safeapply.secrecy.finding.remembered import Memory, memory_of
from kubectl_safeapply.secrecy.records.record import is_stripped, read_record


@holds_values
class Decrypted(NamedTuple):
    """A manifest from a sops file, and the paths of the values that were encrypted."""

    manifest: Object
    paths: Collection[Path]

    def dropped_from(self, live: Object) -> list[Memory]:
        """The fields that the file has lost. Nothing tells which of them were encrypted."""
        record, manifest = read_record(live), self.manifest
        if record and is_stripped(record):
            return []
        encrypted = {by_names(manifest, at) for at in self.paths}
        clear = {
            (by_names(manifest, at), value)
            for at, value in scalars(manifest)
            if at not in self.paths
        }
        fields = {field for field, _ in clear} - encrypted
        # With no record, only their place tells dropped fields from the server's defaults.
        places = {_steps(at)[:-1] for at in self.paths} | {(name,) for name in DATA_SECTIONS}
        old = record or live
        dropped = [
            at
            for at, value in scalars(without(old, ["metadata", "status"]))
            if (field := by_names(old, at)) not in fields
            and (field, value) not in clear
            and (record or _steps(at)[:-1] in places)
        ]
        return memory_of(old, dropped)


def _steps(path: Path) -> Path:
    return tuple(step for step in path if isinstance(step, str))
