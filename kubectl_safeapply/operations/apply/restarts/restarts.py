"""Finding and rolling the workloads that read a key which has changed."""

from collections.abc import Collection, Sequence

from kubectl_safeapply.cluster.api_error import ApiError
from kubectl_safeapply.cluster.resources import Address
from kubectl_safeapply.errors import ObjectError
from kubectl_safeapply.objects import (
    DATA_KINDS,
    RESTART_PENDING,
    Object,
    ObjectRef,
    is_being_deleted,
)
from kubectl_safeapply.operations.apply.context import Context
from kubectl_safeapply.operations.apply.restarts.changes import Changes
from kubectl_safeapply.operations.apply.restarts.holders import Holders
from kubectl_safeapply.operations.apply.restarts.rolling import (
    WORKLOADS,
    is_in_mid_rollout,
    replaces_all_pods,
    roll,
    what_keeps_old_pods,
)
from kubectl_safeapply.parallel import in_parallel


class Restarts:
    def __init__(self, context: Context) -> None:
        self._session, self._options, self._listener, self._writer, self._ledger = context
        self._applied = context.ledger.follow()
        self._changes = Changes()
        self._workloads: dict[Address, Object] = {}
        # For each workload, the time of the last change that this run has dealt with.
        self._dealt_with: dict[Address, str | None] = {}
        # For what this run has created or given new pods, the data that it had changed by then.
        self._newer_than: dict[ObjectRef, list[ObjectRef]] = {}
        self._owed: set[ObjectRef] = set()  # the data whose note must stay

    def roll_due(self) -> None:
        self._catch_up()
        due = [
            (address, stamp)
            for address, workload in self._workloads.items()
            if (stamp := self._changes.stamp_due(workload))
            and stamp != self._dealt_with.get(address)
        ]
        in_parallel(lambda each: self._roll(*each), due, self._session.workers)

    def roll_the_rest(self) -> None:
        """Restarts the remaining workloads after the last wave, with those outside the input."""
        self._catch_up()
        if self._options.restart_dependents == "namespace":
            outside = self._readers_outside(self._changes.refs(), must_list=True)
            self._workloads |= outside
            for address, obj in outside.items():
                if not self._changes.stamp_due(obj) and not what_keeps_old_pods(obj):
                    # An earlier run restarted it, but did not see that through.
                    self._ledger.update(address)
                    self._ledger.rolled[address] = obj
        else:
            # The run that left a note may have had more workloads in its input.
            for address, obj in self._readers_outside(self._changes.inherited()).items():
                if self._changes.stamp_due(obj) or is_in_mid_rollout(obj):
                    self._leave_owed(address.ref, obj, "--restart-dependents=namespace")
        self.roll_due()
        for address, workload in self._workloads.items():
            if self._changes.read_by(workload) and (why := what_keeps_old_pods(workload)):
                name = self._ledger.name_of(address.ref)
                self._listener.warn(f"{name} has pods with the old data, as {why}")

    def check_before_prune(self) -> None:
        """A rotation that fails must stop the prune. What that deletes is checked after it."""
        if self._options.restart_dependents == "namespace" and self._options.wait_ready:
            self._catch_up()
            if not self._ledger.has_errors:
                self._name_holders(excused=self._ledger.leaving)

    def finish(self) -> None:
        """Removes each note whose restarts are done."""
        self._catch_up()
        applied = {address.ref for address in self._workloads}
        for target in self._ledger.targets:
            if target.ref.group_kind in WORKLOADS and target.ref not in applied:
                flag = (
                    "--restart-dependents"
                    if self._options.restart_dependents
                    else "--move-to-secrets"
                )
                self._leave_owed(target.ref, target.desired, flag)
        # Its old pods still run, and a rollback would go back to them.
        for address, workload in self._workloads.items():
            if self._ledger.has_failed(address.ref):
                self._owed |= self._changes.read_by(workload).keys()
        if self._options.restart_dependents == "namespace":
            if not self._ledger.is_whole:
                return
            self._name_holders()
        has_readers = any(map(self._changes.read_by, self._workloads.values()))
        is_idle = not (has_readers or self._owed or self._ledger.has_errors)
        if is_idle and self._options.restart_dependents:
            self._explain_that_none_was_due()
        if self._writer.is_real:
            done = [ref for ref in self._changes.noted() if ref not in self._owed]
            in_parallel(self._remove_note, done, self._session.workers)

    def _catch_up(self) -> None:
        """Takes in what has been applied. Data comes before the workloads of its wave."""
        while self._applied:
            applied = self._applied.popleft()
            target, before, after = applied.plan.target, applied.before, applied.after
            has_new_pods = applied.action in ("created", "recreated")
            if target.ref.group_kind in DATA_KINDS:
                if self._options.restarts_readers_of(after):
                    self._changes.note(target.address, before, after)
            elif target.ref.group_kind in WORKLOADS:
                self._workloads[target.address] = after
                if has_new_pods := replaces_all_pods(before, after, self._options.deletion.cascade):
                    self._dealt_with[target.address] = self._changes.stamp_due(after)
            if has_new_pods and target.ref.group_kind not in DATA_KINDS:
                self._newer_than[target.ref] = self._changes.refs()

    def _name_holders(self, excused: Collection[ObjectRef] = ()) -> None:
        """Reports each pod with old data, as people revoke the old password if the run succeeds."""
        has_waited = self._options.wait_ready and self._writer.is_real
        replaced = self._ledger.leaving | {
            address.ref
            for address, workload in self._workloads.items()
            if not what_keeps_old_pods(workload)
        }
        holders = Holders(self._session.client, self._changes, replaced, excused, self._newer_than)
        if has_waited:
            timeout = 0 if self._ledger.has_errors else self._options.timeout
            problems = holders.wait_for_the_last(timeout, self._listener.note)
        else:
            problems = holders.that_will_stay()
        for ref, problem in problems.items():
            if has_waited:
                self._fail(self._ledger.address_of(ref), problem.text, [ref])
            else:
                self._owed.update([ref] if problem.is_certain else [])
                self._listener.warn(f"{self._ledger.name_of(ref)}: {problem.text}")

    def _roll(self, address: Address, stamp: str) -> None:
        self._dealt_with[address] = stamp
        self._newer_than.pop(address.ref, None)  # its new pods are known by the stamp
        state = self._workloads[address]
        try:
            if self._writer.is_real:
                state = roll(self._session.client, address, stamp)
        except ObjectError as error:
            self._fail(address, f"could not be restarted: {error}", self._changes.read_by(state))
            return
        # It gets the stamp all the same, so that it rolls when it is let go.
        if not what_keeps_old_pods(state):
            self._ledger.update(address, restarted=True)
            self._ledger.rolled[address] = state

    def _readers_outside(
        self, data: Sequence[ObjectRef], *, must_list: bool = False
    ) -> dict[Address, Object]:
        """The live workloads that read a changed key of this data, but for those to be pruned."""
        if not data:
            return {}
        served = self._session.discovery.find_all("apps/v1", [kind for _, kind in WORKLOADS])
        named = {target.ref for target in self._ledger.targets} | self._ledger.leaving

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
