"""How the server normalises values: it drops nulls and most zeros, and rewrites quantities.

OpenAPI describes little of this. We parse quantities here, as the official client imports slowly.
"""

import re
from decimal import Decimal

from kubectl_safeapply.kube.paths import Json, Path, children
from kubectl_safeapply.kube.schemas import Schema


def without_nulls(value: Json) -> Json:
    if isinstance(value, dict):
        return {key: without_nulls(child) for key, child in value.items() if child is not None}
    if isinstance(value, list):
        return [without_nulls(item) for item in value]
    return value


def with_only_storable_nulls(value: Json, schema: Schema, path: Path = ()) -> Json:
    """Returns the value without null fields, except those that a custom resource can store."""
    if schema.built_in or path == ("metadata",):
        return without_nulls(value)
    if isinstance(value, list):
        return [with_only_storable_nulls(item, schema.item, (*path, 0)) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        key: with_only_storable_nulls(child, schema.field(key), (*path, key))
        for key, child in value.items()
        if child is not None or can_be_null(schema.field(key))
    }


def can_be_null(field: Schema) -> bool:
    """Whether a custom resource stores a null here: the field is `nullable` or has no schema."""
    return not field.built_in and (not field.is_known or bool(field.node.get("nullable")))


def null_paths(obj: Json, path: Path = ()) -> set[Path]:
    """Returns the paths of an object's nulls, outside its `metadata` and `status`."""
    return {
        found
        for step, child in children(obj)
        if path or step not in ("metadata", "status")
        for found in ([(*path, step)] if child is None else null_paths(child, (*path, step)))
    }


_QUANTITY = re.compile(
    r"([+-]?(?:\d+(?:\.\d*)?|\.\d+))(?:([KMGTPE]i|[numkMGTPE])|[eE]([+-]?\d{1,4}))?", re.ASCII
)
_BINARY_UNITS = {
    suffix: Decimal(1024) ** power
    for power, suffix in enumerate(["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"])
}
_DECIMAL_UNITS = {
    suffix: Decimal(1000) ** power
    for power, suffix in enumerate(["n", "u", "m", "", "k", "M", "G", "T", "P", "E"], start=-3)
}
_UNITS = _BINARY_UNITS | _DECIMAL_UNITS

# The server drops a false or 0 in these fields. Unlisted fields are assumed to keep such a value,
# as newer fields usually do.
_OMITTED_WHEN_ZERO = frozenset(
    """
    chapAuthDiscovery chapAuthSession clusterScope deprecated exclusiveMaximum exclusiveMinimum
    globalDefault healthCheckNodePort hostIPC hostNetwork hostPID hostPort initialDelaySeconds
    insecureSkipTLSVerify minReadySeconds nodePort nullable number partition paused
    preserveUnknownFields priority publishNotReadyAddresses readOnly sslEnabled stdin stdinOnce tty
    unschedulable uniqueItems x-kubernetes-embedded-resource x-kubernetes-int-or-string
    """.split()  # noqa: SIM905
)
_ZERO_KEPT_IN_TYPE = {
    ("AzureDiskVolumeSource", "readOnly"),
    ("CSIVolumeSource", "readOnly"),
    ("PodSpec", "priority"),
    ("RollingUpdateStatefulSetStrategy", "partition"),
}
_KEPT_WHEN_EMPTY = frozenset(
    {"additionalProperties", "default", "example", "ingressClassName", "storageClassName"}
)


def parse_quantity(value: Json) -> Decimal | None:
    match = _QUANTITY.fullmatch(str(value).strip(" "))
    if not match:
        return None
    number, suffix, exponent = match.groups()
    if suffix:
        return Decimal(number) * _UNITS[suffix]
    return Decimal(number).scaleb(int(exponent or 0))


def canonical_quantity(value: Json) -> str:
    """Returns a quantity as the server prints it: a whole number with the largest possible unit."""
    text, amount = str(value).strip(" "), parse_quantity(value)
    if amount is None or (isinstance(value, str) and re.search(r"[eE][+-]?\d", text)):
        return text
    if not amount:
        return "0"
    is_binary = text.endswith("i") and amount == int(amount) and abs(amount) >= 1024
    for suffix, size in reversed((_BINARY_UNITS if is_binary else _DECIMAL_UNITS).items()):
        if (count := amount / size) == count.to_integral_value():
            return f"{count.to_integral_value():f}{suffix}"
    return text


def is_omitted(key: str, value: Json, parent: Schema) -> bool:
    """Whether the server drops this false, 0 or empty field when it stores a built-in kind."""
    if not parent.built_in or parent.is_free_form or value:
        return False
    if isinstance(value, int | float):
        return key in _OMITTED_WHEN_ZERO and (parent.short_name, key) not in _ZERO_KEPT_IN_TYPE
    if key in _KEPT_WHEN_EMPTY:
        return False
    # An empty map is dropped. An empty struct, such as a CRD's `subresources.status`, is kept.
    return not isinstance(value, dict) or "additionalProperties" in parent.field(key).node
