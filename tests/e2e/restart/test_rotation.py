"""After a rotation that succeeds, nobody holds the old password."""

import json
import signal
import time

import pytest

from harness.builders import RECORD, config_map, deployment, pod, secret
from harness.canaries import canary
from harness.cluster import eventually
from harness.processes import finished, started
from harness.rights import as_user_with

ROTATE = ("--restart-dependents=namespace", "--wait-ready")
PENDING = "kubectl-safeapply/restart-pending"
FROM_SECRET = {"envFrom": [{"secretRef": {"name": "db"}}]}
STAMP = "kubectl.kubernetes.io/restartedAt"


def rotated():
    return secret(stringData={"user": "app", "password": canary()})


def is_pending(cluster, obj=None):
    return PENDING in cluster.get(obj or secret())["metadata"].get("annotations", {})


def pods(cluster):
    return cluster.request("GET", cluster.path(pod(), named=False))[1]["items"]


def reader_whose_new_pods_never_get_ready(cluster):
    cluster.safeapply(deployment(container=FROM_SECRET), "--wait-ready")
    quota = {"hard": {"pods": "1"}}
    limit = {
        "apiVersion": "v1",
        "kind": "ResourceQuota",
        "metadata": {"name": "one"},
        "spec": quota,
    }
    cluster.create(limit)
    eventually(lambda: cluster.get(limit)["status"].get("used") == {"pods": "1"})
    return limit


@pytest.mark.parametrize("ending", ["timeout", "SIGTERM"])
def test_a_rerun_waits_again_for_a_reader_outside_the_input(busy_cluster, ending):
    cluster, flags = busy_cluster, [*ROTATE, "--prune", "--applyset=shop"]
    cluster.safeapply(rotated(), config_map(), "--applyset=shop")
    limit = reader_whose_new_pods_never_get_ready(cluster)
    args = ["-f", cluster.file("db.yaml", rotated()), *flags]
    if ending == "timeout":
        cluster.safeapply(*args, "--timeout=1s", code=1)
    else:
        with started(cluster, *args) as process:
            assert process.stderr.readline().startswith("waiting for")
            process.send_signal(signal.SIGTERM)
            assert finished(process).returncode == 143

    again = cluster.safeapply(*args, "--timeout=1s", code=1)
    assert "error: deployment.apps/web: is not ready" in again.stderr
    assert "nothing was restarted" not in again.stderr
    assert cluster.get(config_map()) and is_pending(cluster)
    cluster.request("DELETE", cluster.path(limit))
    assert cluster.safeapply(*args).stdout == "secret/db unchanged\nconfigmap/settings pruned\n"
    assert not is_pending(cluster)


@pytest.mark.parametrize("is_in_input", [False, True])
def test_a_rerun_after_an_undo_restarts_the_old_pods(busy_cluster, is_in_input):
    cluster = busy_cluster
    cluster.safeapply(rotated())
    limit = reader_whose_new_pods_never_get_ready(cluster)
    args = [rotated(), *[deployment(container=FROM_SECRET)] * is_in_input, *ROTATE]
    cluster.safeapply(*args, "--timeout=1s", code=1)
    cluster.kubectl("rollout", "undo", "deployment/web")
    cluster.request("DELETE", cluster.path(limit))
    assert "deployment.apps/web restarted" in cluster.safeapply(*args).stdout
    running = [each for each in pods(cluster) if "deletionTimestamp" not in each["metadata"]]
    assert [STAMP in each["metadata"].get("annotations", {}) for each in running] == [True]


