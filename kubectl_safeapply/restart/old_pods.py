"""The pods that still run with old data. They are the evidence of whether a rotation is over."""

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

_POLLS_IN_SILENCE = 10  # about two seconds


class StillHeld(NamedTuple):
    text: str
    is_certain: bool = True


class _OldPod(NamedTuple):
    data: ObjectRef
    workload: ObjectRef
    is_going: bool


class OldPods(NamedTuple):
    session: Session
    changes: Changes
    replaced: Collection[ObjectRef]  # the workloads whose old pods are going
    excused: Collection[ObjectRef]  # those whose pods don't count
    # For a workload that this run made, the data that was written before it.
    newer_than: Mapping[ObjectRef, Collection[ObjectRef]]

    def that_will_stay(self) -> dict[ObjectRef, StillHeld]:
        """The problems, by Secret or ConfigMap, with pods that no rollout is replacing."""
        pods, unlisted = self._look()
        return unlisted | _problems([pod for pod in pods if not pod.is_going])

    def wait_for_the_last(
        self, timeout: float, note: Callable[[str], None]
    ) -> dict[ObjectRef, StillHeld]:
        """Waits until the old pods end or one will stay. A terminating pod may use a password."""
        for attempt, _ in enumerate(polls(timeout)):
            pods, unlisted = self._look()
            if not pods or not all(pod.is_going for pod in pods):
                break
            if attempt == _POLLS_IN_SILENCE:
                note(f"waiting for the old pods of {_named(pods)} to end")
        return unlisted | _problems([pod for pod in pods if not pod.is_going] or pods)

    def _look(self) -> tuple[list[_OldPod], dict[ObjectRef, StillHeld]]:
        users, old, unlisted = Users(self.session), [], {}
        for ref in self.changes.refs():
            try:
                pods = users.of(ref, [POD])
            except ApiError as error:
                pods, why = [], f"as pods can't be listed: {error}"
                if ref in self.changes.rotated():
                    unlisted[ref] = StillHeld(f"its old data may still be in use, {why}", False)
            for pod in pods:
                workload, is_ending = workload_of(pod), is_being_deleted(pod)
                is_newer = not is_ending and ref in self.newer_than.get(workload, ())
                is_old = self.changes.is_outdated_in(pod, ref, wins_a_tie=is_newer)
                if is_old and workload not in self.excused:
                    old.append(_OldPod(ref, workload, is_ending or workload in self.replaced))
        return old, unlisted


def _problems(pods: list[_OldPod]) -> dict[ObjectRef, StillHeld]:
    names = {ref: _named([e for e in pods if e.data == ref]) for ref in {pod.data for pod in pods}}
    advice = "replace those pods or let them end"
    return {
        ref: StillHeld(f"its old data is still in use by {names[ref]}; {advice}")
        for ref in sorted(names)
    }


def _named(pods: list[_OldPod]) -> str:
    return ", ".join(sorted({str(pod.workload) for pod in pods}))
