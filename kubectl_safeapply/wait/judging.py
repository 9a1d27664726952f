"""Judges whether any object is ready, from its live state and this run's change to it."""

import json
from collections.abc import Callable, Sequence
from typing import NamedTuple

from kubectl_safeapply.cluster.client import Client
from kubectl_safeapply.cluster.observing import Sighting
from kubectl_safeapply.kube.annotations import READY_WHEN, Demand, demands_of
from kubectl_safeapply.kube.kinds import CLAIM, JOB, POD, SERVICE, is_built_in
from kubectl_safeapply.kube.objects import (
    conditions,
    holds_values,
    is_being_deleted,
    kind_of,
    metadata,
    uid_of,
)
from kubectl_safeapply.kube.paths import Json, Object, get_at, scalars
from kubectl_safeapply.kube.pointers import matches, parse_pointer
from kubectl_safeapply.kube.references import data_read_by
from kubectl_safeapply.kube.resources import STORAGE_CLASSES, Address
from kubectl_safeapply.kube.schemas import LazySchema, no_schema
from kubectl_safeapply.kube.workloads import REPLICA_COUNTS, TEMPLATE
from kubectl_safeapply.merge.ownership import last_written
from kubectl_safeapply.restart.rolling import has_lost_its_restart
from kubectl_safeapply.secrecy.mask.admission import quotes_any
from kubectl_safeapply.wait import built_in
from kubectl_safeapply.wait.custom import judge_custom
from kubectl_safeapply.wait.verdict import (
    READY,
    UNSEEN,
    Verdict,
    as_reason,
    is_behind,
    observed_generation,
    tells_of_its_generation,
)
from kubectl_safeapply.write.history import Applied

BEING_DELETED = Verdict("failed", "it is being deleted")
KINDS_WITH_PODS = (*REPLICA_COUNTS, JOB, POD)

_API_SERVICE = ("apiregistration.k8s.io", "APIService")
_SUPERSEDED = Verdict("failed", "another writer has changed its pod template since this apply")
_MAY_BE_OUTDATED = Verdict(
    "waiting",
    "it was ready before the change, and does not tell if its controller has seen that",
    waits_briefly=True,
)
_UNANSWERED = "its controller has not written its status since the last change"
_READY_WHEN_ADVICE = (
    f"; if it never will, say what ready means with the annotation {READY_WHEN}, as in `exists`"
)
_OUTCOME_UNSEEN = (
    "it was deleted before its outcome was seen; get the right to watch Jobs, or raise its "
    "ttlSecondsAfterFinished"
)


@holds_values
class Awaited(NamedTuple):
    address: Address
    name: str  # the object's name in messages
    state: Object  # the object as this run left it
    has_new_spec: bool = False  # whether this run changed an existing object's generation
    manifest: Object | None = None
    schema: LazySchema = no_schema
    # Returns the sensitive values of the manifest and of the given live object.
    values: Callable[[Object], list[str]] = lambda _live: []
    before: Object | None = None  # the object before this run, if the run has changed it
    holds_up_a_wave: bool = False

    @classmethod
    def after(cls, applied: Applied) -> "Awaited":
        target, findings, state = applied.plan.target, applied.plan.findings, applied.after
        generations = {metadata(obj).get("generation") for obj in (applied.before or state, state)}
        return cls(
            target.address,
            target.name,
            state,
            has_new_spec=len(generations) > 1,
            manifest=target.desired,
            schema=target.kind.schema,
            values=lambda live: findings.with_clues_from(live).values(live),
            before=None if applied.action == "unchanged" else applied.before,
        )


def has_readiness(awaited: Awaited) -> bool:
    """Whether the object's readiness must be checked. Other objects are ready once they exist."""
    ref, state = awaited.address.ref, awaited.state
    return (
        ref.group_kind in (*KINDS_WITH_PODS, CLAIM, _API_SERVICE)
        or not is_built_in(ref.group)
        or (ref.group_kind == SERVICE and get_at(state, ("spec", "type")) == "LoadBalancer")
        or demands_of(state) is not None
    )


def time_to_live(obj: Object) -> int | None:
    """Returns a Job's `ttlSecondsAfterFinished`, or None if it is unset or this is not a Job."""
    seconds: int | None = get_at(obj, ("spec", "ttlSecondsAfterFinished"))
    return seconds if kind_of(obj) == JOB else None


def judge(awaited: Awaited, sighting: Sighting, client: Client) -> Verdict:
    obj, kind = sighting.object, awaited.address.ref.group_kind
    if error := sighting.error:
        return Verdict("failed" if error.code == 403 else "waiting", str(error))
    if uid_of(obj) != uid_of(awaited.state):
        return Verdict("failed", "another writer has deleted it and created it again")
    if sighting.is_gone or is_being_deleted(obj):
        return _judge_deleted(awaited, obj, is_gone=sighting.is_gone)
    if (demands := demands_of(awaited.state)) is not None:
        if not demands_need_status(demands):
            return judge_by_demands(obj, demands)
        return _unless_outdated(awaited, obj, lambda state: judge_by_demands(state, demands))
    if kind in REPLICA_COUNTS:
        return _SUPERSEDED if _is_superseded(awaited, obj) else built_in.judge_workload(obj)
    if kind == JOB:
        verdict = built_in.judge_job(obj, awaited.manifest)
        if rests_on_an_old_condition(awaited, verdict):
            return verdict._replace(
                why="it runs again only if you change or delete it, as it has failed"
            )
        return verdict
    if kind == POD:
        return built_in.judge_pod(obj)
    if kind == CLAIM:
        return built_in.judge_claim(obj, lambda name: client.get(STORAGE_CLASSES.address("", name)))
    if kind == SERVICE:
        return built_in.judge_load_balancer(obj)
    return _unless_outdated(awaited, obj, lambda state: judge_custom(state, awaited.schema))


