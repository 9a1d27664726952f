"""`--restart-dependents`."""

import json
import threading
import time

import pytest

from harness.builders import config_map, deployment, secret
from harness.canaries import b64, canary
from harness.cluster import BOTH_MODES
from harness.faulty_relay import Reply, through_relay
from harness.processes import started
from harness.rights import as_user_who_may

FLAG, WIDE = "--restart-dependents", "--restart-dependents=namespace"
PENDING = "kubectl-safeapply/restart-pending"
FROM_SECRET = {"envFrom": [{"secretRef": {"name": "db"}}]}


def rotated(**fields):
    return secret(stringData={"user": "app", "password": canary()}, **fields)


def reader(name="web", **fields):
    return deployment(name, container=FROM_SECRET, **fields)


def of_key(key):
    return {"env": [{"name": "A", "valueFrom": {"secretKeyRef": {"name": "db", "key": key}}}]}


def restarted(result):
    return [line.split()[0] for line in result.stdout.splitlines() if " restarted" in line]


def stamp(cluster, workload):
    template = cluster.get(workload)["spec"]["template"]
    return template["metadata"].get("annotations", {}).get("kubectl.kubernetes.io/restartedAt")


def note(cluster):
    return cluster.get(secret())["metadata"].get("annotations", {}).get(PENDING)


def refusing(fragment):
    def intercept(request, forward):
        return Reply(403) if request.method == "PATCH" and fragment in request.path else forward()

    return intercept


def test_each_user_of_changed_data_is_rolled_once(cluster):
    def volume(source):
        return {"volumes": [{"name": "v", **source}]}

    def inputs(level, image):
        by_key = {"name": "A", "valueFrom": {"configMapKeyRef": {"name": "settings", "key": "a"}}}
        projected = {"projected": {"sources": [{"configMap": {"name": "settings"}}]}}
        return [
            secret(stringData={"password": canary()}),
            config_map(data={"a": level}),
            config_map("relabelled", data={"a": "1"}, labels={"level": level}),
            deployment("both", container=FROM_SECRET | {"env": [by_key]}),
            deployment("mounts", kind="StatefulSet", pod=volume({"secret": {"secretName": "db"}})),
            deployment("projects", kind="DaemonSet", pod=volume(projected)),
            deployment("rolls-anyway", container=FROM_SECRET | {"image": image}),
            deployment("unaffected", pod=volume({"configMap": {"name": "relabelled"}})),
        ]

    assert (
        "restarted" not in cluster.safeapply(*inputs("1", "app:1"), "--restart-dependents").stdout
    )
    changed = inputs("2", "app:2")
    predicted = cluster.safeapply(*changed, "--restart-dependents", "--dry-run=server").stdout
    result = cluster.safeapply(*changed, "--restart-dependents")
    assert predicted.replace(" (server dry run)", "") == result.stdout
    assert [line for line in result.stdout.splitlines() if line.endswith("restarted")] == [
        "deployment.apps/both restarted",
        "statefulset.apps/mounts restarted",
        "daemonset.apps/projects restarted",
    ]
    again = cluster.safeapply(*changed, "--restart-dependents")
    assert again.stdout.count(" unchanged\n") == len(again.stdout.splitlines())
    workloads = [cluster.get(obj) for obj in changed[3:]]
    assert [obj["metadata"]["generation"] for obj in workloads] == [2, 2, 2, 2, 1]
    template = workloads[0]["spec"]["template"]
    assert list(template["metadata"]["annotations"]) == ["kubectl.kubernetes.io/restartedAt"]


def test_a_restart_is_not_lost_when_the_applysets_parent_cannot_be_read(cluster):
    app = deployment(container={"envFrom": [{"secretRef": {"name": "db"}}]})
    flags = ["--prune", "--applyset=set", "--restart-dependents"]
    cluster.safeapply(secret(stringData={"a": canary()}), app, *flags)
    new, written = secret(stringData={"a": canary()}), []

    def fail(request, forward):
        if request.method == "PATCH" and "/secrets/db" in request.path:
            written.append(1)
        return Reply(503) if written and "/secrets/set" in request.path else forward()

    with through_relay(cluster, fail):
        cluster.safeapply(new, app, *flags, code=1)
    cluster.safeapply(new, app, *flags)
    assert "restartedAt" in json.dumps(cluster.get(app)["spec"])


