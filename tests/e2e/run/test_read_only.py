"""`diff --read-only`, held against the diff that the server works out."""

import json
import re

import pytest

from harness.builders import (
    claim,
    config_map,
    crd,
    deployment,
    job,
    manifest,
    secret,
    service,
    widget,
)
from harness.canaries import b64, canary
from harness.cluster import needs_kubernetes
from harness.plans import plan
from harness.rights import RBAC


def database(*, image="db:1", storage="1024Mi", spec=None, **container):
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": storage}}}
    token = {"serviceAccountToken": {"path": "token"}}
    own_name = {"name": "NAME", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}
    return deployment(
        "db",
        kind="StatefulSet",
        spec={
            "serviceName": "db",
            "minReadySeconds": 0,
            "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim, "status": {}}],
            **(spec or {}),
        },
        container={
            "image": image,
            "env": [own_name, {"name": "EMPTY", "value": ""}],
            "resources": {"limits": {"cpu": 0.5, "memory": "0.5Gi"}},
            "readinessProbe": {"httpGet": {"port": 80}, "initialDelaySeconds": 0},
            "args": [],
            **container,
        },
        pod={
            "hostNetwork": False,
            "nodeSelector": {},
            "volumes": [
                {"name": "scratch"},
                {"name": "login", "secret": {"secretName": "db"}},
                {"name": "token", "projected": {"sources": [token]}},
            ],
        },
    )


def network_policy(*ports):
    spec = {"podSelector": {}, "ingress": [{"ports": [{"port": port} for port in ports]}]}
    return manifest("networking.k8s.io/v1", "NetworkPolicy", "policy", spec=spec)


def binding(role="view", *users):
    subjects = [{"kind": "User", "name": name} for name in users]
    role_ref = {"kind": "Role", "name": role}
    return manifest(f"{RBAC}/v1", "RoleBinding", "binding", roleRef=role_ref, subjects=subjects)


def cron_job(**job_spec):
    template = {"spec": job()["spec"] | job_spec}
    return manifest(
        "batch/v1", "CronJob", "nightly", spec={"schedule": "@daily", "jobTemplate": template}
    )


