"""What the server changes in a built-in kind because of the fields around it."""

from collections.abc import Collection

from kubectl_safeapply.merge.schema import Schema
from kubectl_safeapply.objects import Object, as_list, as_map, without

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


def rewritten(value: Object, live: Object, schema: Schema) -> tuple[Object, Object]:
    """What the server removes is taken out of `live` too, so that it is not filled in again."""
    match schema.short_name if schema.built_in else None:
        case "ServiceSpec":
            dropped = _dropped_from_service(value, live)
            return _servicewithout(value, dropped), _servicewithout(live, dropped)
        case "LimitRangeItem" if value.get("type") == "Container":
            default = as_map(value.get("max")) | as_map(value.get("default"))
            request = as_map(value.get("min")) | default | as_map(value.get("defaultRequest"))
            return value | {"default": default, "defaultRequest": request}, live
        case "StatefulSetSpec" if live and not value.get("updateStrategy"):
            # The server adds a partition only if the whole strategy was left out.
            strategy = {"type": "RollingUpdate", "rollingUpdate": {"partition": 0}}
            return value | {"updateStrategy": strategy}, live
    return value, live


def _dropped_from_service(spec: Object, live: Object) -> set[str]:
    kind = spec.get("type") or "ClusterIP"
    dropped = {*_DROPPED_FOR_TYPE.get(kind, ())} if kind != live.get("type", kind) else set()
    if spec.get("sessionAffinity") != "ClientIP":
        dropped.add("sessionAffinityConfig")
    return dropped


def _servicewithout(spec: Object, dropped: Collection[str]) -> Object:
    kept = without(spec, dropped)
    if "ports" in kept:
        kept["ports"] = [without(as_map(port), dropped) for port in as_list(kept["ports"])]
    return kept
