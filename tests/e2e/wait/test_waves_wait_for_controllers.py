"""A wave is released only by a status that was written after the change."""

import time

import pytest

from harness.builders import config_map, crd, widget
from harness.canaries import canary
from harness.processes import finished, started
from kubectl_safeapply.kube.annotations import READY_WHEN, WAVE

READY = {"type": "Ready", "status": "True", "lastTransitionTime": "2026-01-01T00:00:00Z"}
SILENT = "has not written its status since the last change; if it never will, say what ready means"


def release(cluster, ready_when=None):
    marks = {WAVE: "-1"} | ({READY_WHEN: ready_when} if ready_when else {})
    return widget(cluster.group, annotations=marks, spec={"password": canary()}), config_map()


def set_status(cluster, **status):
    cluster.patch(widget(cluster.group), {"status": status}, subresource="status")


@pytest.fixture
def ready_widget(cluster):
    cluster.safeapply(crd(cluster.group), release(cluster)[0])
    set_status(cluster, conditions=[READY], phase="Running")


def test_an_old_ready_holds_the_wave_also_on_a_rerun_until_it_is_written(cluster, ready_widget):
    time.sleep(1)  # managedFields counts in seconds
    changed = release(cluster)
    for _ in range(2):
        stderr = cluster.safeapply(*changed, "--timeout=0.3s", code=1).stderr
        assert f"{SILENT} with the annotation {READY_WHEN}" in stderr
        assert cluster.get(config_map()) is None
    alone = cluster.safeapply(changed[0], "--wait-ready").stderr
    assert "cannot tell whether" in alone
    set_status(cluster, refreshTime="now")
    assert "configmap/settings created" in cluster.safeapply(*changed).stdout


def test_a_status_that_is_written_during_the_wait_releases_the_wave(cluster, ready_widget):
    with started(cluster, "-f", cluster.file("a.yaml", *release(cluster)), "--timeout=3s") as run:
        assert SILENT in run.stderr.readline()
        set_status(cluster, refreshTime="now")
        assert finished(run).returncode == 0
    assert cluster.get(config_map())


@pytest.mark.parametrize(
    ("ready_when", "code"), [("condition=Ready", 1), ("/status/phase=Running", 0), ("exists", 0)]
)
def test_ready_when_is_the_way_out_unless_it_names_an_old_condition(
    cluster, ready_widget, ready_when, code
):
    cluster.safeapply(*release(cluster, ready_when), "--timeout=0.3s", code=code)
    assert bool(cluster.get(config_map())) == (code == 0)


def test_a_promised_status_that_never_comes_holds_the_wave(cluster):
    definition = crd(cluster.group)
    conditions = {"type": "array", "items": {"type": "object"}}
    root = definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    root["properties"]["status"] = {"type": "object", "properties": {"conditions": conditions}}
    stderr = cluster.safeapply(definition, *release(cluster), "--timeout=0.3s", code=1).stderr
    assert "no controller has written its status; if it never will" in stderr
    assert cluster.get(config_map()) is None
