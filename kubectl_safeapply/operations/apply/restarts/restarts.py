"""Finding and rolling the workloads that read a key which has changed."""

from collections.abc import Sequence
from functools import partial

from kubectl_safeapply.cluster.api_error import ApiError
from kubectl_safeapply.cluster.client import WriteOptions
from kubectl_safeapply.cluster.parallel import in_parallel
from kubectl_safeapply.cluster.resources import Address
from kubectl_safeapply.cluster.session import Session
from kubectl_safeapply.errors import ObjectError
from kubectl_safeapply.merge.pointers import format_pointer
from kubectl_safeapply.objects import (
    DAEMON_SET,
    DEPLOYMENT,
    RESTART_PENDING,
    STATEFUL_SET,
    Object,
    ObjectRef,
    annotations,
    as_map,
    get_at,
    is_being_deleted,
    metadata,
)
from kubectl_safeapply.operations.apply.deleting import DATA_KINDS
from kubectl_safeapply.operations.apply.describing import Applied
from kubectl_safeapply.operations.apply.outcomes import Outcomes
from kubectl_safeapply.operations.apply.pod_data import data_read_by
from kubectl_safeapply.operations.apply.restarts.pending import Pending, pending_after, pending_on
from kubectl_safeapply.operations.apply.restarts.rolling import (
    TEMPLATE,
    restarted_at,
    roll,
    what_keeps_old_pods,
)
from kubectl_safeapply.operations.options import ApplyOptions, RestartScope
from kubectl_safeapply.operations.plan.targets import Target
from kubectl_safeapply.results import Listener

_WORKLOADS = (DEPLOYMENT, STATEFUL_SET, DAEMON_SET)