def test_only_the_readers_of_a_changed_key_are_rolled(cluster):
    apps = [deployment(key, container=of_key(key)) for key in ("user", "password")]
    cluster.safeapply(rotated(), *apps, FLAG)
    assert restarted(cluster.safeapply(rotated(), *apps, FLAG)) == ["deployment.apps/password"]
    assert (stamp(cluster, apps[0]), note(cluster)) == (None, None)


def test_live_workloads_are_rolled_and_waited_for_on_request(busy_cluster):
    cluster, others = busy_cluster, [reader(), deployment("other", container=of_key("user"))]
    cluster.safeapply(rotated(), *others, "--wait-ready")
    new = rotated()
    assert restarted(cluster.safeapply(new, WIDE, "--dry-run=server")) == ["deployment.apps/web"]
    assert stamp(cluster, reader()) is None
    result = cluster.safeapply(new, WIDE, "--wait-ready", "--report=report.json")
    assert result.stdout == "secret/db configured\ndeployment.apps/web restarted\n"
    entry = json.loads((cluster.folder / "report.json").read_text())["objects"][1]
    assert (entry["action"], entry["restarted"], entry["ready"]) == ("restarted", True, True)
    assert cluster.get(reader())["status"]["observedGeneration"] == 2
    assert "nothing was restarted, as no data has changed" in cluster.safeapply(new, WIDE).stderr


def test_a_secret_applied_alone_says_that_nothing_restarted_and_the_advice_works(cluster):
    cluster.safeapply(rotated(), reader())
    new = rotated()
    assert f"no workload in the input reads a key that changed; {WIDE}" in (
        cluster.safeapply(new, f"{FLAG}=true").stderr
    )
    assert restarted(cluster.safeapply(new, WIDE)) == ["deployment.apps/web"]
    assert note(cluster) is None
    assert cluster.safeapply(rotated(), reader(), f"{FLAG}=false").stderr == ""
    assert "true or false or namespace" in cluster.safeapply(new, f"{FLAG}=all", code=1).stderr


def test_a_workload_that_will_not_roll_is_not_called_restarted(cluster):
    apps = [
        reader("paused", spec={"paused": True}),
        reader("manual", kind="StatefulSet", spec={"updateStrategy": {"type": "OnDelete"}}),
    ]
    cluster.safeapply(rotated(), *apps)
    result = cluster.safeapply(rotated(), *apps, FLAG)
    assert restarted(result) == []
    paused, manual = sorted(result.stderr.splitlines())
    assert "kubectl rollout resume" in paused
    assert "delete its pods" in manual
    assert all(stamp(cluster, app) for app in apps)


@BOTH_MODES
@pytest.mark.parametrize("is_immutable", [False, True], ids=["patched", "recreated"])
def test_a_rerun_finishes_only_the_restart_that_failed(cluster, mode, is_immutable):
    apps, flags = [reader("first"), reader("second")], [FLAG, mode, "--force"]
    cluster.safeapply(rotated(immutable=is_immutable), *apps, mode)
    new = rotated(immutable=is_immutable)
    with through_relay(cluster, refusing("second?fieldManager=kubectl-rollout")):
        failed = cluster.safeapply(new, *apps, *flags, code=1)
    assert "run the command again to finish the restart" in failed.stderr
    assert json.loads(note(cluster)).keys() == {"since", "changed"}
    assert json.loads(note(cluster))["changed"] == ["password"]
    partial = cluster.safeapply(new, apps[0], *flags)
    assert "deployment.apps/second reads changed data but was not restarted" in partial.stderr
    cluster.safeapply("audit", "secrets")
    cluster.safeapply("diff", new, *apps, mode)
    relabelled = new | {"metadata": {"name": "db", "labels": {"a": "b"}}}
    assert "may still have old data" in cluster.safeapply(relabelled, mode).stderr
    assert restarted(cluster.safeapply(new, *apps, *flags)) == ["deployment.apps/second"]
    assert note(cluster) is None
    assert restarted(cluster.safeapply(new, *apps, *flags)) == []