def _unless_outdated(
    awaited: Awaited, obj: Object, by_status: Callable[[Object], Verdict]
) -> Verdict:
    """Returns `by_status(obj)`, but withholds "ready" if the status may be about the old spec.

    If a later wave depends on the object, a status that is missing or known to predate the spec
    stays "waiting" until the timeout, rather than becoming "unjudged".
    """
    verdict = by_status(obj)
    if verdict.waits_briefly and awaited.holds_up_a_wave:
        return Verdict("waiting", verdict.why + _READY_WHEN_ADVICE)
    if verdict.state != "ready" or tells_of_its_generation(obj, verdict):
        return verdict
    # If the `ready-when` annotation names a field, like `/status/phase=Running`, don't demand a new
    # status: the field can rightly stay the same when the spec changes.
    is_users_field = demands_of(awaited.state) and not verdict.condition
    is_unanswered = not is_users_field and _status_predates_spec(awaited, obj)
    if is_unanswered and awaited.holds_up_a_wave:
        return Verdict("waiting", _UNANSWERED + _READY_WHEN_ADVICE)
    if not awaited.has_new_spec:
        return Verdict("unjudged", _UNANSWERED) if is_unanswered else verdict
    earlier = by_status(awaited.state)
    since = {str(each.condition.get("lastTransitionTime")) for each in (earlier, verdict)}
    return _MAY_BE_OUTDATED if earlier.state == "ready" and len(since) == 1 else verdict


def _status_predates_spec(awaited: Awaited, obj: Object) -> bool:
    if obj.get("status") != awaited.state.get("status"):
        return False
    # Even if this run left the spec alone, an earlier run may have changed it and then timed out.
    # The spec was then written later than the status.
    found = awaited.before or awaited.state
    spec_time, status_time = (last_written(found, field) for field in ("spec", "status"))
    was_left_waiting = metadata(found).get("generation", 1) > 1 and "" < status_time < spec_time
    return awaited.has_new_spec or was_left_waiting


def rests_on_an_old_condition(awaited: Awaited, verdict: Verdict) -> bool:
    """Whether the object already had the verdict's condition when this run applied it."""
    return verdict.condition in conditions(awaited.state)


def explain(awaited: Awaited, verdict: Verdict, live: Object) -> str:
    """Says why an object is not ready. Omits a custom resource's `reason` that quotes a secret."""
    reason = as_reason(verdict.condition.get("reason"))
    if reason and not is_built_in(awaited.address.ref.group):
        reason = "" if quotes_any(reason, awaited.values(live)) else reason
    return f"{verdict.why} ({reason})" if reason else verdict.why


def _is_superseded(awaited: Awaited, live: Object) -> bool:
    """Whether another writer has undone our restart, or changed our pod template's fields.

    Fields that our manifest doesn't set, such as a reloader's annotation, are ignored unless they
    change which Secrets and ConfigMaps the pods read.
    """
    if has_lost_its_restart(awaited.state, live):
        return True
    declared = (path for path, _ in scalars(get_at(awaited.manifest, TEMPLATE), TEMPLATE))
    ours, theirs = ({read.ref for read in data_read_by(obj)} for obj in (awaited.state, live))
    return theirs != ours or any(get_at(live, at) != get_at(awaited.state, at) for at in declared)


def _judge_deleted(awaited: Awaited, obj: Object, *, is_gone: bool) -> Verdict:
    if time_to_live(obj) is not None:
        demands = demands_of(awaited.state)
        outcome = built_in.judge_job(obj) if demands is None else judge_by_demands(obj, demands)
        if outcome.state != "waiting":
            return outcome
        if is_gone and not is_being_deleted(obj):
            return Verdict("failed", _OUTCOME_UNSEEN)
    return Verdict("failed", "it was deleted") if is_gone else BEING_DELETED


def judge_by_demands(obj: Object, demands: Sequence[Demand]) -> Verdict:
    if demands_need_status(demands) and is_behind(obj, observed_generation(obj)):
        return UNSEEN
    verdict = READY
    for demand in demands:
        found: Object = {}
        if demand.subject.startswith("/"):
            pointer = parse_pointer(demand.subject, READY_WHEN)
            values = [value for _, value in matches(obj, [pointer])]
        else:
            named = (
                c for c in conditions(obj) if str(c.get("type")).lower() == demand.subject.lower()
            )
            found = next(named, {})
            values = [found.get("status")]
        if is_behind(obj, found.get("observedGeneration")):
            return UNSEEN
        if not values or not all(_is_as_demanded(value, demand.value) for value in values):
            return Verdict("waiting", f"{demand.text} does not hold", found)
        if found and not verdict.condition:
            verdict = Verdict("ready", condition=found)
    return verdict


def demands_need_status(demands: Sequence[Demand]) -> bool:
    return any(each.subject.startswith("/status/") or each.subject[0] != "/" for each in demands)


def _is_as_demanded(value: Json, demanded: str) -> bool:
    if demanded == "*":
        return value not in (None, "", [], {})
    return (value if isinstance(value, str) else json.dumps(value)) == demanded
