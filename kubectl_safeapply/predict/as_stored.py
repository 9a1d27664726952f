"""Predicts how the server would store a merged object, so that a diff shows no false changes.

A default is filled in only if the live object has that field. So a new container, say, gets none.
"""

import json
from decimal import Decimal
from math import ceil

from kubectl_safeapply.kube.encodings import decode_base64
from kubectl_safeapply.kube.kinds import DAEMON_SET, JOB
from kubectl_safeapply.kube.objects import annotations, is_secret, kind_of, with_annotation
from kubectl_safeapply.kube.paths import Json, Object, as_list, as_map, get_at, without
from kubectl_safeapply.kube.schemas import Schema
from kubectl_safeapply.kube.workloads import TEMPLATE
from kubectl_safeapply.merge.comparison import same
from kubectl_safeapply.merge.lists import counterparts, twins
from kubectl_safeapply.merge.normal_forms import (
    canonical_quantity,
    is_omitted,
    parse_quantity,
    without_nulls,
)
from kubectl_safeapply.predict.defaults import JOB_DEFAULTS, KEPT, default_of

# The longest list in which to search for an item that has moved, as that takes quadratic time.
_LONGEST_SEARCH = 50
_TEMPLATE_GENERATION = "deprecated.daemonset.template.generation"
_ZERO_MEANS_DEFAULT = frozenset(
    {"timeoutSeconds", "periodSeconds", "successThreshold", "failureThreshold"}
)

_NEED_AN_ADDRESS = (
    "clusterIP",
    "clusterIPs",
    "internalTrafficPolicy",
    "ipFamilies",
    "ipFamilyPolicy",
)
_NEED_A_BALANCER = ("allocateLoadBalancerNodePorts", "healthCheckNodePort", "loadBalancerClass")
_NEED_A_NODE_PORT = ("externalTrafficPolicy", "nodePort", *_NEED_A_BALANCER)
# The fields that the server drops from a Service when its `type` changes, by the new type.
_DROPPED_FOR_TYPE = {
    "NodePort": _NEED_A_BALANCER,
    "ClusterIP": _NEED_A_NODE_PORT,
    "ExternalName": _NEED_A_NODE_PORT + _NEED_AN_ADDRESS,
}

_100_PERCENT = {"type": "Percent", "value": 100, "periodSeconds": 15}
_DEFAULT_SCALING_RULES: dict[str, Object] = {
    "scaleUp": {
        "stabilizationWindowSeconds": 0,
        "selectPolicy": "Max",
        "policies": [{"type": "Pods", "value": 4, "periodSeconds": 15}, _100_PERCENT],
    },
    "scaleDown": {"selectPolicy": "Max", "policies": [_100_PERCENT]},
}
# In autoscaling/v1, an autoscaler's `behavior` is JSON in this annotation.
_BEHAVIOR = "autoscaling.alpha.kubernetes.io/behavior"


def as_stored(
    merged: Object, live: Object | None, last: Object, schema: Schema, *, trusts_last: bool
) -> Object:
    """Predicts how the server would store `merged`. `live` is None for a new object.

    `last` is what the last apply declared. Set `trusts_last` to assume that the server added every
    field that is in `live` but not in `last`, and would add those fields again.
    """
    if live and is_secret(merged):
        merged = merged | {"type": merged.get("type") or "Opaque"}
    kind = kind_of(merged)
    if live and kind == JOB:
        merged = _with_job_defaults(merged, live)
    stored = as_map(_stored(merged, live, last if trusts_last else None, schema))
    return _with_template_generation(stored, live) if live and kind == DAEMON_SET else stored


def _stored(value: Json, live: Json, last: Json, schema: Schema) -> Json:
    """Predicts how the server would store one field's `value`.

    `live` is that field in the cluster now, and `last` is that field in the last applied manifest.
    Either is None if it is absent or unknown.
    """
    if value is live or (type(value) is str and value == live):
        return value
    if isinstance(value, dict | list) and same(value, live):
        return value
    if isinstance(value, dict):
        return _stored_map(value, as_map(live), last, _schema_of_map(schema))
    if isinstance(value, list):
        return _stored_list(value, as_list(live), as_list(last), schema)
    if schema.is_quantity and (amount := parse_quantity(value)) is not None:
        # The server rounds a resource quantity up to the next thousandth.
        is_same = parse_quantity(live) in (amount, Decimal(ceil(amount * 1000)) / 1000)
        return live if is_same else canonical_quantity(value)
    if schema.node.get("format") == "byte" and schema.built_in and live:
        content = decode_base64(str(value))
        return live if content is not None and content == decode_base64(str(live)) else value
    return value


