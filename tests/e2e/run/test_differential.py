"""Random edits, applied by kubectl in one namespace and by the plugin in another.

Another writer edits both between the rounds. The edits stay clear of the differences that
docs/reference/differences.md lists, which have tests of their own; any other difference fails here.
"""

import os
import random

import pytest

from harness.builders import crd, deployment, manifest, secret, service, widget
from harness.canaries import canary
from harness.cluster import Cluster
from harness.comparing import comparable

SEEDS = os.environ.get("SAFEAPPLY_SEEDS", "2").split(",")
OBJECTS_PER_KIND, ROUNDS = 3, 5
RBAC = "rbac.authorization.k8s.io"


def some(rng, entries, at_least=0):
    return rng.sample(list(entries), rng.randint(at_least, len(entries)))


def some_map(rng, keys, at_least=0):
    return {key: rng.choice("xyz") for key in some(rng, keys, at_least)}


def optional(rng, **fields):
    return {name: fields[name] for name in some(rng, fields)}


def random_container(rng, name):
    variables = some_map(rng, ["A", "B", "C", "DB_PASSWORD"], at_least=1)
    handler = rng.choice([{"httpGet": {"port": 80}}, {"tcpSocket": {"port": 81}}])
    return {
        "name": name,
        "image": f"{name}:{rng.randint(1, 2)}",
        "env": [{"name": key, "value": value} for key, value in variables.items()],
        **optional(
            rng,
            args=some(rng, "abc"),
            ports=[{"containerPort": port} for port in some(rng, [80, 81, 82])],
            resources={"limits": {"cpu": rng.choice([1, "500m", 0.5])}},
            livenessProbe=handler | optional(rng, periodSeconds=rng.randint(5, 6)),
            securityContext=optional(rng, runAsUser=rng.randint(0, 1), privileged=False),
        ),
    }


def random_pod(rng):
    sources = [{"emptyDir": {}}, {"configMap": {"name": "c"}}, {"secret": {"secretName": "s"}}]
    return {
        "containers": [random_container(rng, each) for each in ["app", *some(rng, ["a", "b"])]],
        **optional(
            rng,
            volumes=[{"name": each, **rng.choice(sources)} for each in some(rng, "uvw")],
            tolerations=[{"key": key, "operator": "Exists"} for key in some(rng, "st")],
            nodeSelector=some_map(rng, "mn"),
        ),
    }


def random_deployment(rng, name):
    strategy = {"type": rng.choice(["Recreate", "RollingUpdate"])}
    spec = optional(rng, replicas=rng.randint(0, 3), strategy=strategy)
    return deployment(name, pod=random_pod(rng), spec=spec, labels=some_map(rng, "abc", at_least=1))


def random_stateful_set(rng, name):
    rolling = {"type": "RollingUpdate", "rollingUpdate": {"partition": rng.randint(0, 2)}}
    spec = optional(rng, replicas=rng.randint(0, 3), minReadySeconds=1, updateStrategy=rolling)
    return deployment(
        name, kind="StatefulSet", pod=random_pod(rng), spec=spec | {"serviceName": "s"}
    )


def random_cron_job(rng, name):
    template = {"spec": random_pod(rng) | {"restartPolicy": rng.choice(["Never", "OnFailure"])}}
    job = {"spec": {"template": template, **optional(rng, backoffLimit=rng.randint(0, 2))}}
    spec = optional(rng, suspend=rng.random() < 0.5, concurrencyPolicy="Forbid")
    return manifest(
        "batch/v1", "CronJob", name, spec={"schedule": "0 0 * * *", "jobTemplate": job, **spec}
    )


def random_ingress(rng, name):
    def backend():
        return {"service": {"name": "s", "port": rng.choice([{"number": 80}, {"name": "http"}])}}

    def rule(host):
        paths = [
            {"path": f"/{each}", "pathType": "Prefix", "backend": backend()}
            for each in some(rng, "pq", 1)
        ]
        return {"host": f"{host}.example.com", "http": {"paths": paths}}

    spec = optional(rng, ingressClassName=rng.choice("ab"), tls=[{"secretName": rng.choice("ab")}])
    rules = [rule(host) for host in some(rng, "abc", at_least=1)]
    return manifest("networking.k8s.io/v1", "Ingress", name, spec={"rules": rules, **spec})


