"""Telling the objects that a cluster makes for itself from those that people apply."""

from kubectl_safeapply.merge.ownership import read_entries
from kubectl_safeapply.objects import Object, ObjectRef, as_map, controller_of

_KINDS_OF_STATE = frozenset(
    {
        ("", "Event"),
        ("", "Node"),
        ("coordination.k8s.io", "Lease"),
    }
)
_CONTROL_PLANE = ("kube-apiserver", "kube-controller-manager", "api-priority-and-fairness-")


def is_made_by_cluster(obj: Object) -> bool:
    """Whether the cluster made an object that has no record of its own."""
    ref = ObjectRef.of(obj)
    entries = read_entries(obj)
    if any(entry.is_apply and entry.manager.startswith("kubectl") for entry in entries):
        return False
    if controller_of(obj):
        return True
    if any(entry.is_apply and not entry.manager.startswith(_CONTROL_PLANE) for entry in entries):
        return False
    # Neither of these has a field that a manager could own.
    is_default_account = ref.group_kind == ("", "ServiceAccount") and ref.name == "default"
    is_local_api = ref.kind == "APIService" and not as_map(obj.get("spec")).get("service")
    is_the_control_planes = bool(entries) and all(
        entry.manager.startswith(_CONTROL_PLANE) for entry in entries
    )
    return (
        ref.group_kind in _KINDS_OF_STATE
        or is_default_account
        or is_local_api
        or is_the_control_planes
    )