def test_every_reader_that_is_left_running_is_named_and_fails_the_rotation(busy_cluster):
    cluster, user = busy_cluster, {"secretKeyRef": {"name": "db", "key": "user"}}
    reading = {"name": "app", "image": "app:1"}
    left = [
        pod("bare", containers=[reading | FROM_SECRET]),
        deployment("set", kind="ReplicaSet", container=FROM_SECRET),
        deployment(
            "manual",
            kind="StatefulSet",
            container=FROM_SECRET,
            spec={"updateStrategy": {"type": "OnDelete"}},
        ),
    ]
    unaffected = pod("user", containers=[reading | {"env": [{"name": "A", "valueFrom": user}]}])
    cluster.safeapply(
        rotated(), *left, unaffected, deployment(container=FROM_SECRET), "--wait-ready"
    )
    new, named = rotated(), "in use by pod/bare, replicaset.apps/set, statefulset.apps/manual;"
    assert named in cluster.safeapply(new, *ROTATE, "--dry-run").stderr
    for _ in range(2):
        assert (
            f"secret/db: its old data is still {named}"
            in cluster.safeapply(new, *ROTATE, code=1).stderr
        )
    assert named in cluster.safeapply(new, ROTATE[0]).stderr

    time.sleep(1)  # a pod's creation has whole seconds
    for each in pods(cluster):
        if each["metadata"]["name"].startswith(("bare", "set-", "manual-")):
            cluster.request("DELETE", cluster.path(pod(each["metadata"]["name"])))
    cluster.create(left[0])
    cluster.safeapply(new, *ROTATE)
    assert not is_pending(cluster)


def test_a_rotation_does_not_succeed_if_pods_cannot_be_listed(cluster):
    cluster.safeapply(rotated())
    kinds = ["secrets", "deployments", "statefulsets", "daemonsets"]
    user = as_user_with(cluster, [{"apiGroups": ["", "apps"], "resources": kinds, "verbs": ["*"]}])
    assert "pods can't be listed" in cluster.safeapply(rotated(), *ROTATE, user, code=1).stderr
    assert is_pending(cluster)


@pytest.mark.parametrize("room", [10, 150])
def test_the_note_never_takes_an_object_past_the_limit_of_its_annotations(cluster, room):
    def settings(value, size):
        return config_map(data={"k" * 200: value, "filler": "x" * size})

    cluster.safeapply(settings("1", 0), rotated())
    size = 262_144 - room - len(RECORD) - len(cluster.record_text(config_map()))
    cluster.safeapply(settings("1", size))
    assert cluster.record(config_map())
    cluster.safeapply(settings("2", size), "--restart-dependents")
    live = cluster.get(config_map())
    assert live["data"]["k" * 200] == "2"
    changed = json.loads(live["metadata"]["annotations"][PENDING])["changed"]
    # With a little room the note names no key. With none, the record makes way for it.
    assert changed == (["*"] if cluster.record(live) else ["k" * 200])
    assert bool(cluster.record(live)) == (room == 150)


READING = {"name": "app", "image": "app:1"} | FROM_SECRET


@pytest.mark.parametrize("is_in_input", [False, True])
def test_an_undo_during_the_wait_fails_the_rotation(busy_cluster, is_in_input):
    cluster = busy_cluster
    cluster.safeapply(rotated())
    reader_whose_new_pods_never_get_ready(cluster)
    path = cluster.file("db.yaml", rotated(), *[deployment(container=FROM_SECRET)] * is_in_input)
    with started(cluster, "-f", path, *ROTATE) as process:
        assert process.stderr.readline().startswith("waiting for")
        cluster.kubectl("rollout", "undo", "deployment/web")
        result = finished(process)
    assert result.returncode == 1
    assert "another writer has changed its pod template" in result.stderr
    assert is_pending(cluster)


def test_a_reader_that_is_ready_by_its_own_rule_does_not_excuse_its_old_pods(busy_cluster):
    cluster, rule = busy_cluster, {"kubectl-safeapply/ready-when": "exists"}
    cluster.safeapply(rotated())
    reader_whose_new_pods_never_get_ready(cluster)
    cluster.safeapply(deployment(container=FROM_SECRET, annotations=rule))
    result = cluster.safeapply(rotated(), *ROTATE, "--timeout=1s", code=1)
    assert "its old data is still in use by deployment.apps/web" in result.stderr


