"""`--wait-ready`. Reasons come from counts and conditions' reasons; messages can quote values."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from kubectl_safeapply.cluster.api_error import ApiError
from kubectl_safeapply.cluster.discovery import is_built_in
from kubectl_safeapply.cluster.parallel import in_parallel
from kubectl_safeapply.cluster.session import Session
from kubectl_safeapply.cluster.waiting import condition, polls
from kubectl_safeapply.merge.schema import Schema
from kubectl_safeapply.objects import JOB, POD, Object, ObjectRef, as_map, get_at, metadata
from kubectl_safeapply.operations.plan.targets import Target
from kubectl_safeapply.results import Listener
from kubectl_safeapply.secrecy.warnings import WITHHELD, quotes_any

_REASON = re.compile(r"[A-Za-z][\w-]{0,63}")
_REPLICA_COUNTS = {
    ("apps", "Deployment"): ("updatedReplicas", "availableReplicas"),
    ("apps", "StatefulSet"): ("updatedReplicas", "readyReplicas"),
    ("apps", "DaemonSet"): ("updatedNumberScheduled", "numberAvailable"),
    ("apps", "ReplicaSet"): ("replicas", "availableReplicas"),
    ("", "ReplicationController"): ("replicas", "availableReplicas"),
}


class NotReady(NamedTuple):
    why: str
    is_final: bool = False


def wait_until_ready(
    session: Session, targets: Sequence[Target], timeout: float, listener: Listener
) -> dict[Target, str | None]:
    """For each target that can be ready, why it is not. One final failure ends the wait."""
    watched = [target for target in targets if _has_readiness(target.ref)]

    def look(target: Target) -> NotReady | None:
        try:
            live = session.client.get(target.address)
        except ApiError as error:
            return NotReady(str(error), is_final=error.code == 403)
        verdict = not_ready(live, target.schema) if live else NotReady("it was deleted", True)
        if not verdict:
            return None
        values = target.mask.including(live).values([target.recorded, live])
        return verdict._replace(why=WITHHELD) if quotes_any(verdict.why, values) else verdict

    pending = dict.fromkeys(watched, NotReady(""))
    for _ in polls(timeout):
        verdicts = zip(pending, in_parallel(look, list(pending), session.workers), strict=True)
        pending = {target: verdict for target, verdict in verdicts if verdict}
        listener.progress("waiting until ready", len(watched) - len(pending), len(watched))
        if not pending or any(verdict.is_final for verdict in pending.values()):
            break
    errors = {target: f"is not ready: {verdict.why}" for target, verdict in pending.items()}
    return dict.fromkeys(watched) | errors


def _has_readiness(ref: ObjectRef) -> bool:
    return ref.group_kind in (*_REPLICA_COUNTS, POD, JOB) or not is_built_in(ref.group)


def not_ready(obj: Object, schema: Schema) -> NotReady | None:
    kind, status = ObjectRef.of(obj).group_kind, as_map(obj.get("status"))
    generation = metadata(obj).get("generation", 0)
    if metadata(obj).get("deletionTimestamp"):
        return NotReady("it is being deleted", is_final=True)
    if kind == JOB:
        if (failed := condition(obj, "Failed")).get("status") == "True":
            return NotReady(f"it has failed{_reason(failed)}", is_final=True)
        is_done = condition(obj, "Complete").get("status") == "True"
        return None if is_done else NotReady("it has not completed")
    if kind == POD and status.get("phase") in ("Succeeded", "Failed"):
        return NotReady("it has failed", is_final=True) if status["phase"] == "Failed" else None
    ready = condition(obj, "Ready")
    seen = status.get("observedGeneration", 0 if kind in _REPLICA_COUNTS else generation)
    if any(
        type(each) is int and each < generation for each in (seen, ready.get("observedGeneration"))
    ):
        return NotReady("its controller has not seen the change")
    if kind in _REPLICA_COUNTS:
        return _rollout(obj, status, *_REPLICA_COUNTS[kind])
    if ready:
        is_stalled = condition(obj, "Stalled").get("status") == "True"
        why = f"its Ready condition is not True{_reason(ready)}"
        return None if ready.get("status") == "True" else NotReady(why, is_stalled)
    # A controller that has yet to look has written no conditions, and so no Ready one.
    expects_conditions = "conditions" in schema.field("status").properties
    if kind == POD or (expects_conditions and not status.get("conditions")):
        return NotReady("it has no Ready condition yet")
    return None


def _rollout(obj: Object, status: Object, updated: str, available: str) -> NotReady | None:
    progressing = condition(obj, "Progressing")
    if progressing.get("reason") == "ProgressDeadlineExceeded":
        return NotReady(f"its rollout has failed{_reason(progressing)}", is_final=True)
    wanted = status.get("desiredNumberScheduled", get_at(obj, ("spec", "replicas"))) or 0
    strategy = as_map(get_at(obj, ("spec", "updateStrategy")))
    held_back = get_at(strategy, ("rollingUpdate", "partition")) or 0
    to_update = 0 if strategy.get("type") == "OnDelete" else wanted - held_back
    cause = _reason(condition(obj, "ReplicaFailure"))
    if status.get(updated, 0) < to_update:
        return NotReady(f"{status.get(updated, 0)} of {to_update} replicas are updated{cause}")
    if status.get("replicas", 0) > wanted:
        return NotReady(f"{status['replicas'] - wanted} old replicas remain")
    if status.get(available, 0) < wanted:
        return NotReady(f"{status.get(available, 0)} of {wanted} replicas are available{cause}")
    return None


def _reason(found: Object) -> str:
    reason = str(found.get("reason", ""))
    return f" ({reason})" if _REASON.fullmatch(reason) else ""
