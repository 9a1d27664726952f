"""Skipping Helm's hook Jobs that must run only at the install, such as one to seed a database."""

from collections.abc import Callable, Sequence

from kubectl_safeapply.cluster.api_error import ApiError
from kubectl_safeapply.cluster.listing import get_all
from kubectl_safeapply.cluster.session import Session
from kubectl_safeapply.kube.hooks import is_for_the_install_only, is_helms_hook
from kubectl_safeapply.kube.kinds import JOB, POD
from kubectl_safeapply.kube.objects import ObjectRef
from kubectl_safeapply.kube.resources import Address
from kubectl_safeapply.manifests.manifest import Manifest
from kubectl_safeapply.options import Context
from kubectl_safeapply.plan.kinds import Kinds
from kubectl_safeapply.plan.order import is_foundation
from kubectl_safeapply.plan.other_writers import was_applied
from kubectl_safeapply.plan.targets import Target
from kubectl_safeapply.results import folded


def skipping_install_jobs(
    context: Context, targets: list[Target], manifests: Sequence[Manifest]
) -> list[Target]:
    """Marks install-only Jobs and Pods as skipped, if the release may be installed already.

    A Job that an apply has created is not skipped, so that a rerun still waits for its outcome.
    """
    pods = (each for each in targets if each.ref.group_kind in (JOB, POD) and each.kind.resource)
    if not (jobs := [each for each in pods if is_for_the_install_only(each.body)]):
        return targets
    others = _addresses_of_the_release(context.session, manifests)
    live = get_all(context.session, [*(each.address for each in jobs), *others])
    present = next(filter(live.get, others), None)

    def checked(job: Target) -> Target:
        state = live[job.address]
        is_ours = isinstance(state, dict) and was_applied(state, context.options)
        if is_ours or not (witness := present or (job.address if state else None)):
            return job
        fact = "can't be read" if isinstance(live[witness], ApiError) else "is there already"
        why = f"it is only an install hook of Helm, and {witness.ref} {fact}"
        first = "delete it, and " if state else ""
        advice = f"to run it all the same, {first}apply it alone, without --prune"
        return job.changed(why_skipped=f"{why}; {advice}")

    return [checked(each) if each in jobs else each for each in targets]


def _addresses_of_the_release(session: Session, manifests: Sequence[Manifest]) -> list[Address]:
    """Returns the addresses of the input's objects whose existence shows an installed release.

    Namespaces, CRDs and hooks are left out, because they can outlive a release.
    """
    bodies = [each.body for each in manifests if each.body and not is_helms_hook(each.body)]
    kinds = Kinds(session, bodies)
    kinds.look_up(bodies)
    return [
        resource.address(ref.namespace or session.namespace, ref.name)
        for body in bodies
        if (resource := kinds.of(body).resource) and not is_foundation(ref := ObjectRef.of(body))
    ]


def warn_of_skipped(targets: Sequence[Target], warn: Callable[[str], None]) -> None:
    for name, why in folded((e.name, e.why_skipped) for e in targets if e.why_skipped):
        warn(f"{name}: is skipped, as {why}")
