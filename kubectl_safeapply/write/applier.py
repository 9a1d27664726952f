"""Applies many objects in stages, ordered by kind. The objects of a stage run in parallel."""

import itertools
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from kubectl_safeapply.cluster.api_error import ApiError
from kubectl_safeapply.cluster.observing import polls, wait_until_established
from kubectl_safeapply.deletion.backup import Backup, Backups
from kubectl_safeapply.deletion.ties import Ties
from kubectl_safeapply.errors import ObjectError
from kubectl_safeapply.kube.annotations import asks_to_be_recreated
from kubectl_safeapply.kube.kinds import SERVICE
from kubectl_safeapply.kube.objects import ObjectRef
from kubectl_safeapply.manifests.manifest import Manifest
from kubectl_safeapply.parallel import each_in_parallel
from kubectl_safeapply.plan.order import in_stages
from kubectl_safeapply.plan.planner import Planned, Planner
from kubectl_safeapply.recreate.recreation import RecreationTools
from kubectl_safeapply.recreate.turns import Turns
from kubectl_safeapply.secrecy.detect.findings import Findings
from kubectl_safeapply.secrecy.detect.known import known_values
from kubectl_safeapply.write.history import Applied, Event, History, Indexed, NotApplied
from kubectl_safeapply.write.late_copies import LateCopies
from kubectl_safeapply.write.one_object import ObjectApply
from kubectl_safeapply.write.writers import Writer