def _stored_map(value: Object, live: Object, last: Json, schema: Schema) -> Object:
    value, live = _with_rules_of_type(value, live, schema)
    declared = as_map(last)
    given = {key: child for key, child in value.items() if not _is_unset(key, value, live, schema)}
    stored = {
        key: _stored(child, live.get(key), declared.get(key), schema.field(key))
        for key, child in given.items()
    }
    for key in live.keys() - stored.keys() if schema.built_in else ():
        default = default_of(key, given, schema)
        if default is KEPT or live[key] is None:
            stored[key] = live[key]
        elif default is not None:
            stored[key] = _stored(default, live[key], declared.get(key), schema.field(key))
    if isinstance(last, dict) and last.keys().isdisjoint(live.keys() - stored.keys()):
        # The live fields that `stored` lacks were not set by the last apply. So they are defaults
        # that we don't know of, or a webhook's additions, and the server would add them again.
        return live if same(live | stored, live) else stored
    return stored


def _stored_list(items: list[Json], live: list[Json], last: list[Json], schema: Schema) -> Json:
    declared = twins(live, last, schema)

    def stored_against(item: Json, at: int) -> Json:
        return _stored(item, live[at], declared[at], schema.item)

    def stored_item(item: Json, at: int | None) -> Json:
        stored = _stored(item, None, None, schema.item) if at is None else stored_against(item, at)
        may_have_moved = schema.list_keys is None and isinstance(item, dict) and "name" not in item
        if may_have_moved and len(live) <= _LONGEST_SEARCH and stored not in live:
            for index, candidate in enumerate(live):
                if same(stored_against(item, index), candidate):
                    return candidate
        return stored

    return list(map(stored_item, items, counterparts(items, live, schema)))


def _is_unset(key: str, parent: Object, live: Object, schema: Schema) -> bool:
    """Whether the server treats the field as absent, like most false, 0 and empty values."""
    value = parent[key]
    if not schema.built_in or value:
        return False
    if value is None or schema.is_free_form:
        return value is None
    default = default_of(key, parent, schema)
    if value in ("", []) or (value == 0 and key.endswith("Port")):
        return default is not None or is_omitted(key, value, schema)
    if key in _ZERO_MEANS_DEFAULT or (key == "subresources" and key not in live):
        return True
    # A zero is kept if the field has a default, or if the live object has the same zero.
    return default is None and not same(live.get(key), value) and is_omitted(key, value, schema)


def _schema_of_map(schema: Schema) -> Schema:
    """Returns the schema to use when the field's value is a map. That is usually `schema`."""
    # In a CRD, `items` and `additionalProperties` have union types such as JSONSchemaPropsOrBool,
    # for which OpenAPI lists no fields. A map there is a JSONSchemaProps.
    name, is_one_of, _ = schema.type_name.partition("JSONSchemaPropsOr")
    return Schema({"$ref": f"{name}JSONSchemaProps"}, schema.definitions) if is_one_of else schema


def _with_job_defaults(job: Object, live: Object) -> Object:
    spec = as_map(job.get("spec"))
    defaults = {key: JOB_DEFAULTS[key] for key in JOB_DEFAULTS.keys() & as_map(live.get("spec"))}
    if spec.get("parallelism") is None:
        defaults["completions"] = 1
    return job | {"spec": defaults | spec}


def _with_template_generation(daemon_set: Object, live: Object) -> Object:
    """Predicts the annotation in which the server counts a DaemonSet's template changes."""
    count = annotations(live).get(_TEMPLATE_GENERATION)
    if count is None:
        return daemon_set
    has_changed = not same(get_at(daemon_set, TEMPLATE), get_at(live, TEMPLATE))
    return with_annotation(daemon_set, _TEMPLATE_GENERATION, str(int(count) + has_changed))


def _with_rules_of_type(value: Object, live: Object, schema: Schema) -> tuple[Object, Object]:
    """Returns `value` and `live` after the server's special rules for a few types.

    Fields that the server drops are removed from `live` too, or `_stored_map` would put them back.
    """
    match schema.short_name if schema.built_in else None:
        case "ServiceSpec":
            dropped = _dropped_from_service(value, live)
            return _without_service_fields(value, dropped), _without_service_fields(live, dropped)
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


def _without_service_fields(spec: Object, dropped: set[str]) -> Object:
    kept = without(spec, dropped)
    if "ports" in kept:
        kept["ports"] = [without(as_map(port), dropped) for port in as_list(kept["ports"])]
    return kept


def _with_scaling_rules(behavior: Object) -> Object:
    given = as_map(without_nulls(behavior))
    return {way: rules | as_map(given.get(way)) for way, rules in _DEFAULT_SCALING_RULES.items()}


def _with_behavior_as_stored(meta: Object, live: Object) -> Object:
    """Returns `meta`, using the live text of the `behavior` annotation if both mean the same."""

    # The server stores the annotation with defaults filled in and keys capitalised.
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
