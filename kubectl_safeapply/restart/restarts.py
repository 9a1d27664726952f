"""Finding and rolling the workloads that read a key which has changed.

This goes by what the server has stored and not by the plans, as a webhook may alter data.
"""

import itertools
from collections.abc import Collection, Iterator, Sequence

from kubectl_safeapply.cluster.api_error import ApiError
from kubectl_safeapply.cluster.users import Users
from kubectl_safeapply.deletion.removal import Removal
from kubectl_safeapply.errors import ObjectError
from kubectl_safeapply.kube.annotations import RESTART_PENDING
from kubectl_safeapply.kube.kinds import DATA_KINDS
from kubectl_safeapply.kube.objects import ObjectRef, is_being_deleted
from kubectl_safeapply.kube.paths import Object
from kubectl_safeapply.kube.resources import Address
from kubectl_safeapply.kube.workloads import RESTARTABLE, WORKLOADS, what_keeps_old_pods
from kubectl_safeapply.options import Context
from kubectl_safeapply.parallel import each_in_parallel, in_parallel
from kubectl_safeapply.restart.changes import Changes
from kubectl_safeapply.restart.old_pods import OldPods
from kubectl_safeapply.restart.rolling import is_in_mid_rollout, replaces_all_pods, roll
from kubectl_safeapply.write.history import Applied, Failed, History, Restarted