class Applier:
    def __init__(
        self,
        planner: Planner,
        history: History,
        writer: Writer,
        backups: Backups,
        make_ties: Callable[[], Ties],
    ) -> None:
        self._planner, self._context = planner, planner.context
        self._history = history
        self._writer = writer
        self._make_ties = make_ties
        self._total = len(history.targets())
        self._count = itertools.count(len(history.outcomes()) + 1)
        self._backups = backups
        self._turns = Turns()
        self._late_copies = LateCopies(self._context)
        self._unindexed: list[Findings] = []

    def apply(self, planned: Sequence[Planned], *, read_again: bool = False) -> Iterator[Event]:
        """Applies the objects. With `--allow-missing-crds`, those of unknown kinds go last."""
        if read_again:
            planned = self._refreshed(planned)
        may_wait = self._context.options.allow_missing_crds
        waiting = [each for each in planned if may_wait and each.target.kind.is_missing]
        yield from self._apply_all(
            [each for each in planned if not (may_wait and each.target.kind.is_missing)]
        )
        if self._context.options.dry_run:
            yield from (NotApplied(each.target, "deferred") for each in waiting)
        elif waiting:
            yield from self._apply_when_served(waiting)

    def _apply_when_served(self, waiting: list[Planned]) -> Iterator[Event]:
        total, timeout = len(waiting), self._context.options.timeout
        for _ in polls(timeout):
            self._context.listener.progress("waiting for CRDs", total - len(waiting), total)
            planned = self._refreshed(waiting)
            yield from self._apply_all([each for each in planned if each.target.kind.resource])
            if not (waiting := [each for each in planned if not each.target.kind.resource]):
                return
        for target, *_ in waiting:
            why = f"its CRD was not installed within {timeout:g}s"
            yield NotApplied(target, "failed", target.message(why))

    def _apply_all(self, planned: Sequence[Planned]) -> Iterator[Event]:
        history = self._history
        for stage in in_stages(planned):
            # Retry the reads that failed, as an earlier stage may have granted the right to read.
            unread = [each for each in stage if isinstance(each.live, ApiError)]
            fresh = {each.target.manifest: each for each in self._refreshed(unread)}
            yield from self._index_what_was_read()
            known = history.known()
            due = [self._planner.with_index(fresh.get(e.target.manifest, e), known) for e in stage]
            try:
                yield from self._apply_stage(due)
            finally:
                yield from self._index_what_was_read()

    def _apply_stage(self, stage: list[Planned]) -> Iterator[Event]:
        """Applies a stage in parallel, then retries objects that may have needed another first."""
        history, second_writer = self._history, self._writer.for_second_try()
        changed_at = {e.target.ref: e.at for e in history.of(Applied) if e.changes_a_crd}
        ties = self._make_ties()
        apply = partial(self._apply_one, failed=history.failed(), changed_at=changed_at, ties=ties)
        side_by_side = partial(each_in_parallel, if_cut_short=self._turns.stop)
        first_try, outcomes = partial(apply, writer=self._writer), []
        has_written = history.has_written()
        for outcome in side_by_side(first_try, stage, self._context.session.workers):
            outcomes.append(outcome)
            if not outcome.doubt:
                yield outcome
        may_retry = second_writer and any(each.doubt for each in outcomes)
        doubts = _worth_a_second_try(outcomes, has_written) if may_retry else {}
        yield from (each for each in outcomes if each.doubt and each.target.manifest not in doubts)
        if doubts and second_writer:
            refused = self._refreshed([each for each in stage if each.target.manifest in doubts])
            # Retry one at a time, because each object may depend on the one before it.
            for outcome in side_by_side(partial(apply, writer=second_writer), refused, 1):
                if not self._context.options.dry_run:
                    yield outcome
                elif outcome.doubt:  # even the read is refused until the earlier write is stored
                    yield NotApplied(outcome.target, "unknown", doubt=outcome.doubt)
                else:
                    yield outcome._replace(doubt=doubts[outcome.target.manifest])
        ties.say_what_was_left_out()

    def _refreshed(self, planned: Sequence[Planned]) -> list[Planned]:
        fresh = self._planner.refreshed(planned, self._history.known())
        for old, (target, live, _) in zip(planned, fresh, strict=True):
            if live is not old.live:
                self._backups.forget(target.ref)
                if isinstance(live, dict):
                    self._unindexed += filter(None, [target.live_findings(live)])
        return fresh

    def _index_what_was_read(self) -> Iterator[Indexed]:
        """If objects read since planning hold new credentials, indexes and strips those too."""
        late, self._unindexed = self._unindexed, []
        known = self._history.known()
        if late and (more := known.joined(known_values(late))) is not known:
            yield Indexed(more)
            if not self._context.options.dry_run:
                self._late_copies.strip(self._history)

    def _apply_one(
        self,
        planned: Planned,
        writer: Writer,
        failed: Collection[ObjectRef],
        changed_at: Mapping[Any, float],
        ties: Ties,
    ) -> Applied | NotApplied:
        context, target = self._context, planned.target
        if asks_to_be_recreated(target.recorded):
            context = context.with_options(force=True)
        try:
            if needed := next((ref for ref in target.needs if ref in failed), None):
                raise ObjectError(f"is not applied, as it needs {needed}, which has failed")
            if planned.plan is None:
                return NotApplied(target, "unknown")
            if isinstance(planned.plan, ObjectError):
                raise planned.plan
            backup = Backup(self._backups, target.ref, context.write)
            means = RecreationTools(context, backup, self._turns, ties)
            one = ObjectApply(target, planned.plan, writer, means, self._unindexed.append)
            applied = one.run(crd_changed_at=changed_at.get(target.kind.crd))
            if applied.changes_a_crd and not context.options.dry_run:
                wait_until_established(context.session.client, target.address)
                context.session.discovery.forget_catalog()
            return applied._replace(at=time.monotonic())
        except ObjectError as error:
            return NotApplied.because_of(error, target, context.options)
        finally:
            activity = "checking" if context.options.dry_run else "applying"
            context.listener.progress(activity, min(next(self._count), self._total), self._total)


def _worth_a_second_try(
    stage: Sequence[Applied | NotApplied], has_written: bool
) -> dict[Manifest, str]:
    """Returns the server's error, by manifest, for each refused object that is worth a retry.

    A retry may succeed if the run has changed an object that comes before the refused one.
    `has_written` is whether an earlier stage has changed any object.
    """
    written = {e.target.ref for e in stage if isinstance(e, Applied) and e.action != "unchanged"}
    # A Service may need a port that another Service frees, even one that is later in the input.
    frees_ports, doubts = any(ref.group_kind == SERVICE for ref in written), {}
    for outcome in stage:
        ref = outcome.target.ref
        has_written |= ref in written
        if outcome.doubt and (has_written or (frees_ports and ref.group_kind == SERVICE)):
            doubts[outcome.target.manifest] = outcome.doubt
    return doubts
