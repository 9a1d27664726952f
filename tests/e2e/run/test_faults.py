"""Faults between the plugin and a real server."""

import json
import signal
import threading
import time

import pytest

from harness.builders import RECORD, config_map, deployment, manifest, secret
from harness.canaries import assert_no_canary, b64, canary
from harness.faulty_relay import Reply, through_relay
from harness.processes import finished, started

FAULTS = {
    "429": lambda forward: Reply(429, {"Retry-After": "0"}),
    "503": lambda forward: Reply(503, {"Retry-After": "0"}),
    "500 after acting": lambda forward: forward() and Reply(500, {"Retry-After": "0"}),
    "500 before acting": lambda forward: Reply(500),
    "502 before acting": lambda forward: Reply(502, body=b"Bad Gateway"),
    "504 after acting": lambda forward: forward() and Reply(504, body=b"Gateway Timeout"),
    "dropped before": lambda forward: None,
    "dropped after": lambda forward: forward() and None,
    "silent after": lambda forward: forward() and time.sleep(1.2),
}


def once_each(fault, methods):
    """Every distinct request meets the fault the first time."""
    seen = set()

    def intercept(request, forward):
        key = request.method, request.path, request.body
        if key in seen or request.method not in methods:
            return forward()
        seen.add(key)
        return FAULTS[fault](forward)

    return intercept


@pytest.mark.parametrize("fault", FAULTS)
def test_a_passing_fault_changes_neither_the_verb_nor_the_result(cluster, fault):
    def inputs():
        # The second is too large for a record, so it goes server-side.
        large = config_map(data={"filler": canary()[6:] * 30_000})
        return [secret(stringData={"password": canary()}), large]

    methods = ("POST", "PATCH") if fault == "silent after" else ("GET", "POST", "PATCH")
    timeout = ["--request-timeout=1s"] * (fault == "silent after")
    with through_relay(cluster, once_each(fault, methods)):
        for verb in ("created", "configured"):
            db, large = inputs()
            result = cluster.safeapply(db, large, *timeout)
            assert result.stdout == f"secret/db {verb}\nconfigmap/settings {verb}\n"
            assert cluster.secret_data() == db["stringData"]
            assert cluster.get(large)["data"] == large["data"]


@pytest.mark.parametrize(
    ("fault", "attempts", "message"),
    [
        (lambda: Reply(429, {"Retry-After": "0"}), 11, "429"),
        (lambda: None, 5, "cannot reach the server"),
        (lambda: time.sleep(0.5), 3, "cannot reach the server"),
        (lambda: Reply(200, body=b"<html>Log in</html>"), 1, "is not the Kubernetes API's"),
    ],
    ids=["busy", "dropping", "silent", "another server"],
)
def test_a_lasting_fault_ends_the_run(cluster, fault, attempts, message):
    writes = []

    def intercept(request, forward):
        if request.method == "GET":
            return forward()
        writes.append(request)
        return fault()

    with through_relay(cluster, intercept):
        db = secret(stringData={"password": canary()})
        result = cluster.safeapply(db, "--request-timeout=400ms", code=1)
    assert (len(writes), message in result.stderr) == (attempts, True)


def test_every_kind_of_write_is_looked_up_after_a_lasting_5xx(cluster):
    def fail_afterwards(request, forward):
        reply = forward()
        return reply if request.method == "GET" or "dryRun" in request.path else Reply(500)

    app = deployment(container={"envFrom": [{"secretRef": {"name": "db"}}]})
    flags = ["--prune", "--applyset=shop", "--restart-dependents"]
    with through_relay(cluster, fail_afterwards):
        first = cluster.safeapply(secret(stringData={"a": canary()}), config_map(), app, *flags)
        second = cluster.safeapply(secret(stringData={"a": canary()}), app, *flags)
        cluster.create(
            secret(
                "old", annotations={RECORD: json.dumps(secret("old", data={"a": b64(canary())}))}
            )
        )
        assert "secret/old scrubbed" in cluster.safeapply("scrub", "secrets").stdout
    assert first.stdout.count(" created\n") == 3
    assert second.stdout.splitlines() == [
        "secret/db configured",
        "deployment.apps/web unchanged",
        "deployment.apps/web restarted",
        "configmap/settings pruned",
    ]


def test_a_write_whose_fate_cannot_be_looked_up_says_so(cluster):
    writes = []

    def fail_from_the_write_on(request, forward):
        writes.extend([request] * (request.method == "POST"))
        return Reply(500) if writes else forward()

    with through_relay(cluster, fail_from_the_write_on):
        result = cluster.safeapply(secret(stringData={"password": canary()}), code=1)
    assert "the write may have taken effect" in result.stderr


@pytest.mark.parametrize(("command", "code"), [("audit", 2), ("scrub", 1), ("drift", 2)])
def test_a_kind_that_fails_to_list_is_an_error_even_if_nobody_named_it(cluster, command, code):
    def fail(request, forward):
        return Reply(503, {"Retry-After": "0"}) if "/secrets" in request.path else forward()

    with through_relay(cluster, fail):
        result = cluster.safeapply(command, "-l", "nothing=here", code=code)
    assert "error: cannot read secrets" in result.stderr


@pytest.mark.parametrize("mode", [[], ["--server-side"]])
def test_an_object_deleted_between_read_and_write_is_created_again(cluster, mode):
    cluster.safeapply(secret(stringData={"password": canary()}))
    db, deletes = secret(stringData={"password": canary()}), ["DELETE"]

    def delete_first(request, forward):
        if deletes and request.method == "PATCH":
            cluster.request(deletes.pop(), cluster.path(db))
        return forward()

    with through_relay(cluster, delete_first):
        cluster.safeapply(db, *mode, "--report=report.json")
    assert (
        json.loads((cluster.folder / "report.json").read_text())["objects"][0]["action"]
        == "created"
    )
    assert cluster.secret_data() == db["stringData"]


