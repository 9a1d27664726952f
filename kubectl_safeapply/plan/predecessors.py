"""Finds the Secret or ConfigMap that a generated one replaces, its *predecessor*.

kustomize renames a generated object whenever its data changes, so the new one has no live object.
Its values are compared with its predecessor's instead, which a prune will delete.
"""

from kubectl_safeapply.cluster.listing import LiveObjects, get_all
from kubectl_safeapply.cluster.session import Session
from kubectl_safeapply.kube.annotations import RECORD
from kubectl_safeapply.kube.kinds import SECRET
from kubectl_safeapply.kube.moved import as_config_map, ref_before_hash
from kubectl_safeapply.kube.objects import ObjectRef, is_secret, name_before_hash, with_annotation
from kubectl_safeapply.kube.paths import Object, as_map
from kubectl_safeapply.kube.references import uses_of
from kubectl_safeapply.kube.resources import CONFIG_MAPS, SECRETS
from kubectl_safeapply.plan.targets import Target


def with_predecessors(session: Session, targets: list[Target], live: LiveObjects) -> list[Target]:
    """Gives each new generated object the predecessor that the input's live workloads use."""
    absent = {address.ref for address, obj in live.items() if obj is None}
    new = {key: each for each in targets if each.ref in absent and (key := _generator(each.ref))}
    used = {ref for obj in live.values() for ref in uses_of(as_map(obj))} if new else set()
    successors = {
        (SECRETS if ref.group_kind == SECRET else CONFIG_MAPS).address(*ref[2:]): new[key]
        for ref in sorted(used - absent)
        if (key := _generator(ref)) and key in new
    }
    found = {successors[at]: as_map(obj) for at, obj in get_all(session, successors).items()}
    return [_with_predecessor(each, found.get(each, {})) for each in targets]


def _generator(ref: ObjectRef) -> ObjectRef | None:
    """Returns a ref without its hash. A moved ConfigMap's Secret counts as that ConfigMap."""
    bare = ref_before_hash(ref)
    return bare and (bare if name_before_hash(ref.name) else bare._replace(kind="ConfigMap"))


def _with_predecessor(target: Target, old: Object) -> Target:
    if is_secret(old) and not is_secret(target.body):
        # A ConfigMap whose only credential has become empty is no longer moved.
        old = with_annotation(as_config_map(old), RECORD, None)
    return target.with_predecessor(old) if old.get("kind") == target.ref.kind else target
