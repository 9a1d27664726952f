"""Which false, 0 and empty fields of built-in kinds the server omits. OpenAPI does not say."""

from kubectl_safeapply.merge.schema import Schema
from kubectl_safeapply.objects import Json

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


def is_omitted(key: str, value: Json, parent: Schema) -> bool:
    if not parent.built_in or parent.is_free_form or value:
        return False
    if isinstance(value, int | float):
        return key in _OMITTED_WHEN_ZERO and (parent.short_name, key) not in _KEPT_IN_THIS_TYPE
    if key in _KEPT_WHEN_EMPTY:
        return False
    # An empty map is dropped. An empty struct, such as a CRD's `subresources.status`, is kept.
    return not isinstance(value, dict) or "additionalProperties" in parent.field(key).node