def spelt_loosely():
    scaled = {"scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}}
    limit = {"type": "Container", "default": {"memory": "1Gi"}, "defaultRequest": {"cpu": "1"}}
    affinity = {"sessionAffinity": "None", "sessionAffinityConfig": {"clientIP": {}}}
    return [
        manifest(
            "autoscaling/v2",
            "HorizontalPodAutoscaler",
            "web",
            spec=scaled | {"maxReplicas": 2, "metrics": []},
        ),
        manifest(
            "discovery.k8s.io/v1",
            "EndpointSlice",
            "web",
            addressType="IPv4",
            endpoints=[{"addresses": ["10.0.0.1"]}],
            ports=[{"port": 80}],
        ),
        manifest("v1", "LimitRange", "limits", spec={"limits": [limit]}),
        service("plain", spec=affinity),
        deployment(container={"resources": {"requests": {"cpu": "0.0001"}}}),
        database(),
        network_policy(80, 443),
        binding("view", "ann"),
        service(ports=[{"port": 80, "nodePort": 0}], spec={"type": "NodePort", "clusterIP": ""}),
        job(container={"resources": {"requests": {"cpu": "1000m"}}}),
        secret("login", data={"a": b64("x" * 90)[:76] + "\n" + b64("x" * 90)[76:]}, type=""),
    ]


@pytest.mark.parametrize("mode", [[], ["--server-side"]])
def test_defaults_spellings_and_replaced_lists_are_no_changes(cluster, mode):
    cluster.safeapply(*mode, *spelt_loosely())
    before = len(cluster.audit_events())
    assert cluster.safeapply("diff", "--read-only", *mode, *spelt_loosely()).stdout == ""
    labelled = spelt_loosely()
    for each in labelled:
        each["metadata"]["labels"] = {"a": "b"}
    read_only = cluster.safeapply("diff", "--read-only", *mode, *labelled, code=1)
    assert {event["verb"] for event in cluster.audit_events()[before:]} == {"get"}
    assert read_only.stdout == cluster.safeapply("diff", *mode, *labelled, code=1).stdout
    assert read_only.stderr.count("only the server can check") == 1


# New content stays as the manifest has it, so this has no default left for the server to add.
ANN_IN_FULL = {"apiGroup": RBAC, "kind": "User", "name": "ann"}
CHANGES = {
    "an image": (database(), database(image="db:2")),
    "a quantity": (database(), database(resources={"limits": {"cpu": 1.5, "memory": "1.5Gi"}})),
    "a default that is dropped": (database(spec={"replicas": 1}), database()),
    "another value that is dropped": (database(spec={"replicas": 3}), database()),
    "a zero that counts": (database(), database(spec={"replicas": 0})),
    "a zero that stops every pod": (cron_job(), cron_job(parallelism=0)),
    "a strategy that is dropped": (
        database(spec={"updateStrategy": {"type": "RollingUpdate"}}),
        database(),
    ),
    "a node port that goes": (service(spec={"type": "NodePort"}), service()),
    "an address that goes": (
        service(),
        service(spec={"type": "ExternalName", "externalName": "db.example.com"}),
    ),
    "a new item before others": (
        binding("view", "bob"),
        binding("view") | {"subjects": [ANN_IN_FULL, *binding("view", "bob")["subjects"]]},
    ),
    "an item that is dropped": (network_policy(80, 443), network_policy(443)),
    "a strategy": (deployment(), deployment(spec={"strategy": {"type": "Recreate"}})),
    "a target port": (service(ports=[{"port": 80, "targetPort": 8080}]), service()),
    "a type that is dropped": (secret(type="Opaque"), secret()),
}


def test_each_change_is_the_one_that_the_server_would_make(cluster):
    pairs = [
        [obj | {"metadata": {"name": re.sub(r"\W", "-", name)}} for obj in pair]
        for name, pair in CHANGES.items()
    ]
    old, new = zip(*pairs, strict=True)
    cluster.safeapply(*old)
    read_only = cluster.safeapply("diff", "--read-only", *new, code=1).stdout
    assert read_only == cluster.safeapply("diff", *new, code=1).stdout


def test_what_is_empty_or_zero_in_a_crd_can_be_a_change(cluster):
    def definition(limits, **fields):
        size = {"type": "integer", **limits}
        schema = {"type": "object", "properties": {"size": size}}
        return crd(f"{cluster.namespace}.example.com", schema, **fields)

    cluster.safeapply(definition({}, status_subresource=False))
    changed = definition({"maximum": 0})
    read_only = cluster.safeapply("diff", "--read-only", changed, code=1).stdout
    assert "status: {}" in read_only
    assert read_only == cluster.safeapply("diff", changed, code=1).stdout


def test_another_writers_change_inside_a_replaced_list_shows(cluster):
    cluster.safeapply(network_policy(80))
    cluster.patch(
        network_policy(), {"spec": {"ingress": [{"ports": [{"port": 80, "endPort": 90}]}]}}
    )
    assert plan(cluster, "--read-only", network_policy(80)) == {
        "policy": ("configured", ["spec.ingress[0].ports[0].endPort"])
    }


def test_refusals_and_recreations_are_the_servers(cluster):
    def objects(version):
        selected = deployment(f"web{version}") | {"metadata": {"name": "web"}}
        workers = {"parallelism": 2} if version == 1 else {}
        return [
            secret("frozen", stringData={"a": canary()}, immutable=True),
            secret("typed", type=f"example.com/v{version}"),
            job(container={"image": f"app:{version}"}),
            job("queue") | {"spec": job("queue")["spec"] | workers},
            selected,
            database(storage=f"{version}Gi"),
            binding(f"role{version}"),
        ]

    cluster.safeapply(*objects(1))
    for flags, action, code in [([], "failed", 2), (["--force"], "recreated", 1)]:
        for way in (["--read-only"], []):
            planned = plan(cluster, *way, *flags, *objects(2), code=code)
            assert [each for each, _ in planned.values()] == [action] * 7
    refusal = cluster.safeapply("diff", "--read-only", objects(2)[4], code=2).stderr
    assert "spec.selector: field is immutable; pass --force" in refusal
    absent = cluster.safeapply("diff", "--read-only", config_map(namespace="absent"), code=2)
    assert 'namespaces "absent" not found' in absent.stderr


def test_a_custom_resource_is_planned_before_and_after_its_crd_exists(cluster):
    item = {"type": "object", "properties": {"size": {"type": "integer", "default": 3}}}
    definition = crd(
        cluster.group, {"type": "object", "properties": {"parts": {"type": "array", "items": item}}}
    )
    objects = [definition, widget(cluster.group, spec={"parts": [{}]})]
    assert "size: 3" in cluster.safeapply("diff", "--read-only", *objects, code=1).stdout
    cluster.safeapply(*objects)
    assert cluster.safeapply("diff", "--read-only", *objects).stdout == ""


def frozen_fields(version, name):
    """Objects whose second version the server refuses."""

    def indexed(name, **spec):
        return job(name, spec={"completionMode": "Indexed", "completions": 3} | spec)

    volume = {"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}}
    balancer = {"type": "LoadBalancer", "loadBalancerClass": f"example.com/v{version}"}
    scopes = {"hard": {"pods": "9"}, "scopes": [["Terminating", "BestEffort"][version - 1]]}
    size = {"resources": {"requests": {"storage": f"{3 - version}Gi"}}}
    return [
        indexed("per-index", backoffLimitPerIndex=version),
        indexed("completions", completions=version + 2),
        job("managed", spec={"managedBy": f"example.com/v{version}"}),
        service(spec=balancer),
        manifest("v1", "ResourceQuota", "quota", spec=scopes),
        manifest(
            "v1", "PersistentVolume", name, spec=volume | {"hostPath": {"path": f"/{version}"}}
        ),
        claim("pending", size),
        claim("bound", size),
    ]


@needs_kubernetes(32, "a Job's managedBy")
def test_a_read_only_plan_hides_no_refusal_and_no_recreation(cluster):
    old, new = (frozen_fields(version, cluster.namespace) for version in (1, 2))
    cluster.safeapply(*old)
    bound = {"status": {"phase": "Bound", "capacity": {"storage": "2Gi"}}}
    cluster.patch(claim("bound"), bound, subresource="status")
    forced = ["recreated"] * 5 + ["failed"] * 3
    for flags, actions in [([], ["failed"] * 8), (["--force"], forced)]:
        for way in (["--read-only"], []):
            planned = plan(cluster, *way, *flags, *new, code=2)
            assert [action for action, _ in planned.values()] == actions
    dry = cluster.safeapply(*new[:5], "--force", "--dry-run=client").stderr
    assert dry.count("would be deleted and created again") == 5
    together = {"completionMode": "Indexed", "completions": 9, "parallelism": 9}
    assert plan(cluster, "--read-only", job("completions", spec=together)) == {
        "completions": ("configured", ["spec.completions", "spec.parallelism"])
    }


def test_a_read_only_plan_shows_what_a_recreation_would_drop(cluster):
    cluster.safeapply(deployment())
    cluster.patch(deployment(), {"spec": {"replicas": 10}})
    moved = deployment("other") | {"metadata": {"name": "web"}}
    shown = cluster.safeapply("diff", "--read-only", "--force", moved, code=1).stdout
    assert "-  replicas: 10\n+  replicas: 1\n" in shown


@needs_kubernetes(29, "FlowSchema at v1")
def test_an_autoscalers_behavior_and_a_flow_schemas_false_are_no_changes(cluster):
    def autoscaler(version, behavior):
        target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
        spec = {"scaleTargetRef": target, "maxReplicas": 2}
        notes = {"autoscaling.alpha.kubernetes.io/behavior": json.dumps(behavior)}
        fields = {"annotations": notes} if version == "v1" else {}
        spec |= {} if fields else {"behavior": behavior}
        kind = "HorizontalPodAutoscaler"
        return manifest(f"autoscaling/{version}", kind, version, spec=spec, **fields)

    everything = {"verbs": ["*"], "apiGroups": ["*"], "resources": ["*"], "namespaces": ["*"]}
    rule = {
        "subjects": [{"kind": "User", "user": {"name": cluster.namespace}}],
        "resourceRules": [everything | {"clusterScope": False}],
    }
    spec = {"priorityLevelConfiguration": {"name": "global-default"}, "rules": [rule]}
    flow = manifest("flowcontrol.apiserver.k8s.io/v1", "FlowSchema", cluster.namespace, spec=spec)
    down = {"scaleDown": {"policies": [{"type": "Pods", "value": 1, "periodSeconds": 5}]}}
    cluster.safeapply(
        autoscaler("v1", down), autoscaler("v2", down | {"scaleUp": {"selectPolicy": "Max"}}), flow
    )
    objects = [autoscaler("v1", down), autoscaler("v2", down), flow]
    assert cluster.safeapply("diff", "--read-only", *objects).stdout == ""
    slower = down | {"scaleUp": down["scaleDown"]}
    changed = plan(cluster, "--read-only", autoscaler("v1", slower), autoscaler("v2", slower))
    assert [len(paths) for _, paths in changed.values()] == [1, 1]


def test_a_change_to_a_kind_that_the_tables_lack_is_called_not_predicted(cluster):
    def objects(value):
        driver = manifest("storage.k8s.io/v1", "CSIDriver", cluster.namespace)
        return [driver | {"spec": {"attachRequired": value}}, config_map(data={"a": str(value)})]

    cluster.safeapply(*objects(True))
    shown = {
        form: cluster.safeapply(
            "diff", "--read-only", "--force", *objects(False), f"-o{form}", code=1
        )
        for form in ("summary", "markdown", "json")
    }
    assert all(each.stderr.count("is not predicted") == 1 for each in shown.values())
    assert shown["summary"].stdout.count("(spec.attachRequired; NOT PREDICTED)") == 1
    assert "--force would then delete the object" in shown["markdown"].stdout
    entries = json.loads(shown["json"].stdout)["objects"]
    assert [each["predicted"] for each in entries] == [False, True]
    assert plan(cluster, "--force", *objects(False))[cluster.namespace][0] == "recreated"
