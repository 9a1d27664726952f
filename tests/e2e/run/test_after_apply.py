"""Waits and the report. No controllers run here, so the tests write status themselves."""

import json

from harness.builders import config_map, crd, deployment, job, manifest, secret, widget
from harness.canaries import canary
from harness.cluster import eventually
from harness.processes import finished, on_terminal, started

ROLLED_OUT = dict.fromkeys(
    ["observedGeneration", "replicas", "updatedReplicas", "readyReplicas", "availableReplicas"], 1
)


def set_status(cluster, obj, status):
    eventually(lambda: cluster.get(obj))
    cluster.patch(obj, {"status": status}, subresource="status")


def conditions(name, status, reason):
    return {"conditions": [{"type": name, "status": status, "reason": reason, "message": canary()}]}


def test_the_wait_ends_when_all_is_ready(cluster):
    app, gadget = deployment(env={"DB_PASSWORD": canary()}), widget(cluster.group)
    cluster.safeapply(crd(cluster.group), gadget)
    set_status(cluster, gadget, conditions("Ready", "False", "Starting"))
    path = cluster.file("app.yaml", app, gadget, config_map())
    with started(cluster, "-f", path, "--wait-ready", "--report=report.json") as process:
        set_status(cluster, app, ROLLED_OUT)
        assert process.stdout.readline() == "deployment.apps/web created\n"
        assert process.poll() is None
        set_status(cluster, gadget, conditions("Ready", "True", "Started"))
        assert finished(process).returncode == 0
    report = json.loads((cluster.folder / "report.json").read_text())
    assert [each["ready"] for each in report["objects"]] == [True, True, None]


def test_a_timeout_names_what_is_not_ready_and_why(cluster):
    objects = [deployment(), deployment("unseen"), job(), widget(cluster.group)]
    cluster.safeapply(crd(cluster.group), *objects)
    set_status(cluster, objects[0], ROLLED_OUT | {"availableReplicas": 0})
    set_status(cluster, objects[3], conditions("Ready", "False", "NoQuorum"))
    result = cluster.safeapply(*objects, "--wait-ready", "--timeout=100ms", code=1)
    assert [line.split(": ", 2)[2] for line in result.stderr.splitlines()] == [
        "deployment.apps/web: is not ready: 0 of 1 replicas are available",
        "deployment.apps/unseen: is not ready: its controller has not seen the change",
        "job.batch/migrate: is not ready: it has not completed",
        f"widget.{cluster.group}/w: is not ready: its Ready condition is not True (NoQuorum)",
    ]
    path = cluster.file("app.yaml", *objects)
    assert "waiting until ready" in on_terminal(cluster, "-f", path, "--wait-ready", "--timeout=1s")


def test_a_failure_ends_the_wait_at_once(cluster):
    app = deployment(env={"DB_PASSWORD": canary()})
    cluster.safeapply(app)
    stuck = conditions("Progressing", "False", "ProgressDeadlineExceeded")
    set_status(cluster, app, stuck | {"observedGeneration": 1})
    result = cluster.safeapply(app, "--wait-ready", "--timeout=1h", code=1)
    assert "its rollout has failed (ProgressDeadlineExceeded)" in result.stderr


def test_a_missing_crd_is_waited_for(cluster):
    db, gadget = secret(stringData={"password": canary()}), widget(cluster.group)
    path = cluster.file("app.yaml", gadget, db)
    late = cluster.safeapply("-f", path, "--allow-missing-crds", "--timeout=100ms", code=1)
    assert "its CRD was not installed within 0.1s" in late.stderr
    cluster.request("DELETE", cluster.path(db))
    with started(cluster, "-f", path, "--allow-missing-crds") as process:
        eventually(lambda: cluster.get(db))
        cluster.create(crd(cluster.group))
        assert finished(process).stdout == f"widget.{cluster.group}/w created\nsecret/db created\n"


def test_the_report_tells_of_each_object_also_when_some_fail(cluster):
    db, path = secret(stringData={"password": canary()}), cluster.temporary / "report.json"
    cluster.safeapply(db, manifest("v1", "Service", "no-ports"), "--report", path, code=1)
    report = json.loads(path.read_text())
    assert report["succeeded"] is False
    assert report["objects"][0] == {
        "apiVersion": "v1",
        "group": "",
        "kind": "Secret",
        "namespace": cluster.namespace,
        "name": "db",
        "action": "created",
        "serverSide": False,
        "restarted": False,
        "ready": None,
        "error": None,
        "warnings": [],
        "notes": [],
    }
    assert report["objects"][1]["action"] == "failed"
    assert "spec.ports" in report["objects"][1]["error"]

    cluster.safeapply(db, "--report", path, "--token=wrong", code=1)
    assert "401" in json.loads(path.read_text())["error"]
    unwritable = cluster.safeapply(secret("other"), "--report=nowhere/report.json", code=1)
    assert "cannot write the report" in unwritable.stderr
    assert cluster.get(secret("other")) is None


def test_an_object_that_is_being_deleted_is_pointed_out_and_is_not_ready(cluster):
    app = deployment(env={"DB_PASSWORD": canary()})
    app["metadata"]["finalizers"] = ["example.com/hold"]
    cluster.safeapply(app)
    cluster.request("DELETE", cluster.path(app))
    warning, error = cluster.safeapply(app, "--wait-ready", code=1).stderr.splitlines()
    assert warning.startswith("Warning: deployment.apps/web: is being deleted")
    assert error.endswith("is not ready: it is being deleted")
