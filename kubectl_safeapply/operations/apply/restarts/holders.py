"""The pods that still run with old data. They are the evidence of whether a rotation is over."""

from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from kubectl_safeapply.cluster.api_error import ApiError
from kubectl_safeapply.cluster.client import Client
from kubectl_safeapply.cluster.waiting import polls
from kubectl_safeapply.objects import ObjectRef, is_being_deleted
from kubectl_safeapply.operations.apply.restarts.changes import Changes
from kubectl_safeapply.operations.apply.running_pods import running_pods, workload_of

_POLLS_IN_SILENCE = 10  # about two seconds


class StillHeld(NamedTuple):
    text: str
    is_certain: bool = True


class _Holder(NamedTuple):
    data: ObjectRef
    workload: ObjectRef
    is_going: bool


class Holders:
    """Finds pods with old data. Those of `replaced` workloads are going; `excused` don't count.

    `newer_than` has, for a workload that this run made, the data that was written before it.
    """

    def __init__(
        self,
        client: Client,
        changes: Changes,
        replaced: Collection[ObjectRef],
        excused: Collection[ObjectRef],
        newer_than: Mapping[ObjectRef, Collection[ObjectRef]],
    ) -> None:
        self._client = client
        self._changes = changes
        self._replaced = replaced
        self._excused = excused
        self._newer_than = newer_than
        self._unlisted: dict[str, ApiError] = {}  # by namespace

    def that_will_stay(self) -> dict[ObjectRef, StillHeld]:
        """The problems, by Secret or ConfigMap, with pods that no rollout is replacing."""
        return self._problems([each for each in self._look() if not each.is_going])

    def wait_for_the_last(
        self, timeout: float, note: Callable[[str], None]
    ) -> dict[ObjectRef, StillHeld]:
        """Waits until the old pods end or one will stay. A terminating pod may use a password."""
        for attempt, _ in enumerate(polls(timeout)):
            holders = self._look()
            if not holders or not all(each.is_going for each in holders):
                break
            if attempt == _POLLS_IN_SILENCE:
                note(f"waiting for the old pods of {_named(holders)} to end")
        return self._problems([each for each in holders if not each.is_going] or holders)

    def _look(self) -> list[_Holder]:
        holders = []
        self._unlisted = {}
        for namespace in sorted({ref.namespace for ref in self._changes.refs()}):
            try:
                pods = running_pods(self._client, namespace)
            except ApiError as error:
                self._unlisted[namespace], pods = error, []
            for pod in pods:
                workload, is_ending = workload_of(pod), is_being_deleted(pod)
                newer_than = () if is_ending else self._newer_than.get(workload, ())
                holders += [
                    _Holder(ref, workload, is_ending or workload in self._replaced)
                    for ref in self._changes.outdated_in(pod, newer_than)
                    if workload not in self._excused
                ]
        return holders

    def _problems(self, holders: list[_Holder]) -> dict[ObjectRef, StillHeld]:
        problems = {
            ref: StillHeld(
                f"its old data may still be in use, as pods can't be listed: {why}", False
            )
            for ref in self._changes.rotated()
            if (why := self._unlisted.get(ref.namespace))
        }
        for ref in sorted({each.data for each in holders}):
            names = _named([each for each in holders if each.data == ref])
            text = f"its old data is still in use by {names}; replace those pods or let them end"
            problems[ref] = StillHeld(text)
        return problems


def _named(holders: list[_Holder]) -> str:
    return ", ".join(sorted({str(each.workload) for each in holders}))
