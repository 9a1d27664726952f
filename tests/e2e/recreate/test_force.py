"""What `--force` recreates, and what it refuses to delete."""

import json

import pytest

from harness.builders import (
    config_map,
    crd,
    deployment,
    frozen,
    job,
    manifest,
    pod,
    secret,
    service,
)
from harness.canaries import canary
from harness.cluster import BOTH_MODES, needs_kubernetes
from harness.comparing import container, uid
from harness.faulty_relay import Reply, through_relay


@BOTH_MODES
def test_an_immutable_secret_is_recreated_with_others_keys(cluster, mode):
    theirs = canary()
    cluster.create(secret(stringData={"theirs": theirs}))
    cluster.safeapply(frozen(), mode)
    before, new = cluster.get(secret()), frozen(labels={"dropped": "later"})
    assert "is immutable" in cluster.safeapply(new, mode, code=1).stderr
    planned = cluster.safeapply("diff", new, mode, "--force", code=1)
    assert "would be deleted and created again" in planned.stderr
    assert cluster.get(new) == before

    cluster.safeapply(new, mode, "--force")
    assert uid(cluster.get(new)) != uid(before)
    assert cluster.secret_data() == new["stringData"] | {"theirs": theirs}
    del new["metadata"]["labels"]
    cluster.safeapply(new, mode)
    assert "labels" not in cluster.get(new)["metadata"]


@BOTH_MODES
def test_a_job_and_a_service_are_recreated(cluster, mode):
    def exposed(address):
        spec = {"type": "NodePort", "clusterIP": address}
        return service(ports=[{"port": 80, "nodePort": port}], spec=spec)

    port = 32000 + ("=" in mode)
    cluster.safeapply(
        job(env={"DB_PASSWORD": canary()}), exposed(f"127.77.0.{port % 100 + 20}"), mode
    )
    new = [job(env={"DB_PASSWORD": canary()}), exposed(f"127.77.0.{port % 100 + 30}")]
    cluster.safeapply(*new, mode, "--force")
    assert container(cluster.get(new[0]))["env"] == container(new[0])["env"]
    assert cluster.get(new[1])["spec"]["clusterIP"] == new[1]["spec"]["clusterIP"]


def test_nothing_is_deleted_for_another_cause_or_an_invalid_replacement(cluster):
    app = deployment(env={"DB_PASSWORD": canary()})
    cluster.safeapply(app, frozen())
    invalid = cluster.safeapply(deployment(spec={"replicas": -1}), "--force", code=1)
    assert "spec.replicas" in invalid.stderr
    lacks_keys = cluster.safeapply(frozen(type="kubernetes.io/tls"), "--force", code=1)
    assert "was kept, as its replacement would be refused" in lacks_keys.stderr
    assert "data[tls.crt] is required" in lacks_keys.stderr
    assert "delete" not in {event["verb"] for event in cluster.writes()}


def test_kinds_that_hold_things_are_never_recreated(cluster):
    def claim(mode):
        spec = {"accessModes": [mode], "resources": {"requests": {"storage": "1Gi"}}}
        return manifest("v1", "PersistentVolumeClaim", "data", spec=spec)

    rescoped = crd(cluster.group)
    cluster.safeapply(claim("ReadWriteOnce"), rescoped, frozen())
    rescoped["spec"]["scope"] = "Cluster"
    result = cluster.safeapply(claim("ReadWriteMany"), rescoped, "--force", code=1)
    assert result.stderr.count("--force never recreates a") == 2
    assert "delete" not in {event["verb"] for event in cluster.writes()}


def test_a_secret_with_a_finalizer_is_not_deleted(cluster):
    cluster.safeapply(frozen())
    before = cluster.patch(secret(), {"metadata": {"finalizers": ["example.com/hold"]}})
    assert "its finalizers" in cluster.safeapply(frozen(), "--force", code=1).stderr
    assert cluster.get(before) == before


