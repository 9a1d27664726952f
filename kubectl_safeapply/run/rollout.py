"""Carrying out a run's plan, or rehearsing it: the waves, restarts, the wait and the prune.

Each method yields what it has done, and goes by the history of what was done before.
"""

from collections.abc import Collection, Iterator
from itertools import pairwise

from kubectl_safeapply.cluster.listing import get_all
from kubectl_safeapply.cluster.users import Users
from kubectl_safeapply.deletion.guards import is_still_used
from kubectl_safeapply.deletion.prune import Leftovers, Prune
from kubectl_safeapply.deletion.removal import Removal
from kubectl_safeapply.errors import ObjectError
from kubectl_safeapply.kube.objects import ObjectRef
from kubectl_safeapply.kube.resources import NAMESPACES
from kubectl_safeapply.kube.workloads import RESTARTABLE
from kubectl_safeapply.move.config_map_users import why_still_read
from kubectl_safeapply.plan.planner import read_live
from kubectl_safeapply.restart.restarts import Restarts
from kubectl_safeapply.run.plan import RunPlan
from kubectl_safeapply.wait.until_ready import wait_until_ready
from kubectl_safeapply.write.applier import Applier
from kubectl_safeapply.write.history import Applied, Event, Failed, History, Unseen, Waited
from kubectl_safeapply.write.writers import Prediction, Server, ServerDryRun


class Rollout:
    def __init__(self, plan: RunPlan, history: History) -> None:
        self._plan, self._given, self._history = plan, plan.given, history
        self._context = context = plan.planner.context
        options = context.options
        is_asked_for = options.restart_dependents or options.move_to_secrets is not None
        self._restarts = Restarts(context, history) if is_asked_for else None

    def rehearse_waves(self) -> Iterator[Event]:
        """Asks the server, or predicts, what each plan would do. Nothing is stored or awaited."""
        plan, history = self._plan, self._history
        is_local = self._context.options.dry_run == "client"
        writer = Prediction() if is_local else ServerDryRun()
        yield from Applier(plan.planner, history, writer).apply(plan.foundations)
        unstored = {
            each.target.ref
            for each in history.of(Applied)
            if each.changes_a_crd or each.action == "created"
        }
        writer = (
            Prediction(self._absent_namespaces(unstored)) if is_local else ServerDryRun(unstored)
        )
        applier = Applier(plan.planner, history, writer)
        for wave in plan.waves.values():
            yield from applier.apply(wave)
        yield from self._restarts.roll_the_rest(self._to_be_pruned) if self._restarts else ()

    def apply_waves(self) -> Iterator[Event]:
        plan, history = self._plan, self._history
        applier = Applier(plan.planner, history, Server())
        yield from applier.apply(plan.foundations)
        self._announce()
        yield from applier.apply(plan.waves[min(plan.waves)])
        for previous, number in pairwise(plan.waves):
            yield from self._restarts.roll_due() if self._restarts else ()
            if not history.failed():
                yield from wait_until_ready(self._context, history)
            if history.failed():
                text = f"wave {number} is not applied, as wave {previous} has failed"
                self._context.listener.warn(text)
                return
            yield from applier.apply(plan.planner.refreshed(plan.waves[number]))
        yield from self._restarts.roll_the_rest(self._to_be_pruned) if self._restarts else ()
        if self._given.postponed:
            yield from self._release_moved_keys(applier)

    def finish(self) -> Iterator[Event]:
        self._announce()  # another run may have narrowed the set meanwhile
        if self._context.options.waits:
            yield from wait_until_ready(self._context, self._history)
        if self._given.prune and self._plan.leftovers:
            if self._restarts:
                yield from self._restarts.check_before_prune(self._to_be_pruned)
            # After the wait, as the old pods need the old objects until the new pods are ready.
            yield from self._prune(self._given.prune, self._plan.leftovers)
        if self._restarts:
            # After the prune, which may remove the last old pods.
            yield from self._restarts.finish()

    @property
    def _to_be_pruned(self) -> Collection[ObjectRef]:
        return found.to_be_pruned if isinstance(found := self._plan.leftovers, Leftovers) else ()

    def _announce(self) -> None:
        if self._given.members and not self._context.options.dry_run:
            self._given.members.announce(self._history.targets())

    def _prune(self, prune: Prune, found: Leftovers | ObjectError) -> Iterator[Event]:
        (session, options, listener), history = self._context, self._history
        if history.failed():
            listener.warn("nothing is pruned, because of the errors")
            return
        targets, applied, has_waited = history.targets(), history.of(Applied), history.of(Waited)
        if isinstance(found, ObjectError) and not has_waited:
            # The run may have granted the right to list. After a wait that comes too late, as
            # nothing tells which objects another run has applied meanwhile.
            found = prune.read(targets)
        if isinstance(found, ObjectError):
            raise found
        if not options.dry_run and (has_waited or any(each.changes_a_crd for each in applied)):
            found = prune.look_again(found, targets)
        yield from map(Unseen, found.unseen)
        unconfirmed = [each.unconfirmed for each in history.of(Waited) if each.unconfirmed]
        guard = is_still_used(Users(session), unconfirmed, has_waited=options.waits)
        yield from prune.delete(found, {each.target.address: each.after for each in applied}, guard)
        if not options.dry_run:
            spared = (each.ref for each in history.of(Removal) if not each.is_deleted)
            prune.narrow_the_set(targets, [*spared, *(each.ref for each in found.others)])

    def _absent_namespaces(self, unstored: Collection[ObjectRef]) -> set[str]:
        """Those that a read-only plan would create objects in. One that can't be read may exist."""
        creations = (each for each in self._plan.planned() if each.live is None and each.plan)
        names = {each.target.ref.namespace for each in creations if self._context.options.read_only}
        wanted = (NAMESPACES.address("", name) for name in names if name)
        found = get_all(self._context.session, (at for at in wanted if at.ref not in unstored))
        return {address.name for address, obj in found.items() if obj is None}

    def _release_moved_keys(self, applier: Applier) -> Iterator[Event]:
        """Ends a first move: keys leave their ConfigMaps once no pod reads them there."""
        context, history, postponed = self._context, self._history, self._given.postponed
        if not history.failed():
            readers = {ref for each in postponed for ref in each.readers}
            rolling = {ref for ref in readers if ref.group_kind in RESTARTABLE}
            yield from wait_until_ready(context, history, only=rolling)
        has_failed = bool(history.failed())
        for final, keys, _ in postponed:
            why = "of the errors" if has_failed else why_still_read(context, final.ref, keys)
            text = f"keeps {', '.join(keys)} because {why}; run the command again to finish"
            if not why:
                live = read_live(context.session, [final])
                yield from applier.apply(self._plan.planner.plan_all([final], live))
            elif context.options.move_to_secrets == "strict" and not has_failed:
                yield Failed(final.address, text)
            else:
                context.listener.warn(final.message(text))
