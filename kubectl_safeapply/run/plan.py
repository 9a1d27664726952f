"""The third phase: every write and every delete, decided before the first is sent."""

from collections.abc import Collection
from typing import NamedTuple

from kubectl_safeapply.deletion.prune import Leftovers
from kubectl_safeapply.errors import ObjectError
from kubectl_safeapply.kube.objects import ObjectRef, holds_values
from kubectl_safeapply.options import Context
from kubectl_safeapply.plan.order import in_waves, is_foundation
from kubectl_safeapply.plan.planner import Planned, Planner
from kubectl_safeapply.run.read import Input, Live
from kubectl_safeapply.secrecy.detect.copies import KnownValues


@holds_values
class RunPlan(NamedTuple):
    given: Input
    planner: Planner
    foundations: list[Planned]  # Namespaces and CRDs, which go before all waves
    waves: dict[int, list[Planned]]  # lowest first
    leftovers: Leftovers | ObjectError | None

    @property
    def context(self) -> Context:
        return self.planner.context

    @property
    def to_be_pruned(self) -> Collection[ObjectRef]:
        return self.leftovers.to_be_pruned if isinstance(self.leftovers, Leftovers) else ()

    def planned(self) -> list[Planned]:
        return [*self.foundations, *(each for wave in self.waves.values() for each in wave)]


def plan_run(context: Context, given: Input, live: Live, known: KnownValues) -> RunPlan:
    planner = Planner(context, given.maker, known)
    planned = planner.plan_all(given.targets, live.objects)
    foundations = [each for each in planned if is_foundation(each.target.ref)]
    leftovers = live.leftovers.planned(known) if isinstance(live.leftovers, Leftovers) else None
    # Not earlier, as a rule may be there only to keep an object that has left the input.
    context.options.knowledge.warn_of_idle(context.listener.warn)
    return RunPlan(given, planner, foundations, in_waves(planned), leftovers or live.leftovers)
