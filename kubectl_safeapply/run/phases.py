"""A run knows first, and acts second. This page is the whole of it, for apply and for diff."""

from collections.abc import Callable, Sequence

from kubectl_safeapply.errors import InputError
from kubectl_safeapply.manifests.manifest import Manifest
from kubectl_safeapply.options import Context
from kubectl_safeapply.plan.lost_values import LostValuesError
from kubectl_safeapply.plan.planner import findings_in_live
from kubectl_safeapply.results import DetailedResult
from kubectl_safeapply.run.plan import RunPlan, plan_run
from kubectl_safeapply.run.read import Input, Live, read_cluster, read_input
from kubectl_safeapply.run.rollout import Rollout
from kubectl_safeapply.run.show import Results
from kubectl_safeapply.secrecy.detect.copies import KnownValues
from kubectl_safeapply.secrecy.detect.findings import known_values
from kubectl_safeapply.write.history import History

Show = Callable[[list[DetailedResult]], None]


def run(context: Context, manifests: Sequence[Manifest], show: Show) -> None:
    """Applies the manifests or, in a dry run, tells what that would do.

    `show` gets all results so far, twice: after the last wave, as a long wait may follow, and at
    the end. It gets them also if the run is cut short, but not for a fault of the input alone.
    """
    given = read_input(context, manifests)
    history = History(given.targets)
    results = Results(given, history, context.options)
    try:
        live = read_cluster(context, given)
        known = index(given, live)
        plan = plan_run(context, given, live, known)
        rollout = Rollout(plan, history)
        if context.options.dry_run:
            history.add(rollout.rehearse_waves())
        else:
            check(plan)
            history.add(rollout.apply_waves())
    finally:
        show(results.masked())
    try:
        history.add(rollout.finish())
    finally:
        show(results.masked())


def index(given: Input, live: Live) -> KnownValues:
    """Every credential that the run has read. No later phase adds one.

    The other half of the index, `Users`, is made by each step that needs to know who uses what.
    """
    return known_values(
        [
            *(target.findings for target in given.as_written),
            *findings_in_live(given.targets, live.objects),
            *(each.findings for each in live.candidates() if each.findings),
        ]
    )


def check(plan: RunPlan) -> None:
    """Refuses the whole run, before its first write, if a Secret would lose a value unasked."""
    for target, _, outcome in plan.planned():
        if isinstance(outcome, LostValuesError):
            raise InputError(target.message(str(outcome), outcome.path))
