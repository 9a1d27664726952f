"""`--force` loses nothing when a request fails or another writer acts around its delete."""

import json
import signal
import threading
import time

import pytest

from harness.builders import config_map, frozen, job, manifest, secret
from harness.canaries import b64, canary
from harness.cluster import BOTH_MODES, eventually
from harness.comparing import container, uid
from harness.faulty_relay import Reply, through_relay
from harness.processes import finished, started


def is_real_create(request):
    is_backup = b'"name":"safeapply-backup-' in request.body
    return request.method == "POST" and "dryRun" not in request.path and not is_backup


def another_writer_creating_first(cluster, pending):
    """Before each of our creates, it creates the last of the objects that are still pending."""

    def create_first(request, forward):
        if pending and is_real_create(request):
            cluster.create(pending.pop())
        return forward()

    return through_relay(cluster, create_first)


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


def test_a_secret_is_replaced_although_the_gateway_fails_for_a_while_after_the_delete(cluster):
    theirs, outage = with_a_key_of_another_writer(cluster), []

    def fail(request, forward):
        if request.method == "DELETE" and not outage:
            forward()
            outage.extend(range(22))
        return Reply(502) if len(outage) > 1 and outage.pop() else forward()

    with through_relay(cluster, fail):
        cluster.safeapply(new := frozen(), "--force")
    assert cluster.secret_data() == new["stringData"] | theirs


@BOTH_MODES
@pytest.mark.parametrize("immutable", [True, False])
def test_others_keys_are_merged_back_into_a_secret_that_appears_in_the_gap(
    cluster, mode, immutable
):
    theirs, new = with_a_key_of_another_writer(cluster, mode), frozen()
    newer = {"newer": canary()}
    pending = [secret(immutable=immutable, stringData=newer | {"password": canary()})]

    with another_writer_creating_first(cluster, pending):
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


def test_keys_survive_a_second_writer_in_the_gap_of_the_merge_back(cluster):
    cluster.create(secret(stringData={"theirs": canary()}))
    cluster.safeapply(frozen())
    pending = [secret(stringData={"c": "3"}), secret(immutable=True, stringData={"b": "2"})]

    with another_writer_creating_first(cluster, pending):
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

    with another_writer_creating_first(cluster, pending):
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
