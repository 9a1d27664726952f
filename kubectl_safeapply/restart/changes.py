"""The Secrets and ConfigMaps that this run changed, or that an earlier run left a note on."""

from typing import NamedTuple

from kubectl_safeapply.cluster.client import Client, WriteOptions
from kubectl_safeapply.kube.annotations import RESTART_PENDING
from kubectl_safeapply.kube.objects import ObjectRef, annotations, metadata
from kubectl_safeapply.kube.paths import Object, as_map, get_at
from kubectl_safeapply.kube.pointers import format_pointer
from kubectl_safeapply.kube.references import data_read_by
from kubectl_safeapply.kube.resources import Address
from kubectl_safeapply.kube.workloads import TEMPLATE, started_at
from kubectl_safeapply.plan.pending_restart import Pending, pending_after, pending_on
from kubectl_safeapply.restart.rolling import is_stamped_since


class _DataChange(NamedTuple):
    address: Address
    pending: Pending
    is_this_runs: bool
    had_a_note: bool
    is_creation: bool
    written_at: str  # in whole seconds, by the server's clock where that is known


class Changes:
    def __init__(self) -> None:
        self._changes: dict[ObjectRef, _DataChange] = {}
        self._notes: dict[ObjectRef, tuple[Address, str]] = {}

    def note(self, address: Address, before: Object | None, after: Object) -> None:
        """Notes a change by the stored data and not by the plan, as a webhook may alter data."""
        if text := annotations(after).get(RESTART_PENDING):
            self._notes[address.ref] = address, text
        if pending := pending_after(before, after):
            earlier = pending_on(before)
            # A dry run stores no note, so one that it finds is not about its own change.
            stored = pending_on(after)
            facts = stored if stored and (stored != earlier or pending == earlier) else pending
            self._changes[address.ref] = _DataChange(
                address,
                pending,
                is_this_runs=pending != earlier,
                had_a_note=earlier is not None,
                is_creation=facts.is_creation,
                written_at=(facts.written or facts.since)[:19],
            )

    def refs(self) -> list[ObjectRef]:
        return list(self._changes)

    def address_of(self, ref: ObjectRef) -> Address:
        return self._changes[ref].address

    def inherited(self) -> list[ObjectRef]:
        return [ref for ref, change in self._changes.items() if change.had_a_note]

    def rotated(self) -> list[ObjectRef]:
        return [ref for ref, change in self._changes.items() if not change.is_creation]

    def noted(self) -> list[ObjectRef]:
        return list(self._notes)

    def read_by(self, workload: Object) -> dict[ObjectRef, _DataChange]:
        """The changes that concern a key which the workload reads."""
        return {
            read.ref: change
            for read in (data_read_by(workload) if self._changes else ())
            if (change := self._changes.get(read.ref)) and change.pending.concerns(read.keys)
        }

    def is_outdated_in(self, pod: Object, ref: ObjectRef, *, wins_a_tie: bool) -> bool:
        """Whether a pod may hold the data from before its change. Times have whole seconds."""
        change, started = self.read_by(pod).get(ref), started_at(pod)
        if change is None or started is None or is_stamped_since(pod, change.pending.since):
            return False
        if change.is_creation:  # most pods that are older have waited for it
            return started[:19] < change.written_at
        created = str(metadata(pod).get("creationTimestamp"))[:19]
        return created < change.written_at or (created == change.written_at and not wins_a_tie)

    def stamp_due(self, workload: Object) -> str | None:
        """The time of the last change that it reads, unless it has been restarted since."""
        changes = self.read_by(workload).values()
        stamp = max((change.pending.since for change in changes), default=None)
        # Clocks differ between machines, so they are compared only for an earlier run's change.
        if stamp is None or any(change.is_this_runs for change in changes):
            return stamp
        return None if is_stamped_since(as_map(get_at(workload, TEMPLATE)), stamp) else stamp

    def remove_note(self, ref: ObjectRef, client: Client, manager: str) -> None:
        address, text = self._notes[ref]
        path = format_pointer(("metadata", "annotations", RESTART_PENDING))
        patch = [{"op": "test", "path": path, "value": text}, {"op": "remove", "path": path}]
        client.patch(address, patch, WriteOptions(manager))
