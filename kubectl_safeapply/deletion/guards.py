"""Every reason not to delete an object, for `--prune`, `delete` and `--force`.

Each guard looks at one state of the object, and gives its reason or None. The lists at the end say
which guards each kind of deletion must pass. `gate` asks them.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from typing import NamedTuple

from kubectl_safeapply.cluster.api_error import ApiError
from kubectl_safeapply.cluster.users import Users
from kubectl_safeapply.kube.annotations import (
    ARGO_OPTIONS,
    KEEP,
    MARKS_TO_KEEP,
    MOVED_FROM,
    PART_OF,
    asks_to_be_kept,
)
from kubectl_safeapply.kube.kinds import (
    CLAIM,
    CRD,
    DATA_KINDS,
    DATA_SECTIONS,
    NAMESPACE,
    POD,
    PROTECTED_KINDS,
    STATEFUL_SET,
)
from kubectl_safeapply.kube.objects import (
    ObjectRef,
    annotations,
    holds_values,
    is_being_deleted,
    labels,
    metadata,
    uid_of,
    version_of,
)
from kubectl_safeapply.kube.paths import Object, as_list, get_at, scalars, without
from kubectl_safeapply.kube.selectors import parse_selector
from kubectl_safeapply.kube.workloads import Owner, workload_of
from kubectl_safeapply.merge.comparison import same
from kubectl_safeapply.merge.json_patch import content
from kubectl_safeapply.merge.ownership import raw_entries
from kubectl_safeapply.options import Context
from kubectl_safeapply.plan.lost_values import was_applied
from kubectl_safeapply.secrecy.record.format import read_record, record_text


@holds_values
class Case(NamedTuple):
    """What the guards know, beside the object's present state."""

    context: Context
    chosen: Object  # the state in which the object was chosen to be deleted
    unlocked: Collection[tuple[str, str]] = ()  # the kinds of --prune-allowlist
    in_input: Collection[ObjectRef] = ()
    spared: Collection[ObjectRef] = ()  # so far in this run
    deleted: Collection[ObjectRef] = ()  # likewise
    dependents: Mapping[str | None, ObjectRef] = {}  # those that must stay, by their owners' uids


Guard = Callable[[Object, Case], str | None]


def _is_another_object(obj: Object, case: Case) -> str | None:
    return None if uid_of(obj) == uid_of(case.chosen) else "another object has taken its name"


def has_changed(obj: Object, case: Case) -> str | None:
    if ObjectRef.of(obj).group_kind in DATA_KINDS:
        # These have no status, and even a change that was undone may have ended their backup.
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
        return [
            record_text(state),
            *(e for e in raw_entries(state) if e.get("manager") in managers),
        ]

    # A new value alone leaves a stripped record as it is, and managedFields has whole seconds.
    old, new = (without(metadata(state), ["resourceVersion"]) for state in (case.chosen, obj))
    has_traceless_write = old == new and version_of(obj) != version_of(case.chosen)
    holds_data = ObjectRef.of(obj).group_kind in DATA_KINDS
    if traces(obj) != traces(case.chosen) or (holds_data and has_traceless_write):
        return "another run has applied it since it was listed"
    return None


def _was_not_applied(obj: Object, case: Case) -> str | None:
    is_ours = was_applied(obj, case.context.options)
    return None if is_ours else "it was not applied, or under another --field-manager"


def _is_marked_to_be_kept(obj: Object, case: Case) -> str | None:
    # A rule also protects an object that has left the input, and so can't be annotated by an apply.
    if asks_to_be_kept(case.context.options.knowledge.annotated(obj)):
        return f"it is marked {KEEP}"
    for name, word in MARKS_TO_KEEP.items():
        if word in (
            str(marks.get(name)).strip().lower() for marks in (annotations(obj), labels(obj))
        ):
            return f"it is marked {name}: {word}"
    return None


def _has_argo_option(action: str) -> Guard:
    def guard(obj: Object, _case: Case) -> str | None:
        listed = "".join(str(annotations(obj).get(ARGO_OPTIONS, "")).lower().split()).split(",")
        for option in (f"{action}=false", f"{action}=confirm"):
            if option.lower() in listed:
                return f"it is marked {ARGO_OPTIONS}: {option}"
        return None

    return guard


def _has_an_owner(obj: Object, _case: Case) -> str | None:
    """Spares an object with any owner that we did not declare, as many leave `controller` unset."""
    declared = as_list(metadata(read_record(obj) or {}).get("ownerReferences"))
    for owner in as_list(metadata(obj).get("ownerReferences")):
        if owner.get("controller") or owner not in declared:
            return f"it is owned by {Owner.of(obj, owner).ref}, and goes when that does"
    return None


def _owns_what_stays(obj: Object, case: Case) -> str | None:
    dependent = case.dependents.get(uid_of(obj))
    if dependent and case.context.options.deletion.cascade != "orphan":
        return f"it owns {dependent}, which would go with it; --cascade=orphan keeps that"
    return None


def _serves_what_stays(obj: Object, case: Case) -> str | None:
    source, namespace = annotations(obj).get(MOVED_FROM), ObjectRef.of(obj).namespace
    if source and any((str(each), each.namespace) == (source, namespace) for each in case.spared):
        return f"it holds the credentials of {source}, which stays"
    return None


