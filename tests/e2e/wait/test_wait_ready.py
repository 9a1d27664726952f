"""`--wait-ready`, with the real controllers."""

import json

import pytest

from harness.builders import (
    claim,
    config_map,
    crd,
    deployment,
    job,
    manifest,
    namespace,
    secret,
    widget,
)
from harness.canaries import canary
from harness.cluster import eventually
from harness.faulty_relay import through_relay
from harness.processes import finished, started
from harness.rights import as_user_with

WAIT = ("--wait-ready", "--timeout=100s")
PRUNE = ("--prune", "--applyset=shop", "--wait-ready")
HELD = {"finalizers": ["example.com/hold"]}


def app(image="app:1", **fields):
    return deployment(env={"DB_PASSWORD": canary()}, container={"image": image}, **fields)


def fleeting(image):
    spec = {"ttlSecondsAfterFinished": 0, "backoffLimit": 0}
    return job(env={"DB_PASSWORD": canary()}, container={"image": image}, spec=spec)


def ready_in_report(cluster):
    report = json.loads((cluster.folder / "report.json").read_text())
    return [each["ready"] for each in report["objects"]]


def user_without_watch(cluster):
    rights = {"resources": ["jobs", "deployments"], "verbs": ["get", "create", "patch"]}
    return as_user_with(cluster, [{"apiGroups": ["", "batch", "apps"], **rights}])


def end_pods(cluster, phase):
    path = f"/api/v1/namespaces/{cluster.namespace}/pods?labelSelector=job-name"

    def started_pods():
        return [
            pod for pod in cluster.request("GET", path)[1]["items"] if "conditions" in pod["status"]
        ]

    for pod in eventually(started_pods):
        pod |= {"apiVersion": "v1", "kind": "Pod"}
        cluster.patch(pod, {"status": {"phase": phase}}, subresource="status")


def release(name, image, **fields):
    container = {"image": image, "envFrom": [{"secretRef": {"name": name}}]}
    workload = deployment(container=container, **fields)
    return secret(name, stringData={"password": canary()}), workload


def test_an_undo_during_the_wait_fails_it_and_so_keeps_the_old_secret(busy_cluster):
    cluster = busy_cluster
    cluster.safeapply(*release("db-1", "app:1"), *PRUNE)
    path = cluster.file("new.yaml", *release("db-2", "missing:2"))
    with started(cluster, "-f", path, *PRUNE) as process:
        assert process.stderr.readline().startswith("waiting for")
        cluster.kubectl("rollout", "undo", "deployment/web")
        assert "another writer has changed its pod template" in finished(process).stderr
    assert cluster.get(secret("db-1"))


def test_pods_that_a_partition_holds_back_keep_their_secret(busy_cluster):
    spec = {"replicas": 2, "updateStrategy": {"rollingUpdate": {"partition": 1}}}
    for name in ("db-1", "db-2"):
        result = busy_cluster.safeapply(
            *release(name, "app:1", kind="StatefulSet", spec=spec), *PRUNE
        )
    assert "secret/db-1 is not pruned, as statefulset.apps/web is still running" in result.stderr


def test_what_joins_or_breaks_during_the_wait_is_noticed(busy_cluster):
    cluster = busy_cluster
    cluster.safeapply(app(), config_map("old"), *PRUNE)
    live, slow = deployment(), job(container={"image": "slow:1"})
    with started(cluster, "-f", cluster.file("a.yaml", app(), slow), *PRUNE) as process:
        while "job.batch" not in process.stderr.readline():
            pass
        cluster.safeapply(config_map("hotfix"), "--applyset=shop")
        cluster.patch(live, {"spec": {"minReadySeconds": 3, "replicas": 2}})
        eventually(lambda: cluster.get(live)["status"].get("replicas") == 2)
        end_pods(cluster, "Succeeded")
        assert finished(process).stdout.endswith("configmap/old pruned\n")
    assert cluster.get(live)["status"]["availableReplicas"] == 2
    assert cluster.get(config_map("hotfix"))


