"""Judges whether built-in kinds are ready. Replicas are counted as in `kubectl rollout status`."""

from collections.abc import Callable

from kubectl_safeapply.cluster.api_error import ApiError
from kubectl_safeapply.kube.annotations import READY_WHEN
from kubectl_safeapply.kube.objects import annotations, condition, kind_of
from kubectl_safeapply.kube.paths import Object, as_map, get_at
from kubectl_safeapply.kube.workloads import REPLICA_COUNTS
from kubectl_safeapply.wait.verdict import READY, UNSEEN, Verdict, is_behind, observed_generation

# With either annotation, provisioning has begun, so the claim is not just waiting for a first pod.
_PROVISIONING_ANNOTATIONS = (
    "volume.kubernetes.io/selected-node",
    "volume.kubernetes.io/storage-provisioner",
)


def judge_workload(obj: Object) -> Verdict:
    if is_behind(obj, observed_generation(obj) or 0):
        return UNSEEN
    spec, status = as_map(obj.get("spec")), as_map(obj.get("status"))
    updated, available = (status.get(field, 0) for field in REPLICA_COUNTS[kind_of(obj)])
    wanted = status.get("desiredNumberScheduled", spec.get("replicas")) or 0
    present = status.get("replicas", 0)
    strategy = as_map(spec.get("updateStrategy"))
    is_manual = strategy.get("type") == "OnDelete"
    to_update = 0 if is_manual else wanted - (get_at(strategy, ("rollingUpdate", "partition")) or 0)
    if updated < to_update:
        why = f"{updated} of {to_update} replicas are updated"
    elif present > wanted:
        why = f"{present - wanted} of its old replicas are still there"
    elif available < wanted:
        why = f"{available} of {wanted} replicas are available"
    elif updated < wanted:
        cause = "its update strategy is OnDelete" if is_manual else "its partition holds them back"
        why = f"{wanted - updated} of its pods are not updated, as {cause}"
        return Verdict("ready", why)
    else:
        return READY
    return _judge_unfinished(obj, why, is_on_new_template=updated >= max(present, 1))


def _judge_unfinished(obj: Object, why: str, *, is_on_new_template: bool) -> Verdict:
    # A paused Deployment still scales, but it moves no pod to a new template.
    if get_at(obj, ("spec", "paused")) and not is_on_new_template:
        return Verdict("failed", "it is paused; `kubectl rollout resume` lets it go on")
    if (progress := condition(obj, "Progressing")).get("reason") == "ProgressDeadlineExceeded":
        return Verdict("failed", "its rollout has failed", progress)
    return Verdict("waiting", why, condition(obj, "ReplicaFailure"))


def judge_job(obj: Object, manifest: Object | None = None) -> Verdict:
    if (failed := condition(obj, "Failed")).get("status") == "True":
        return Verdict("failed", "it has failed", failed)
    if condition(obj, "Complete").get("status") == "True":
        return READY
    if get_at(obj, ("spec", "suspend")):
        if get_at(manifest, ("spec", "suspend")):
            return Verdict("failed", "it is suspended; set spec.suspend to false to let it run")
        return Verdict("waiting", "another writer, such as a queue, has suspended it")
    return Verdict("waiting", "it has not completed")


def judge_pod(obj: Object) -> Verdict:
    phase, ready = get_at(obj, ("status", "phase")), condition(obj, "Ready")
    if phase == "Succeeded":
        return READY
    if phase == "Failed":
        return Verdict("failed", "it has failed")
    if is_behind(obj, observed_generation(obj)):
        return UNSEEN
    if ready.get("status") == "True":
        return READY
    return Verdict("waiting", "its Ready condition is not True", ready)


def judge_load_balancer(obj: Object) -> Verdict:
    """A Service with no address is "unjudged", not "waiting", as some never get an address."""
    if get_at(obj, ("status", "loadBalancer", "ingress")):
        return READY
    demand = f"{READY_WHEN}: /status/loadBalancer/ingress=*"
    return Verdict("unjudged", f"it has no address yet; the annotation `{demand}` waits for one")


def judge_claim(obj: Object, read_class: Callable[[str], Object | None]) -> Verdict:
    phase, spec = get_at(obj, ("status", "phase")), as_map(obj.get("spec"))
    if phase == "Bound":
        return READY
    if phase == "Lost":
        return Verdict("failed", "it has lost its volume")
    pending, class_name = Verdict("waiting", "it is Pending"), spec.get("storageClassName")
    is_wanted_now = spec.get("volumeName") or annotations(obj).keys() & _PROVISIONING_ANNOTATIONS
    if is_wanted_now or not class_name:
        return pending
    try:
        storage_class = read_class(class_name)
    except ApiError as error:
        if error.code != 403:
            return pending
        return Verdict(
            "unjudged",
            "it is Pending, and you may not read its StorageClass, which says whether it waits "
            "for a pod",
        )
    if storage_class is None:
        return Verdict("waiting", f"it is Pending, and there is no StorageClass {class_name}")
    if storage_class.get("volumeBindingMode") == "WaitForFirstConsumer":
        return READY
    return pending
