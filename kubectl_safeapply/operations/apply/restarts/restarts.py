"""Finding and rolling the workloads that read a key which has changed."""

from collections.abc import Collection, Sequence

from kubectl_safeapply.cluster.api_error import ApiError
from kubectl_safeapply.cluster.parallel import in_parallel
from kubectl_safeapply.cluster.resources import Address
from kubectl_safeapply.cluster.session import Session
from kubectl_safeapply.errors import ObjectError
from kubectl_safeapply.objects import (
    DATA_KINDS,
    RESTART_PENDING,
    Object,
    ObjectRef,
    is_being_deleted,
)
from kubectl_safeapply.operations.apply.describing import Applied
from kubectl_safeapply.operations.apply.outcomes import Outcomes
from kubectl_safeapply.operations.apply.restarts.changes import Changes
from kubectl_safeapply.operations.apply.restarts.rolling import (
    WORKLOADS,
    replaces_all_pods,
    roll,
    what_keeps_old_pods,
)
from kubectl_safeapply.operations.options import ApplyOptions
from kubectl_safeapply.results import Listener


class Restarts:
    def __init__(
        self, session: Session, options: ApplyOptions, listener: Listener, outcomes: Outcomes
    ) -> None:
        self._session = session
        self._options = options
        self._listener = listener
        self._outcomes = outcomes
        self._changes = Changes()
        self._workloads: dict[Address, Object] = {}
        # For each workload, the time of the last change that this run has dealt with.
        self._dealt_with: dict[Address, str | None] = {}
        self._rolling_anyway: set[Address] = set()  # as their templates changed
        self._owed: set[ObjectRef] = set()  # the data whose note must stay

    def note(self, applied: Applied) -> None:
        """Data is applied before the workloads of its wave."""
        target, before, after = applied.plan.target, applied.before, applied.after
        if target.ref.group_kind in DATA_KINDS:
            self._changes.note(target.address, before, after)
        elif target.ref.group_kind in WORKLOADS:
            self._workloads[target.address] = after
            if replaces_all_pods(before, after, self._options.deletion.cascade):
                self._dealt_with[target.address] = self._changes.stamp_due(after)
                if before:
                    self._rolling_anyway.add(target.address)

    def roll_due(self) -> dict[Address, Object]:
        """Returns the new state of each that was rolled."""
        due = [
            (address, stamp)
            for address, workload in self._workloads.items()
            if (stamp := self._changes.stamp_due(workload))
            and stamp != self._dealt_with.get(address)
        ]
        states = in_parallel(lambda each: self._roll(*each), due, self._session.workers)
        return {address: state for (address, _), state in zip(due, states, strict=True) if state}

    def roll_the_rest(self) -> dict[Address, Object]:
        """After the last wave, which is when those outside the input get their turn."""
        if self._options.restart_dependents == "namespace":
            self._workloads |= self._readers_outside(self._changes.refs(), must_list=True)
        else:
            # The run that left a note may have had more workloads in its input.
            for address, obj in self._readers_outside(self._changes.inherited()).items():
                self._leave_owed(address.ref, obj, "--restart-dependents=namespace")
        rolled = self.roll_due()
        for address, workload in self._workloads.items():
            if self._changes.read_by(workload) and (why := what_keeps_old_pods(workload)):
                name = self._outcomes.name_of(address.ref)
                self._listener.warn(f"{name} has pods with the old data, as {why}")
        if not any(self._dealt_with.values()) and not self._owed and not self._outcomes.has_errors:
            self._explain_that_none_was_due()
        return rolled

    def finish(self, *, is_whole: bool) -> None:
        """Removes each note whose restarts are done. `is_whole` says that every wave ran."""
        applied = {address.ref for address in self._workloads}
        for target in self._outcomes.targets:
            if target.ref.group_kind in WORKLOADS and target.ref not in applied:
                self._leave_owed(target.ref, target.desired, "--restart-dependents")
        if not is_whole and self._options.restart_dependents == "namespace":
            return
        # A rollback would go back to its old pods, and those have the old data.
        for address in self._rolling_anyway:
            if self._outcomes.has_failed(address.ref):
                self._owed |= self._changes.read_by(self._workloads[address]).keys()
        if not self._options.dry_run:
            done = [ref for ref in self._changes.noted() if ref not in self._owed]
            in_parallel(self._remove_note, done, self._session.workers)

    def _roll(self, address: Address, stamp: str) -> Object | None:
        self._dealt_with[address] = stamp
        state = self._workloads[address]
        try:
            if not self._options.dry_run:
                state = roll(self._session.client, address, stamp)
        except ObjectError as error:
            self._fail(address, f"could not be restarted: {error}", self._changes.read_by(state))
            return None
        # It gets the stamp all the same, so that it rolls when it is let go.
        if what_keeps_old_pods(state):
            return None
        self._outcomes.update(address, restarted=True)
        return state

    def _readers_outside(
        self, data: Sequence[ObjectRef], *, must_list: bool = False
    ) -> dict[Address, Object]:
        """The live workloads that are due a restart, in the namespaces of this data."""
        if not data:
            return {}
        served = self._session.discovery.find_all("apps/v1", [kind for _, kind in WORKLOADS])
        named = {target.ref for target in self._outcomes.targets}

        def readers(place: tuple[str, str]) -> list[tuple[Address, Object]]:
            resource, namespace = served[place[0]], place[1]
            try:
                listed = list(self._session.client.list(resource, namespace))
            except ApiError as error:
                unseen = [ref for ref in data if ref.namespace == namespace]
                if must_list or error.code != 403:
                    why = f"the {resource} that read it could not be listed: {error}"
                    self._fail(self._outcomes.address_of(min(unseen)), why, unseen)
                return []
            return [
                (resource.address_of(obj), obj)
                for obj in listed
                if ObjectRef.of(obj) not in named
                and not is_being_deleted(obj)
                and self._changes.read_by(obj).keys() & set(data)
                and self._changes.stamp_due(obj)
            ]

        places = sorted({(kind, ref.namespace) for ref in data for _, kind in WORKLOADS})
        found = in_parallel(readers, places, self._session.workers)
        return dict(reader for each in found for reader in each)

    def _fail(self, address: Address, why: str, data: Collection[ObjectRef]) -> None:
        self._owed.update(data)
        self._outcomes.update(address, f"{why}; run the command again to finish the restart")

    def _leave_owed(self, ref: ObjectRef, workload: Object, flag: str) -> None:
        if data := self._changes.read_by(workload):
            self._owed.update(data)
            self._listener.warn(
                f"{self._outcomes.name_of(ref)} reads changed data but was not restarted; "
                f"the next run with {flag} does that"
            )

    def _explain_that_none_was_due(self) -> None:
        why = "no workload in the input reads a key that changed; --restart-dependents=namespace"
        if not self._changes.refs():
            why = "no data has changed"
        elif self._options.restart_dependents == "namespace":
            why = "no workload has the old data"
        elif self._workloads:
            why += " would have rolled others, for which `kubectl rollout restart` does now"
        else:
            why += " rolls the live ones, even now"
            self._owed.update(self._changes.rotated())
        self._listener.note(f"note: nothing was restarted, as {why}")

    def _remove_note(self, ref: ObjectRef) -> None:
        try:
            self._changes.remove_note(ref, self._session.client, self._options.updater)
        except ApiError as error:
            if not error.may_be_stale:  # that would be another run's newer note
                name = self._outcomes.name_of(ref)
                self._listener.warn(f"{name}: cannot remove {RESTART_PENDING}: {error}")
