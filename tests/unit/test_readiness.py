import pytest

from harness.builders import deployment, job, manifest, widget
from kubectl_safeapply.merge.schema import UNKNOWN, Schema
from kubectl_safeapply.operations.apply.readiness import NotReady, not_ready

POD = manifest("v1", "Pod", "p")
WIDGET = widget("example.com")
DATABASE = deployment(kind="StatefulSet", spec={"replicas": 3})
AGENT = deployment(kind="DaemonSet")
COUNTS = {"observedGeneration": 2, "replicas": 3, "readyReplicas": 3, "updatedReplicas": 1}
NODES = {"observedGeneration": 2, "desiredNumberScheduled": 2, "updatedNumberScheduled": 2}


def having(name, status="True", **more):
    return {"conditions": [{"type": name, "status": status, **more}]}


def strategy(**fields):
    return DATABASE | {"spec": DATABASE["spec"] | {"updateStrategy": fields}}


@pytest.mark.parametrize(
    ("obj", "status", "verdict"),
    [
        (job(), having("Complete"), None),
        (job(), having("Failed", reason="Deadline"), NotReady("it has failed (Deadline)", True)),
        (job(), having("Failed", reason="any other text"), NotReady("it has failed", True)),
        (POD, {"phase": "Succeeded"}, None),
        (POD, {"phase": "Failed"}, NotReady("it has failed", True)),
        (POD, {"phase": "Pending"}, NotReady("it has no Ready condition yet")),
        (POD, having("Ready"), None),
        (DATABASE, COUNTS, NotReady("1 of 3 replicas are updated")),
        (strategy(rollingUpdate={"partition": 2}), COUNTS, None),
        (strategy(type="OnDelete"), COUNTS, None),
        (strategy(type="OnDelete"), COUNTS | {"replicas": 4}, NotReady("1 old replicas remain")),
        (AGENT, NODES | {"numberAvailable": 1}, NotReady("1 of 2 replicas are available")),
        (AGENT, NODES | {"numberAvailable": 2}, None),
        (WIDGET, {}, None),
        (WIDGET, having("Ready", observedGeneration=2), None),
        (
            WIDGET,
            having("Ready", observedGeneration=1),
            NotReady("its controller has not seen the change"),
        ),
    ],
)
def test_readiness(obj, status, verdict):
    live = obj | {"metadata": {"generation": 2}, "status": status}
    assert not_ready(live, UNKNOWN) == verdict


def test_a_resource_whose_schema_promises_conditions_must_get_some():
    schema = Schema({"properties": {"status": {"properties": {"conditions": {"type": "array"}}}}})
    assert not_ready(WIDGET, schema) == NotReady("it has no Ready condition yet")
    assert not_ready(WIDGET | {"status": having("Available")}, schema) is None
