"""The immutable fields of built-in kinds."""

from kubectl_safeapply.kube import kinds
from kubectl_safeapply.kube.objects import kind_of
from kubectl_safeapply.kube.paths import Object, Path, as_list, as_map, get_at
from kubectl_safeapply.merge.comparison import same
from kubectl_safeapply.merge.normal_forms import parse_quantity


def _in_spec(*fields: str) -> list[Path]:
    return [("spec", field) for field in fields]


_IMMUTABLE: dict[tuple[str, str], list[Path]] = {
    kinds.SECRET: [("type",)],
    **{("apps", kind): _in_spec("selector") for kind in ("Deployment", "DaemonSet", "ReplicaSet")},
    kinds.STATEFUL_SET: _in_spec(
        "selector", "serviceName", "podManagementPolicy", "volumeClaimTemplates"
    ),
    kinds.JOB: _in_spec(
        *("selector", "completionMode", "podFailurePolicy", "successPolicy"),
        *("backoffLimitPerIndex", "managedBy"),
    ),
    kinds.VOLUME: _in_spec("volumeMode"),
    kinds.CLAIM: _in_spec("accessModes", "selector", "volumeMode", "dataSource"),
    kinds.CRD: [("spec", "scope"), ("spec", "names", "kind")],
    **{(kinds.RBAC_GROUP, kind): [("roleRef",)] for kind in ("RoleBinding", "ClusterRoleBinding")},
    ("storage.k8s.io", "StorageClass"): [
        (field,) for field in ("provisioner", "parameters", "reclaimPolicy", "volumeBindingMode")
    ],
    ("scheduling.k8s.io", "PriorityClass"): [("value",), ("preemptionPolicy",)],
    ("networking.k8s.io", "IngressClass"): _in_spec("controller"),
    ("node.k8s.io", "RuntimeClass"): [("handler",)],
}
_IMMUTABLE_ONCE_SET: dict[tuple[str, str], list[Path]] = {
    kinds.CLAIM: _in_spec("storageClassName", "volumeName"),
    kinds.SERVICE: _in_spec("clusterIP"),
    kinds.VOLUME: _in_spec("nodeAffinity"),
}
# Any other field of a PersistentVolume's spec counts as its volume source, which is immutable.
_NOT_VOLUME_SOURCE = {
    *("accessModes", "capacity", "claimRef", "mountOptions", "nodeAffinity"),
    *("persistentVolumeReclaimPolicy", "storageClassName", "volumeAttributesClassName"),
}
_QUOTA = ("", "ResourceQuota")
_STORAGE: Path = ("spec", "resources", "requests", "storage")
# The kinds whose defaults and immutable fields we know, so that their updates can be predicted.
PREDICTED_KINDS = {
    *_IMMUTABLE,
    *_IMMUTABLE_ONCE_SET,
    *(kinds.ACCOUNT, kinds.CONFIG_MAP, kinds.CRON_JOB, kinds.NAMESPACE, kinds.POD, _QUOTA),
    *((kinds.RBAC_GROUP, kind) for kind in ("Role", "ClusterRole")),
    *(("networking.k8s.io", kind) for kind in ("Ingress", "NetworkPolicy")),
    *((kinds.ADMISSION_GROUP, f"{way}WebhookConfiguration") for way in ("Mutating", "Validating")),
    ("", "LimitRange"),
    ("autoscaling", "HorizontalPodAutoscaler"),
    ("policy", "PodDisruptionBudget"),
}
_IF_MARKED_IMMUTABLE: list[Path] = [("data",), ("binaryData",), ("immutable",)]


def changed_immutable_field(live: Object, after: Object) -> Path | None:
    """Returns the path of an immutable field that differs between the objects, or None.

    `after` must have the server's defaults. A Pod's spec and a Job's template are not checked.
    """
    kind = kind_of(live)
    paths = [*_IMMUTABLE.get(kind, ())]
    if get_at(after, ("spec", "type")) != "ExternalName":
        once_set = _IMMUTABLE_ONCE_SET.get(kind, ())
        paths += [path for path in once_set if get_at(live, path) is not None]
    if kind in kinds.DATA_KINDS and live.get("immutable"):
        paths += _IF_MARKED_IMMUTABLE
    old, new = as_map(live.get("spec")), as_map(after.get("spec"))
    paths += _in_spec(*_conditionally_immutable(kind, old, new))
    if kind == kinds.CLAIM and _cannot_be_resized(live, after):
        return _STORAGE
    return next((path for path in paths if not same(get_at(live, path), get_at(after, path))), None)


def _conditionally_immutable(kind: tuple[str, str], old: Object, new: Object) -> list[str]:
    if kind == kinds.JOB:
        in_tandem = new.get("completions") == new.get("parallelism")
        return [] if old.get("completionMode") == "Indexed" and in_tandem else ["completions"]
    if kind == kinds.SERVICE and old.get("type") == new.get("type") == "LoadBalancer":
        return ["loadBalancerClass"]
    if kind == _QUOTA and set(as_list(old.get("scopes"))) != set(as_list(new.get("scopes"))):
        return ["scopes"]
    return sorted((old | new).keys() - _NOT_VOLUME_SOURCE) if kind == kinds.VOLUME else []


def _cannot_be_resized(live: Object, after: Object) -> bool:
    """Whether a PVC is resized while unbound, or is shrunk to `status.capacity` or less."""
    old, new = (parse_quantity(get_at(obj, _STORAGE)) for obj in (live, after))
    if old is None or new is None or old == new:
        return False
    capacity = parse_quantity(get_at(live, ("status", "capacity", "storage"))) or old
    return get_at(live, ("status", "phase")) != "Bound" or (new < old and new <= capacity)