@BOTH_MODES
def test_a_rerun_finishes_the_restart_after_a_kill(cluster, mode):
    cluster.safeapply(rotated(), reader(), mode)
    path, written = cluster.file("new.yaml", rotated()), threading.Event()

    def swallow_the_answer(request, forward):
        reply = forward()
        if request.method == "PATCH" and "dryRun" not in request.path:
            process.kill()
            written.set()
        return reply

    with (
        through_relay(cluster, swallow_the_answer),
        started(cluster, "-f", path, WIDE, mode) as process,
    ):
        assert written.wait(60)
    assert stamp(cluster, reader()) is None
    assert f"the next run with {WIDE}" in cluster.safeapply("-f", path, FLAG, mode).stderr
    assert restarted(cluster.safeapply("-f", path, WIDE, mode)) == ["deployment.apps/web"]
    assert note(cluster) is None


@BOTH_MODES
def test_a_second_rotation_keeps_what_the_first_still_owes(cluster, mode):
    apps = [deployment(key, container=of_key(key)) for key in ("user", "password")]
    cluster.safeapply(rotated(), *apps, mode)
    new = rotated()
    with through_relay(cluster, refusing("kubectl-rollout")):
        cluster.safeapply(new, *apps, FLAG, mode, code=1)
    new["stringData"]["user"] = "another"
    assert len(restarted(cluster.safeapply(new, *apps, FLAG, mode))) == 2


def test_a_workload_whose_apply_failed_is_restarted_by_the_next_run(cluster):
    cluster.safeapply(rotated(), reader())
    new = rotated()
    result = cluster.safeapply(
        new, reader(spec={"replicas": -1}), FLAG, "--preflight=false", code=1
    )
    assert "deployment.apps/web reads changed data but was not restarted" in result.stderr
    assert restarted(cluster.safeapply(new, reader(), FLAG)) == ["deployment.apps/web"]


def test_a_refused_rotation_leaves_no_note(cluster):
    cluster.safeapply(rotated(immutable=True), reader())
    cluster.safeapply(rotated(immutable=True), reader(), FLAG, code=1)
    assert (note(cluster), stamp(cluster, reader())) == (None, None)


def test_workloads_that_cannot_be_listed_are_an_error_and_stay_owed(cluster):
    cluster.safeapply(rotated(), reader())
    user, new = as_user_who_may(cluster, ["get", "patch"], "secrets"), rotated()
    assert "could not be listed" in cluster.safeapply(new, WIDE, user, code=1).stderr
    assert restarted(cluster.safeapply(new, WIDE)) == ["deployment.apps/web"]


def test_an_export_with_the_note_can_be_applied(cluster):
    exported = secret(data={"a": b64(canary())}, annotations={PENDING: '{"since": "then"}'})
    assert cluster.safeapply(exported).stderr == ""
    assert note(cluster) is None


def test_a_rollback_to_the_old_pods_restarts_them(busy_cluster):
    cluster, new = busy_cluster, rotated()
    cluster.safeapply(rotated(), reader(), "--wait-ready")
    broken = deployment(container=FROM_SECRET | {"image": "missing:2"})
    cluster.safeapply(new, broken, FLAG, "--wait-ready", "--timeout=1s", code=1)
    result = cluster.safeapply(new, reader(), FLAG, "--wait-ready")
    assert (restarted(result), note(cluster)) == (["deployment.apps/web"], None)


def test_a_restart_by_hand_settles_what_was_owed(cluster):
    cluster.safeapply(rotated(), reader())
    new = rotated()
    cluster.safeapply(new, FLAG)
    time.sleep(1)  # kubectl's stamp has whole seconds
    cluster.kubectl("rollout", "restart", "deployment/web")
    assert (restarted(cluster.safeapply(new, reader(), FLAG)), note(cluster)) == ([], None)
