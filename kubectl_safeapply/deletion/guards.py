"""The guards of `--prune` and `delete`. Each returns its reason to spare an object, or None."""

from collections.abc import Sequence

from kubectl_safeapply.cluster.api_error import ApiError
from kubectl_safeapply.cluster.own_rights import grants_its_own_deletion
from kubectl_safeapply.deletion.gate import Case, Guard, reason_to_spare
from kubectl_safeapply.deletion.in_use import (
    is_in_reserve,
    is_needed,
    is_still_used,
    is_superseded,
    source_may_need_it,
)
from kubectl_safeapply.kube.annotations import KEEP, PART_OF, asks_to_be_kept, mark_to_keep
from kubectl_safeapply.kube.kinds import (
    CLAIM,
    CRD,
    DATA_KINDS,
    DATA_SECTIONS,
    NAMESPACE,
    POD,
    PROTECTED_KINDS,
    RBAC_GROUP,
    STATEFUL_SET,
)
from kubectl_safeapply.kube.objects import ObjectRef, kind_of, labels, metadata, uid_of, version_of
from kubectl_safeapply.kube.paths import Object, get_at, without
from kubectl_safeapply.kube.selectors import parse_selector
from kubectl_safeapply.kube.workloads import WORKLOADS, Owner, controller_of, owner_references
from kubectl_safeapply.merge.comparison import same
from kubectl_safeapply.merge.json_patch import content
from kubectl_safeapply.merge.ownership import raw_entries
from kubectl_safeapply.options import is_unknown
from kubectl_safeapply.plan.other_writers import was_applied
from kubectl_safeapply.secrecy.record.format import read_record, record_text


def is_another_object(obj: Object, case: Case) -> str | None:
    return None if uid_of(obj) == uid_of(case.chosen) else "another object has taken its name"


def has_changed(obj: Object, case: Case) -> str | None:
    if kind_of(obj) in DATA_KINDS:
        # Secrets and ConfigMaps have no status, so any new resourceVersion counts as a change, even
        # with equal content. Another run may have touched the object in `Backup.release`, and
        # deleted the backup that our `--force` relies on.
        is_same = version_of(obj) == version_of(case.chosen)
    else:
        is_same = same(content(obj), content(case.chosen))
    return None if is_same else "another writer has just changed it"


def _has_left_the_scope(obj: Object, case: Case) -> str | None:
    if labels(obj).get(PART_OF) != labels(case.chosen).get(PART_OF):
        return "it has changed its ApplySet since it was listed"
    if not case.context.options.applyset and not parse_selector(case.context.options.selector)(obj):
        return "its labels no longer match the selector"
    return None


def _was_applied_again(obj: Object, case: Case) -> str | None:
    def traces(state: Object) -> list[object]:
        managers = (case.context.options.updater, case.context.options.applier)
        our_entries = [each for each in raw_entries(state) if each.get("manager") in managers]
        return [record_text(state), *our_entries]

    # An apply that changes only a value may leave no trace but a new resourceVersion: a stripped
    # record has no values, and the times in managedFields are whole seconds.
    old, new = (without(metadata(state), ["resourceVersion"]) for state in (case.chosen, obj))
    has_traceless_write = old == new and version_of(obj) != version_of(case.chosen)
    holds_data = kind_of(obj) in DATA_KINDS
    if traces(obj) != traces(case.chosen) or (holds_data and has_traceless_write):
        return "another run has applied it since it was listed"
    return None


def _was_not_applied(obj: Object, case: Case) -> str | None:
    is_ours = was_applied(obj, case.context.options)
    return None if is_ours else "it was not applied, or under another --field-manager"


def _is_marked_to_keep(argo_action: str) -> Guard:
    """Returns a guard that obeys our `keep` annotation, and those of Helm, Flux and Argo CD."""
    # `argo_action` picks the Argo CD sync option to obey: `Prune=false` or `Delete=false`.

    def guard(obj: Object, case: Case) -> str | None:
        # Check the rules file too: a `keep` rule added after the last apply isn't on the object.
        is_kept = asks_to_be_kept(case.context.options.knowledge.annotated(obj))
        mark = KEEP if is_kept else mark_to_keep(obj, [argo_action])
        return mark and f"it is marked {mark}"

    return guard


def _has_an_owner(obj: Object, _case: Case) -> str | None:
    """Returns a reason if the object has a controller, or an owner that was not in its manifest."""
    # An undeclared owner counts because many operators own objects without setting `controller`.
    declared = owner_references(read_record(obj) or {})
    for owner in owner_references(obj):
        if owner.get("controller") or owner not in declared:
            return f"it is owned by {Owner.of(obj, owner).ref}, and goes when that does"
    return None