def _is_of_a_protected_kind(obj: Object, case: Case) -> str | None:
    kind = ObjectRef.of(obj).group_kind
    if kind in PROTECTED_KINDS and kind not in case.unlocked:
        return "what it holds would go with it; name its kind in --prune-allowlist"
    return None


def _takes_its_claims(obj: Object, case: Case) -> str | None:
    policy = get_at(obj, ("spec", "persistentVolumeClaimRetentionPolicy", "whenDeleted"))
    is_asked_for = CLAIM in case.unlocked or case.context.options.deletion.cascade == "orphan"
    if ObjectRef.of(obj).group_kind == STATEFUL_SET and policy == "Delete" and not is_asked_for:
        return "its claims would go with it; name their kind in --prune-allowlist"
    return None


def _holds_what_stays(obj: Object, case: Case) -> str | None:
    ref = ObjectRef.of(obj)
    defined = (
        case.context.session.discovery.find_by_name(ref.name) if ref.group_kind == CRD else None
    )

    def goes_with_it(other: ObjectRef) -> bool:
        if ref.group_kind == NAMESPACE:
            return other.namespace == ref.name
        return defined is not None and other.group_kind == defined.group_kind

    if ref.group_kind not in (NAMESPACE, CRD):
        return None
    if any(map(goes_with_it, case.in_input)):
        return f"the input still has objects {'of its kind' if defined else 'in it'}"
    return next((f"{each} would go with it" for each in case.spared if goes_with_it(each)), None)


def is_still_used(users: Users, unconfirmed: Iterable[Object], *, has_waited: bool) -> Guard:
    """A guard for a Secret or ConfigMap, as a wait can be wrong: no rule knows every status.

    It looks with no wait too at a Secret that `--move-to-secrets` made, as a literal would have
    stayed with its pods. `unconfirmed` are the former states of the custom resources whose
    controllers may not have seen this run's change.
    """
    # No schema says which fields of a custom resource name data, so any may.
    named_by = {
        str(value).rpartition("/")[2]: ObjectRef.of(obj)
        for obj in unconfirmed
        for _, value in scalars(without(obj, ["apiVersion", "kind", "metadata", "status"]))
    }

    def guard(obj: Object, case: Case) -> str | None:
        ref = ObjectRef.of(obj)
        if ref.group_kind not in DATA_KINDS or not (has_waited or MOVED_FROM in annotations(obj)):
            return None
        try:
            pods = [pod for pod in users.of(ref, [POD]) if not is_being_deleted(pod)]
        except ApiError as error:
            return f"a pod may still read it, and pods can't be listed: {error}"
        # The pods of what was just pruned will end, though the garbage collector has yet to say so.
        going = () if case.context.options.deletion.cascade == "orphan" else case.deleted
        if staying := set(map(workload_of, pods)).difference(going):
            return f"{min(staying)} is still running with it"
        if resource := named_by.get(ref.name):
            return (
                f"{resource} named it, and its status does not tell that it has seen the change; "
                "make sure of that before the next run, which prunes it"
            )
        return None

    return guard


def _is_more_than_a_parent(obj: Object, _case: Case) -> str | None:
    if ObjectRef.of(obj).group_kind in DATA_KINDS and any(map(obj.get, DATA_SECTIONS)):
        return "it holds data of its own"
    return "it is a member of an ApplySet itself" if PART_OF in labels(obj) else None


def _is_never_recreated(obj: Object, _case: Case) -> str | None:
    ref = ObjectRef.of(obj)
    if ref.group_kind not in PROTECTED_KINDS:
        return None
    return f"never recreates a {ref.kind}, as what it holds would be lost; delete it yourself"


def _would_lose_its_claims(obj: Object, case: Case) -> str | None:
    if _takes_its_claims(obj, case):
        return "would delete its claims with it; add --cascade=orphan to keep them"
    return None


def _may_linger(obj: Object, case: Case) -> str | None:
    is_held = metadata(obj).get("finalizers") or case.context.options.deletion.cascade == "orphan"
    if ObjectRef.of(obj).group_kind in DATA_KINDS and is_held:
        return (
            "does not recreate it while its finalizers or --cascade=orphan could hold up the "
            "delete until this run is over, as its readers would then be left without it"
        )
    return None


MARKS_AGAINST_PRUNE = (_is_marked_to_be_kept, _has_argo_option("Prune"))
MARKS_AGAINST_TEARDOWN = (_is_marked_to_be_kept, _has_argo_option("Delete"))
_STILL_OURS = (_is_another_object, _has_left_the_scope, _was_applied_again, _was_not_applied)
_GOES_ALONE = (
    _is_of_a_protected_kind,
    _takes_its_claims,
    _holds_what_stays,
    _owns_what_stays,
    _serves_what_stays,
)

PRUNE = (*_STILL_OURS, *MARKS_AGAINST_PRUNE, _has_an_owner, *_GOES_ALONE)
TEARDOWN = (*_STILL_OURS, *MARKS_AGAINST_TEARDOWN, _has_an_owner, *_GOES_ALONE)
PARENT = (has_changed, *MARKS_AGAINST_TEARDOWN, _is_more_than_a_parent, _owns_what_stays)
# The object comes back with its marks and its owners, so those don't stop this one.
RECREATION = (has_changed, _is_never_recreated, _would_lose_its_claims, _may_linger)
