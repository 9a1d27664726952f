"""What `--force` and `--prune` never delete unasked, as more would go than the object itself."""

from collections.abc import Collection, Iterable

from kubectl_safeapply.cluster.resources import Address, Resource
from kubectl_safeapply.cluster.session import Session
from kubectl_safeapply.objects import (
    CLAIM,
    CONFIG_MAP,
    CRD,
    NAMESPACE,
    SECRET,
    STATEFUL_SET,
    Object,
    ObjectRef,
    get_at,
    metadata,
)
from kubectl_safeapply.operations.options import Deletion

_PROTECTED_KINDS = frozenset({NAMESPACE, CRD, ("", "PersistentVolume"), CLAIM})
# These hold other writers' values, which exist nowhere else.
DATA_KINDS = (SECRET, CONFIG_MAP)


def may_be_recreated(ref: ObjectRef) -> bool:
    return ref.group_kind not in _PROTECTED_KINDS


def reason_not_to_recreate(live: Object, deletion: Deletion) -> str | None:
    ref = ObjectRef.of(live)
    if not may_be_recreated(ref):
        return f"never recreates a {ref.kind}, as what it holds would be lost; delete it yourself"
    if _takes_its_claims(live, deletion):
        return "would delete its claims with it; add --cascade=orphan to keep them"
    may_linger = metadata(live).get("finalizers") or deletion.cascade == "orphan"
    if ref.group_kind in DATA_KINDS and may_linger:
        return (
            "does not recreate it while its finalizers or --cascade=orphan could hold up the "
            "delete until this run is over, as its data would then be lost"
        )
    return None


def reason_not_to_prune(
    address: Address,
    session: Session,
    deletion: Deletion,
    *,
    allowed: Iterable[Resource],
    spared: Collection[ObjectRef],
    in_input: Collection[ObjectRef],
) -> str | None:
    ref, locked = address.ref, _PROTECTED_KINDS - {resource.group_kind for resource in allowed}
    if ref.group_kind in locked:
        return "what it holds would go with it; name its kind in --prune-allowlist"
    may_own_claims = ref.group_kind == STATEFUL_SET and CLAIM in locked
    if may_own_claims and _takes_its_claims(session.client.get(address) or {}, deletion):
        return "its claims would go with it; name their kind in --prune-allowlist"
    if ref.group_kind == NAMESPACE and any(each.namespace == ref.name for each in in_input):
        return "the input still has objects in it"
    defined = session.discovery.find_by_name(ref.name) if ref.group_kind == CRD else None
    if defined and any(each.group_kind == defined.group_kind for each in in_input):
        return "the input still has objects of its kind"
    for each in spared:
        is_in_it = ref.group_kind == NAMESPACE and each.namespace == ref.name
        if is_in_it or (defined and each.group_kind == defined.group_kind):
            return f"{each} would go with it"
    return None


def _takes_its_claims(obj: Object, deletion: Deletion) -> bool:
    policy = get_at(obj, ("spec", "persistentVolumeClaimRetentionPolicy", "whenDeleted"))
    return policy == "Delete" and deletion.cascade != "orphan"
