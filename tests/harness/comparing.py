"""Objects without what differs from one cluster, or one moment, to the next."""

import copy

from harness.builders import RECORD

_UID_LABELS = ("controller-uid", "batch.kubernetes.io/controller-uid")


def comparable(obj):
    if obj is None:
        return None
    obj = copy.deepcopy(obj)
    obj.pop("status", None)
    meta, spec = obj["metadata"], obj.get("spec", {})
    meta.get("annotations", {}).pop(RECORD, None)
    if obj["kind"] == "Service" and spec.get("clusterIP") != "None":
        for field in ("clusterIP", "clusterIPs", "healthCheckNodePort"):
            spec.pop(field, None)
        for port in spec.get("ports", []):
            port.pop("nodePort", None)
    if obj["kind"] == "Job":
        del spec["selector"]
        for label in _UID_LABELS:
            meta["labels"].pop(label, None)
            spec["template"]["metadata"]["labels"].pop(label, None)
    kept = ("name", "labels", "annotations", "finalizers")
    return obj | {"metadata": {key: meta[key] for key in kept if meta.get(key)}}


def version(obj):
    return obj["metadata"]["resourceVersion"]


def uid(obj):
    return obj["metadata"]["uid"]


def managers(obj):
    return {(each["manager"], each["operation"]) for each in obj["metadata"]["managedFields"]}


def container(obj):
    return obj["spec"]["template"]["spec"]["containers"][0]
