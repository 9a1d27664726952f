"""Rolling one workload, as `kubectl rollout restart` does."""

from kubectl_safeapply.cluster.api_error import ApiError
from kubectl_safeapply.cluster.client import Client, WriteOptions
from kubectl_safeapply.cluster.resources import Address
from kubectl_safeapply.objects import Object, annotations, as_map, get_at

TEMPLATE = ("spec", "template")
_RESTARTED_AT = "kubectl.kubernetes.io/restartedAt"


def restarted_at(workload: Object | None) -> str | None:
    return annotations(as_map(get_at(workload, TEMPLATE))).get(_RESTARTED_AT)


def roll(client: Client, address: Address, stamp: str) -> Object:
    """Returns the workload's new state. The stamp is a time, which tells nothing of the data."""
    patch = {"spec": {"template": {"metadata": {"annotations": {_RESTARTED_AT: stamp}}}}}
    try:
        return client.patch(address, patch, WriteOptions("kubectl-rollout")).object
    except ApiError as error:
        live = client.get(address) if error.may_have_acted else None
        if live is None or restarted_at(live) != stamp:
            raise
        return live


def what_keeps_old_pods(workload: Object) -> str | None:
    """Why a new template replaces no pods, or not all, and what the user can do about it."""
    spec = as_map(workload.get("spec"))
    strategy = as_map(spec.get("updateStrategy"))
    if spec.get("paused"):
        return "it is paused; run `kubectl rollout resume`, and it restarts"
    if strategy.get("type") == "OnDelete":
        return "its update strategy is OnDelete; delete its pods to restart them"
    if partition := get_at(strategy, ("rollingUpdate", "partition")):
        return f"its partition holds back the pods below {partition}; lower it to restart them"
    return None
