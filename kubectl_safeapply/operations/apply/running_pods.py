"""The pods that run in a namespace. They are the evidence of which data is still in use."""

from kubectl_safeapply.cluster.client import Client
from kubectl_safeapply.cluster.resources import PODS
from kubectl_safeapply.objects import (
    DEPLOYMENT,
    Object,
    ObjectRef,
    as_list,
    as_map,
    controller_of,
    get_at,
    has_ended,
    labels,
    metadata,
)

_STARTED = ("running", "terminated")


def running_pods(client: Client, namespace: str) -> list[Object]:
    """The pods that have not ended. Some may have yet to start, or be terminating."""
    return [pod for pod in client.list(PODS, namespace) if not has_ended(pod)]


def container_statuses(pod: Object) -> list[Object]:
    fields = ("initContainerStatuses", "containerStatuses")
    return [each for field in fields for each in as_list(get_at(pod, ("status", field)))]


def started_at(pod: Object) -> str | None:
    """When its first container started, or an earlier time. None if none has."""
    status, containers = as_map(pod.get("status")), container_statuses(pod)
    created = str(metadata(pod).get("creationTimestamp"))
    if any(each.get("restartCount") for each in containers):
        return created
    states = (as_map(get_at(each, ("state", name))) for each in containers for name in _STARTED)
    times = [state["startedAt"] for state in states if state.get("startedAt")]
    return min(times, default=created if status.get("phase") != "Pending" else None)


def workload_of(pod: Object) -> ObjectRef:
    """The object that people manage: the pod's Deployment, its controller, or else the pod."""
    ref = ObjectRef.of(pod)
    if not (owner := controller_of(pod)):
        return ref
    # A Deployment gives each of its ReplicaSets its own name and this hash.
    name = owner["name"].removesuffix(f"-{labels(pod).get('pod-template-hash')}")
    kind = ObjectRef.of(owner).group_kind if name == owner["name"] else DEPLOYMENT
    return ObjectRef(*kind, ref.namespace, name)
