"""The fifth phase: the waves, the restarts, the wait and the prune, in that order."""

from collections.abc import Callable, Iterator, Mapping
from itertools import pairwise

from kubectl_safeapply.cluster.session import Session
from kubectl_safeapply.deletion.in_use import was_named_by
from kubectl_safeapply.deletion.prune import Leftovers, Prune
from kubectl_safeapply.deletion.removal import Removal
from kubectl_safeapply.errors import ObjectError
from kubectl_safeapply.kube.kinds import SECRET
from kubectl_safeapply.kube.objects import ObjectRef
from kubectl_safeapply.kube.paths import Object
from kubectl_safeapply.kube.references import uses_of
from kubectl_safeapply.kube.resources import Address, data_address
from kubectl_safeapply.options import Context
from kubectl_safeapply.restart.restarts import Restarts
from kubectl_safeapply.run.plan import RunPlan
from kubectl_safeapply.write.applier import Applier
from kubectl_safeapply.write.history import Applied, Event, History, Unseen, Waited
from kubectl_safeapply.write.writers import Server


def act(plan: RunPlan, history: History, after_the_waves: Callable[[], None]) -> None:
    context, given = plan.context, plan.given
    applier, restarts = plan.applier(history, Server()), Restarts(context, history)
    history.add(applier.apply(plan.foundations))
    if given.members:
        given.members.announce(history.targets())
    if _apply_waves(plan, history, applier, restarts):
        history.add(restarts.roll_the_rest(plan.to_be_pruned))
    after_the_waves()
    if given.members:
        # Add our kinds to the ApplySet's parent again: another run may have removed them meanwhile.
        given.members.announce(history.targets())
    if context.options.wait_ready:
        _wait(context, history)
    if given.prune and plan.leftovers:
        history.add(restarts.check_before_prune(plan.to_be_pruned))
        # Prune after the wait: the old pods need the old objects until the new pods are ready.
        if may_prune(context, history):
            found = _still_left_over(given.prune, plan.leftovers, history)
            history.add(prune_leftovers(context, history, found))
            given.prune.narrow_the_set(history.targets(), found, history.of(Removal))
    # Report unfinished restarts only now, because the prune may remove the last old pods.
    history.add(restarts.finish())
    restarts.remove_notes()


def _apply_waves(plan: RunPlan, history: History, applier: Applier, restarts: Restarts) -> bool:
    """Applies each wave once the previous one is ready. Returns False if a failure skipped any."""
    history.add(applier.apply(plan.waves[min(plan.waves)]))
    for previous, number in pairwise(plan.waves):
        history.add(restarts.roll_due())
        if not history.failed():
            _wait(plan.context, history, before_a_wave=True)
        if history.failed():
            text = f"wave {number} is not applied, as wave {previous} has failed"
            plan.context.listener.warn(text)
            return False
        history.add(applier.apply(plan.waves[number], read_again=True))
    return True


def _wait(context: Context, history: History, *, before_a_wave: bool = False) -> None:
    from kubectl_safeapply.wait.until_ready import wait_until_ready

    history.add(wait_until_ready(context, history, before_a_wave=before_a_wave))


def may_prune(context: Context, history: History) -> bool:
    if failed := history.failed():
        context.listener.warn("nothing is pruned, because of the errors")
    return not failed


def _still_left_over(prune: Prune, first: Leftovers | ObjectError, history: History) -> Leftovers:
    """Lists the objects to prune again, as other writers may have added dependents meanwhile.

    `first` is the list from before this run's first write, or the error that prevented that list.
    """
    if isinstance(first, Leftovers):
        return prune.look_again(first, history.targets())
    # The first list failed, so try again: this run may have granted us the right to list. But not
    # if the run has waited for readiness, as another run may have applied new objects meanwhile.
    if history.of(Waited):
        raise ObjectError(f"{first}; if this run has granted that right, run the command again")
    return prune.read(history.targets())


def _freed_secrets(
    session: Session, history: History, written: Mapping[ObjectRef, Object]
) -> list[Address]:
    """Returns the Secrets that lose their last user in this run, and that `diff --base` can't see.

    These are not in the base, and the user may not list them. An earlier prune may have spared such
    a Secret because it was in use. The real run would then delete it.
    """
    base = session.stand_ins
    if not base.unlistable:
        return []
    former = [each.before or {} for each in history.of(Applied)]
    former += (each.candidate.state for each in history.of(Removal) if each.is_deleted)
    freed = {ref for obj in former for ref in uses_of(obj) if ref.group_kind == SECRET}
    freed -= {*base.objects, *written, *(ref for obj in written.values() for ref in uses_of(obj))}
    return [data_address(ref) for ref in sorted(freed) if ref[:3] in base.unlistable]


def prune_leftovers(
    context: Context, history: History, found: Leftovers | ObjectError
) -> Iterator[Event]:
    if isinstance(found, ObjectError):
        raise found
    yield from map(Unseen, found.unseen)
    unconfirmed = [each.unconfirmed for each in history.of(Waited) if each.unconfirmed]
    written = {target.ref: target.desired for target in history.targets()}
    written |= {each.target.ref: each.after for each in history.of(Applied)}
    yield from found.delete(written, was_named_by(unconfirmed))
    yield from map(Unseen, _freed_secrets(context.session, history, written))
