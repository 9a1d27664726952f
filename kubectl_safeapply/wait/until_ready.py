"""Waits until all objects are ready, one has failed, or the time is up."""

import contextlib
import time
from collections.abc import Iterator, Sequence

from kubectl_safeapply.cluster.api_error import ApiError
from kubectl_safeapply.cluster.observing import Observer
from kubectl_safeapply.cluster.users import Users
from kubectl_safeapply.kube.kinds import JOB, is_built_in
from kubectl_safeapply.kube.objects import is_being_deleted
from kubectl_safeapply.kube.resources import NAMESPACES, Address
from kubectl_safeapply.options import Context
from kubectl_safeapply.parallel import in_parallel
from kubectl_safeapply.results import folded
from kubectl_safeapply.wait.job_ttl import raised_job_ttls
from kubectl_safeapply.wait.judging import (
    BEING_DELETED,
    KINDS_WITH_PODS,
    Awaited,
    explain,
    has_readiness,
    judge,
    rests_on_an_old_condition,
)
from kubectl_safeapply.wait.pod_troubles import trouble_with_pods
from kubectl_safeapply.wait.verdict import UNSEEN, Verdict, tells_of_its_generation
from kubectl_safeapply.write.history import Applied, Failed, History, Restarted, Waited

_SECONDS_PER_ROUND = 0.05
_FIRST_REPORT, _LONGEST_BETWEEN_REPORTS = 1.0, 10.0
_SECONDS_TO_CLEAR_AN_OLD_FAILURE = 30.0
_SECONDS_OF_GRACE = 15.0
_NOTES = {
    "unjudged": "cannot tell whether {} is ready, as {}",
    "ready": "{} counts as ready, but {}",
}


def wait_until_ready(
    context: Context, history: History, *, before_a_wave: bool
) -> Iterator[Waited | Failed]:
    """Waits for the objects that the run has applied or restarted, and not yet waited for."""
    due: dict[Address, Awaited] = {}
    for event in history.events:
        if isinstance(event, Applied):
            due[event.target.address] = Awaited.after(event)
        elif isinstance(event, Restarted):
            address, state = event.address, event.state
            known = due.get(address) or Awaited(address, history.name_of(address.ref), state)
            due[address] = known._replace(state=state, has_new_spec=True)
        elif isinstance(event, Waited):
            del due[event.address]
    awaited = [each._replace(holds_up_a_wave=before_a_wave) for each in due.values()]
    return _Wait(awaited, context, is_after_writes=history.has_written()).run()


