"""Finds and restarts the workloads that read a changed key of a Secret or ConfigMap.

Changes are taken from the server's replies and not from the plans, as a webhook may alter data.
"""

import itertools
from collections.abc import Collection, Iterator

from kubectl_safeapply.cluster.api_error import ApiError
from kubectl_safeapply.cluster.client import WriteOptions
from kubectl_safeapply.cluster.users import Users
from kubectl_safeapply.deletion.removal import Removal
from kubectl_safeapply.errors import ObjectError
from kubectl_safeapply.kube.annotations import RESTART_PENDING
from kubectl_safeapply.kube.kinds import DATA_KINDS
from kubectl_safeapply.kube.objects import ObjectRef, annotations, is_being_deleted
from kubectl_safeapply.kube.paths import Object
from kubectl_safeapply.kube.pointers import format_pointer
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
        self._is_namespace_wide = self._options.restart_dependents == "namespace"
        self._events_seen = 0  # how many `Applied` events `_read_history` has handled
        self._changes = Changes()
        self._notes: dict[Address, str] = {}  # the text of each restart-pending annotation
        self._workloads: dict[Address, Object] = {}
        # For each workload, the time of the last change that this run has restarted it for.
        self._restarted_for: dict[Address, str | None] = {}
        # Maps each object that this run created or gave new pods to the Secrets and ConfigMaps that
        # had already changed by then.
        self._newer_than: dict[ObjectRef, list[ObjectRef]] = {}
        self._left_to_the_prune: list[Object] = []
        self._owed: set[ObjectRef] = set()  # Secrets and ConfigMaps whose restarts are unfinished

    def roll_due(self) -> Iterator[Restarted | Failed]:
        self._read_history()
        due = [
            (address, stamp)
            for address, workload in self._workloads.items()
            if (stamp := self._changes.stamp_due(workload))
            and stamp != self._restarted_for.get(address)
        ]
        rolled = each_in_parallel(lambda each: self._roll(*each), due, self._session.workers)
        return filter(None, rolled)

    def roll_the_rest(self, to_be_pruned: Collection[ObjectRef]) -> Iterator[Restarted | Failed]:
        """Does the restarts that are still due after the last wave.

        With `--restart-dependents=namespace`, that includes workloads outside the input.
        """
        self._read_history()
        outside, failures = self._readers_outside()
        yield from failures
        for address, obj in outside.items():
            is_due = self._changes.stamp_due(obj)
            if address.ref in to_be_pruned:
                self._left_to_the_prune += [obj] if is_due else []
            elif self._is_namespace_wide:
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
        """Yields a failure for old data that pods still use, so that the prune does not run.

        This does nothing without both `--restart-dependents=namespace` and `--wait-ready`. Pods of
        workloads that are about to be pruned are checked after the prune.
        """
        if self._is_namespace_wide and self._options.wait_ready and not self._history.failed():
            self._read_history()
            yield from self._report_old_pods(excused=to_be_pruned)

    def finish(self) -> Iterator[Failed]:
        """Reports the restarts that are unfinished, or explains why none was needed."""
        self._read_history()
        pruned = {each.ref for each in self._history.of(Removal) if each.is_deleted}
        self._find_owed_restarts(pruned)
        if self._is_namespace_wide:
            if not self._history.is_whole():
                self._owed.update(address.ref for address in self._notes)
                return
            is_orphaning = self._options.deletion.cascade == "orphan"
            yield from self._report_old_pods(going=() if is_orphaning else pruned)
        has_readers = any(map(self._changes.read_by, self._workloads.values()))
        is_idle = not (has_readers or self._owed or self._history.failed())
        if is_idle and self._options.restart_dependents and not self._options.with_changes:
            self._explain_no_restart()
            if self._options.restart_dependents == "input" and not self._workloads:
                # Keep `restart-pending`, so that a later run with `=namespace` finds the changes.
                changes = self._changes.by_ref.items()
                self._owed.update(ref for ref, change in changes if not change.is_creation)

    def remove_notes(self) -> None:
        """Removes `restart-pending` from each Secret or ConfigMap whose readers have restarted."""
        done = [address for address in self._notes if address.ref not in self._owed]
        in_parallel(self._remove_note, done, self._session.workers)

    def _read_history(self) -> None:
        """Updates the changes and workloads with the objects applied since the last call."""
        every = self._history.of(Applied)
        new, self._events_seen = every[self._events_seen :], len(every)
        for applied in new:  # a wave's Secrets and ConfigMaps come before its workloads
            target, before, after = applied.target, applied.before, applied.after
            has_new_pods = applied.action in ("created", "recreated")
            if target.ref.group_kind in DATA_KINDS:
                if self._options.restart_dependents:
                    self._changes.add(target.address, before, after)
                    if text := annotations(after).get(RESTART_PENDING):
                        self._notes[target.address] = text
            elif target.ref.group_kind in RESTARTABLE:
                self._workloads[target.address] = after
                if has_new_pods := replaces_all_pods(before, after, self._options.deletion.cascade):
                    self._restarted_for[target.address] = self._changes.stamp_due(after)
            if has_new_pods and target.ref.group_kind not in DATA_KINDS:
                self._newer_than[target.ref] = list(self._changes.by_ref)

    def _find_owed_restarts(self, pruned: Collection[ObjectRef]) -> None:
        applied, failed = {address.ref for address in self._workloads}, self._history.failed()
        for target in self._history.targets():
            if target.ref.group_kind in RESTARTABLE and target.ref not in applied:
                self._leave_owed(target.desired, "--restart-dependents")
        for workload in self._left_to_the_prune:
            if ObjectRef.of(workload) not in pruned:
                self._leave_owed(workload, "--restart-dependents=namespace")
        # A failed workload still needs its restart: its old pods run, and a rollback keeps them.
        for address, workload in self._workloads.items():
            if address.ref in failed:
                self._owed |= self._changes.read_by(workload).keys()

    def _report_old_pods(
        self, excused: Collection[ObjectRef] = (), going: Collection[ObjectRef] = ()
    ) -> Iterator[Failed]:
        """Yields a failure for each Secret or ConfigMap whose old data is still in use by pods.

        That fails the run because users revoke the old password once a run succeeds. A run that
        doesn't wait only warns. Pods of the workloads in `excused` are ignored. `going` are pruned
        workloads, whose pods are expected to end soon.
        """
        rolling = (at.ref for at, obj in self._workloads.items() if not what_keeps_old_pods(obj))
        old = OldPods(self._session, self._changes, {*going, *rolling}, excused, self._newer_than)
        if self._options.waits:
            timeout = 0 if self._history.failed() else self._options.timeout
            for ref, problem in old.wait_for_the_last(timeout, self._listener.note).items():
                yield self._fail(self._changes.by_ref[ref].address, problem.text, [ref])
        else:
            for ref, problem in old.that_will_stay().items():
                self._owed.update([ref] if problem.is_certain else [])
                self._listener.warn(f"{self._history.name_of(ref)}: {problem.text}")

    def _roll(self, address: Address, stamp: str) -> Restarted | Failed | None:
        self._restarted_for[address] = stamp
        self._newer_than.pop(address.ref, None)  # `restartedAt` now tells new pods from old
        state = self._workloads[address]
        try:
            state = state if self._options.dry_run else roll(self._session.client, address, stamp)
        except ObjectError as error:
            why = f"could not be restarted: {error}"
            return self._fail(address, why, self._changes.read_by(state))
        # Report no restart for a workload that keeps its old pods for now, such as a paused one.
        return None if what_keeps_old_pods(state) else Restarted(address, state)

    def _readers_outside(self) -> tuple[dict[Address, Object], list[Failed]]:
        """Returns the workloads outside the input that read a changed key, and any failures."""
        changes = self._changes.by_ref
        # Even without `=namespace`, look for readers of an object that had `restart-pending`: the
        # run that left the annotation may have had more workloads in its input than this run.
        data = [ref for ref in changes if self._is_namespace_wide or changes[ref].had_a_note]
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
                if self._is_namespace_wide or error.code != 403:
                    why = f"the {resource} that read it could not be listed: {error}"
                    failures.setdefault(ref.namespace, self._fail(changes[ref].address, why, [ref]))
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

    def _explain_no_restart(self) -> None:
        why = "no workload in the input reads a key that changed; --restart-dependents=namespace"
        if not self._changes.by_ref:
            why = "no data has changed"
        elif self._is_namespace_wide:
            why = "no Deployment, StatefulSet or DaemonSet reads a key that changed"
        elif self._workloads:
            why += " also looks outside the input; this time, use `kubectl rollout restart`"
        else:
            why += " rolls the live ones, even now"
        self._listener.note(f"note: nothing was restarted, as {why}")

    def _remove_note(self, address: Address) -> None:
        path = format_pointer(("metadata", "annotations", RESTART_PENDING))
        text = self._notes[address]
        patch = [{"op": "test", "path": path, "value": text}, {"op": "remove", "path": path}]
        try:
            self._session.client.patch(address, patch, WriteOptions(self._options.updater))
        except ApiError as error:
            if not error.may_be_stale:  # a stale patch means that another run changed the note
                name = self._history.name_of(address.ref)
                self._listener.warn(f"{name}: cannot remove {RESTART_PENDING}: {error}")
