"""Fields of built-in kinds that the server or a controller treats in a way that no schema tells."""

from kubectl_safeapply.kube import kinds
from kubectl_safeapply.kube.objects import ObjectRef
from kubectl_safeapply.kube.paths import (
    Json,
    Object,
    Path,
    as_list,
    as_map,
    get_at,
    replace_at,
    without,
    without_path,
)
from kubectl_safeapply.kube.workloads import pod_spec_path

# The second is the first one's old name. The server fills either in from the other.
ACCOUNT_FIELDS = ("serviceAccountName", "serviceAccount")

_CLUSTER_ROLE = (kinds.RBAC_GROUP, "ClusterRole")
_CA_BUNDLES: dict[tuple[str, str], Path] = {
    kinds.CRD: ("spec", "conversion", "webhook", "clientConfig", "caBundle"),
    ("apiregistration.k8s.io", "APIService"): ("spec", "caBundle"),
}
_NO_AUTHORITY = ("", "Cg==")  # the last is a line break, which older servers needed

# The cluster fills these in, and then won't let them go. Each is listed with what means "unset".
_FILLED_IN_ONCE: dict[tuple[str, str], dict[str, tuple[str | None, ...]]] = {
    kinds.CLAIM: {"storageClassName": (None,), "volumeName": (None, "")},
    kinds.VOLUME: {"claimRef": (None,)},
    kinds.POD: {"nodeName": (None, ""), "priority": (None,), "priorityClassName": (None, "")},
    kinds.JOB: {"selector": (None,)},
}

_TOLERATIONS: Path = ("spec", "tolerations")
_SECONDS_TOLERATED_BY_DEFAULT = 300


def as_declared(obj: Object, manifest: Object | None = None) -> Object:
    """What a manifest really asks of an existing object, or what a record before it did."""
    return without_fields_of_controllers(_with_both_account_fields(obj), manifest or obj)


def _with_both_account_fields(obj: Object) -> Object:
    """Sets both service account fields, so that one does not undo a change of the other."""
    path = pod_spec_path(obj)
    pod = as_map(get_at(obj, path)) if path else {}
    named = [pod[field] for field in ACCOUNT_FIELDS if field in pod]
    # To drop `default` changes no account, and must roll no pods.
    if not path or named in ([], ["default"]):
        return obj
    account = next(filter(None, named), named[0])
    return replace_at(obj, {path: pod | dict.fromkeys(ACCOUNT_FIELDS, account)})


def without_fields_of_controllers(obj: Object, manifest: Object) -> Object:
    """Leaves out the fields that only hold a controller's place, such as an empty `caBundle`."""
    kind = ObjectRef.of(obj).group_kind
    if kind == _CLUSTER_ROLE and manifest.get("aggregationRule"):
        return without(obj, ["rules"])
    for field, unset in _FILLED_IN_ONCE.get(kind, {}).items():
        if get_at(obj, ("spec", field)) in unset:
            obj = without_path(obj, ("spec", field))
    wanted = {name: get_at(manifest, path) for name, path in _ca_bundles(manifest).items()}
    for name, path in _ca_bundles(obj).items():
        if get_at(obj, path) in _NO_AUTHORITY or wanted.get(name) in _NO_AUTHORITY:
            obj = without_path(obj, path)
    return obj


def _ca_bundles(obj: Object) -> dict[str, Path]:
    """The path of each webhook's `caBundle`, by the webhook's name."""
    kind = ObjectRef.of(obj).group_kind
    if kind[0] != kinds.ADMISSION_GROUP:
        return {"": _CA_BUNDLES[kind]} if kind in _CA_BUNDLES else {}
    return {
        str(as_map(hook).get("name")): ("webhooks", index, "clientConfig", "caBundle")
        for index, hook in enumerate(as_list(obj.get("webhooks")))
    }


def with_added_tolerations(wanted: Object, live: Object, last: Object) -> Object:
    """The Pod with the tolerations that admission has added, which can't be taken away."""
    ours, recorded, present = (as_list(get_at(obj, _TOLERATIONS)) for obj in (wanted, last, live))
    if get_at(wanted, _TOLERATIONS) is None or ObjectRef.of(wanted).group_kind != kinds.POD:
        return wanted
    named, dropped = (list(map(_tolerated, each)) for each in (ours, recorded))
    added = [
        each
        for each in present
        if _tolerated(each) not in named and (_tolerated(each) not in dropped or _is_default(each))
    ]
    return replace_at(wanted, {_TOLERATIONS: ours + added})


def _tolerated(toleration: Json) -> list[Json]:
    return [as_map(toleration).get(field) or "" for field in ("key", "operator", "value", "effect")]


def _is_default(toleration: Object) -> bool:
    is_about_node = toleration.get("key", "").startswith("node.kubernetes.io/")
    return is_about_node and toleration.get("tolerationSeconds") == _SECONDS_TOLERATED_BY_DEFAULT


def stays_headless(last: Object, desired: Object, live: Object) -> bool:
    """Whether a Service stays headless, as the server keeps a `clusterIP` that is left out."""
    was, wanted, present = (get_at(obj, ("spec", "clusterIP")) for obj in (last, desired, live))
    is_service = ObjectRef.of(live).group_kind == kinds.SERVICE
    has_address = get_at(desired, ("spec", "type")) != "ExternalName"
    return is_service and has_address and was == present == "None" and not wanted
