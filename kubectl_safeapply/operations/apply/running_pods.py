"""The pods that run in a namespace. They are the evidence of which data is still in use."""

from kubectl_safeapply.cluster.client import Client
from kubectl_safeapply.cluster.resources import PODS
from kubectl_safeapply.objects import (
    DEPLOYMENT,
    Object,
    ObjectRef,
    as_list,
    get_at,
    is_being_deleted,
    labels,
    metadata,
)


def running_pods(client: Client, namespace: str) -> list[Object]:
    """Also those that have yet to start, but none that has ended or is terminating."""
    return [
        pod
        for pod in client.list(PODS, namespace)
        if get_at(pod, ("status", "phase")) not in ("Succeeded", "Failed")
        and not is_being_deleted(pod)
    ]


def workload_of(pod: Object) -> ObjectRef:
    """The object that people manage: the pod's Deployment, its controller, or else the pod."""
    ref = ObjectRef.of(pod)
    for owner in as_list(metadata(pod).get("ownerReferences")):
        if owner.get("controller"):
            # A Deployment gives each of its ReplicaSets its own name and this hash.
            name = owner["name"].removesuffix(f"-{labels(pod).get('pod-template-hash')}")
            kind = ObjectRef.of(owner).group_kind if name == owner["name"] else DEPLOYMENT
            return ObjectRef(*kind, ref.namespace, name)
    return ref
