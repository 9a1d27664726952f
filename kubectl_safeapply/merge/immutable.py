"""The fields of built-in kinds that the server does not let change."""

from kubectl_safeapply.merge.comparison import same
from kubectl_safeapply.objects import (
    CLAIM,
    CONFIG_MAP,
    CRD,
    JOB,
    RBAC_GROUP,
    SECRET,
    STATEFUL_SET,
    Object,
    ObjectRef,
    Path,
    get_at,
)


def _in_spec(*fields: str) -> list[Path]:
    return [("spec", field) for field in fields]


_ALWAYS: dict[tuple[str, str], list[Path]] = {
    SECRET: [("type",)],
    **{("apps", kind): _in_spec("selector") for kind in ("Deployment", "DaemonSet", "ReplicaSet")},
    STATEFUL_SET: _in_spec(
        "selector", "serviceName", "podManagementPolicy", "volumeClaimTemplates"
    ),
    JOB: _in_spec("selector", "completionMode", "podFailurePolicy", "successPolicy"),
    CLAIM: _in_spec("accessModes", "selector", "volumeMode", "dataSource"),
    CRD: [("spec", "scope"), ("spec", "names", "kind")],
    **{(RBAC_GROUP, kind): [("roleRef",)] for kind in ("RoleBinding", "ClusterRoleBinding")},
    ("storage.k8s.io", "StorageClass"): [
        (field,) for field in ("provisioner", "parameters", "reclaimPolicy", "volumeBindingMode")
    ],
    ("scheduling.k8s.io", "PriorityClass"): [("value",), ("preemptionPolicy",)],
    ("networking.k8s.io", "IngressClass"): _in_spec("controller"),
    ("node.k8s.io", "RuntimeClass"): [("handler",)],
}
_ONCE_SET: dict[tuple[str, str], list[Path]] = {
    CLAIM: _in_spec("storageClassName", "volumeName"),
    ("", "Service"): _in_spec("clusterIP"),
}
_IF_MARKED_IMMUTABLE: list[Path] = [("data",), ("binaryData",), ("immutable",)]


def changed_immutable_field(live: Object, after: Object) -> Path | None:
    """`after` has the server's defaults. The pod of a Job or a Pod is not judged here."""
    kind = ObjectRef.of(live).group_kind
    paths = [*_ALWAYS.get(kind, ())]
    if get_at(after, ("spec", "type")) != "ExternalName":
        paths += [path for path in _ONCE_SET.get(kind, ()) if get_at(live, path) is not None]
    if kind in (SECRET, CONFIG_MAP) and live.get("immutable"):
        paths += _IF_MARKED_IMMUTABLE
    if kind == JOB and get_at(live, ("spec", "completionMode")) != "Indexed":
        paths += _in_spec("completions")
    return next((path for path in paths if not same(get_at(live, path), get_at(after, path))), None)
