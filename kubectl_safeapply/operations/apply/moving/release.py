"""The last step of a first move: keys leave their ConfigMaps once no pod reads them there."""

from collections.abc import Callable, Collection, Sequence

from kubectl_safeapply.cluster.api_error import ApiError
from kubectl_safeapply.cluster.resources import JOBS
from kubectl_safeapply.cluster.waiting import polls
from kubectl_safeapply.objects import ObjectRef, has_ended, is_being_deleted
from kubectl_safeapply.operations.apply.context import Context
from kubectl_safeapply.operations.apply.moving.mover import Postponed
from kubectl_safeapply.operations.apply.moving.secrets import secret_of
from kubectl_safeapply.operations.apply.pod_data import reads_key
from kubectl_safeapply.operations.apply.restarts.rolling import WORKLOADS
from kubectl_safeapply.operations.apply.running_pods import running_pods, workload_of
from kubectl_safeapply.operations.plan.targets import Target


def release_keys(
    context: Context,
    postponed: Sequence[Postponed],
    wait_for: Callable[[Collection[ObjectRef]], None],
    apply: Callable[[Sequence[Target]], None],
) -> None:
    if not context.ledger.has_errors:
        wait_for({ref for each in postponed for ref in each.readers if ref.group_kind in WORKLOADS})
    has_failed = context.ledger.has_errors
    for each in postponed:
        why = "of the errors" if has_failed else _why_still_read(context, each)
        if why:
            text = f"keeps {', '.join(each.keys)} because {why}; run the command again to finish"
            if context.options.move_to_secrets == "strict" and not has_failed:
                context.ledger.update(each.final.address, text)
            else:
                context.listener.warn(each.final.message(text))
        else:
            apply([each.final])


def _why_still_read(context: Context, postponed: Postponed) -> str | None:
    """Waits for old pods that are terminating, as their files would vanish under them."""
    ref, client = postponed.final.ref, context.session.client
    for _ in polls(context.options.timeout):
        try:
            # A CronJob's earlier Job may have yet to start its pod.
            jobs = [job for job in client.list(JOBS, ref.namespace) if not has_ended(job)]
            pods = running_pods(client, ref.namespace) + jobs
        except ApiError as error:
            return f"pods and Jobs can't be listed: {error}"
        old = [
            pod
            for pod in pods
            for key in postponed.keys
            if reads_key(pod, ref, key) and not reads_key(pod, secret_of(ref), key)
        ]
        if not old or not all(map(is_being_deleted, old)):
            break
    return f"old pods of {min(map(workload_of, old))} still read it" if old else None
