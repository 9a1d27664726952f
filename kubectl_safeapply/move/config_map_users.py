"""The live readers of a ConfigMap, which decide whether and when a key may leave it."""

from collections.abc import Collection

from kubectl_safeapply.cluster.api_error import ApiError
from kubectl_safeapply.cluster.observing import polls
from kubectl_safeapply.cluster.users import Users
from kubectl_safeapply.kube.kinds import JOB, POD
from kubectl_safeapply.kube.objects import ObjectRef, is_being_deleted
from kubectl_safeapply.kube.references import reads_key
from kubectl_safeapply.kube.workloads import WORKLOADS, controller_of, workload_of
from kubectl_safeapply.move.secrets import secret_of
from kubectl_safeapply.options import Context


def reader_outside(
    users: Users, in_input: Collection[ObjectRef], data: ObjectRef, key: str
) -> str | None:
    """The reason to leave a key where it is, if something outside the input may read it."""
    try:
        readers = [obj for obj in users.of(data, WORKLOADS) if reads_key(obj, data, key)]
    except ApiError as error:
        return f"its other readers can't be listed: {error}"
    for obj in readers:
        # One that a workload controls is judged through that workload.
        is_controlled = (owner := controller_of(obj)) and owner.ref.group_kind in WORKLOADS
        if not is_controlled and ObjectRef.of(obj) not in in_input:
            return f"{ObjectRef.of(obj)} reads it, and is not in the input"
    return None


def why_still_read(context: Context, ref: ObjectRef, keys: Collection[str]) -> str | None:
    """Waits for old pods that are terminating, as their files would vanish under them."""
    for _ in polls(context.options.timeout):
        try:
            # A CronJob's earlier Job may have yet to start its pod.
            pods = Users(context.session).of(ref, [JOB, POD])
        except ApiError as error:
            return f"pods and Jobs can't be listed: {error}"
        old = [
            pod
            for pod in pods
            for key in keys
            if reads_key(pod, ref, key) and not reads_key(pod, secret_of(ref), key)
        ]
        if not old or not all(map(is_being_deleted, old)):
            break
    return f"old pods of {min(map(workload_of, old))} still read it" if old else None