def test_the_old_secret_is_pruned_only_once_the_new_pods_are_ready(busy_cluster):
    cluster, flags = busy_cluster, PRUNE
    cluster.safeapply(*release("db-1", "app:1"), *flags)
    failed = cluster.safeapply(*release("db-2", "missing:2"), *flags, "--timeout=1s", code=1)
    assert "nothing is pruned" in failed.stderr
    assert cluster.get(secret("db-1"))
    assert cluster.safeapply(*release("db-2", "app:2"), *flags).stdout.endswith("/db-1 pruned\n")


@pytest.mark.parametrize("may_watch", [True, False], ids=["watch", "get alone"])
@pytest.mark.parametrize("phase", ["Succeeded", "Failed"])
def test_a_job_that_is_deleted_as_it_ends_gives_its_true_outcome(busy_cluster, may_watch, phase):
    cluster, user = busy_cluster, [] if may_watch else [user_without_watch(busy_cluster)]
    with started(
        cluster, "-f", cluster.file("a.yaml", fleeting("slow:1")), *WAIT, *user
    ) as process:
        assert process.stderr.readline().startswith("waiting for job.batch/migrate: it has not")
        end_pods(cluster, phase)
        result = finished(process)
    assert result.returncode == (phase == "Failed")
    assert ("it has failed (BackoffLimitExceeded)" in result.stderr) == (phase == "Failed")
    eventually(lambda: cluster.get(job()) is None)


@pytest.mark.parametrize(("image", "code"), [("app:1", 0), ("failing:1", 1)])
def test_a_job_that_has_gone_before_the_wait_begins_is_found_in_history(busy_cluster, image, code):
    def answer_late(request, forward):
        reply = forward()
        if request.method == "POST":
            eventually(lambda: busy_cluster.get(job()) is None)
        return reply

    with through_relay(busy_cluster, answer_late):
        result = busy_cluster.safeapply(fleeting(image), *WAIT, code=code)
    assert ("it has failed" in result.stderr) == bool(code)


def test_get_alone_is_enough_and_a_watch_saves_requests(busy_cluster):
    cluster, user = busy_cluster, user_without_watch(busy_cluster)
    cluster.safeapply(app(), *WAIT, user)
    failed = cluster.safeapply(app("missing:2"), "--wait-ready", "--timeout=1s", user, code=1)
    assert "you may not list its pods" in failed.stderr
    earlier = len(cluster.audit_events())
    cluster.safeapply(app("missing:3"), "--wait-ready", "--timeout=3s", code=1)
    reads = [
        event
        for event in cluster.audit_events()[earlier:]
        if event["verb"] == "get" and "/deployments/web" in event["requestURI"]
    ]
    assert len(reads) <= 4


def test_a_rollback_after_a_missed_deadline_succeeds(busy_cluster):
    cluster, spec = busy_cluster, {"progressDeadlineSeconds": 1}
    good = app(spec={"progressDeadlineSeconds": 60})
    cluster.safeapply(good, *WAIT)
    # Each image is new, as the controller may set no deadline when it reuses a ReplicaSet.
    for number in range(3):
        bad = app(f"missing:{number}", spec=spec)
        failed = cluster.safeapply(bad, *WAIT, code=1).stderr
        assert "its rollout has failed (ProgressDeadlineExceeded)" in failed
        cluster.safeapply(good, *WAIT)


def test_the_pod_and_its_trouble_are_named_during_the_wait_and_at_its_end(busy_cluster):
    volume = {"volumes": [{"name": "v", "secret": {"secretName": "absent"}}]}
    troubles = {
        "container app is in ImagePullBackOff": {"container": {"image": "missing:1"}},
        "container app is in CrashLoopBackOff": {"container": {"image": "failing:1"}},
        "Unschedulable": {"pod": {"nodeSelector": {"a": "b"}}},
        'container app is in CreateContainerConfigError (secret "absent" not found)': {
            "container": {"envFrom": [{"secretRef": {"name": "absent"}}]}
        },
        "it needs secret/absent, which does not exist": {"pod": volume},
    }
    apps = [
        deployment(f"app{at}", env={"DB_PASSWORD": canary()}, **fields)
        for at, fields in enumerate(troubles.values())
    ]
    result = busy_cluster.safeapply(*apps, "--wait-ready", "--timeout=5s", code=1)
    for start in ("waiting for", "error:"):
        lines = [line for line in result.stderr.splitlines() if line.startswith(start)]
        for at, trouble in enumerate(troubles):
            assert any(f"; pod/app{at}-" in line and line.endswith(trouble) for line in lines)


