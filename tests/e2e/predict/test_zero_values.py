"""Which `false` and `0` the server drops is in no schema, so our table is held against it."""

import json

from harness.builders import manifest
from harness.webhook import webhook
from kubectl_safeapply.kube.schemas import Schema, compact_schema
from kubectl_safeapply.merge.normal_forms import is_omitted

KINDS = {
    "v1": "Node PersistentVolume PersistentVolumeClaim Pod Secret Service ServiceAccount",
    "apps/v1": "DaemonSet Deployment ReplicaSet StatefulSet",
    "autoscaling/v2": "HorizontalPodAutoscaler",
    "batch/v1": "CronJob",
    "policy/v1": "PodDisruptionBudget",
    "networking.k8s.io/v1": "Ingress NetworkPolicy",
    "discovery.k8s.io/v1": "EndpointSlice",
    "scheduling.k8s.io/v1": "PriorityClass",
    "storage.k8s.io/v1": "CSIDriver StorageClass",
    "apiextensions.k8s.io/v1": "CustomResourceDefinition",
    "apiregistration.k8s.io/v1": "APIService",
}


def all_zero(schema, within=()):
    """A value with every number and switch that the schema has, each at zero."""
    kind = schema.node.get("type")
    if kind == "boolean":
        return False
    if kind in ("integer", "number") or schema.type_name.endswith((".Quantity", ".IntOrString")):
        return 0
    if kind == "array":
        return None if (item := all_zero(schema.item, within)) is None else [item]
    if schema.type_name in within:
        return None
    names = schema.properties.keys() - {"metadata", "status"}
    fields = {name: all_zero(schema.field(name), (*within, schema.type_name)) for name in names}
    return {name: value for name, value in fields.items() if value is not None} or None


def misjudged(sent, kept, schema):
    if isinstance(sent, list):
        yield from misjudged(sent[0], kept[0], schema.item)
        return
    for name, value in sent.items():
        if isinstance(value, dict) or (isinstance(value, list) and isinstance(value[0], dict)):
            if name in kept:
                yield from misjudged(value, kept[name], schema.field(name))
        elif not kept.get(name) and is_omitted(name, value, schema) == (name in kept):
            yield schema.short_name, name


def test_we_know_which_zeros_the_server_drops(busy_cluster):
    cluster, sent, decoded = busy_cluster, {}, {}
    for api_version, kinds in KINDS.items():
        prefix = "api" if api_version == "v1" else "apis"
        served = cluster.kubectl("get", "--raw", f"/openapi/v3/{prefix}/{api_version}", code=None)
        if kinds == "APIService" and "NotFound" in served.stderr:
            continue  # Kubernetes 1.25 publishes no schema for it
        openapi = json.loads(served.stdout)
        for kind in kinds.split():
            schema = Schema.from_compact(compact_schema(openapi, api_version, kind))
            zeros = all_zero(schema) or {}
            sent[kind] = (zeros, manifest(api_version, kind, "zeros") | zeros, schema)
    paths = {kind: cluster.path(obj, named=False) for kind, (_, obj, _) in sent.items()}
    # A mutating webhook sees an object once it is decoded, and before it is found invalid.
    resources = " ".join(path.rpartition("/")[2] for path in paths.values())
    with webhook(cluster, resources, lambda obj: decoded.update({obj["kind"]: obj}) or {}):
        for kind, (_, obj, _) in sent.items():
            cluster.request("POST", f"{paths[kind]}?dryRun=All", obj)
    wrong = {
        field
        for kind, (zeros, _, schema) in sent.items()
        for field in misjudged(zeros, decoded[kind], schema)
    }
    assert not wrong
