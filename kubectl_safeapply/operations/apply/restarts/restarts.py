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
from kubectl_safeapply.operations.apply.ledger import Ledger
from kubectl_safeapply.operations.apply.restarts.changes import Changes
from kubectl_safeapply.operations.apply.restarts.rolling import (
    WORKLOADS,
    is_in_mid_rollout,
    replaces_all_pods,
    roll,
    what_keeps_old_pods,
)
from kubectl_safeapply.operations.apply.running_pods import running_pods, workload_of
from kubectl_safeapply.operations.apply.safe_results import Applied
from kubectl_safeapply.operations.options import ApplyOptions
from kubectl_safeapply.results import Listener


class Restarts:
    def __init__(
        self, session: Session, options: ApplyOptions, listener: Listener, ledger: Ledger
    ) -> None:
        self._session = session
        self._options = options
        self._listener = listener
        self._ledger = ledger
        self._changes = Changes()
        self._workloads: dict[Address, Object] = {}
        # For each workload, the time of the last change that this run has dealt with.
        self._dealt_with: dict[Address, str | None] = {}
        self._made: set[ObjectRef] = set()  # what this run created, after the data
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
        if applied.action in ("created", "recreated") and self._changes.refs():
            self._made.add(target.ref)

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
        """After the last wave, those outside the input get their turn. Returns whom to wait for."""
        outside = {}
        if self._options.restart_dependents == "namespace":
            outside = self._readers_outside(self._changes.refs(), must_list=True)
            self._workloads |= outside
        else:
            # The run that left a note may have had more workloads in its input.
            for address, obj in self._readers_outside(self._changes.inherited()).items():
                if self._changes.stamp_due(obj) or is_in_mid_rollout(obj):
                    self._leave_owed(address.ref, obj, "--restart-dependents=namespace")
        # An earlier run restarted these, but did not see them through.
        rolling = {
            address: obj
            for address, obj in outside.items()
            if not self._changes.stamp_due(obj) and not what_keeps_old_pods(obj)
        }
        for address in rolling:
            self._ledger.update(address)
        rolled = self.roll_due()
        readers = {at: obj for at, obj in self._workloads.items() if self._changes.read_by(obj)}
        for address, workload in readers.items():
            if why := what_keeps_old_pods(workload):
                name = self._ledger.name_of(address.ref)
                self._listener.warn(f"{name} has pods with the old data, as {why}")
        if not readers and not self._owed and not self._ledger.has_errors:
            self._explain_that_none_was_due()
        return rolling | rolled

    def finish(self, *, is_whole: bool) -> None:
        """Removes each note whose restarts are done. `is_whole` says that every wave ran."""
        applied = {address.ref for address in self._workloads}
        for target in self._ledger.targets:
            if target.ref.group_kind in WORKLOADS and target.ref not in applied:
                self._leave_owed(target.ref, target.desired, "--restart-dependents")
        # Its old pods still run, and a rollback would go back to them.
        for address, workload in self._workloads.items():
            if self._ledger.has_failed(address.ref):
                self._owed |= self._changes.read_by(workload).keys()
        if self._options.restart_dependents == "namespace":
            if not is_whole:
                return
            for namespace in sorted({ref.namespace for ref in self._changes.rotated()}):
                self._name_pods_left_running(namespace)
        if not self._options.dry_run:
            done = [ref for ref in self._changes.noted() if ref not in self._owed]
            in_parallel(self._remove_note, done, self._session.workers)

    def _name_pods_left_running(self, namespace: str) -> None:
        """People revoke the old password when this run succeeds, so it must find every holder."""
        replaced = self._made | {
            address.ref
            for address, workload in self._workloads.items()
            if not what_keeps_old_pods(workload)
        }
        holders: dict[ObjectRef, set[str]] = {}
        try:
            for pod in running_pods(self._session.client, namespace):
                if (workload := workload_of(pod)) not in replaced:
                    for ref in self._changes.outdated_in(pod):
                        holders.setdefault(ref, set()).add(str(workload))
            problems = {
                ref: f"its old data is still in use by {', '.join(sorted(names))}; "
                "replace those pods or let them end"
                for ref, names in holders.items()
            }
        except ApiError as error:
            why = f"its old data may still be in use, as pods can't be listed: {error}"
            problems = {ref: why for ref in self._changes.rotated() if ref.namespace == namespace}
        for ref, problem in problems.items():
            if self._options.wait_ready and not self._options.dry_run:
                self._fail(self._ledger.address_of(ref), problem, [ref])
            else:
                self._owed.update(holders)
                self._listener.warn(f"{self._ledger.name_of(ref)}: {problem}")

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
        self._ledger.update(address, restarted=True)
        return state

    def _readers_outside(
        self, data: Sequence[ObjectRef], *, must_list: bool = False
    ) -> dict[Address, Object]:
        """The live workloads that are not in the input, and read a changed key of this data."""
        if not data:
            return {}
        served = self._session.discovery.find_all("apps/v1", [kind for _, kind in WORKLOADS])
        named = {target.ref for target in self._ledger.targets}

        def readers(place: tuple[str, str]) -> list[tuple[Address, Object]]:
            resource, namespace = served[place[0]], place[1]
            try:
                listed = list(self._session.client.list(resource, namespace))
            except ApiError as error:
                unseen = [ref for ref in data if ref.namespace == namespace]
                if must_list or error.code != 403:
                    why = f"the {resource} that read it could not be listed: {error}"
                    self._fail(self._ledger.address_of(min(unseen)), why, unseen)
                return []
            return [
                (resource.address_of(obj), obj)
                for obj in listed
                if ObjectRef.of(obj) not in named
                and not is_being_deleted(obj)
                and self._changes.read_by(obj).keys() & set(data)
            ]

        places = sorted({(kind, ref.namespace) for ref in data for _, kind in WORKLOADS})
        found = in_parallel(readers, places, self._session.workers)
        return dict(reader for each in found for reader in each)

    def _fail(self, address: Address, why: str, data: Collection[ObjectRef]) -> None:
        self._owed.update(data)
        self._ledger.update(address, f"{why}; run the command again to finish the restart")

    def _leave_owed(self, ref: ObjectRef, workload: Object, flag: str) -> None:
        if data := self._changes.read_by(workload):
            self._owed.update(data)
            self._listener.warn(
                f"{self._ledger.name_of(ref)} reads changed data but was not restarted; "
                f"the next run with {flag} does that"
            )

    def _explain_that_none_was_due(self) -> None:
        why = "no workload in the input reads a key that changed; --restart-dependents=namespace"
        if not self._changes.refs():
            why = "no data has changed"
        elif self._options.restart_dependents == "namespace":
            why = "no Deployment, StatefulSet or DaemonSet reads a key that changed"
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
                name = self._ledger.name_of(ref)
                self._listener.warn(f"{name}: cannot remove {RESTART_PENDING}: {error}")
