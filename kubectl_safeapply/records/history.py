"""`scrub --history`: deleting old ReplicaSets and ControllerRevisions that hold a credential."""

from collections.abc import Callable

from kubectl_safeapply.cluster.api_error import ApiError
from kubectl_safeapply.cluster.listing import get_all
from kubectl_safeapply.cluster.users import REVISIONS
from kubectl_safeapply.deletion.gate import Case, delete_unless_spared, reason_to_spare
from kubectl_safeapply.deletion.guards import (
    MARKS_AGAINST_TEARDOWN,
    is_another_object,
    owns_what_stays,
)
from kubectl_safeapply.deletion.ties import Ties
from kubectl_safeapply.errors import ObjectError
from kubectl_safeapply.kube.kinds import POD
from kubectl_safeapply.kube.objects import (
    ObjectRef,
    annotations,
    is_being_deleted,
    labels,
    metadata,
    uid_of,
)
from kubectl_safeapply.kube.paths import Json, Object, as_map, get_at, without
from kubectl_safeapply.kube.resources import Address
from kubectl_safeapply.kube.workloads import (
    REPLICA_COUNTS,
    RESTARTABLE,
    TEMPLATE,
    WORKLOADS,
    controller_of,
    has_ended,
    owner_references,
)
from kubectl_safeapply.options import Context
from kubectl_safeapply.parallel import in_parallel
from kubectl_safeapply.results import Rewrite
from kubectl_safeapply.scan.contents import Census

_REVISION_NUMBER = "deployment.kubernetes.io/revision"
_BY_HAND = "use `kubectl delete` if it can go"


def delete_old_revisions(
    context: Context, census: Census, report: Callable[[Rewrite], None]
) -> None:
    """Deletes each old revision in which `census` found a credential, unless a guard spares it."""
    # Also read owners outside the selection: their annotations may declare a field not sensitive.
    owners = (ref for ref in census.unread_owners() if ref.group_kind in RESTARTABLE)
    addresses = (WORKLOADS[ref.group_kind].resource.address(*ref[2:]) for ref in owners)
    for owner in get_all(context.session, addresses).values():
        if isinstance(owner, dict):
            census.add(owner)
    places = (place for each in census.findings() for place in each.places)
    refs = {place.ref for place in places if place.remedy == "scrub --history"}
    live = get_all(context.session, (REVISIONS[ref[:2]].address(*ref[2:]) for ref in refs))
    ties = Ties(context, {}, {at: obj for at, obj in live.items() if isinstance(obj, dict)})

    def delete(address: Address) -> None:
        outcome = Rewrite(address.ref, is_deletion=True)
        try:
            if isinstance(revision := live[address], ApiError):
                raise revision
            if not revision or is_being_deleted(revision):
                return
            spared = delete_unless_spared(address, revision, _GUARDS, Case(context, ties, revision))
        except ObjectError as error:
            report(outcome._replace(error=f"cannot be deleted: {error}"))
        else:
            why = (f"is not deleted, as {spared.why}",) if spared else ()
            report(outcome._replace(changed=not spared, warnings=why, still_leaks=bool(spared)))

    in_parallel(delete, list(live), context.session.workers)
    ties.say_what_was_left_out()


def _has_pods(revision: Object, case: Case) -> str | None:
    ref = ObjectRef.of(revision)
    if any(get_at(revision, (part, "replicas")) for part in ("spec", "status")):
        return "it still has pods"
    # This label holds the revision's hash on a DaemonSet's pods, and its name on a StatefulSet's.
    names = {ref.name, labels(revision).get("controller-revision-hash", ref.name)}
    owners = {each.get("uid") for each in owner_references(revision)}
    for pod in case.ties.users.listed(POD, ref.namespace):
        parents = {each.get("uid") for each in owner_references(pod)}
        is_labelled = parents & owners and labels(pod).get("controller-revision-hash") in names
        is_running = not has_ended(pod) and not is_being_deleted(pod)
        if is_running and (is_labelled or uid_of(revision) in parents):
            return f"{ObjectRef.of(pod)} still uses it"
    return None


def _may_still_be_needed(revision: Object, case: Case) -> str | None:
    """Returns why the revision must not be deleted, or None. Reads its workload afresh to tell."""
    controller = controller_of(revision)
    if not controller or controller.ref.group_kind not in RESTARTABLE:
        return f"no Deployment, StatefulSet or DaemonSet says that it is old; {_BY_HAND}"
    ref, uid = controller
    address = WORKLOADS[ref.group_kind].resource.address(ref.namespace, ref.name)
    owner = case.context.session.client.get(address) or {}
    if uid_of(owner) != uid:
        return f"its owner {ref} has gone; {_BY_HAND}"
    if get_at(owner, ("status", "observedGeneration")) != metadata(owner).get("generation"):
        return f"the controller has not yet seen the last change of {ref}; try again"
    if _is_current(revision, owner):
        is_paused = get_at(owner, ("spec", "paused"))
        return f"it is the current revision of {ref}{', which is paused' if is_paused else ''}"
    status = as_map(owner.get("status"))
    wanted = get_at(owner, ("spec", "replicas")) or status.get("desiredNumberScheduled")
    if wanted and not status.get(REPLICA_COUNTS[ref.group_kind][1]):
        return f"{ref} has no available pod, so you may need to roll back"
    # Spare a revision that is annotated to be kept, unless its owner has such an annotation too:
    # a Deployment copies its annotations to its ReplicaSets.
    own, inherited = (reason_to_spare(e, MARKS_AGAINST_TEARDOWN, case) for e in (revision, owner))
    return own.why if own and not inherited else None


def _is_current(revision: Object, owner: Object) -> bool:
    status, number = as_map(owner.get("status")), annotations(revision).get(_REVISION_NUMBER)
    # Ignore `currentRevision` once all pods are updated: an OnDelete StatefulSet never advances it.
    is_updated = 0 < status.get("updatedReplicas", 0) == get_at(owner, ("spec", "replicas"))
    named = ["updateRevision"] if is_updated else ["updateRevision", "currentRevision"]
    if metadata(revision)["name"] in map(status.get, named):
        return True
    if owner["kind"] == "Deployment" and number == annotations(owner).get(_REVISION_NUMBER):
        return True
    return _template_of(revision.get("data", revision)) == _template_of(owner)


def _template_of(workload: Object) -> list[Json]:
    template = as_map(get_at(workload, TEMPLATE))
    own_labels = without(labels(template), ["pod-template-hash"])
    return [template.get("spec"), annotations(template), own_labels]


_GUARDS = (
    is_another_object,
    _may_still_be_needed,
    _has_pods,
    owns_what_stays(MARKS_AGAINST_TEARDOWN),
)
