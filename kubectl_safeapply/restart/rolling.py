"""Rolling one workload, as `kubectl rollout restart` does."""

from datetime import datetime, timezone

from kubectl_safeapply.cluster.api_error import ApiError
from kubectl_safeapply.cluster.client import Client, WriteOptions
from kubectl_safeapply.kube.objects import annotations, uid_of
from kubectl_safeapply.kube.paths import Object, as_map, get_at
from kubectl_safeapply.kube.resources import Address
from kubectl_safeapply.kube.workloads import TEMPLATE

_RESTARTED_AT = "kubectl.kubernetes.io/restartedAt"


def _restarted_at(workload: Object | None) -> str | None:
    return annotations(as_map(get_at(workload, TEMPLATE))).get(_RESTARTED_AT)


def is_stamped_since(pod: Object, stamp: str) -> bool:
    """Whether the `restartedAt` annotation of a pod or template is at or after `stamp`.

    A `restartedAt` in the future comes from a wrong clock, and counts only if it equals `stamp`.
    """
    texts = (stamp, annotations(pod).get(_RESTARTED_AT) or "")
    try:
        since, restarted = (datetime.fromisoformat(text.replace("Z", "+00:00")) for text in texts)
        return since == restarted or since < restarted <= datetime.now(timezone.utc)
    except (ValueError, TypeError):
        return False


def has_lost_its_restart(ours: Object, live: Object) -> bool:
    """Whether a rollback has undone our restart. `ours` is the workload as this run left it."""
    stamp = _restarted_at(ours)
    if not stamp or stamp == _restarted_at(live):
        return False
    return not is_stamped_since(as_map(get_at(live, TEMPLATE)), stamp)


def replaces_all_pods(before: Object | None, after: Object, cascade: str) -> bool:
    """Whether the apply from `before` to `after` replaces every pod, so no restart is needed."""
    if before is None:
        return True
    if uid_of(before) != uid_of(after) and cascade != "orphan":
        return True
    # A new template replaces all pods, except during a rollout. There the apply may return to the
    # template of the old pods, which then keep running.
    return get_at(before, TEMPLATE) != get_at(after, TEMPLATE) and not is_in_mid_rollout(before)


def is_in_mid_rollout(workload: Object) -> bool:
    status = as_map(workload.get("status"))
    present = status.get("currentNumberScheduled") or status.get("replicas", 0)
    updated = status.get("updatedNumberScheduled") or status.get("updatedReplicas", 0)
    return bool(updated < present)


def roll(client: Client, address: Address, stamp: str) -> Object:
    """Restarts a workload by setting `restartedAt` to `stamp`, and returns its new state."""
    patch = {"spec": {"template": {"metadata": {"annotations": {_RESTARTED_AT: stamp}}}}}
    try:
        return client.patch(address, patch, WriteOptions("kubectl-rollout")).object
    except ApiError as error:
        live = client.get(address) if error.may_have_acted else None
        if live is None or _restarted_at(live) != stamp:
            raise
        return live
