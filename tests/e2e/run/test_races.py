"""Other writers at work on the same object, at the same time."""

import contextlib
import itertools
import json
import threading

import pytest

from harness.builders import RECORD, deployment, secret
from harness.canaries import canary
from harness.comparing import container, version
from harness.faulty_relay import through_relay
from harness.processes import finished, started
from harness.watching import states_since
from support.cluster.relay import delaying_relay


@contextlib.contextmanager
def status_written_35_times_a_second(cluster, obj):
    stop, path = threading.Event(), f"{cluster.path(obj)}/status?fieldManager=controller"

    def write():
        for count in itertools.count(1):
            cluster.request(
                "PATCH", path, {"status": {"replicas": count}}, "application/merge-patch+json"
            )
            if stop.wait(1 / 50):  # the write itself takes the rest
                return

    thread = threading.Thread(target=write)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def test_four_simultaneous_applies_all_succeed_and_the_record_always_agrees(cluster):
    cluster.safeapply(secret(stringData={"first": canary()}))
    start, all_have_read, firsts = (
        version(cluster.get(secret())),
        threading.Barrier(4),
        iter(range(4)),
    )

    def collide(request, forward):
        if request.method == "PATCH" and next(firsts, None) is not None:
            all_have_read.wait(60)
        return forward()

    with through_relay(cluster, collide), contextlib.ExitStack() as stack:
        paths = [cluster.file(f"{key}.yaml", secret(stringData={key: canary()})) for key in "abcd"]
        processes = [stack.enter_context(started(cluster, "-f", path)) for path in paths]
        assert [finished(each).stdout for each in processes] == ["secret/db configured\n"] * 4
    states = states_since(cluster, secret(), start)
    assert len(states) == 4
    for state in states:
        record = json.loads(state["metadata"]["annotations"][RECORD])
        assert record["stringData"].keys() == state["data"].keys()


@pytest.mark.parametrize("mode", [[], ["--server-side"]])
def test_an_update_lands_at_a_100_ms_round_trip_under_a_busy_controller(cluster, mode):
    def app():
        annotations = {"kubectl-safeapply/create-only": "/spec/replicas", "note": "<a&b>"}
        return deployment(
            env={"DB_PASSWORD": canary()}, spec={"replicas": 2}, annotations=annotations
        )

    cluster.safeapply(app())
    new = app()
    with (
        delaying_relay(cluster.plane.port, 0.1) as port,
        status_written_35_times_a_second(cluster, new),
    ):
        cluster.safeapply(new, *mode, f"--server=https://127.0.0.1:{port}")
    assert container(cluster.get(new))["env"] == container(new)["env"]
    assert 409 in {event["responseStatus"]["code"] for event in cluster.audit_events()}


def test_a_concurrent_change_to_the_spec_is_never_lost(cluster):
    cluster.safeapply(deployment(env={"DB_PASSWORD": canary()}))
    sidecar = {"name": "sidecar", "image": "proxy:1"}
    interference = [
        {"patch": {"status": {"replicas": 1}}, "subresource": "status"},
        # By now the guard ignores status, and must still notice this.
        {"patch": {"spec": {"template": {"spec": {"containers": [sidecar]}}}}},
    ]

    def write_first(request, forward):
        if interference and request.method == "PATCH":
            cluster.patch(deployment(), kind="strategic-merge", **interference.pop(0))
        return forward()

    new = deployment(env={"DB_PASSWORD": canary()})
    with through_relay(cluster, write_first):
        assert cluster.safeapply(new).stdout == "deployment.apps/web configured\n"
    containers = cluster.get(new)["spec"]["template"]["spec"]["containers"]
    assert {each["name"]: each.get("env") for each in containers} == {
        "sidecar": None,
        "app": container(new)["env"],
    }
    assert [event["responseStatus"]["code"] for event in cluster.writes()][1:] == [409, 422, 200]
