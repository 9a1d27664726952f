"""What selected objects own, such as a Deployment's ReplicaSets and their pods."""

from collections.abc import Collection, Iterable

from kubectl_safeapply.kube.kinds import (
    CRON_JOB,
    DAEMON_SET,
    DATA_KINDS,
    DEPLOYMENT,
    JOB,
    POD,
    REPLICA_SET,
    REVISION,
    STATEFUL_SET,
    is_built_in,
)
from kubectl_safeapply.kube.objects import uid_of
from kubectl_safeapply.kube.paths import Object
from kubectl_safeapply.kube.resources import Resource
from kubectl_safeapply.kube.workloads import WORKLOADS, owner_references

# What each workload may own, besides pods, Secrets and ConfigMaps.
_OWNED_KINDS = {
    DEPLOYMENT: (REPLICA_SET,),
    STATEFUL_SET: (REVISION,),
    DAEMON_SET: (REVISION,),
    CRON_JOB: (JOB,),
}


def may_own(owner: Resource, other: Resource) -> bool:
    """Whether an `owner` may own an `other`. A custom resource may own any kind in its scope."""
    if not is_built_in(owner.group):
        return other.namespaced or not owner.namespaced
    kinds = (*_OWNED_KINDS.get(owner.group_kind, ()), POD, *DATA_KINDS)
    return owner.group_kind in WORKLOADS and other.group_kind in kinds


def owned_among(objects: Iterable[Object], owners: Collection[str | None]) -> set[str | None]:
    """The uids of the `objects` that are owned, directly or indirectly, by a uid in `owners`."""
    children: dict[str | None, list[str | None]] = {}
    for obj in objects:
        for reference in owner_references(obj):
            children.setdefault(str(reference.get("uid")), []).append(uid_of(obj))
    found, pending = set[str | None](), list(owners)
    while pending:
        new = children.pop(pending.pop(), [])
        found.update(new)
        pending += new
    return found.difference(owners)
