"""The `wave` and `recreate` annotations."""

import json

import pytest

from harness.builders import config_map, crd, deployment, job, namespace, secret, widget
from harness.canaries import canary
from harness.cluster import BOTH_MODES, eventually
from harness.comparing import container
from harness.processes import finished, started

WAVE, RECREATE = "kubectl-safeapply/wave", "kubectl-safeapply/recreate"
RULES = "rules:\n- match: {kind: Job, name: migrate}\n  wave: -1\n  recreate: true\n"


def release(image, migration=None, **notes):
    env = {"DB_PASSWORD": canary()}
    return [
        deployment(env=env, container={"image": image}),
        job(env=env, container={"image": migration or image}, spec={"backoffLimit": 0}, **notes),
    ]


@BOTH_MODES
def test_a_failed_migration_keeps_the_deployment_on_its_image(busy_cluster, mode):
    cluster, flags = busy_cluster, ["--rules=rules.yaml", mode, "--report=report.json"]
    (cluster.folder / "rules.yaml").write_text(RULES)
    cluster.safeapply(*release("app:1"), *flags)
    assert cluster.get(job())["metadata"]["annotations"][WAVE] == "-1"
    broken = release("app:2", "failing:2")
    plan = cluster.safeapply("diff", *broken, *flags[:2], "-o", "summary", code=1).stdout
    assert "1 to change, 1 to recreate" in plan

    failed = cluster.safeapply(*broken, *flags, code=1)
    assert "job.batch/migrate: is not ready: it has failed" in failed.stderr
    assert "wave 0 is not applied, as wave -1 has failed" in failed.stderr
    assert container(cluster.get(deployment()))["image"] == "app:1"
    report = json.loads((cluster.folder / "report.json").read_text())
    assert [each["action"] for each in report["objects"]] == ["unfinished", "recreated"]

    mended = cluster.safeapply(*release("app:2"), *flags)
    assert "note: job.batch/migrate was deleted and created again" in mended.stderr
    assert container(cluster.get(deployment()))["image"] == "app:2"


def test_recreate_forces_only_its_own_object(cluster):
    def both():
        return [
            secret(name, immutable=True, stringData={"a": canary()}, annotations={RECREATE: name})
            for name in ("true", "false")
        ]

    cluster.safeapply(*both())
    result = cluster.safeapply(*both(), code=1)
    assert result.stdout == "secret/true configured\n"
    assert 'secret/false: The Secret "false" is invalid' in result.stderr


def test_namespaces_and_crds_go_before_all_waves_and_the_last_is_not_waited_for(cluster):
    away, late = f"{cluster.namespace}-away", {WAVE: "5"}
    cluster.safeapply(
        deployment(annotations={WAVE: "10"}),
        config_map(annotations={WAVE: "9"}),
        widget(cluster.group, namespace=away, annotations={WAVE: " -2 "}),
        secret(stringData={"password": canary()}),
        crd(cluster.group, annotations=late),
        namespace(away, annotations=late),
    )
    written = [event["objectRef"]["resource"] for event in cluster.writes()]
    assert written[2:] == ["widgets", "secrets", "configmaps", "deployments"]


def test_a_later_wave_sees_what_happened_during_the_wait(cluster):
    operator, settings = job(annotations={WAVE: "-1"}), config_map(data={"a": "1"})
    cluster.safeapply(settings)
    path = cluster.file("a.yaml", operator, settings, widget(cluster.group))
    with started(cluster, "-f", path, "--allow-missing-crds") as process:
        assert process.stderr.readline().startswith("waiting for job.batch/migrate")
        cluster.patch(settings, {"data": {"a": "2"}})
        cluster.safeapply(crd(cluster.group))
        eventually(lambda: cluster.path(widget(cluster.group)))
        now = "2026-01-01T00:00:00Z"
        done = [{"type": name, "status": "True"} for name in ("SuccessCriteriaMet", "Complete")]
        status = {"conditions": done, "startTime": now, "completionTime": now}
        cluster.patch(operator, {"status": status}, subresource="status")
        assert finished(process).stdout.splitlines()[1:] == [
            "configmap/settings configured",
            f"widget.{cluster.group}/w created",
        ]


def test_a_restart_waits_for_its_workloads_wave(busy_cluster):
    def inputs(password, migration):
        return [
            secret(stringData={"password": password}, annotations={WAVE: "-2"}),
            release("app:1", migration, annotations={WAVE: "-1", RECREATE: "true"})[1],
            deployment(container={"envFrom": [{"secretRef": {"name": "db"}}]}),
            "--restart-dependents=namespace",
        ]

    busy_cluster.safeapply(*inputs(canary(), "app:1"))
    new = canary()
    assert "restarted\n" not in busy_cluster.safeapply(*inputs(new, "failing:2"), code=1).stdout
    assert "deployment.apps/web restarted" in busy_cluster.safeapply(*inputs(new, "app:2")).stdout


@pytest.mark.parametrize(
    ("notes", "fault"),
    [
        ({WAVE: "first"}, "must be a whole number"),
        ({WAVE: 1}, "put it in quotes"),
        ({RECREATE: "yes"}, "must be true or false"),
    ],
)
def test_a_mistyped_annotation_stops_the_run_before_any_write(cluster, notes, fault):
    db = secret(stringData={"password": canary()})
    assert fault in cluster.safeapply(db, job(annotations=notes), code=1).stderr
    assert cluster.writes() == []
