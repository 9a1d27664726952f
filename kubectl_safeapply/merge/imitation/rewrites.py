"""What the server changes in a built-in kind because of the fields around it."""

import json
from collections.abc import Collection

from kubectl_safeapply.merge.nulls import without_nulls
from kubectl_safeapply.merge.schema import Schema
from kubectl_safeapply.objects import Json, Object, as_list, as_map, without

_NEED_AN_ADDRESS = (
    "clusterIP",
    "clusterIPs",
    "internalTrafficPolicy",
    "ipFamilies",
    "ipFamilyPolicy",
)
_NEED_A_BALANCER = ("allocateLoadBalancerNodePorts", "healthCheckNodePort", "loadBalancerClass")
_NEED_A_NODE_PORT = ("externalTrafficPolicy", "nodePort", *_NEED_A_BALANCER)
_DROPPED_FOR_TYPE = {
    "NodePort": _NEED_A_BALANCER,
    "ClusterIP": _NEED_A_NODE_PORT,
    "ExternalName": _NEED_A_NODE_PORT + _NEED_AN_ADDRESS,
}

_BY_ALL_PODS = {"type": "Percent", "value": 100, "periodSeconds": 15}
_SCALING_RULES: dict[str, Object] = {
    "scaleUp": {
        "stabilizationWindowSeconds": 0,
        "selectPolicy": "Max",
        "policies": [{"type": "Pods", "value": 4, "periodSeconds": 15}, _BY_ALL_PODS],
    },
    "scaleDown": {"selectPolicy": "Max", "policies": [_BY_ALL_PODS]},
}
# In autoscaling/v1, an autoscaler's `behavior` is JSON in this annotation.
_BEHAVIOR = "autoscaling.alpha.kubernetes.io/behavior"


def rewritten(value: Object, live: Object, schema: Schema) -> tuple[Object, Object]:
    """`value` and `live` as the server rewrites them, so nothing removed is filled in again."""
    match schema.short_name if schema.built_in else None:
        case "ServiceSpec":
            dropped = _dropped_from_service(value, live)
            return _without_fields(value, dropped), _without_fields(live, dropped)
        case "LimitRangeItem" if value.get("type") == "Container":
            default = as_map(value.get("max")) | as_map(value.get("default"))
            request = as_map(value.get("min")) | default | as_map(value.get("defaultRequest"))
            return value | {"default": default, "defaultRequest": request}, live
        case "StatefulSetSpec" if live and not value.get("updateStrategy"):
            # The server adds a partition only if the whole strategy was left out.
            strategy = {"type": "RollingUpdate", "rollingUpdate": {"partition": 0}}
            return value | {"updateStrategy": strategy}, live
        case "HorizontalPodAutoscalerBehavior":
            return _with_scaling_rules(value), live
        case "ObjectMeta" if _BEHAVIOR in as_map(value.get("annotations")):
            return _with_behavior_as_stored(value, live), live
    return value, live


def _dropped_from_service(spec: Object, live: Object) -> set[str]:
    kind = spec.get("type") or "ClusterIP"
    dropped = {*_DROPPED_FOR_TYPE.get(kind, ())} if kind != live.get("type", kind) else set()
    if spec.get("sessionAffinity") != "ClientIP":
        dropped.add("sessionAffinityConfig")
    return dropped


def _without_fields(spec: Object, dropped: Collection[str]) -> Object:
    kept = without(spec, dropped)
    if "ports" in kept:
        kept["ports"] = [without(as_map(port), dropped) for port in as_list(kept["ports"])]
    return kept


def _with_scaling_rules(behavior: Object) -> Object:
    given = as_map(without_nulls(behavior))
    return {way: rules | as_map(given.get(way)) for way, rules in _SCALING_RULES.items()}


def _with_behavior_as_stored(meta: Object, live: Object) -> Object:
    """The metadata with its behavior annotation as stored: with defaults and capitalised keys."""

    def meaning(text: Json) -> Object | None:
        def uncapitalised(fields: Object) -> Object:
            return {key[:1].lower() + key[1:]: value for key, value in fields.items()}

        try:
            return _with_scaling_rules(json.loads(text, object_hook=uncapitalised))
        except (TypeError, ValueError, RecursionError):
            return None

    given, stored = meta["annotations"], as_map(live.get("annotations")).get(_BEHAVIOR)
    if stored and meaning(given[_BEHAVIOR]) == meaning(stored):
        return meta | {"annotations": given | {_BEHAVIOR: stored}}
    return meta
