"""Checks that can forbid `--force` to delete an object.

Each guard returns None to allow the delete, or else a reason to print after "but --force".
"""

from kubectl_safeapply.cluster.own_rights import depends_on
from kubectl_safeapply.deletion.gate import Case
from kubectl_safeapply.deletion.guards import (
    MARKS_AGAINST_PRUNE,
    has_changed,
    owns_what_stays,
    takes_its_claims,
)
from kubectl_safeapply.kube.kinds import DATA_KINDS, PROTECTED_KINDS, RBAC_GROUP
from kubectl_safeapply.kube.objects import ObjectRef, kind_of, metadata
from kubectl_safeapply.kube.paths import Object


def _is_never_recreated(obj: Object, _case: Case) -> str | None:
    ref = ObjectRef.of(obj)
    if ref.group_kind not in PROTECTED_KINDS:
        return None
    return f"never recreates a {ref.kind}, as what it holds would be lost; delete it yourself"


def _would_lose_its_claims(obj: Object, case: Case) -> str | None:
    if takes_its_claims(obj, case):
        return "would delete its claims with it; add --cascade=orphan to keep them"
    return None


def _may_linger(obj: Object, case: Case) -> str | None:
    is_held = metadata(obj).get("finalizers") or case.context.options.deletion.cascade == "orphan"
    if kind_of(obj) in DATA_KINDS and is_held:
        return (
            "does not recreate it while its finalizers or --cascade=orphan could hold up the "
            "delete until this run is over, as its readers would then be left without it"
        )
    return None


def _may_give_our_rights(obj: Object, case: Case) -> str | None:
    session, options, _ = case.context
    is_binding = ObjectRef.of(obj).group == RBAC_GROUP and "roleRef" in obj
    if is_binding and options.dry_run != "client" and depends_on(obj, session.client):
        return (
            "does not recreate a binding that may give you your own rights, as you could then "
            "neither replace nor restore it; give the new binding another name"
        )
    return None


def _would_lose_what_it_owns(obj: Object, case: Case) -> str | None:
    why = owns_what_stays(MARKS_AGAINST_PRUNE)(obj, case)
    return why and f"does not recreate it, as {why}"


# Unlike a prune, `--force` creates the object again. So these guards don't check whether the object
# has a `keep` annotation, has an owner, or is in use.
RECREATION = (
    *(has_changed, _is_never_recreated, _would_lose_its_claims, _may_linger),
    *(_would_lose_what_it_owns, _may_give_our_rights),
)
