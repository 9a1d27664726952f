"""Finds the pod that keeps a workload from being ready. The workload's status has only counts."""

import contextlib
import re

from kubectl_safeapply.cluster.api_error import ApiError
from kubectl_safeapply.cluster.client import Client
from kubectl_safeapply.cluster.users import Users
from kubectl_safeapply.errors import InputError
from kubectl_safeapply.kube.kinds import POD
from kubectl_safeapply.kube.objects import ObjectRef, condition, is_being_deleted, kind_of, metadata
from kubectl_safeapply.kube.paths import Object, as_map, get_at
from kubectl_safeapply.kube.references import data_read_by
from kubectl_safeapply.kube.resources import data_address
from kubectl_safeapply.kube.workloads import container_statuses
from kubectl_safeapply.wait.verdict import as_reason

_STARTING = ("ContainerCreating", "PodInitializing")
# The kubelet's messages for a missing Secret, ConfigMap or key hold only names, so we print them.
_MISSING_DATA = re.compile(
    r'(?:secret|configmap) "[a-z0-9.-]+" not found'
    r"|couldn't find key [\w.-]+ in (?:Secret|ConfigMap) [a-z0-9./-]+"
)


def trouble_with_pods(obj: Object, users: Users, client: Client) -> str:
    """Says what is wrong with a Pod, or a workload's or Job's pods. Returns "" if unknown."""
    is_pod = kind_of(obj) == POD
    try:
        pods = [obj] if is_pod else users.pods_of(ObjectRef.of(obj))
    except ApiError as error:
        return "you may not list its pods to see why" if error.code == 403 else ""
    pods = [pod for pod in pods if is_pod or not is_being_deleted(pod)]
    # Look at the newest pods first, because this rollout may be replacing the older pods.
    pods.sort(key=lambda pod: metadata(pod).get("creationTimestamp", ""), reverse=True)
    troubled = [(pod, why) for pod in pods if (why := trouble_in_status(pod))]
    starting = [pod for pod in pods if get_at(pod, ("status", "phase")) == "Pending"]
    if not troubled and starting and (why := _missing_data(starting[0], client)):
        troubled = [(starting[0], why)]
    if not troubled:
        return ""
    pod, why = troubled[0]
    others = sum(other == why for _, other in troubled) - 1
    return why if is_pod else f"{ObjectRef.of(pod)}{f' and {others} more' if others else ''}: {why}"


def trouble_in_status(pod: Object) -> str:
    status = as_map(pod.get("status"))
    if (scheduled := condition(pod, "PodScheduled")).get("status") == "False":
        return as_reason(scheduled.get("reason")) or "it is not scheduled"
    for container in container_statuses(pod):
        waiting, ended = (
            as_map(get_at(container, ("state", name))) for name in ("waiting", "terminated")
        )
        if (reason := as_reason(waiting.get("reason"))) and reason not in _STARTING:
            missing = _MISSING_DATA.fullmatch(str(waiting.get("message")))
            detail = f" ({missing[0]})" if missing else ""
            return f"container {container['name']} is in {reason}{detail}"
        if code := ended.get("exitCode"):
            detail = f" ({reason})" if (reason := as_reason(ended.get("reason"))) else ""
            return f"container {container['name']} ended with code {code}{detail}"
    if status.get("phase") == "Running" and condition(pod, "Ready").get("status") == "False":
        return "it runs, but is not Ready"
    return as_reason(status.get("reason"))


def _missing_data(pod: Object, client: Client) -> str:
    """Names a missing Secret or ConfigMap that the pod needs, or returns "" if there is none."""
    # Ask the server, because a pod's status does not say that a volume's source is missing.
    reads = data_read_by(pod)
    for ref in dict.fromkeys(read.ref for read in reads if not read.is_optional):
        with contextlib.suppress(ApiError, InputError):  # InputError if the name is invalid
            if not client.get(data_address(ref), metadata_only=True):
                return f"it needs {ref}, which does not exist"
    return ""