def test_a_rotation_waits_for_terminating_pods(busy_cluster):
    cluster, on_a_node = busy_cluster, {"nodeName": "node-1"}
    cluster.safeapply(rotated(), deployment(container=FROM_SECRET, pod=on_a_node), "--wait-ready")
    (old,) = pods(cluster)
    with started(cluster, "-f", cluster.file("db.yaml", rotated()), *ROTATE) as process:
        assert any("the old pods of deployment.apps/web" in line for line in process.stderr)
        cluster.request(
            "DELETE", cluster.path(pod(old["metadata"]["name"])) + "?gracePeriodSeconds=0"
        )
        assert finished(process).returncode == 0


def test_a_secret_that_is_created_again_names_the_pods_of_the_old_one(busy_cluster):
    cluster = busy_cluster
    cluster.safeapply(rotated(), pod("bare", containers=[READING]), "--wait-ready")
    cluster.request("DELETE", cluster.path(secret()))
    time.sleep(1)  # a pod's start has whole seconds
    assert "in use by pod/bare" in cluster.safeapply(rotated(), *ROTATE, code=1).stderr


def test_a_pod_of_an_earlier_wave_holds_the_old_data(busy_cluster):
    cluster, early = busy_cluster, {"kubectl-safeapply/wave": "-1"}
    cluster.safeapply(rotated())
    bare = pod("bare", containers=[READING])
    bare["metadata"]["annotations"] = early
    objects = [config_map(data={"a": "1"}, annotations=early), bare, rotated()]
    assert "in use by pod/bare" in cluster.safeapply(*objects, *ROTATE, code=1).stderr


def test_the_rerun_of_a_first_install_finds_no_old_data(busy_cluster):
    cluster, objects = busy_cluster, [rotated(), pod("bare", containers=[READING])]
    broken = deployment(container=FROM_SECRET | {"image": "missing:1"})
    cluster.safeapply(*objects, broken, *ROTATE, "--timeout=1s", code=1)
    cluster.safeapply(*objects, deployment(container=FROM_SECRET), *ROTATE)
    assert not is_pending(cluster)


def test_a_later_write_does_not_make_new_pods_look_old(busy_cluster):
    cluster, bare, new = busy_cluster, pod("bare", containers=[READING]), rotated()
    cluster.safeapply(rotated(), bare, "--wait-ready")
    cluster.safeapply(new, *ROTATE, code=1)
    time.sleep(1)
    cluster.request("DELETE", cluster.path(bare))
    cluster.safeapply(bare, "--wait-ready")
    new["metadata"]["labels"] = {"version": "2"}
    cluster.safeapply(new, *ROTATE)


def test_what_is_to_be_pruned_does_not_hold_a_rotation_up(busy_cluster):
    cluster = busy_cluster
    broken = deployment("old", container=FROM_SECRET | {"image": "failing:1"})
    cluster.safeapply(rotated(), broken, pod("bare", containers=[READING]), "--applyset=shop")
    result = cluster.safeapply(rotated(), *ROTATE, "--prune", "--applyset=shop")
    assert result.stdout.count(" pruned") == 2
    assert not pods(cluster) and not is_pending(cluster)


def test_a_reader_that_was_not_pruned_after_all_stays_owed(busy_cluster):
    cluster, flags = busy_cluster, [ROTATE[0], "--prune", "--applyset=shop"]
    cluster.safeapply(rotated(), deployment(container=FROM_SECRET), *flags, "--wait-ready")
    cluster.safeapply(
        rotated(), deployment("bad", spec={"replicas": -1}), *flags, "--preflight=false", code=1
    )
    assert is_pending(cluster)


def test_a_rotation_that_fails_prunes_nothing(busy_cluster):
    cluster, flags = busy_cluster, [*ROTATE, "--prune", "--applyset=shop"]
    cluster.safeapply(rotated(), config_map(), *flags)
    cluster.safeapply(pod("bare", containers=[READING]), "--wait-ready")
    assert "nothing is pruned" in cluster.safeapply(rotated(), *flags, code=1).stderr