class Restarts:
    def __init__(
        self,
        scope: RestartScope,
        session: Session,
        options: ApplyOptions,
        listener: Listener,
        outcomes: Outcomes,
    ) -> None:
        self._scope = scope
        self._session = session
        self._options = options
        self._listener = listener
        self._outcomes = outcomes
        self._pending: dict[ObjectRef, Pending] = {}
        self._noted: dict[Address, Applied] = {}  # the data that carries a note
        self._workloads: dict[Address, Object] = {}
        self._dealt_with: dict[Address, str | None] = {}  # up to which change's time
        self._has_failed = False

    def note(self, applied: Applied) -> None:
        """Data is applied before the workloads of its wave."""
        target, before, after = applied.plan.target, applied.before, applied.after
        if target.ref.group_kind in DATA_KINDS:
            written = pending_on(after)
            if written:
                self._noted[target.address] = applied
            # The note came from the plan. A webhook may have changed the data since.
            if pending := pending_after(before, after, self._scope):
                is_new = pending_on(before) not in (written, pending)
                since = written.since if written and is_new else pending.since
                self._pending[target.ref] = pending._replace(since=since)
        elif target.ref.group_kind in _WORKLOADS:
            self._workloads[target.address] = after
            if _gets_new_pods(before, after):
                self._dealt_with[target.address] = self._latest_change(after)

    def roll_due(self) -> dict[Address, Object]:
        """Returns the new state of each that was rolled."""
        due = [
            (address, stamp)
            for address, workload in self._workloads.items()
            if (stamp := self._latest_change(workload))
            and stamp not in (restarted_at(workload), self._dealt_with.get(address))
        ]
        states = in_parallel(lambda each: self._roll(*each), due, self._session.workers)
        return {address: state for (address, _), state in zip(due, states, strict=True) if state}

    def add_live_workloads(self, targets: Sequence[Target]) -> None:
        """Those of the input are left to their own turn, even if that never comes."""
        if self._scope != "namespace" or not self._pending:
            return
        named = {target.ref for target in targets}
        served = self._session.discovery.find_all("apps/v1", [kind for _, kind in _WORKLOADS])
        namespaces = sorted({ref.namespace for ref in self._pending})
        places = [served[kind].address(each, "") for each in namespaces for _, kind in _WORKLOADS]
        for found in in_parallel(partial(self._list, named), places, self._session.workers):
            self._workloads |= found

    def finish(self, targets: Sequence[Target], *, is_whole: bool) -> None:
        """Tells what is left to do, and removes the notes if nothing is."""
        workloads = [target for target in targets if target.ref.group_kind in _WORKLOADS]
        applied = {address.ref for address in self._workloads}
        left = [t for t in workloads if t.ref not in applied and self._latest_change(t.desired)]
        for target in left:
            self._listener.warn(
                f"{target.name} reads changed data but was not restarted; "
                "the next run with --restart-dependents does that"
            )
        for address, workload in self._workloads.items():
            if self._latest_change(workload) and (why := what_keeps_old_pods(workload)):
                name = self._outcomes.name_of(address.ref)
                self._listener.warn(f"{name} has pods with the old data, as {why}")
        if left or self._has_failed or not is_whole:
            return
        if not any(map(self._latest_change, self._workloads.values())):
            self._listener.note(f"note: nothing was restarted, as {self._why_none(workloads)}")
        if not self._options.dry_run:
            done = [each for each in self._noted if not self._is_still_owed(each, workloads)]
            in_parallel(self._remove_note, done, self._session.workers)

    def _latest_change(self, workload: Object) -> str | None:
        """The time of the last change to a key that it reads."""
        pod_spec = as_map(get_at(workload, (*TEMPLATE, "spec")))
        times = (
            pending.since
            for read in data_read_by(pod_spec, ObjectRef.of(workload).namespace)
            if (pending := self._pending.get(read.ref)) and pending.concerns(read.keys)
        )
        return max(times, default=None)

    def _roll(self, address: Address, stamp: str) -> Object | None:
        self._dealt_with[address] = stamp
        state = self._workloads[address]
        try:
            if not self._options.dry_run:
                state = roll(self._session.client, address, stamp)
        except ObjectError as error:
            self._fail(address, f"could not be restarted: {error}")
            return None
        # It gets the stamp all the same, so that it rolls when it is let go.
        if what_keeps_old_pods(state):
            return None
        self._outcomes.update(address, restarted=True)
        return state

    def _list(self, named: set[ObjectRef], place: Address) -> dict[Address, Object]:
        resource, namespace = place[:2]
        try:
            return {
                resource.address_of(obj): obj
                for obj in self._session.client.list(resource, namespace)
                if ObjectRef.of(obj) not in named
                and not is_being_deleted(obj)
                and self._latest_change(obj)
            }
        except ApiError as error:
            changed = min(ref for ref in self._pending if ref.namespace == namespace)
            why = f"the {resource} that read it could not be listed: {error}"
            self._fail(self._outcomes.address_of(changed), why)
            return {}

    def _fail(self, address: Address, why: str) -> None:
        self._has_failed = True
        self._outcomes.update(address, f"{why}; run the command again to finish the restart")

    def _why_none(self, workloads: Sequence[Target]) -> str:
        if not self._pending:
            return "no data has changed"
        if self._scope == "namespace":
            return "no workload reads a key that changed"
        advice = "also rolls the others" if workloads else "restarts the live ones, even now"
        return (
            "no workload in the input reads a key that changed; "
            f"--restart-dependents=namespace {advice}"
        )

    def _is_still_owed(self, address: Address, workloads: Sequence[Target]) -> bool:
        """Whether a run with `=namespace` has yet to see this note."""
        pending = self._pending.get(address.ref)
        if self._scope == "namespace" or not pending:
            return False
        if pending.scope == "namespace":
            self._listener.warn(
                f"{self._outcomes.name_of(address.ref)}: an earlier run did not finish its "
                "restarts; pass --restart-dependents=namespace to finish them"
            )
            return True
        return not workloads and self._noted[address].before is not None

    def _remove_note(self, address: Address) -> None:
        """Unless another run has written a new one."""
        path = format_pointer(("metadata", "annotations", RESTART_PENDING))
        text = annotations(self._noted[address].after)[RESTART_PENDING]
        patch = [{"op": "test", "path": path, "value": text}, {"op": "remove", "path": path}]
        try:
            self._session.client.patch(address, patch, WriteOptions(self._options.updater))
        except ApiError as error:
            if not error.may_be_stale:
                name = self._outcomes.name_of(address.ref)
                self._listener.warn(f"{name}: cannot remove {RESTART_PENDING}: {error}")


def _gets_new_pods(before: Object | None, after: Object) -> bool:
    """A workload that is new, or whose template changed, rolls without our help."""
    is_new = before is None or metadata(before).get("uid") != metadata(after).get("uid")
    return is_new or get_at(before, TEMPLATE) != get_at(after, TEMPLATE)
