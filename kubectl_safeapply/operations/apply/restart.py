"""`--restart-dependents`: rolling the workloads whose Secrets or ConfigMaps this run changed."""

from collections.abc import Iterator
from datetime import datetime, timezone

from kubectl_safeapply.cluster.api_error import ApiError
from kubectl_safeapply.cluster.client import Client, WriteOptions
from kubectl_safeapply.objects import (
    CONFIG_MAP,
    SECRET,
    Json,
    Object,
    ObjectRef,
    annotations,
    as_map,
    children,
    get_at,
)
from kubectl_safeapply.operations.plan.targets import Target

_WORKLOADS = frozenset(("apps", kind) for kind in ("Deployment", "StatefulSet", "DaemonSet"))
_TEMPLATE = ("spec", "template")
_RESTARTED_AT = "kubectl.kubernetes.io/restartedAt"
# The fields through which a pod reads data. A running pod has no use for a new pull secret.
_REFERENCES = {
    **dict.fromkeys(["secret", "secretRef", "secretKeyRef"], SECRET),
    **dict.fromkeys(["configMap", "configMapRef", "configMapKeyRef"], CONFIG_MAP),
}


class Restarts:
    def __init__(self) -> None:
        self._changed: set[ObjectRef] = set()
        self._uses: dict[Target, set[ObjectRef]] = {}

    def note(self, target: Target, before: Object | None, after: Object | None) -> None:
        ref, old, new = target.ref, before or {}, after or {}
        if ref.group_kind in (SECRET, CONFIG_MAP):
            if any(as_map(old.get(key)) != as_map(new.get(key)) for key in ("data", "binaryData")):
                self._changed.add(ref)
        elif ref.group_kind in _WORKLOADS and _has_same_pods(old, new):
            self._uses[target] = set(_references(get_at(new, _TEMPLATE), ref.namespace))

    def due(self) -> list[Target]:
        return [target for target, used in self._uses.items() if used & self._changed]

    def would_be_due(self, target: Target) -> bool:
        """For a workload whose own apply failed."""
        used = _references(get_at(target.desired, _TEMPLATE), target.ref.namespace)
        return target.ref.group_kind in _WORKLOADS and not self._changed.isdisjoint(used)

    def roll(self, client: Client, target: Target) -> None:
        """As `kubectl rollout restart` does. The time tells nothing of the data."""
        now = datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        patch = {"spec": {"template": {"metadata": {"annotations": {_RESTARTED_AT: now}}}}}
        try:
            client.patch(target.address, patch, WriteOptions("kubectl-rollout"))
        except ApiError as error:
            live = client.get(target.address) if error.may_have_acted else None
            if annotations(as_map(get_at(live, _TEMPLATE))).get(_RESTARTED_AT) != now:
                raise


def _has_same_pods(old: Object, new: Object) -> bool:
    """A workload that is new, or whose template changed, rolls without our help."""
    is_same_object = get_at(old, ("metadata", "uid")) == get_at(new, ("metadata", "uid"))
    return bool(is_same_object and get_at(old, _TEMPLATE) == get_at(new, _TEMPLATE))


def _references(node: Json, namespace: str) -> Iterator[ObjectRef]:
    for key, child in children(node):
        name = as_map(child).get("name") or as_map(child).get("secretName")
        if key in _REFERENCES and name:
            yield ObjectRef(*_REFERENCES[key], namespace, name)
        yield from _references(child, namespace)
