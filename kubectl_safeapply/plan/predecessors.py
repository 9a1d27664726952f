"""Finds the Secret or ConfigMap that a generated one replaces, its *predecessor*.

kustomize renames a generated object whenever its data changes, so the new one has no live object.
Its values are compared with its predecessor's instead, which a prune will delete.
"""

from kubectl_safeapply.cluster.listing import LiveObjects, get_all
from kubectl_safeapply.cluster.session import Session
from kubectl_safeapply.kube.moved import ref_before_hash
from kubectl_safeapply.kube.paths import as_map
from kubectl_safeapply.kube.references import uses_of
from kubectl_safeapply.plan.targets import Target


def with_predecessors(session: Session, targets: list[Target], live: LiveObjects) -> list[Target]:
    """Gives each new generated object the predecessor that the input's live workloads use."""
    absent = {address.ref for address, obj in live.items() if obj is None}
    new = {key: e for e in targets if e.ref in absent and (key := ref_before_hash(e.ref))}
    used = {ref for obj in live.values() for ref in uses_of(as_map(obj))} if new else set()
    successors = {
        new[key].address._replace(name=ref.name): new[key]
        for ref in sorted(used - absent)
        if (key := ref_before_hash(ref)) and key in new
    }
    old = {successors[at]: obj for at, obj in get_all(session, successors).items()}
    return [e.with_predecessor(obj) if (obj := as_map(old.get(e))) else e for e in targets]
