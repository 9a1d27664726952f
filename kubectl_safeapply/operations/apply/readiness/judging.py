"""One verdict for an object of any kind, from a sighting and from what this run did to it."""

from collections.abc import Callable
from typing import NamedTuple

from kubectl_safeapply.cluster.client import Client
from kubectl_safeapply.cluster.discovery import is_built_in
from kubectl_safeapply.cluster.observing import Sighting
from kubectl_safeapply.cluster.resources import STORAGE_CLASSES, Address
from kubectl_safeapply.merge.schema import LazySchema, no_schema
from kubectl_safeapply.objects import (
    CLAIM,
    JOB,
    POD,
    SERVICE,
    Object,
    ObjectRef,
    conditions,
    get_at,
    holds_values,
    is_being_deleted,
    metadata,
    scalars,
    uid_of,
)
from kubectl_safeapply.operations.apply.pod_data import TEMPLATE, data_read_by
from kubectl_safeapply.operations.apply.readiness import built_in
from kubectl_safeapply.operations.apply.readiness.custom import judge_custom
from kubectl_safeapply.operations.apply.readiness.demands import judge_by_demands, rest_on_status
from kubectl_safeapply.operations.apply.readiness.verdict import Verdict, tells_of_its_generation
from kubectl_safeapply.operations.apply.restarts.rolling import has_lost_its_restart
from kubectl_safeapply.operations.apply.safe_results import Applied
from kubectl_safeapply.rollout_annotations import demands_of
from kubectl_safeapply.secrecy.showing.admission import quotes_any

BEING_DELETED = Verdict("failed", "it is being deleted")
KINDS_WITH_PODS = (*built_in.REPLICA_COUNTS, JOB, POD)

_API_SERVICE = ("apiregistration.k8s.io", "APIService")
_SUPERSEDED = Verdict("failed", "another writer has changed its pod template since this apply")
_MAY_BE_OUTDATED = Verdict(
    "waiting",
    "it was ready before the change, and does not tell if its controller has seen that",
    lapses=True,
)
_OUTCOME_UNSEEN = (
    "it was deleted before its outcome was seen; get the right to watch Jobs, or raise its "
    "ttlSecondsAfterFinished"
)


@holds_values
class Awaited(NamedTuple):
    address: Address
    name: str  # as messages call it
    state: Object  # as this run left it
    has_new_spec: bool = False  # it existed, and this run changed its generation
    manifest: Object | None = None
    schema: LazySchema = no_schema
    # The sensitive values, given a later state of the object.
    values: Callable[[Object], list[str]] = lambda _live: []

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
            values=lambda live: findings.knowing(live).values(live),
        )


def has_readiness(awaited: Awaited) -> bool:
    """Whether the object must be judged. Any other is ready as soon as it exists."""
    ref, state = awaited.address.ref, awaited.state
    return (
        ref.group_kind in (*KINDS_WITH_PODS, CLAIM, _API_SERVICE)
        or not is_built_in(ref.group)
        or (ref.group_kind == SERVICE and get_at(state, ("spec", "type")) == "LoadBalancer")
        or demands_of(state) is not None
    )


def time_to_live(obj: Object) -> int | None:
    """The seconds after which Kubernetes deletes a Job that has finished."""
    seconds: int | None = get_at(obj, ("spec", "ttlSecondsAfterFinished"))
    return seconds if ObjectRef.of(obj).group_kind == JOB else None


def judge(awaited: Awaited, sighting: Sighting, client: Client) -> Verdict:
    obj, kind = sighting.object, awaited.address.ref.group_kind
    if error := sighting.error:
        return Verdict("failed" if error.code == 403 else "waiting", str(error))
    if uid_of(obj) != uid_of(awaited.state):
        return Verdict("failed", "another writer has deleted it and created it again")
    if sighting.is_gone or is_being_deleted(obj):
        return _judge_leaving(awaited, obj, is_gone=sighting.is_gone)
    if (demands := demands_of(awaited.state)) is not None:
        if not rest_on_status(demands):
            return judge_by_demands(obj, demands)
        return _unless_outdated(awaited, obj, lambda state: judge_by_demands(state, demands))
    if kind in built_in.REPLICA_COUNTS:
        return _SUPERSEDED if _is_superseded(awaited, obj) else built_in.judge_workload(obj)
    if kind == JOB:
        verdict = built_in.judge_job(obj, awaited.manifest)
        if rests_on_an_old_condition(awaited, verdict):
            return verdict._replace(why="it runs again only if you delete it, as it has failed")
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
    """The verdict, unless the status names no generation and may be about the old spec."""
    verdict = by_status(obj)
    if (
        verdict.state != "ready"
        or not awaited.has_new_spec
        or tells_of_its_generation(obj, verdict)
    ):
        return verdict
    earlier = by_status(awaited.state)
    since = {str(each.condition.get("lastTransitionTime")) for each in (earlier, verdict)}
    return _MAY_BE_OUTDATED if earlier.state == "ready" and len(since) == 1 else verdict


def rests_on_an_old_condition(awaited: Awaited, verdict: Verdict) -> bool:
    """Whether the verdict rests on a condition that the object had when this run applied it."""
    return verdict.condition in conditions(awaited.state)


def explain(awaited: Awaited, verdict: Verdict, live: Object) -> str:
    """Why an object is not ready. A controller's reason is left out if it quotes a value."""
    reason = verdict.reason
    if reason and not is_built_in(awaited.address.ref.group):
        reason = "" if quotes_any(reason, awaited.values(live)) else reason
    return f"{verdict.why} ({reason})" if reason else verdict.why


def _is_superseded(awaited: Awaited, live: Object) -> bool:
    """Whether our template was undone. What a tool such as a reloader adds does not count."""
    if has_lost_its_restart(awaited.state, live):
        return True
    declared = (path for path, _ in scalars(get_at(awaited.manifest, TEMPLATE), TEMPLATE))
    ours, theirs = ({read.ref for read in data_read_by(obj)} for obj in (awaited.state, live))
    return theirs != ours or any(get_at(live, at) != get_at(awaited.state, at) for at in declared)


def _judge_leaving(awaited: Awaited, obj: Object, *, is_gone: bool) -> Verdict:
    if time_to_live(obj) is not None:
        demands = demands_of(awaited.state)
        outcome = built_in.judge_job(obj) if demands is None else judge_by_demands(obj, demands)
        if outcome.state != "waiting":
            return outcome
        if is_gone and not is_being_deleted(obj):
            return Verdict("failed", _OUTCOME_UNSEEN)
    return Verdict("failed", "it was deleted") if is_gone else BEING_DELETED