def test_cascade_and_grace_period_go_into_the_delete(cluster):
    cluster.safeapply(config_map(immutable=True, data={"a": "1"}), frozen())
    deletes = []

    def note(request, forward):
        if request.method == "DELETE":
            deletes.append(json.loads(request.body))
        return forward()

    cluster.safeapply(job())
    flags = ["--force", "--cascade=orphan", "--grace-period=7", "--timeout=300ms"]
    with through_relay(cluster, note):
        # With no garbage collector here, the orphan finalizer stays.
        result = cluster.safeapply(job(env={"A": "1"}), *flags, code=1)
    assert "still being deleted after 0.3s, held by orphan" in result.stderr
    assert [(each["propagationPolicy"], each["gracePeriodSeconds"]) for each in deletes] == [
        ("Orphan", 7)
    ]


def test_what_a_recreation_would_lose_shows_and_is_kept_without_overwrite(cluster):
    cluster.safeapply(deployment(env={"DB_PASSWORD": canary()}))
    before = cluster.patch(deployment(), {"spec": {"replicas": 10}})
    moved = deployment("other", env={"DB_PASSWORD": canary()}) | {"metadata": {"name": "web"}}
    shown = cluster.safeapply("diff", moved, "--force", code=1).stdout
    assert "-  replicas: 10\n+  replicas: 1\n" in shown and "dry-run" not in shown
    assert (
        "spec.replicas" in cluster.safeapply(moved, "--force", "--overwrite=false", code=1).stderr
    )
    assert cluster.get(before) == before


@needs_kubernetes(27, "a retention policy for claims")
def test_a_stateful_set_that_would_take_its_claims_along_is_not_deleted(cluster):
    def database(service_name):
        policy = {"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"}}
        return deployment(kind="StatefulSet", spec={"serviceName": service_name, **policy})

    db = frozen()
    cluster.safeapply(database("a"), db)
    assert "would delete its claims" in cluster.safeapply(database("b"), "--force", code=1).stderr
    assert "its claims would go with it" in cluster.safeapply(db, "--prune", "--all").stderr
    assert "delete" not in {event["verb"] for event in cluster.writes()}


def test_a_secrets_delete_never_waits_for_the_garbage_collector(cluster):
    cluster.safeapply(frozen())
    assert (
        "--cascade=orphan"
        in cluster.safeapply(frozen(), "--force", "--cascade=orphan", code=1).stderr
    )
    new = frozen()
    cluster.safeapply(new, "--force", "--cascade=foreground", "--timeout=5s")
    assert cluster.secret_data() == new["stringData"]


@pytest.mark.parametrize("env", [None, {"DB_PASSWORD": "CANARY0"}])
@pytest.mark.parametrize(
    "change",
    [
        lambda spec: spec["containers"].append({"name": "second", "image": "app:1"}),
        lambda spec: spec["tolerations"][0].update(key="other"),
    ],
    ids=["container", "toleration"],
)
def test_a_pod_is_recreated_for_any_change_that_it_cannot_take(cluster, env, change):
    wanted = pod(env=env, tolerations=[{"key": "gpu", "operator": "Exists"}])
    cluster.safeapply(wanted)
    before = cluster.get(wanted)
    change(wanted["spec"])
    assert "pass --force" in cluster.safeapply(wanted, code=1).stderr
    cluster.safeapply(wanted, "--force")
    assert uid(cluster.get(wanted)) != uid(before)
    assert cluster.safeapply(wanted).stdout == "pod/app unchanged\n"


def test_a_suspended_job_is_resized_only_where_the_server_allows_it(cluster):
    def resizable(cpu):
        sized = {"resources": {"requests": {"cpu": cpu}}}
        obj = job(env={"DB_PASSWORD": "CANARY0"}, container=sized)
        return obj | {"spec": obj["spec"] | {"suspend": True}}

    def be_newer(request, forward):
        if request.path == "/version":
            return Reply(200, body={"major": "1", "minor": "36+"})
        if request.method == "PATCH":
            patches.append(request)
            return Reply(200, body=cluster.get(job()))
        return forward()

    patches = []
    cluster.safeapply(resizable("1"))
    assert "field is immutable" in cluster.safeapply(resizable("2"), code=1).stderr
    with through_relay(cluster, be_newer):
        cluster.safeapply(resizable("2"))
    assert len(patches) == 1
