"""How the server respells a value: it normalises quantities, and omits most zero values.

OpenAPI tells neither. The official client's parser of quantities takes too long to import.
"""

import re
from decimal import Decimal

from kubectl_safeapply.kube.paths import Json
from kubectl_safeapply.kube.schemas import Schema

_QUANTITY = re.compile(
    r"([+-]?(?:\d+(?:\.\d*)?|\.\d+))(?:([KMGTPE])i|([numkMGTPE])|[eE]([+-]?\d{1,4}))?", re.ASCII
)

# The server keeps a false or 0 in every other field, as new fields do by convention.
_OMITTED_WHEN_ZERO = frozenset(
    """
    chapAuthDiscovery chapAuthSession clusterScope deprecated exclusiveMaximum exclusiveMinimum
    globalDefault healthCheckNodePort hostIPC hostNetwork hostPID hostPort initialDelaySeconds
    insecureSkipTLSVerify minReadySeconds nodePort nullable number partition paused
    preserveUnknownFields priority publishNotReadyAddresses readOnly sslEnabled stdin stdinOnce tty
    unschedulable uniqueItems x-kubernetes-embedded-resource x-kubernetes-int-or-string
    """.split()  # noqa: SIM905
)
_KEPT_IN_THIS_TYPE = {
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
    number, binary, decimal, exponent = match.groups()
    if binary:
        return Decimal(number) * (1 << 10 * ("KMGTPE".index(binary) + 1))
    return Decimal(number).scaleb(
        3 * ("num kMGTPE".index(decimal) - 3) if decimal else int(exponent or 0)
    )


def canonical_quantity(value: Json) -> str:
    """A quantity as the server prints it: a whole number, with the largest suffix that allows."""
    text, amount = str(value).strip(" "), parse_quantity(value)
    if amount is None or (isinstance(value, str) and re.search(r"[eE][+-]?\d", text)):
        return text
    if not amount:
        return "0"
    if text.endswith("i") and amount == int(amount) and abs(amount) >= 1024:
        units = [(f"{prefix}i", Decimal(1024) ** at) for at, prefix in enumerate("KMGTPE", 1)]
        units.insert(0, ("", Decimal(1)))
    else:
        units = [(unit.strip(), Decimal(1000) ** at) for at, unit in enumerate("num kMGTPE", -3)]
    for suffix, size in reversed(units):
        if (count := amount / size) == count.to_integral_value():
            return f"{count.to_integral_value():f}{suffix}"
    return text


def is_omitted(key: str, value: Json, parent: Schema) -> bool:
    if not parent.built_in or parent.is_free_form or value:
        return False
    if isinstance(value, int | float):
        return key in _OMITTED_WHEN_ZERO and (parent.short_name, key) not in _KEPT_IN_THIS_TYPE
    if key in _KEPT_WHEN_EMPTY:
        return False
    # An empty map is dropped. An empty struct, such as a CRD's `subresources.status`, is kept.
    return not isinstance(value, dict) or "additionalProperties" in parent.field(key).node
