"""Tracks the changes of Secrets and ConfigMaps for which workloads must be restarted.

A *note* is the `restart-pending` annotation, through which an unfinished run passes a change on. A
*stamp* is the time of a change, which a restart writes into the pod template's `restartedAt`.
"""

from typing import NamedTuple

from kubectl_safeapply.kube.objects import ObjectRef, metadata
from kubectl_safeapply.kube.paths import Object, as_map, get_at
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
        self.by_ref: dict[ObjectRef, _DataChange] = {}

    def add(self, address: Address, before: Object | None, after: Object) -> None:
        """Adds the change from `before` to `after`, plus any change that an earlier run noted."""
        if pending := pending_after(before, after):
            earlier = pending_on(before)
            # Take the time of the change from `stored`, the annotation on `after`, which has the
            # server's time. But a dry run leaves that annotation as it was. So if `stored` only
            # describes an earlier change, use `pending`.
            stored = pending_on(after)
            facts = stored if stored and (stored != earlier or pending == earlier) else pending
            self.by_ref[address.ref] = _DataChange(
                address,
                pending,
                is_this_runs=pending != earlier,
                had_a_note=earlier is not None,
                is_creation=facts.is_creation,
                written_at=(facts.written or facts.since)[:19],
            )

    def read_by(self, workload: Object) -> dict[ObjectRef, _DataChange]:
        """Returns the changes to keys that the workload reads."""
        return {
            read.ref: change
            for read in (data_read_by(workload) if self.by_ref else ())
            if (change := self.by_ref.get(read.ref)) and change.pending.concerns(read.keys)
        }

    def is_outdated_in(self, pod: Object, ref: ObjectRef, *, wins_a_tie: bool) -> bool:
        """Whether the pod may still have the data that `ref` had before its change.

        A pod created in the same second as the change counts as outdated, unless `wins_a_tie`.
        """
        change, started = self.read_by(pod).get(ref), started_at(pod)
        if change is None or started is None or is_stamped_since(pod, change.pending.since):
            return False
        if change.is_creation:  # use the start time: a pod usually waits until `ref` exists
            return started[:19] < change.written_at
        created = str(metadata(pod).get("creationTimestamp"))[:19]
        return created < change.written_at or (created == change.written_at and not wins_a_tie)

    def stamp_due(self, workload: Object) -> str | None:
        """Returns when the workload's data last changed, or None if no restart is due."""
        changes = self.read_by(workload).values()
        stamp = max((change.pending.since for change in changes), default=None)
        # This run's change always needs a restart: don't compare its time with `restartedAt`, which
        # may come from another machine's clock. An earlier run's change needs a restart only if
        # `restartedAt` doesn't show that one has happened since.
        if stamp is None or any(change.is_this_runs for change in changes):
            return stamp
        return None if is_stamped_since(as_map(get_at(workload, TEMPLATE)), stamp) else stamp
