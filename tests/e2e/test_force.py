import json
import signal
import threading
import time

import pytest

from harness.builders import config_map, crd, deployment, job, manifest, pod, secret, service
from harness.canaries import b64, canary
from harness.cluster import eventually, needs_kubernetes
from harness.comparing import container, uid
from harness.faulty_relay import Reply, through_relay
from harness.processes import finished, started

BOTH_MODES = pytest.mark.parametrize("mode", ["--server-side=false", "--server-side"])


def frozen(**fields):
    return secret(immutable=True, stringData={"password": canary()}, **fields)


def is_real_create(request):
    return request.method == "POST" and "dryRun" not in request.path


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


@pytest.mark.parametrize("make", [frozen, lambda: job(env={"DB_PASSWORD": canary()})])
def test_the_old_object_is_restored_if_the_create_fails_all_the_same(cluster, make):
    cluster.kubectl("apply", make())
    before, refusals = cluster.get(make()), [Reply(403, body={"reason": "Forbidden"})]

    def refuse_the_replacement(request, forward):
        return refusals.pop() if refusals and is_real_create(request) else forward()

    with through_relay(cluster, refuse_the_replacement):
        assert "was restored" in cluster.safeapply(make(), "--force", code=1).stderr
    after = cluster.get(before)
    assert uid(after) != uid(before)
    assert (after.get("data") or container(after)) == (before.get("data") or container(before))


def test_a_key_written_just_before_the_delete_is_kept(cluster):
    cluster.safeapply(secret(stringData={"password": canary()}))
    late = [canary()]
    expected = {"late": late[0]}

    def write_first(request, forward):
        if late and request.method == "DELETE":
            cluster.patch(secret(), {"data": {"late": b64(late.pop())}})
        return forward()

    retyped = secret(type="example.com/db", stringData={"password": canary()})
    with through_relay(cluster, write_first):
        cluster.safeapply(retyped, "--force")
    assert cluster.secret_data() == retyped["stringData"] | expected


def test_ctrl_c_between_delete_and_create_waits_for_the_create(cluster):
    cluster.safeapply(frozen())
    new, deleted = frozen(), threading.Event()

    def dawdle(request, forward):
        reply = forward()
        if request.method == "DELETE":
            deleted.set()
            time.sleep(2)
        return reply

    path = cluster.file("db.yaml", new)
    with through_relay(cluster, dawdle), started(cluster, "-f", path, "--force") as process:
        assert deleted.wait(60)
        for _ in range(3):
            process.send_signal(signal.SIGINT)
            time.sleep(0.3)
        assert finished(process).returncode == 130
    assert cluster.secret_data() == new["stringData"]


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


def with_a_key_of_another_writer(cluster, *mode):
    theirs = {"theirs": canary()}
    cluster.create(secret(stringData=theirs, labels={"team": "a"}))
    cluster.safeapply(frozen(), *mode)
    return theirs


@pytest.mark.parametrize("failing", [["DELETE"], ["POST"], ["DELETE", "POST"]])
@pytest.mark.parametrize("status", [500, 502])
def test_a_write_that_takes_effect_but_is_answered_with_5xx_loses_nothing(cluster, failing, status):
    theirs, new = with_a_key_of_another_writer(cluster), frozen()

    def fail_afterwards(request, forward):
        reply = forward()
        return (
            Reply(status) if request.method in failing and "dryRun" not in request.path else reply
        )

    with through_relay(cluster, fail_afterwards):
        assert cluster.safeapply(new, "--force").stdout == "secret/db configured\n"
    assert cluster.secret_data() == new["stringData"] | theirs


def test_a_secret_is_put_back_when_the_gateway_fails_for_a_while_after_the_delete(cluster):
    theirs, outage = with_a_key_of_another_writer(cluster), []

    def fail(request, forward):
        if request.method == "DELETE" and not outage:
            forward()
            outage.extend(range(22))
        return Reply(502) if len(outage) > 1 and outage.pop() else forward()

    with through_relay(cluster, fail):
        assert "was restored" in cluster.safeapply(frozen(), "--force", code=1).stderr
    assert cluster.secret_data()["theirs"] == theirs["theirs"]


