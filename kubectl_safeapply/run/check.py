"""The fourth phase: the checks before the first write, and the simulated run of a dry run."""

from collections.abc import Callable, Collection

from kubectl_safeapply.cluster.listing import get_all
from kubectl_safeapply.errors import InputError, PreflightError
from kubectl_safeapply.kube.objects import ObjectRef
from kubectl_safeapply.kube.resources import NAMESPACES
from kubectl_safeapply.options import Context
from kubectl_safeapply.plan.lost_values import LostValuesError
from kubectl_safeapply.plan.order import refusing_early_uses
from kubectl_safeapply.restart.restarts import Restarts
from kubectl_safeapply.results import Listener
from kubectl_safeapply.run.act import may_prune, prune_leftovers
from kubectl_safeapply.run.plan import RunPlan
from kubectl_safeapply.secrecy.detect.copies import KnownValues
from kubectl_safeapply.write.history import Applied, History, Indexed, NotApplied
from kubectl_safeapply.write.writers import Prediction, ServerDryRun, Writer


def check(plan: RunPlan, history: History) -> None:
    """Raises if a live credential would be lost by accident, or if the preflight fails."""
    planned = plan.planned()
    if lost := [t.message(str(e), e.path) for t, _, e in planned if isinstance(e, LostValuesError)]:
        more = f". {len(lost)} objects have such a fault, and `diff` lists them" if lost[1:] else ""
        raise InputError(lost[0] + more)
    if _has_preflight(plan) and (failures := _preflight(plan, history.known())):
        history.add(failures)
        raise PreflightError(
            f"nothing was written, as {len(failures):,} of the objects would fail; "
            "--preflight=false applies the others all the same"
        )


def _has_preflight(plan: RunPlan) -> bool:
    """Whether to dry-run all writes first. The default is yes if later steps depend on them."""
    options = plan.context.options
    has_later_steps = options.prune or options.wait_ready or options.restart_dependents
    by_default = len(plan.waves) > 1 or bool(has_later_steps)
    return by_default if options.preflight is None else options.preflight


def _preflight(plan: RunPlan, known: KnownValues) -> list[NotApplied]:
    """Returns the objects that fail in a server dry run of the plan. It prints only progress."""
    session, options, listener = plan.context
    context = Context(
        session, options._replace(dry_run="server"), Listener(progress=listener.progress)
    )
    trial = History(plan.given.targets)
    trial.add([Indexed(known)])
    _dry_run_waves(plan._replace(planner=plan.planner._replace(context=context)), trial)
    return [each for each in trial.of(NotApplied) if each.error]


def rehearse(plan: RunPlan, history: History, after_the_waves: Callable[[], None]) -> None:
    """Simulates the writes, restarts and prune of a dry run. It stores and waits for nothing."""
    restarts = Restarts(plan.context, history)
    _dry_run_waves(plan, history)
    history.add(restarts.roll_the_rest(plan.to_be_pruned))
    after_the_waves()
    if plan.leftovers and may_prune(plan.context, history):
        history.add(prune_leftovers(plan.context, history, plan.leftovers))
    history.add(restarts.finish())


def _dry_run_waves(plan: RunPlan, history: History) -> None:
    options = plan.context.options
    writer = ServerDryRun() if options.dry_run == "server" else Prediction()
    history.add(plan.applier(history, writer).apply(plan.foundations))
    applied = history.of(Applied)
    unstored = {each.target.ref for each in applied if each.changes_a_crd or not each.before}
    applier = plan.applier(history, _dry_run_writer(plan, unstored))
    waves = plan.waves if options.preflight is False else refusing_early_uses(plan.waves)
    for wave in waves.values():
        history.add(applier.apply(wave))


def _dry_run_writer(plan: RunPlan, unstored: Collection[ObjectRef]) -> Writer:
    """Returns the `Writer` that simulates the writes of the waves.

    `unstored` has the input's new Namespaces and its new or changed CRDs. A dry run doesn't store
    those, so the server can't check the objects that need them.
    """
    session, options, _ = plan.context
    if options.dry_run == "server":
        return ServerDryRun(unstored)
    creations = (each for each in plan.planned() if each.live is None and options.read_only)
    names = {each.target.ref.namespace for each in creations if each.plan} - {""}
    wanted = (NAMESPACES.address("", name) for name in names)
    found = get_all(session, (address for address in wanted if address.ref not in unstored))
    # Only NotFound counts as absent, since a Namespace that the user can't read may exist.
    return Prediction(absent={address.name for address, obj in found.items() if obj is None})
