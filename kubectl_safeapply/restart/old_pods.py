"""Finds the pods that still run with the old data of a changed Secret or ConfigMap."""

from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from kubectl_safeapply.cluster.api_error import ApiError
from kubectl_safeapply.cluster.observing import polls
from kubectl_safeapply.cluster.session import Session
from kubectl_safeapply.cluster.users import Users
from kubectl_safeapply.kube.kinds import POD
from kubectl_safeapply.kube.objects import ObjectRef, is_being_deleted
from kubectl_safeapply.kube.workloads import workload_of
from kubectl_safeapply.restart.changes import Changes

_POLLS_BEFORE_NOTE = 10  # about two seconds


class StillHeld(NamedTuple):
    text: str
    is_certain: bool = True  # false if the pods could not be listed


class _OldPod(NamedTuple):
    data: ObjectRef
    workload: ObjectRef
    is_going: bool


class OldPods(NamedTuple):
    session: Session
    changes: Changes
    replaced: Collection[ObjectRef]  # the workloads whose old pods a rollout or a prune removes
    excused: Collection[ObjectRef]  # the workloads whose pods are ignored
    # Maps each workload that this run gave new pods to the Secrets and ConfigMaps that had already
    # changed by then.
    newer_than: Mapping[ObjectRef, Collection[ObjectRef]]

    def that_will_stay(self) -> dict[ObjectRef, StillHeld]:
        """Returns a message for each Secret or ConfigMap whose old data will stay in some pod."""
        pods, unlisted = self._list()
        return unlisted | _problems([pod for pod in pods if not pod.is_going])

    def wait_for_the_last(
        self, timeout: float, note: Callable[[str], None]
    ) -> dict[ObjectRef, StillHeld]:
        """Waits for old pods to end. Returns a message for each object whose old data may remain.

        A terminating pod still counts as old. The wait ends at `timeout`, or as soon as it finds an
        old pod that is neither terminating nor about to be replaced.
        """
        for attempt, _ in enumerate(polls(timeout)):
            pods, unlisted = self._list()
            if not pods or not all(pod.is_going for pod in pods):
                break
            if attempt == _POLLS_BEFORE_NOTE:
                note(f"waiting for the old pods of {_workload_names(pods)} to end")
        return unlisted | _problems([pod for pod in pods if not pod.is_going] or pods)

    def _list(self) -> tuple[list[_OldPod], dict[ObjectRef, StillHeld]]:
        users, old, unlisted = Users(self.session), [], {}
        for ref, change in self.changes.by_ref.items():
            try:
                pods = users.of(ref, [POD])
            except ApiError as error:
                pods, why = [], f"as pods can't be listed: {error}"
                if not change.is_creation:
                    unlisted[ref] = StillHeld(f"its old data may still be in use, {why}", False)
            for pod in pods:
                workload, is_ending = workload_of(pod), is_being_deleted(pod)
                is_newer = not is_ending and ref in self.newer_than.get(workload, ())
                is_old = self.changes.is_outdated_in(pod, ref, wins_a_tie=is_newer)
                if is_old and workload not in self.excused:
                    old.append(_OldPod(ref, workload, is_ending or workload in self.replaced))
        return old, unlisted


def _problems(pods: list[_OldPod]) -> dict[ObjectRef, StillHeld]:
    problems, advice = {}, "replace those pods or let them end"
    for ref in sorted({pod.data for pod in pods}):
        names = _workload_names([pod for pod in pods if pod.data == ref])
        problems[ref] = StillHeld(f"its old data is still in use by {names}; {advice}")
    return problems


def _workload_names(pods: list[_OldPod]) -> str:
    return ", ".join(sorted({str(pod.workload) for pod in pods}))
