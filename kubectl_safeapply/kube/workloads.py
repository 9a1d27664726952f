"""The kinds that run pods, and how to find a pod's containers, start time and workload."""

from typing import NamedTuple

from kubectl_safeapply.kube.kinds import (
    CRON_JOB,
    DAEMON_SET,
    DEPLOYMENT,
    JOB,
    POD,
    REPLICA_SET,
    STATEFUL_SET,
)
from kubectl_safeapply.kube.objects import ObjectRef, condition, kind_of, labels, metadata
from kubectl_safeapply.kube.paths import Object, Path, as_list, as_map, get_at
from kubectl_safeapply.kube.resources import Resource


class WorkloadKind(NamedTuple):
    resource: Resource
    pod_spec: Path
    # The fields of its status that count the updated and the available replicas.
    replica_counts: tuple[str, str] | None = None
    can_restart: bool = False  # whether `kubectl rollout restart` replaces its pods
    is_made_from_template: bool = False  # whether another workload's controller creates this kind


def _v1(group_kind: tuple[str, str]) -> Resource:
    group, kind = group_kind
    return Resource(group, "v1", kind, f"{kind.lower()}s", namespaced=True)


TEMPLATE = ("spec", "template")
_IN_TEMPLATE: Path = (*TEMPLATE, "spec")
_ROLLING, _NOT_ROLLING = ("updatedReplicas", "availableReplicas"), ("replicas", "availableReplicas")
_PER_NODE = ("updatedNumberScheduled", "numberAvailable")
WORKLOADS = {
    each.resource.group_kind: each
    for each in (
        WorkloadKind(_v1(DEPLOYMENT), _IN_TEMPLATE, _ROLLING, can_restart=True),
        WorkloadKind(_v1(STATEFUL_SET), _IN_TEMPLATE, _ROLLING, can_restart=True),
        WorkloadKind(_v1(DAEMON_SET), _IN_TEMPLATE, _PER_NODE, can_restart=True),
        WorkloadKind(_v1(REPLICA_SET), _IN_TEMPLATE, _NOT_ROLLING, is_made_from_template=True),
        WorkloadKind(_v1(("", "ReplicationController")), _IN_TEMPLATE, _NOT_ROLLING),
        WorkloadKind(_v1(CRON_JOB), ("spec", "jobTemplate", *_IN_TEMPLATE)),
        WorkloadKind(_v1(JOB), _IN_TEMPLATE, is_made_from_template=True),
        WorkloadKind(_v1(POD), ("spec",), is_made_from_template=True),
    )
}
RESTARTABLE = tuple(kind for kind, each in WORKLOADS.items() if each.can_restart)
REPLICA_COUNTS = {kind: row.replica_counts for kind, row in WORKLOADS.items() if row.replica_counts}
CONTAINERS = ("initContainers", "containers")
_STARTED = ("running", "terminated")


def pod_spec_path(obj: Object) -> Path | None:
    kind = kind_of(obj)
    if kind in WORKLOADS:
        return WORKLOADS[kind].pod_spec
    return ("template", "spec") if kind == ("", "PodTemplate") else None


def containers_in(obj: Object) -> dict[Path, Object]:
    """Returns the containers and init containers of a Pod or a workload, keyed by path."""
    if not (root := pod_spec_path(obj)):
        return {}
    return {
        (*root, field, index): as_map(container)
        for field in CONTAINERS
        for index, container in enumerate(as_list(get_at(obj, (*root, field))))
    }


def has_ended(obj: Object) -> bool:
    """Whether the object is a Pod or a Job that has succeeded or failed."""
    if kind_of(obj) == JOB:
        return any(condition(obj, name).get("status") == "True" for name in ("Complete", "Failed"))
    return obj.get("kind") == "Pod" and get_at(obj, ("status", "phase")) in ("Succeeded", "Failed")


class Owner(NamedTuple):
    ref: ObjectRef  # has the dependent's namespace, even if the owner is cluster-scoped
    uid: str | None

    @classmethod
    def of(cls, dependent: Object, reference: Object) -> "Owner":
        kind, namespace = kind_of(reference), ObjectRef.of(dependent).namespace
        return cls(ObjectRef(*kind, namespace, str(reference.get("name"))), reference.get("uid"))


def owner_references(obj: Object) -> list[Object]:
    return list(map(as_map, as_list(metadata(obj).get("ownerReferences"))))


def controller_of(obj: Object) -> Owner | None:
    references = owner_references(obj)
    return next((Owner.of(obj, each) for each in references if each.get("controller")), None)


def container_statuses(pod: Object) -> list[Object]:
    fields = ("initContainerStatuses", "containerStatuses")
    return [each for field in fields for each in as_list(get_at(pod, ("status", field)))]


def started_at(pod: Object) -> str | None:
    """Returns when a pod's first container started, or None if no container has started.

    If the status doesn't show that time, as after a restart, returns the pod's creation time.
    """
    status, containers = as_map(pod.get("status")), container_statuses(pod)
    created = str(metadata(pod).get("creationTimestamp"))
    if any(each.get("restartCount") for each in containers):
        return created
    states = (as_map(get_at(each, ("state", name))) for each in containers for name in _STARTED)
    times = [state["startedAt"] for state in states if state.get("startedAt")]
    return min(times, default=created if status.get("phase") != "Pending" else None)


def workload_of(pod: Object) -> ObjectRef:
    """Returns the pod's Deployment, or else its controller, or else the pod itself."""
    if not (owner := controller_of(pod)):
        return ObjectRef.of(pod)
    # A Deployment names its ReplicaSets `<deployment>-<pod-template-hash>`.
    name = owner.ref.name.removesuffix(f"-{labels(pod).get('pod-template-hash')}")
    if name == owner.ref.name:
        return owner.ref
    return ObjectRef(*DEPLOYMENT, owner.ref.namespace, name)


def is_pod_of(pod: Object, workload: ObjectRef) -> bool:
    owner = controller_of(pod)
    return owner is not None and workload in (owner.ref, workload_of(pod))


def what_keeps_old_pods(workload: Object) -> str | None:
    """Returns a reason and advice if a template change would leave old pods running."""
    spec = as_map(workload.get("spec"))
    strategy = as_map(spec.get("updateStrategy"))
    if spec.get("paused"):
        return "it is paused; run `kubectl rollout resume`, and it restarts"
    if strategy.get("type") == "OnDelete":
        return "its update strategy is OnDelete; delete its pods to restart them"
    if partition := get_at(strategy, ("rollingUpdate", "partition")):
        return f"its partition holds back the pods below {partition}; lower it to restart them"
    return None
