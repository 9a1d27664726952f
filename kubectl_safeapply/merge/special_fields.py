"""Fields of built-in kinds that the cluster treats specially, in ways that no schema describes."""

from kubectl_safeapply.kube import kinds
from kubectl_safeapply.kube.objects import kind_of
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

# `serviceAccount` is the deprecated name. The server fills either field in from the other.
ACCOUNT_FIELDS = ("serviceAccountName", "serviceAccount")

_CLUSTER_ROLE = (kinds.RBAC_GROUP, "ClusterRole")
_CA_BUNDLES: dict[tuple[str, str], Path] = {
    kinds.CRD: ("spec", "conversion", "webhook", "clientConfig", "caBundle"),
    ("apiregistration.k8s.io", "APIService"): ("spec", "caBundle"),
}
_EMPTY_CA_BUNDLES = ("", "Cg==")  # `Cg==` is "\n", a filler for old servers that required a value

# Spec fields that the cluster fills in and that can't be cleared, with the values that mean unset.
_FILLED_IN_ONCE: dict[tuple[str, str], dict[str, tuple[str | None, ...]]] = {
    kinds.CLAIM: {"storageClassName": (None,), "volumeName": (None, "")},
    kinds.VOLUME: {"claimRef": (None,)},
    kinds.POD: {"nodeName": (None, ""), "priority": (None,), "priorityClassName": (None, "")},
    kinds.JOB: {"selector": (None,)},
}

_TOLERATIONS: Path = ("spec", "tolerations")
_SECONDS_TOLERATED_BY_DEFAULT = 300


def as_declared(obj: Object, manifest: Object | None = None) -> Object:
    """Returns a manifest as it should be applied to an existing object.

    Sets both service account fields, and omits what a controller fills in, such as an empty
    `caBundle`. If `obj` is the last-applied record, pass the current manifest as `manifest`.
    """
    return without_fields_of_controllers(_with_both_account_fields(obj), manifest or obj)


def _with_both_account_fields(obj: Object) -> Object:
    """Sets both service account fields, or the server would refill a removed one from the other."""
    path = pod_spec_path(obj)
    pod = as_map(get_at(obj, path)) if path else {}
    named = [pod[field] for field in ACCOUNT_FIELDS if field in pod]
    # Don't copy `default` to the other field. If the manifest later drops that line, both fields
    # would be removed, which restarts the pods although their account stays the same.
    if not path or named in ([], ["default"]):
        return obj
    account = next(filter(None, named), named[0])
    return replace_at(obj, {path: pod | dict.fromkeys(ACCOUNT_FIELDS, account)})


def without_fields_of_controllers(obj: Object, manifest: Object) -> Object:
    """Returns `obj` without placeholders that a controller fills, such as an empty `caBundle`."""
    kind = kind_of(obj)
    if kind == _CLUSTER_ROLE and manifest.get("aggregationRule"):
        return without(obj, ["rules"])
    for field, unset in _FILLED_IN_ONCE.get(kind, {}).items():
        if get_at(obj, ("spec", field)) in unset:
            obj = without_path(obj, ("spec", field))
    for name, path in _ca_bundles(obj).items():
        in_manifest = _ca_bundles(manifest).get(name)
        wanted = in_manifest and get_at(manifest, in_manifest)
        if get_at(obj, path) in _EMPTY_CA_BUNDLES or wanted in _EMPTY_CA_BUNDLES:
            obj = without_path(obj, path)
    return obj


def _ca_bundles(obj: Object) -> dict[str, Path]:
    """Returns each `caBundle`'s path, keyed by webhook name, or by "" for a CRD or APIService."""
    kind = kind_of(obj)
    if kind[0] != kinds.ADMISSION_GROUP:
        return {"": _CA_BUNDLES[kind]} if kind in _CA_BUNDLES else {}
    return {
        str(as_map(hook).get("name")): ("webhooks", index, "clientConfig", "caBundle")
        for index, hook in enumerate(as_list(obj.get("webhooks")))
    }


def with_added_tolerations(wanted: Object, live: Object, last: Object) -> Object:
    """Returns a Pod's manifest plus the tolerations that admission added, which must stay.

    `last` is the last-applied manifest. Other kinds are returned unchanged.
    """
    ours, recorded, present = (as_list(get_at(obj, _TOLERATIONS)) for obj in (wanted, last, live))
    if get_at(wanted, _TOLERATIONS) is None or kind_of(wanted) != kinds.POD:
        return wanted
    in_manifest, in_record = (list(map(_toleration_key, each)) for each in (ours, recorded))
    added = [
        each
        for each in present
        if _toleration_key(each) not in in_manifest
        and (_toleration_key(each) not in in_record or _is_default_toleration(each))
    ]
    return replace_at(wanted, {_TOLERATIONS: ours + added})


def _toleration_key(toleration: Json) -> list[Json]:
    return [as_map(toleration).get(field) or "" for field in ("key", "operator", "value", "effect")]


def _is_default_toleration(toleration: Object) -> bool:
    is_about_node = toleration.get("key", "").startswith("node.kubernetes.io/")
    return is_about_node and toleration.get("tolerationSeconds") == _SECONDS_TOLERATED_BY_DEFAULT


def stays_headless(last: Object, desired: Object, live: Object) -> bool:
    """Whether a Service's manifest drops `clusterIP: None`. The server keeps that value anyway."""
    was, wanted, present = (get_at(obj, ("spec", "clusterIP")) for obj in (last, desired, live))
    is_service = kind_of(live) == kinds.SERVICE
    has_address = get_at(desired, ("spec", "type")) != "ExternalName"
    return is_service and has_address and was == present == "None" and not wanted
