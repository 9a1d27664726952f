"""What the server changes in a built-in kind because of the fields around it."""

from collections.abc import Callable

from kubectl_safeapply.merge.schema import Schema
from kubectl_safeapply.objects import Object, as_list, as_map

# Stands for a field that the server removes, even though the live object has it.
DROPPED = object()

_NEED_AN_ADDRESS = (
    "clusterIP",
    "clusterIPs",
    "internalTrafficPolicy",
    "ipFamilies",
    "ipFamilyPolicy",
)
_NEED_A_BALANCER = ("allocateLoadBalancerNodePorts", "healthCheckNodePort", "loadBalancerClass")
_NEED_A_NODE_PORT = ("externalTrafficPolicy", *_NEED_A_BALANCER)
_DROPPED_FOR_TYPE = {
    "NodePort": _NEED_A_BALANCER,
    "ClusterIP": _NEED_A_NODE_PORT,
    "ExternalName": _NEED_A_NODE_PORT + _NEED_AN_ADDRESS,
}


def rewritten(value: Object, live: Object, schema: Schema) -> Object:
    rewrite = _REWRITES.get(schema.short_name) if schema.built_in else None
    return rewrite(value, live) if rewrite else value


def _service(spec: Object, live: Object) -> Object:
    kind = spec.get("type") or "ClusterIP"
    dropped = {*_DROPPED_FOR_TYPE.get(kind, ())} if kind != live.get("type", kind) else set()
    if spec.get("sessionAffinity") != "ClientIP":
        dropped.add("sessionAffinityConfig")
    spec = spec | dict.fromkeys(dropped, DROPPED)
    if "externalTrafficPolicy" in dropped and "ports" in spec:
        spec["ports"] = [as_map(port) | {"nodePort": DROPPED} for port in as_list(spec["ports"])]
    return spec


def _limits(item: Object, _live: Object) -> Object:
    if item.get("type") != "Container":
        return item
    default = as_map(item.get("max")) | as_map(item.get("default"))
    request = as_map(item.get("min")) | default | as_map(item.get("defaultRequest"))
    return item | {"default": default, "defaultRequest": request}


def _stateful_set(spec: Object, live: Object) -> Object:
    """Only a strategy that was left out gets a partition."""
    if spec.get("updateStrategy") or not live:
        return spec
    return spec | {"updateStrategy": {"type": "RollingUpdate", "rollingUpdate": {"partition": 0}}}


_REWRITES: dict[str, Callable[[Object, Object], Object]] = {
    "ServiceSpec": _service,
    "LimitRangeItem": _limits,
    "StatefulSetSpec": _stateful_set,
}