@pytest.mark.parametrize(
    ("stopped", "why"),
    [
        (app(spec={"paused": True}), "it is paused"),
        (job(spec={"suspend": True}), "it is suspended"),
    ],
    ids=["Deployment", "Job"],
)
def test_what_cannot_go_on_says_so_at_once(busy_cluster, stopped, why):
    assert why in busy_cluster.safeapply(stopped, "--wait-ready", "--timeout=1h", code=1).stderr


def test_a_claim_is_ready_when_bound_or_waiting_for_its_first_consumer(busy_cluster):
    cluster, name = busy_cluster, busy_cluster.namespace
    late = manifest("storage.k8s.io/v1", "StorageClass", name, provisioner="example.com/none")
    late["volumeBindingMode"] = "WaitForFirstConsumer"
    cluster.safeapply(late, claim("late", {"storageClassName": name}), *WAIT)
    static = claim("static", {"storageClassName": f"{name}-static", "volumeName": "absent"})
    failed = cluster.safeapply(static, "--wait-ready", "--timeout=200ms", code=1)
    assert "persistentvolumeclaim/static: is not ready: it is Pending" in failed.stderr
    spec = {
        "accessModes": ["ReadWriteOnce"],
        "capacity": {"storage": "1Gi"},
        "hostPath": {"path": "/data"},
        "storageClassName": f"{name}-static",
    }
    cluster.create(manifest("v1", "PersistentVolume", name, spec=spec))
    cluster.safeapply(claim("bound", {"storageClassName": f"{name}-static"}), *WAIT)


def test_an_object_that_is_being_deleted_is_an_error_whatever_its_kind(busy_cluster):
    db = secret(stringData={"password": canary()})
    db["metadata"] |= HELD
    busy_cluster.safeapply(db)
    busy_cluster.request("DELETE", busy_cluster.path(db))
    result = busy_cluster.safeapply(db, *WAIT, "--report=report.json", code=1)
    assert "secret/db: is not ready: it is being deleted" in result.stderr
    assert ready_in_report(busy_cluster) == [False]


def test_objects_in_a_namespace_that_is_being_deleted_are_not_ready(busy_cluster):
    cluster, objects = busy_cluster, [app(), config_map()]
    cluster.safeapply(*objects, *WAIT)
    cluster.request("DELETE", cluster.path(namespace(cluster.namespace)))
    result = cluster.safeapply(*objects, *WAIT, "--report=report.json", code=1)
    assert "is being deleted" in result.stderr or "being terminated" in result.stderr
    assert True not in ready_in_report(cluster)


def test_our_own_reason_is_shown_though_a_value_resembles_it(cluster):
    unseen = deployment(env={"DB_PASSWORD": "changeme", "API_TOKEN": canary()})
    result = cluster.safeapply(unseen, "--wait-ready", "--timeout=100ms", code=1)
    assert "its controller has not seen the change" in result.stderr


def test_a_controllers_reason_is_left_out_if_it_holds_a_value(cluster):
    value = canary()
    gadget = widget(cluster.group, spec={"password": value})
    cluster.safeapply(crd(cluster.group), gadget)
    stalled = {"type": "Stalled", "status": "True", "reason": value}
    cluster.patch(gadget, {"status": {"conditions": [stalled]}}, subresource="status")
    assert cluster.safeapply(gadget, *WAIT, code=1).stderr.endswith("it is Stalled\n")


def test_a_custom_resource_that_cannot_be_judged_gets_a_note(cluster):
    gadget = widget(cluster.group, spec={"password": canary()})
    result = cluster.safeapply(crd(cluster.group), gadget, *WAIT, "--report=report.json")
    assert f"note: cannot tell whether widget.{cluster.group}/w is ready" in result.stderr
    assert ready_in_report(cluster) == [None, None]
    ready = {"type": "Ready", "status": "True"}
    cluster.patch(gadget, {"status": {"conditions": [ready]}}, subresource="status")
    assert cluster.safeapply(gadget, *WAIT).stderr == ""
    changed = widget(cluster.group, spec={"password": canary()})
    result = cluster.safeapply(changed, "--wait-ready", "--timeout=1s", "--report=report.json")
    assert "it was ready before the change" in result.stderr
    assert ready_in_report(cluster) == [None]