def test_a_handover_that_is_undone_each_time_is_given_up(cluster):
    db = secret(stringData={"password": canary()})
    cluster.safeapply(db)

    def undo(request, forward):
        return Reply(200, body=cluster.get(db)) if request.method == "PATCH" else forward()

    with through_relay(cluster, undo):
        assert "keep coming back" in cluster.safeapply(db, "--server-side", code=1).stderr


def test_a_broken_aggregated_api_blocks_no_other_kind(cluster):
    def broken(request, forward):
        return Reply(503, body=b"service unavailable") if "metrics" in request.path else forward()

    objects = [manifest("metrics.example.com/v1", "Gauge", "g"), deployment()]
    with through_relay(cluster, broken):
        result = cluster.safeapply(*objects, secret(stringData={"password": canary()}), code=1)
    assert result.stdout == "deployment.apps/web created\nsecret/db created\n"
    assert "cannot read the server's API metrics.example.com/v1" in result.stderr


def test_an_expired_list_token_restarts_the_list(cluster):
    many = [secret(f"s{number}", stringData={"key": canary()}) for number in range(20)]
    cluster.safeapply(*many)
    expiries, gets = [Reply(410, body={"reason": "Expired"})], []

    def expire(request, forward):
        request.path = request.path.replace("limit=500", "limit=8")
        gets.append(request.path)
        return expiries.pop() if expiries and "continue=" in request.path else forward()

    with through_relay(cluster, expire):
        assert cluster.safeapply(*many).stdout.count(" unchanged\n") == 20
    assert sum(path.endswith("limit=8") for path in gets) == 2
    assert not any("/secrets/" in path for path in gets)


def killed_after_each_write(cluster, prepare, args, check):
    """Runs the command once for each of its writes, killed after that one, and then to its end."""
    for fatal in range(1, 10):
        prepare()
        writes, running = [], []

        def kill(request, forward, writes=writes, running=running, fatal=fatal):
            reply = forward()
            if request.method != "GET" and "dryRun" not in request.path:
                writes.append(request)
                if len(writes) == fatal:
                    running[0].kill()
            return reply

        with through_relay(cluster, kill), started(cluster, *args, "--concurrency=1") as process:
            running.append(process)
            was_killed = finished(process).returncode == -signal.SIGKILL
        check(is_finished=False)
        cluster.safeapply(*args)
        check(is_finished=True)
        if not was_killed:
            return fatal - 1
    raise AssertionError("it never finished")


@pytest.mark.parametrize(
    ("args", "writes"),
    [
        (["-f", "db.yaml"], 1),
        (["-f", "db.yaml", "--server-side", "--force-conflicts"], 3),
        (["scrub", "secrets"], 1),
    ],
)
def test_a_kill_after_any_write_loses_nothing_and_a_second_run_finishes(cluster, args, writes):
    old, new, theirs = canary(), canary(), canary()
    before = {"password": old, "dropped": old, "theirs": theirs}
    after = {"password": new, "theirs": theirs} if "-f" in args else before
    cluster.file("db.yaml", secret(stringData={"password": new}))

    def prepare():
        cluster.request("DELETE", cluster.path(secret()))
        cluster.kubectl("apply", secret(stringData={"password": old, "dropped": old}))
        untracked = {"metadata": {"managedFields": [{}]}}
        cluster.patch(secret(), untracked | {"data": {"theirs": b64(theirs)}})

    def check(is_finished):
        assert cluster.secret_data() in ([after] if is_finished else [before, after])
        metadata = json.dumps(cluster.get(secret())["metadata"])
        assert new not in metadata and b64(new) not in metadata
        if is_finished:
            assert_no_canary(metadata, "metadata")

    assert killed_after_each_write(cluster, prepare, args, check) == writes


def test_a_kill_during_a_rekey_leaves_every_envelope_openable(cluster):
    objects = [secret(name, stringData={"password": canary()}) for name in "ab"]
    keys = "--key-file=keys"

    def prepare():
        cluster.safeapply("keygen", keys)
        cluster.safeapply(*objects, "--secrets=encrypt", keys)
        cluster.safeapply("keygen", keys)

    def check(is_finished):
        lines = (cluster.folder / "keys").read_text().splitlines()
        usable = [line for line in lines if line and not line.startswith("#")]
        env = {"SAFEAPPLY_KEY": usable[0] if is_finished else ",".join(usable)}
        args = ["view-last-applied", "secret/a", "secret/b", "--reveal"]
        shown = cluster.safeapply(*args, env=env, reveals=True).stdout
        assert all(obj["stringData"]["password"] in shown for obj in objects)

    assert killed_after_each_write(cluster, prepare, ["rekey", "secrets", keys], check) == 2


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption_does_not_wait_for_the_server_and_says_what_was_applied(cluster, number):
    stuck, released = threading.Event(), threading.Event()

    def hang(request, forward):
        if request.method == "POST" and "deployments" in request.path:
            stuck.set()
            released.wait(100)
            return None
        return forward()

    path = cluster.file("app.yaml", deployment(), secret(stringData={"password": canary()}))
    with through_relay(cluster, hang), started(cluster, "-f", path) as process:
        assert stuck.wait(60)
        process.send_signal(number)
        result = finished(process)
        released.set()
    assert (result.returncode, result.stdout) == (128 + number, "secret/db created\n")
    assert "1 of 2 objects are not known to be applied" in result.stderr
