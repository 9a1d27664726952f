"""The third phase: what to write and what to prune, worked out before the first write."""

from collections.abc import Collection
from functools import partial
from typing import NamedTuple

from kubectl_safeapply.deletion.backup import Backups
from kubectl_safeapply.deletion.prune import Leftovers
from kubectl_safeapply.deletion.ties import Ties
from kubectl_safeapply.errors import ObjectError
from kubectl_safeapply.kube.objects import ObjectRef, holds_values
from kubectl_safeapply.kube.paths import Object
from kubectl_safeapply.options import Context
from kubectl_safeapply.plan.order import in_waves, is_foundation
from kubectl_safeapply.plan.planner import Planned, Planner
from kubectl_safeapply.plan.plans import Plan
from kubectl_safeapply.run.read import Input, Live
from kubectl_safeapply.secrecy.detect.copies import KnownValues
from kubectl_safeapply.write.applier import Applier
from kubectl_safeapply.write.history import History
from kubectl_safeapply.write.one_object import needs_its_backup
from kubectl_safeapply.write.writers import Writer


@holds_values
class RunPlan(NamedTuple):
    given: Input
    planner: Planner
    foundations: list[Planned]  # Namespaces and CRDs, which go before all waves
    waves: dict[int, list[Planned]]  # lowest first
    leftovers: Leftovers | ObjectError | None  # None without --prune; an error stops only the prune
    # The objects that the prune is expected to delete, and that therefore need no restart. The
    # prune checks them again, and may delete fewer. Empty without --restart-dependents.
    to_be_pruned: Collection[ObjectRef]
    backups: Backups

    @property
    def context(self) -> Context:
        return self.planner.context

    def applier(self, history: History, writer: Writer) -> Applier:
        listed = self.leftovers.in_scope if isinstance(self.leftovers, Leftovers) else {}
        make_ties = partial(Ties, self.context, _as_merged(self.planned()), listed)
        return Applier(self.planner, history, writer, self.backups, make_ties)

    def planned(self) -> list[Planned]:
        return [*self.foundations, *(each for wave in self.waves.values() for each in wave)]


def plan_run(context: Context, given: Input, live: Live, known: KnownValues) -> RunPlan:
    # A dry run doesn't store a CRD's new version, so the server won't serve custom resources at
    # that version. Plan against the copies that were read at an old version instead.
    objects = live.objects | (live.at_old_versions if context.options.dry_run else {})
    planner = Planner(context, given.maker)
    planned = planner.plan_all(live.targets, objects, known)
    foundations = [each for each in planned if is_foundation(each.target.ref)]
    to_be_pruned: Collection[ObjectRef] = ()
    if context.options.restart_dependents and isinstance(live.leftovers, Leftovers):
        to_be_pruned = live.leftovers.unspared(_as_merged(planned))
    # Warn of unused rules only now: a `keep` rule may match just an object that is to be pruned.
    context.options.knowledge.warn_of_unmatched(context.listener.warn)
    backups = Backups(context.session, (each.ref for each in live.targets))
    plans = (each.plan for each in planned if isinstance(each.plan, Plan))
    backups.read_ahead(
        [each.target.ref for each in plans if needs_its_backup(each, context.options)]
    )
    waves = in_waves(planned)
    return RunPlan(given, planner, foundations, waves, live.leftovers, to_be_pruned, backups)


def _as_merged(planned: list[Planned]) -> dict[ObjectRef, Object]:
    return {
        target.ref: plan.after if isinstance(plan, Plan) else target.desired
        for target, _, plan in planned
    }