class _Wait:
    def __init__(
        self, awaited: Sequence[Awaited], context: Context, *, is_after_writes: bool
    ) -> None:
        self._awaited = {each.address: each for each in awaited}
        self._context = context
        self._session, self._options, self._listener = context
        self._client = context.session.client.without_warnings()
        self._started = time.monotonic()
        self._states = {each.address: each.state for each in awaited}
        self._verdicts = {each.address: UNSEEN for each in awaited if has_readiness(each)}
        self._verdicts |= {
            each.address: BEING_DELETED
            for each in awaited
            if is_being_deleted(each.state) and each.address not in self._verdicts
        }
        self._is_after_writes = is_after_writes
        # When to stop waiting for a status that may never come, in seconds since the start.
        # `_follow` keeps postponing this until all other objects are ready.
        self._grace_ends = _SECONDS_OF_GRACE
        self._reported: dict[Address, str] = {}

    def run(self) -> Iterator[Waited | Failed]:
        observer = Observer(self._client, self._states, self._session.workers)
        try:
            with raised_job_ttls(self._awaited.values(), observer, self._client, self._context):
                self._follow(observer)
        finally:
            observer.stop()
        if self._has_only_brief_waits():
            self._verdicts |= {
                each: self._verdicts[each]._replace(state="unjudged") for each in self._undecided()
            }
        unready = [at for at, each in self._verdicts.items() if each.state in ("waiting", "failed")]
        for address, why in self._why_not_ready(unready).items():
            yield Failed(address, f"is not ready: {why}")
        for state, wording in _NOTES.items():
            noted = (at for at, each in self._verdicts.items() if each.state == state and each.why)
            for pair in folded((self._awaited[at].name, self._verdicts[at].why) for at in noted):
                self._listener.note(f"note: {wording.format(*pair)}")
        yield from map(self._conclude, self._awaited)

    def _follow(self, observer: Observer) -> None:
        self._update_verdicts(observer, self._undecided())
        self._fail_in_deleted_namespaces()
        if self._is_over():
            return
        observer.watch(self._undecided())
        report_at = _FIRST_REPORT
        while not self._is_over():
            total = len(self._verdicts)
            self._listener.progress("waiting until ready", total - len(self._undecided()), total)
            if self._elapsed() >= report_at:
                self._report()
                report_at = self._elapsed() + min(self._elapsed(), _LONGEST_BETWEEN_REPORTS)
            time.sleep(_SECONDS_PER_ROUND)
            self._update_verdicts(observer, self._undecided())
            if not self._has_only_brief_waits():
                self._grace_ends = self._elapsed() + _SECONDS_OF_GRACE
            elif self._is_settled():
                # Check once more, because an object that was ready early may have broken since.
                lasting = [each for each in self._verdicts if each.ref.group_kind != JOB]
                observer.forget(lasting)
                self._update_verdicts(observer, lasting)
        self._fail_in_deleted_namespaces()

    def _elapsed(self) -> float:
        return time.monotonic() - self._started

    def _undecided(self) -> list[Address]:
        verdicts = self._verdicts.items()
        return [at for at, each in verdicts if each.state == "waiting" or self._may_yet_clear(at)]

    def _may_yet_clear(self, address: Address) -> bool:
        """Whether the object failed before this run, and this run's writes may still fix it.

        After a rollback, the Deployment controller first reports the new generation with the old
        failure, and clears the failure in a later write. A Job's failure is final.
        """
        verdict = self._verdicts[address]
        return (
            verdict.state == "failed"
            and self._is_after_writes
            and address.ref.group_kind != JOB
            and self._elapsed() < _SECONDS_TO_CLEAR_AN_OLD_FAILURE
            and rests_on_an_old_condition(self._awaited[address], verdict)
        )

    def _has_failed(self) -> bool:
        return any(
            verdict.state == "failed" and not self._may_yet_clear(address)
            for address, verdict in self._verdicts.items()
        )

    def _is_over(self) -> bool:
        return self._has_failed() or self._is_settled() or self._elapsed() >= self._options.timeout

    def _has_only_brief_waits(self) -> bool:
        if self._has_failed():
            return False
        return all(self._verdicts[each].waits_briefly for each in self._undecided())

    def _is_settled(self) -> bool:
        is_out_of_grace = self._elapsed() >= self._grace_ends and self._has_only_brief_waits()
        return is_out_of_grace or not self._undecided()

    def _update_verdicts(self, observer: Observer, addresses: list[Address]) -> None:
        for address, sighting in observer.poll(addresses).items():
            self._states[address] = sighting.object
            self._verdicts[address] = judge(self._awaited[address], sighting, self._client)

    def _fail_in_deleted_namespaces(self) -> None:
        """Fails the objects in terminating namespaces, which look healthy until they vanish."""

        def is_terminating(name: str) -> bool:
            with contextlib.suppress(ApiError):
                live = self._client.get(NAMESPACES.address("", name), metadata_only=True)
                return live is None or is_being_deleted(live)
            return False

        names = list({address.namespace for address in self._awaited} - {""})
        answers = in_parallel(is_terminating, names, self._session.workers)
        terminating = dict(zip(names, answers, strict=True))
        for address in self._awaited:
            if terminating.get(address.namespace):
                self._verdicts[address] = Verdict("failed", "its namespace is being deleted")

    def _report(self) -> None:
        """Prints a line for each new reason to wait, because a CI log shows no progress bar."""
        addresses = [each for each in self._undecided() if self._verdicts[each].state == "waiting"]
        for address, why in self._why_not_ready(addresses).items():
            if self._reported.get(address) != why:
                self._reported[address] = why
                self._listener.note(f"waiting for {self._awaited[address].name}: {why}")

    def _conclude(self, address: Address) -> Waited:
        if not (verdict := self._verdicts.get(address)):
            return Waited(address, None)
        ready = None if verdict.state == "unjudged" else verdict.state == "ready"
        has_seen_its_spec = tells_of_its_generation(self._states[address], verdict)
        is_confirmed = has_seen_its_spec or is_built_in(address.ref.group)
        note = _NOTES.get(verdict.state, "").format("it", verdict.why) if verdict.why else ""
        return Waited(address, ready, None if is_confirmed else self._awaited[address].before, note)

    def _why_not_ready(self, addresses: list[Address]) -> dict[Address, str]:
        users = Users(self._session)

        def why_not_ready(address: Address) -> str:
            verdict, live = self._verdicts[address], self._states[address]
            why = explain(self._awaited[address], verdict, live)
            # Skip the pods until the controller has seen the change: they have the old template.
            has_pods = address.ref.group_kind in KINDS_WITH_PODS and verdict is not UNSEEN
            trouble = trouble_with_pods(live, users, self._client) if has_pods else ""
            return f"{why}; {trouble}" if trouble else why

        reasons = in_parallel(why_not_ready, addresses, self._session.workers)
        return dict(zip(addresses, reasons, strict=True))
