"""When a custom resource is ready. No standard binds controllers, so these are conventions."""

from kubectl_safeapply.merge.schema import LazySchema
from kubectl_safeapply.objects import Object, ObjectRef, as_map, condition, conditions, get_at
from kubectl_safeapply.operations.apply.readiness.verdict import (
    READY,
    UNSEEN,
    Verdict,
    is_behind,
    observed_generation,
)

_GATEWAY = ("gateway.networking.k8s.io", "Gateway")
# The first of these conditions that an object has decides.
_DECIDING = ("Ready", "Programmed", "Available", "Accepted")
# Words for `status.phase`, and for Argo CD's `status.health.status`.
_UNWELL = ("Pending", "Progressing", "Missing", "Suspended", "Unknown", "Degraded", "Failed")


def judge_custom(obj: Object, schema: LazySchema) -> Verdict:
    deciding = _deciding_condition(obj)
    stalled, reconciling = (_if_true(condition(obj, name)) for name in ("Stalled", "Reconciling"))
    told = stalled or reconciling or deciding
    if is_behind(obj, observed_generation(obj)) or is_behind(obj, told.get("observedGeneration")):
        return UNSEEN
    if stalled:
        return Verdict("failed", "it is Stalled", stalled)
    if reconciling:
        return Verdict("waiting", "it is still Reconciling", reconciling)
    if deciding and deciding.get("status") != "True":
        return Verdict("waiting", f"its {deciding['type']} condition is not True", deciding)
    health, phase = get_at(obj, ("status", "health", "status")), get_at(obj, ("status", "phase"))
    if health in _UNWELL:
        return Verdict("waiting", f"its health is {health}")
    if phase in _UNWELL and deciding.get("type") != "Ready":
        return Verdict("waiting", f"its phase is {phase}")
    if deciding:
        return Verdict("ready", condition=deciding)
    if health == "Healthy":
        return _unless_it_has_errors(obj)
    if not any(as_map(obj.get("status")).values()) and _expects_conditions(obj, schema):
        return Verdict("waiting", "no controller has written its status yet")
    return Verdict("unjudged", "it has no condition that tells of readiness")


def _deciding_condition(obj: Object) -> Object:
    if ObjectRef.of(obj).group_kind == _GATEWAY:
        return condition(obj, "Programmed") or {"type": "Programmed"}
    return next(filter(None, (condition(obj, name) for name in _DECIDING)), {})


def _if_true(found: Object) -> Object:
    return found if found.get("status") == "True" else {}


def _unless_it_has_errors(obj: Object) -> Verdict:
    """Argo CD calls an Application healthy even if it cannot read the Application's source."""
    for each in conditions(obj):
        if str(each.get("type")).endswith("Error") and each.get("status", "True") == "True":
            return Verdict("waiting", "it reports an error", {"reason": each["type"]})
    return READY


def _expects_conditions(obj: Object, schema: LazySchema) -> bool:
    # Istio's schemas have conditions, but by default it writes no status.
    is_istios = ObjectRef.of(obj).group.endswith(".istio.io")
    return not is_istios and "conditions" in schema().field("status").properties