def random_role(rng, name):
    rules = [
        {"apiGroups": [""], "resources": [each], "verbs": some(rng, ["get", "list"], at_least=1)}
        for each in some(rng, ["pods", "secrets"])
    ]
    return manifest(f"{RBAC}/v1", "Role", name, **optional(rng, rules=rules))


def random_binding(rng, name):
    subjects = [{"kind": rng.choice(["User", "Group"]), "name": each} for each in some(rng, "abc")]
    role = {"apiGroup": RBAC, "kind": "Role", "name": name}
    return manifest(
        f"{RBAC}/v1", "RoleBinding", name, roleRef=role, **optional(rng, subjects=subjects)
    )


def random_service(rng, name):
    ports = [
        {"name": f"p{port}", "port": port, **optional(rng, targetPort=rng.choice([8080, "http"]))}
        for port in some(rng, [80, 81, 82], at_least=1)
    ]
    spec = optional(rng, selector=some_map(rng, "ab"), publishNotReadyAddresses=rng.random() < 0.5)
    return service(name, ports, spec, annotations=some_map(rng, "abc"))


def random_tree(rng, depth=2):
    leaves = [1, 2.5, "x", True, [1, 2], [{"a": 1}]]
    return {
        key: random_tree(rng, depth - 1) if depth and rng.random() < 0.5 else rng.choice(leaves)
        for key in some(rng, "abc")
    }


def foreign_edit(rng, obj):
    patch = {"metadata": {"labels": some_map(rng, ["a", "theirs"], at_least=1)}}
    if obj["kind"] in ("Deployment", "StatefulSet"):
        env = [{"name": rng.choice(["A", "THEIRS"]), "value": "theirs"}]
        containers = [{"name": "app", "env": env}, {"name": "sidecar", "image": "proxy:1"}]
        patch["spec"] = {"template": {"spec": {"containers": some(rng, containers, at_least=1)}}}
    elif obj["kind"] == "Service":
        patch["spec"] = {"ports": [{"name": "theirs", "port": 99}]}
    elif obj["kind"] == "RoleBinding":
        patch["subjects"] = [{"kind": "User", "name": "theirs"}]
    elif obj["kind"] == "CronJob":
        patch["spec"] = {"suspend": True}
    elif obj["kind"] == "Widget":
        patch["spec"] = {"theirs": rng.randint(1, 9)}
    return patch


@pytest.mark.parametrize("seed", SEEDS)
def test_random_edits_end_as_they_do_with_kubectl(cluster, tmp_path_factory, seed):
    rng = random.Random(int(seed))
    twin = Cluster(cluster.plane, tmp_path_factory.mktemp("twin"))
    cluster.safeapply(crd(cluster.group), secret(stringData={"password": canary()}))
    for _ in range(ROUNDS):
        objects = [
            obj
            for name in (f"o{number}" for number in range(OBJECTS_PER_KIND))
            for obj in (
                random_deployment(rng, name),
                random_stateful_set(rng, name),
                random_cron_job(rng, name),
                random_service(rng, name),
                random_ingress(rng, name),
                random_role(rng, name),
                random_binding(rng, name),
                widget(cluster.group, name, spec=random_tree(rng)),
            )
        ]
        cluster.safeapply(*objects)
        twin.kubectl("apply", *objects)
        for obj in objects:
            assert comparable(cluster.get(obj)) == comparable(twin.get(obj)), obj
            if rng.random() < 0.5:
                patch = foreign_edit(rng, obj)
                for each in (cluster, twin):
                    each.patch(
                        obj, patch, kind="merge" if obj["kind"] == "Widget" else "strategic-merge"
                    )