def owns_what_stays(marks: Sequence[Guard]) -> Guard:
    """Returns a guard that spares an owner whose delete would cascade to an object that must stay.

    An object must stay if it is in the input, is in use, or is of a kind in `PROTECTED_KINDS`. It
    must also stay if one of `marks`, the guards for `keep` and similar annotations, spares it.
    """

    def why_it_stays(owned: Object, case: Case) -> str | None:
        ref, controller = ObjectRef.of(owned), controller_of(owned)
        if ref in case.in_input:
            return "it is in the input"
        # A claim that a pod controls is an ephemeral volume, and is meant to go with the pod.
        is_ephemeral = controller and controller.ref.group_kind == POD
        by_kind = () if is_ephemeral else (_is_of_a_protected_kind,)
        spared = reason_to_spare(owned, (*marks, *by_kind, is_needed), case)
        return spared.why if spared else None

    def guard(obj: Object, case: Case) -> str | None:
        if case.context.options.deletion.cascade == "orphan":
            return None
        for owned in case.ties.owned_by(obj):
            if why := why_it_stays(owned, case):
                return (
                    f"it owns {ObjectRef.of(owned)}, which would go with it ({why}); "
                    "--cascade=orphan keeps that"
                )
        return None

    return guard


def _is_of_a_protected_kind(obj: Object, case: Case) -> str | None:
    kind = kind_of(obj)
    if kind in PROTECTED_KINDS and kind not in case.unlocked:
        return "what it holds would go with it; name its kind in --prune-allowlist"
    return None


def takes_its_claims(obj: Object, case: Case) -> str | None:
    """Returns a reason if a StatefulSet's PVCs would go with it, unless the user allowed that."""
    ref, (session, options, _) = ObjectRef.of(obj), case.context
    is_asked_for = CLAIM in case.unlocked or options.deletion.cascade == "orphan"
    if ref.group_kind != STATEFUL_SET or is_asked_for:
        return None
    try:
        if "spec" not in obj:  # the object was listed with only its metadata
            obj = session.client.get(WORKLOADS[STATEFUL_SET].resource.address_of(obj)) or obj
    except ApiError as error:
        if not is_unknown(error, options):
            raise
    if get_at(obj, ("spec", "persistentVolumeClaimRetentionPolicy", "whenDeleted")) == "Delete":
        return "its claims would go with it; name their kind in --prune-allowlist"
    return None


def _holds_what_stays(obj: Object, case: Case) -> str | None:
    """Spares a Namespace or CRD whose delete would also delete an input or spared object."""
    ref = ObjectRef.of(obj)
    if ref.group_kind not in (NAMESPACE, CRD):
        return None
    discovery = case.context.session.discovery
    defined = discovery.find_by_name(ref.name) if ref.group_kind == CRD else None

    def goes_with_it(other: ObjectRef) -> bool:
        if ref.group_kind == NAMESPACE:
            return other.namespace == ref.name
        return defined is not None and other.group_kind == defined.group_kind

    if any(map(goes_with_it, case.in_input)):
        return f"the input still has objects {'of its kind' if defined else 'in it'}"
    return next((f"{each} would go with it" for each in case.spared if goes_with_it(each)), None)


def _gives_our_rights(obj: Object, case: Case) -> str | None:
    session, options, _ = case.context
    can_ask = options.dry_run != "client"  # a client dry run may send only GETs
    if (
        can_ask
        and ObjectRef.of(obj).group == RBAC_GROUP
        and grants_its_own_deletion(obj, session.client)
    ):
        return "it gives you your own rights; use `kubectl delete` if you mean to give those up"
    return None


def _parent_has_another_use(obj: Object, _case: Case) -> str | None:
    if kind_of(obj) in DATA_KINDS and any(map(obj.get, DATA_SECTIONS)):
        return "it holds data of its own"
    return "it is a member of an ApplySet itself" if PART_OF in labels(obj) else None


MARKS_AGAINST_PRUNE = (_is_marked_to_keep("Prune"),)
MARKS_AGAINST_TEARDOWN = (_is_marked_to_keep("Delete"),)
_STILL_OURS = (is_another_object, _has_left_the_scope, _was_applied_again, _was_not_applied)


def _guards_with(marks: Sequence[Guard]) -> tuple[Guard, ...]:
    return (
        *(*_STILL_OURS, *marks, _has_an_owner, _is_of_a_protected_kind),
        *(takes_its_claims, _holds_what_stays, owns_what_stays(marks), _gives_our_rights),
        *(is_in_reserve, is_still_used, source_may_need_it, is_superseded),
    )


PRUNE = _guards_with(MARKS_AGAINST_PRUNE)
TEARDOWN = _guards_with(MARKS_AGAINST_TEARDOWN)
PARENT = (
    *(has_changed, *MARKS_AGAINST_TEARDOWN),
    *(_parent_has_another_use, owns_what_stays(MARKS_AGAINST_TEARDOWN)),
)