@BOTH_MODES
@pytest.mark.parametrize("immutable", [True, False])
def test_others_keys_are_merged_back_into_a_secret_that_appears_in_the_gap(
    cluster, mode, immutable
):
    theirs, new = with_a_key_of_another_writer(cluster, mode), frozen()
    newer = {"newer": canary()}
    pending = [secret(immutable=immutable, stringData=newer | {"password": canary()})]

    def create_first(request, forward):
        if pending and is_real_create(request):
            cluster.create(pending.pop())
        return forward()

    with through_relay(cluster, create_first):
        cluster.safeapply(new, mode, "--force", *["--force-conflicts"] * ("=" not in mode))
    assert cluster.secret_data() == new["stringData"] | theirs | newer
    assert cluster.get(new)["metadata"]["labels"] == {"team": "a"}


def quota(secrets):
    return manifest("v1", "ResourceQuota", "few", spec={"hard": {"secrets": str(secrets)}})


def test_secrets_under_a_tight_quota_are_recreated_one_at_a_time(busy_cluster):
    cluster, names = busy_cluster, "abcdef"
    cluster.safeapply(*(frozen(name=name) for name in names))
    cluster.create(quota(7))
    eventually(lambda: cluster.get(quota(7))["status"].get("used") == {"secrets": "6"})
    new, missing, most_missing = [frozen(name=name) for name in names], set(), set()

    def count(request, forward):
        if request.method == "DELETE":
            missing.add(request.path.rpartition("/")[2])
            most_missing.add(len(missing))
        reply = forward()
        if is_real_create(request) and reply.status == 201:
            missing.remove(json.loads(request.body)["metadata"]["name"])
        return reply

    with through_relay(cluster, count):
        cluster.safeapply(*new, "--force")
    assert most_missing == {1}
    assert [cluster.secret_data(name) for name in names] == [each["stringData"] for each in new]


def test_after_one_recreation_fails_no_other_object_is_deleted(cluster):
    cluster.safeapply(*(frozen(name=name) for name in "abc"))
    refusals = [Reply(403, body={"reason": "Forbidden"})]

    def refuse_the_first(request, forward):
        return refusals.pop() if refusals and is_real_create(request) else forward()

    with through_relay(cluster, refuse_the_first):
        result = cluster.safeapply(*(frozen(name=name) for name in "abc"), "--force", code=1)
    assert (result.stderr.count("was restored"), result.stderr.count("was kept, as")) == (1, 2)
    assert [event["verb"] for event in cluster.writes()].count("delete") == 1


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


def test_keys_survive_a_second_writer_in_the_gap_of_the_merge_back(cluster):
    cluster.create(secret(stringData={"theirs": canary()}))
    cluster.safeapply(frozen())
    pending = [secret(stringData={"c": "3"}), secret(immutable=True, stringData={"b": "2"})]

    def create_first(request, forward):
        if pending and is_real_create(request):
            cluster.create(pending.pop())
        return forward()

    with through_relay(cluster, create_first):
        cluster.safeapply(frozen(), "--force")
    assert sorted(cluster.secret_data()) == ["b", "c", "password", "theirs"]


def test_owners_are_merged_back_too(cluster):
    owner = cluster.create(config_map("owner"))
    old = secret(stringData={"theirs": canary()})
    refs = [
        {"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": owner["metadata"]["uid"]}
    ]
    old["metadata"]["ownerReferences"] = refs
    cluster.create(old)
    cluster.safeapply(frozen())
    pending = [secret(stringData={"b": "2"})]

    def create_first(request, forward):
        if pending and is_real_create(request):
            cluster.create(pending.pop())
        return forward()

    with through_relay(cluster, create_first):
        cluster.safeapply(frozen(), "--force")
    assert cluster.get(old)["metadata"].get("ownerReferences") == refs


def test_a_delete_that_keeps_failing_tells_why(cluster):
    cluster.safeapply(job(env={"A": "1"}))
    status = {
        "kind": "Status",
        "reason": "InternalError",
        "code": 500,
        "message": 'Internal error occurred: failed calling webhook "x.example.com"',
    }

    def fail(request, forward):
        return Reply(500, body=status) if request.method == "DELETE" else forward()

    with through_relay(cluster, fail):
        assert "webhook" in cluster.safeapply(job(env={"A": "2"}), "--force", code=1).stderr
