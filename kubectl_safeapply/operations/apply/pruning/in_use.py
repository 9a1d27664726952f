"""After a wait, a prune looks for itself whether a Secret or ConfigMap is still in use.

The wait may have been wrong: no rule knows every operator's status. For a Secret that
`--move-to-secrets` made it looks with no wait too, as a literal would have stayed with its pods.
"""

from collections.abc import Iterator

from kubectl_safeapply.cluster.api_error import ApiError
from kubectl_safeapply.cluster.client import Client
from kubectl_safeapply.objects import (
    DATA_KINDS,
    MOVED_FROM,
    SECRET,
    Object,
    ObjectRef,
    annotations,
    as_list,
    get_at,
    is_being_deleted,
    scalars,
    without,
)
from kubectl_safeapply.operations.apply.guards import Case
from kubectl_safeapply.operations.apply.ledger import Ledger
from kubectl_safeapply.operations.apply.pod_data import data_read_by
from kubectl_safeapply.operations.apply.running_pods import running_pods, workload_of


class DataInUse:
    def __init__(self, client: Client, ledger: Ledger, *, has_waited: bool) -> None:
        self._has_waited = has_waited
        self._client = client
        # No schema says which fields of a custom resource name data, so any may.
        self._named_by = {
            str(value).rpartition("/")[2]: ObjectRef.of(obj)
            for obj in ledger.unconfirmed
            for _, value in scalars(without(obj, ["apiVersion", "kind", "metadata", "status"]))
        }
        # The pods of what was just pruned will end, though the garbage collector has yet to say so.
        self._going = ledger.leaving
        # By namespace: the workloads that read each piece of data, or why that is unknown.
        self._readers: dict[str, dict[ObjectRef, set[ObjectRef]] | ApiError] = {}

    def guard(self, obj: Object, _case: Case) -> str | None:
        ref = ObjectRef.of(obj)
        if ref.group_kind not in DATA_KINDS or not (
            self._has_waited or MOVED_FROM in annotations(obj)
        ):
            return None
        readers = self._readers_in(ref.namespace)
        if isinstance(readers, ApiError):
            return f"a pod may still read it, and pods can't be listed: {readers}"
        if staying := readers.get(ref, set()) - self._going:
            return f"{min(staying)} is still running with it"
        if resource := self._named_by.get(ref.name):
            return (
                f"{resource} named it, and its status does not tell that it has seen the change; "
                "make sure of that before the next run, which prunes it"
            )
        return None

    def _readers_in(self, namespace: str) -> dict[ObjectRef, set[ObjectRef]] | ApiError:
        if namespace not in self._readers:
            readers: dict[ObjectRef, set[ObjectRef]] = {}
            try:
                for pod in running_pods(self._client, namespace):
                    for ref in () if is_being_deleted(pod) else _needed_by(pod):
                        readers.setdefault(ref, set()).add(workload_of(pod))
                self._readers[namespace] = readers
            except ApiError as error:
                self._readers[namespace] = error
        return self._readers[namespace]


def _needed_by(pod: Object) -> Iterator[ObjectRef]:
    yield from (read.ref for read in data_read_by(pod))
    # A container that restarts may pull its image again.
    for each in as_list(get_at(pod, ("spec", "imagePullSecrets"))):
        yield ObjectRef(*SECRET, ObjectRef.of(pod).namespace, each.get("name", ""))
