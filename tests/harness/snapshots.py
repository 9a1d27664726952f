"""A namespace at rest, and what its objects hold and need. It shares no code with the plugin."""

import base64
import json
import re
import time

from harness.builders import manifest
from harness.cluster import eventually

_KINDS = {
    "v1": "Secret ConfigMap ServiceAccount Pod",
    "apps/v1": "Deployment ReplicaSet StatefulSet ControllerRevision",
    "batch/v1": "Job CronJob",
    "networking.k8s.io/v1": "Ingress",
}
_SECONDS_OF_REST = 0.25  # more than two rounds of the kubelet


def at_rest(cluster):
    """The namespace's objects by name, once the controllers have nothing left to do."""
    last = [None]

    def look():
        previous, last[0] = last[0], _objects(cluster)
        if previous == last[0] and all(_is_settled(obj, previous) for obj in previous.values()):
            return [previous]
        time.sleep(_SECONDS_OF_REST)
        return None

    return eventually(look, seconds=90)[0]


def _objects(cluster):
    found = {}
    for version, kinds in _KINDS.items():
        for kind in kinds.split():
            path = cluster.path(manifest(version, kind, ""), named=False)
            for obj in cluster.request("GET", path)[1]["items"]:
                found[obj["metadata"]["name"]] = obj | {"apiVersion": version, "kind": kind}
    return found


def _is_settled(obj, objects):
    meta, uids = obj["metadata"], {each["metadata"]["uid"] for each in objects.values()}
    if "deletionTimestamp" in meta or any(
        e["uid"] not in uids for e in meta.get("ownerReferences", [])
    ):
        return False
    if obj["kind"] == "Job":
        return "completionTime" in obj["status"]
    if obj["kind"] in ("Deployment", "ReplicaSet", "StatefulSet"):
        return obj["status"].get("observedGeneration") == meta["generation"]
    return obj["kind"] != "Pod" or "conditions" in obj["status"]


def canaries_in(node):
    """Those that stand in it, plain or in base64."""
    text = json.dumps(node)
    decoded = (base64.b64decode(each).decode() for each in re.findall(r"Q0FOQVJZ[\w+/]{16}", text))
    return {*re.findall(r"CANARY[0-9a-f]{12}", text), *decoded}


def values_of(obj):
    """Those in its content. A backup holds its object's spec in base64."""
    packed = obj.get("data", {}).get("kubectl-safeapply.object.json", "")
    return canaries_in([obj.get("data"), obj.get("spec"), base64.b64decode(packed).decode()])


def own_values_of_revisions(objects):
    """Each revision as a pod, by uid. It lacks `envFrom`, as that data is meant to change."""
    pods = {}
    for obj in objects.values():
        if obj["kind"] in ("ReplicaSet", "ControllerRevision"):
            containers = obj.get("data", obj)["spec"]["template"]["spec"]["containers"]
            spec = {"containers": [each | {"envFrom": []} for each in containers]}
            pods[obj["metadata"]["uid"]] = {
                "kind": "Pod",
                "metadata": obj["metadata"],
                "spec": spec,
            }
    return pods


def is_current(obj):
    """Whether it runs, or can start a pod with no one's help."""
    if obj["kind"] == "ReplicaSet":
        return obj["spec"]["replicas"] > 0
    return obj["kind"] != "Job" and obj.get("status", {}).get("phase") != "Succeeded"


def needs_of(obj):
    """The names of the objects that it can't do without."""
    spec = json.dumps(obj.get("spec"), sort_keys=True)
    sources = re.findall(
        r'Ref": \{(?:"key": "[^"]+", )?"name": "([\w-]+)"(, "optional": true)?', spec
    )
    names = {name for name, optional in sources if not optional or obj["kind"] == "Pod"}
    return names | set(re.findall(r'"(?:serviceAccountName|secretName)": "([\w-]+)"', spec))
