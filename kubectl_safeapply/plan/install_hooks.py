"""Helm's Jobs that are to run at the install alone, such as one that seeds a database."""

from collections.abc import Callable, Sequence

from kubectl_safeapply.cluster.api_error import ApiError
from kubectl_safeapply.cluster.listing import get_all
from kubectl_safeapply.kube.hooks import is_for_the_install_only, is_helms_hook
from kubectl_safeapply.kube.kinds import JOB, POD
from kubectl_safeapply.options import Context
from kubectl_safeapply.plan.lost_values import was_applied
from kubectl_safeapply.plan.order import is_foundation
from kubectl_safeapply.plan.targets import Target
from kubectl_safeapply.results import folded


def skipping_install_jobs(context: Context, targets: list[Target]) -> list[Target]:
    """The targets, with those Jobs skipped if any object of the release exists, or may exist.

    A Job that an apply has created stays a target, so that a rerun still waits for its outcome.
    """
    applied = [each for each in targets if not each.why_skipped and each.kind.resource]
    jobs = [
        e for e in applied if e.ref.group_kind in (JOB, POD) and is_for_the_install_only(e.body)
    ]
    if not jobs:
        return targets
    # Namespaces, CRDs and hooks can be there before an install, and after an uninstall.
    others = [e for e in applied if not (is_foundation(e.ref) or is_helms_hook(e.body))]
    live = get_all(context.session, (each.address for each in (*jobs, *others)))
    present = next((each for each in others if live[each.address]), None)

    def checked(job: Target) -> Target:
        state = live[job.address]
        if isinstance(state, dict) and was_applied(state, context.options):
            return job
        if not (witness := present or (job if state else None)):
            return job
        fact = (
            "can't be read" if isinstance(live[witness.address], ApiError) else "is there already"
        )
        return job.skipped(f"it is only an install hook of Helm, and {witness.name} {fact}")

    return [checked(each) if each in jobs else each for each in targets]


def warn_of_skipped(targets: Sequence[Target], warn: Callable[[str], None]) -> None:
    for name, why in folded((e.name, e.why_skipped) for e in targets if e.why_skipped):
        warn(f"{name}: is skipped, as {why}")
