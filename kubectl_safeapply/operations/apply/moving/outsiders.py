"""What the cluster holds beside the input, and may read a ConfigMap that is to lose a key."""

from kubectl_safeapply.cluster.api_error import ApiError
from kubectl_safeapply.cluster.session import Session
from kubectl_safeapply.objects import Object, ObjectRef, controller_of, has_ended
from kubectl_safeapply.operations.apply.pod_data import reads_key
from kubectl_safeapply.parallel import in_parallel

_WORKLOADS = {
    "v1": ["Pod", "ReplicationController"],
    "apps/v1": ["Deployment", "StatefulSet", "DaemonSet", "ReplicaSet"],
    "batch/v1": ["Job", "CronJob"],
}
_KINDS = {(version, kind) for version, kinds in _WORKLOADS.items() for kind in kinds}


class Outsiders:
    """It lists a namespace only when a key is about to move for the first time."""

    def __init__(self, session: Session, in_input: set[ObjectRef]) -> None:
        self._session = session
        self._in_input = in_input
        self._by_namespace: dict[str, list[Object] | ApiError] = {}

    def reader_of(self, config_map: ObjectRef, key: str) -> str | None:
        """The reason to leave the key where it is, if there is one."""
        if config_map.namespace not in self._by_namespace:
            self._by_namespace[config_map.namespace] = self._list(config_map.namespace)
        workloads = self._by_namespace[config_map.namespace]
        if isinstance(workloads, ApiError):
            return f"its other readers can't be listed: {workloads}"
        readers = (ObjectRef.of(obj) for obj in workloads if reads_key(obj, config_map, key))
        return next((f"{ref} reads it, and is not in the input" for ref in readers), None)

    def _list(self, namespace: str) -> list[Object] | ApiError:
        client, discovery = self._session.client.without_warnings(), self._session.discovery
        served = [each for kind in sorted(_KINDS) if (each := discovery.find(*kind))]
        try:
            found = in_parallel(
                lambda resource: list(filter(self._is_outside, client.list(resource, namespace))),
                served,
                self._session.workers,
            )
        except ApiError as error:
            return error
        return [obj for listed in found for obj in listed]

    def _is_outside(self, obj: Object) -> bool:
        """One that a workload controls is judged through that workload."""
        owner = controller_of(obj) or {}
        is_controlled = (owner.get("apiVersion"), owner.get("kind")) in _KINDS
        return not (is_controlled or has_ended(obj) or ObjectRef.of(obj) in self._in_input)
