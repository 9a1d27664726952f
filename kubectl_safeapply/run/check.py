"""The fourth phase: what is refused before the first write, and the rehearsal of a dry run."""

from collections.abc import Callable, Collection

from kubectl_safeapply.cluster.listing import get_all
from kubectl_safeapply.errors import InputError
from kubectl_safeapply.kube.objects import ObjectRef
from kubectl_safeapply.kube.resources import NAMESPACES
from kubectl_safeapply.plan.lost_values import LostValuesError
from kubectl_safeapply.restart.restarts import Restarts
from kubectl_safeapply.run.act import may_prune, prune_leftovers
from kubectl_safeapply.run.plan import RunPlan
from kubectl_safeapply.write.applier import Applier
from kubectl_safeapply.write.history import Applied, History
from kubectl_safeapply.write.writers import Prediction, ServerDryRun, Writer


def check(plan: RunPlan) -> None:
    """Refuses the whole run if a Secret would lose a value unasked."""
    for target, _, outcome in plan.planned():
        if isinstance(outcome, LostValuesError):
            raise InputError(target.message(str(outcome), outcome.path))


def rehearse(plan: RunPlan, history: History, after_the_waves: Callable[[], None]) -> None:
    """Asks the server, or predicts, what the plan would do. Nothing is stored or awaited."""
    restarts = Restarts(plan.context, history)
    writer = ServerDryRun() if plan.context.options.dry_run == "server" else Prediction()
    history.add(Applier(plan.planner, history, writer).apply(plan.foundations))
    applied = history.of(Applied)
    unstored = {each.target.ref for each in applied if each.changes_a_crd or not each.before}
    applier = Applier(plan.planner, history, _writer(plan, unstored))
    for wave in plan.waves.values():
        history.add(applier.apply(wave))
    history.add(restarts.roll_the_rest(plan.to_be_pruned))
    after_the_waves()
    if plan.leftovers and may_prune(plan.context, history):
        history.add(prune_leftovers(plan.context, history, plan.leftovers))
    history.add(restarts.finish())


def _writer(plan: RunPlan, unstored: Collection[ObjectRef]) -> Writer:
    """`unstored` are the Namespaces and CRDs that exist, or have changed, only in this dry run."""
    session, options, _ = plan.context
    if options.dry_run == "server":
        return ServerDryRun(unstored)
    creations = (each for each in plan.planned() if each.live is None and options.read_only)
    names = {each.target.ref.namespace for each in creations if each.plan} - {""}
    wanted = (NAMESPACES.address("", name) for name in names)
    found = get_all(session, (address for address in wanted if address.ref not in unstored))
    # A Namespace that this user may not read may well exist.
    return Prediction(absent={address.name for address, obj in found.items() if obj is None})
