"""What the tests of `--move-to-secrets` share."""

import json

from harness.builders import config_map, deployment, secret
from harness.canaries import assert_no_canary, canary
from harness.containers import containers_of, without_added_variables

MOVE, BACK = "--move-to-secrets", "--move-to-secrets=false"
SET = ("--applyset=shop", "--prune")
OF_WEB, OF_CFG = "web-deployment-credentials", "cfg-configmap-credentials"
ALL_OF_CFG = {"envFrom": [{"configMapRef": {"name": "cfg"}}]}
CREATE_ONLY = "kubectl-safeapply/create-only"


def cfg(password=None, more=None, **options):
    data = {"MODE": "fast", "DB_PASSWORD": canary() if password is None else password}
    return config_map("cfg", data=data | (more or {}), **options)


def reader(name="web", image="app:1", **options):
    """It reads `cfg` in each way."""
    by_key = {"configMapKeyRef": {"name": "cfg", "key": "MODE"}}
    mounts = [{"name": "v", "mountPath": "/etc/app"}]
    container = {
        "image": image,
        "env": [{"name": "KEY", "valueFrom": by_key}],
        "volumeMounts": mounts,
    }
    volumes = [{"name": "v", "configMap": {"name": "cfg", "defaultMode": 0o440}}]
    return deployment(name, container=container | ALL_OF_CFG, pod={"volumes": volumes}, **options)


def web(password=None, **options):
    """It has literals."""
    password = canary() if password is None else password
    env = {"MODE": "fast", "DB_PASSWORD": password, "DB": f"mysql://app:{password}@db/app"}
    return deployment(env=env, **options)


def listed(cluster, obj):
    items = cluster.request("GET", cluster.path(obj, named=False))[1]["items"]
    return [item | {"apiVersion": obj["apiVersion"], "kind": obj["kind"]} for item in items]


def names_of_secrets(cluster):
    return [
        name for each in listed(cluster, secret()) if (name := each["metadata"]["name"]) != "shop"
    ]


def live_containers(cluster, workloads):
    data = listed(cluster, secret()) + listed(cluster, config_map())
    return without_added_variables(containers_of(data, workloads))


def variables_of(cluster, workload):
    (got,) = live_containers(cluster, [cluster.get(workload)]).values()
    return got["env"]


def assert_moved_and_settled(cluster, objects, *flags):
    live = [cluster.get(obj) for obj in objects if obj["kind"] != "ConfigMap"]
    assert_no_canary(json.dumps(live), "what a viewer can read")
    assert live_containers(cluster, live) == containers_of(objects)
    writes = len(cluster.writes())
    cluster.safeapply(*objects, MOVE, *flags)
    assert len(cluster.writes()) == writes
    assert cluster.safeapply("diff", "--read-only", *objects, MOVE, *flags).stdout == ""