class Restarts:
    def __init__(self, context: Context, history: History) -> None:
        self._session, self._options, self._listener = context
        self._history = history
        self._taken_in = 0  # how many of the applied objects
        self._changes = Changes()
        self._workloads: dict[Address, Object] = {}
        # For each workload, the time of the last change that this run has dealt with.
        self._dealt_with: dict[Address, str | None] = {}
        # For what this run has created or given new pods, the data that it had changed by then.
        self._newer_than: dict[ObjectRef, list[ObjectRef]] = {}
        self._left_to_the_prune: list[Object] = []
        self._owed: set[ObjectRef] = set()  # the data whose note must stay

    def roll_due(self) -> Iterator[Restarted | Failed]:
        self._catch_up()
        due = [
            (address, stamp)
            for address, workload in self._workloads.items()
            if (stamp := self._changes.stamp_due(workload))
            and stamp != self._dealt_with.get(address)
        ]
        rolled = each_in_parallel(lambda each: self._roll(*each), due, self._session.workers)
        return filter(None, rolled)

    def roll_the_rest(self, to_be_pruned: Collection[ObjectRef]) -> Iterator[Restarted | Failed]:
        """Restarts the remaining workloads after the last wave, with those outside the input."""
        self._catch_up()
        is_wide = self._options.restart_dependents == "namespace"
        # The run that left a note may have had more workloads in its input.
        data = self._changes.refs() if is_wide else self._changes.inherited()
        outside, failures = self._readers_outside(data, must_list=is_wide)
        yield from failures
        for address, obj in outside.items():
            is_due = self._changes.stamp_due(obj)
            if address.ref in to_be_pruned:
                self._left_to_the_prune += [obj] if is_due else []
            elif is_wide:
                self._workloads[address] = obj
                if not is_due and not what_keeps_old_pods(obj):
                    yield Restarted(address, obj, by_an_earlier_run=True)
            elif is_due or is_in_mid_rollout(obj):
                self._leave_owed(obj, "--restart-dependents=namespace")
        yield from self.roll_due()
        for address, workload in self._workloads.items():
            if self._changes.read_by(workload) and (why := what_keeps_old_pods(workload)):
                name = self._history.name_of(address.ref)
                self._listener.warn(f"{name} has pods with the old data, as {why}")

    def check_before_prune(self, to_be_pruned: Collection[ObjectRef]) -> Iterator[Failed]:
        """A rotation that fails must stop the prune. Pods that it takes are checked after it."""
        is_wide = self._options.restart_dependents == "namespace"
        if is_wide and self._options.wait_ready and not self._history.failed():
            self._catch_up()
            yield from self._name_old_pods(excused=to_be_pruned)

    def finish(self) -> Iterator[Failed]:
        """Reports the restarts that are still owed."""
        self._catch_up()
        pruned = {each.ref for each in self._history.of(Removal) if each.is_deleted}
        self._note_what_is_owed(pruned)
        if self._options.restart_dependents == "namespace":
            if not self._history.is_whole():
                self._owed.update(self._changes.noted())
                return
            is_orphaning = self._options.deletion.cascade == "orphan"
            yield from self._name_old_pods(going=() if is_orphaning else pruned)
        has_readers = any(map(self._changes.read_by, self._workloads.values()))
        is_idle = not (has_readers or self._owed or self._history.failed())
        if is_idle and self._options.restart_dependents and not self._options.with_changes:
            self._explain_that_none_was_due()
            if self._options.restart_dependents == "input" and not self._workloads:
                # The notes stay, so that a run with `=namespace` can follow.
                self._owed.update(self._changes.rotated())

    def remove_notes(self) -> None:
        """Removes the note from each Secret or ConfigMap whose restarts are done."""
        done = [ref for ref in self._changes.noted() if ref not in self._owed]
        in_parallel(self._remove_note, done, self._session.workers)

    def _catch_up(self) -> None:
        """Takes in what has been applied. Data comes before the workloads of its wave."""
        every = self._history.of(Applied)
        new, self._taken_in = every[self._taken_in :], len(every)
        for applied in new:
            target, before, after = applied.target, applied.before, applied.after
            has_new_pods = applied.action in ("created", "recreated")
            if target.ref.group_kind in DATA_KINDS:
                if self._options.restart_dependents:
                    self._changes.note(target.address, before, after)
            elif target.ref.group_kind in RESTARTABLE:
                self._workloads[target.address] = after
                if has_new_pods := replaces_all_pods(before, after, self._options.deletion.cascade):
                    self._dealt_with[target.address] = self._changes.stamp_due(after)
            if has_new_pods and target.ref.group_kind not in DATA_KINDS:
                self._newer_than[target.ref] = self._changes.refs()

    def _note_what_is_owed(self, pruned: Collection[ObjectRef]) -> None:
        applied, failed = {address.ref for address in self._workloads}, self._history.failed()
        for target in self._history.targets():
            if target.ref.group_kind in RESTARTABLE and target.ref not in applied:
                self._leave_owed(target.desired, "--restart-dependents")
        for workload in self._left_to_the_prune:
            if ObjectRef.of(workload) not in pruned:
                self._leave_owed(workload, "--restart-dependents=namespace")
        # A failed workload's old pods still run, and a rollback would go back to them.
        for address, workload in self._workloads.items():
            if address.ref in failed:
                self._owed |= self._changes.read_by(workload).keys()

    def _name_old_pods(
        self, excused: Collection[ObjectRef] = (), going: Collection[ObjectRef] = ()
    ) -> Iterator[Failed]:
        """Reports each pod with old data, as people revoke the old password if the run succeeds."""
        rolling = (at.ref for at, obj in self._workloads.items() if not what_keeps_old_pods(obj))
        old = OldPods(self._session, self._changes, {*going, *rolling}, excused, self._newer_than)
        if self._options.waits:
            timeout = 0 if self._history.failed() else self._options.timeout
            for ref, problem in old.wait_for_the_last(timeout, self._listener.note).items():
                yield self._fail(self._changes.address_of(ref), problem.text, [ref])
        else:
            for ref, problem in old.that_will_stay().items():
                self._owed.update([ref] if problem.is_certain else [])
                self._listener.warn(f"{self._history.name_of(ref)}: {problem.text}")

    def _roll(self, address: Address, stamp: str) -> Restarted | Failed | None:
        self._dealt_with[address] = stamp
        self._newer_than.pop(address.ref, None)  # its new pods are known by the stamp
        state = self._workloads[address]
        try:
            state = state if self._options.dry_run else roll(self._session.client, address, stamp)
        except ObjectError as error:
            why = f"could not be restarted: {error}"
            return self._fail(address, why, self._changes.read_by(state))
        # It gets the stamp all the same, so that it rolls when it is let go.
        return None if what_keeps_old_pods(state) else Restarted(address, state)

    def _readers_outside(
        self, data: Sequence[ObjectRef], *, must_list: bool
    ) -> tuple[dict[Address, Object], list[Failed]]:
        """The live workloads outside the input that read a changed key of this data."""
        users, in_input = Users(self._session), {each.ref for each in self._history.targets()}
        users.look_up({ref.namespace for ref in data}, RESTARTABLE)
        readers: dict[Address, Object] = {}
        failures: dict[str, Failed] = {}  # one for each namespace
        for ref, kind in itertools.product(sorted(data), RESTARTABLE):
            resource = WORKLOADS[kind].resource
            try:
                for obj in users.of(ref, [kind]):
                    is_outside = ObjectRef.of(obj) not in in_input and not is_being_deleted(obj)
                    if is_outside and ref in self._changes.read_by(obj):
                        readers[resource.address_of(obj)] = obj
            except ApiError as error:
                if must_list or error.code != 403:
                    why = f"the {resource} that read it could not be listed: {error}"
                    failure = self._fail(self._changes.address_of(ref), why, [ref])
                    failures.setdefault(ref.namespace, failure)
        return readers, list(failures.values())

    def _fail(self, address: Address, why: str, data: Collection[ObjectRef]) -> Failed:
        self._owed.update(data)
        return Failed(address, f"{why}; run the command again to finish the restart")

    def _leave_owed(self, workload: Object, flag: str) -> None:
        if data := self._changes.read_by(workload):
            self._owed.update(data)
            self._listener.warn(
                f"{self._history.name_of(ObjectRef.of(workload))} reads changed data but was not "
                f"restarted; the next run with {flag} does that"
            )

    def _explain_that_none_was_due(self) -> None:
        why = "no workload in the input reads a key that changed; --restart-dependents=namespace"
        if not self._changes.refs():
            why = "no data has changed"
        elif self._options.restart_dependents == "namespace":
            why = "no Deployment, StatefulSet or DaemonSet reads a key that changed"
        elif self._workloads:
            why += " also looks outside the input; this time, use `kubectl rollout restart`"
        else:
            why += " rolls the live ones, even now"
        self._listener.note(f"note: nothing was restarted, as {why}")

    def _remove_note(self, ref: ObjectRef) -> None:
        try:
            self._changes.remove_note(ref, self._session.client, self._options.updater)
        except ApiError as error:
            if not error.may_be_stale:  # that would be another run's newer note
                name = self._history.name_of(ref)
                self._listener.warn(f"{name}: cannot remove {RESTART_PENDING}: {error}")
