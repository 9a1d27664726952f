import pytest

from harness.builders import claim, deployment, job, manifest, widget
from kubectl_safeapply.cluster.observing import Sighting
from kubectl_safeapply.cluster.resources import Resource
from kubectl_safeapply.merge.schema import Schema
from kubectl_safeapply.objects import ObjectRef
from kubectl_safeapply.operations.apply.pod_data import data_read_by
from kubectl_safeapply.operations.apply.readiness.judging import Awaited, explain, judge
from kubectl_safeapply.operations.apply.readiness.pods import trouble_in_status

POD = manifest("v1", "Pod", "p")
WIDGET = widget("example.com")
GATEWAY = manifest("gateway.networking.k8s.io/v1", "Gateway", "g")
WEB = deployment(spec={"replicas": 3})
PAUSED = deployment(spec={"replicas": 3, "paused": True})
DATABASE = deployment(kind="StatefulSet", spec={"replicas": 3})
AGENT = deployment(kind="DaemonSet")
COUNTS = {"observedGeneration": 2, "replicas": 3, "availableReplicas": 3, "updatedReplicas": 1}
DONE = COUNTS | {"updatedReplicas": 3, "availableReplicas": 3}
NODES = {"observedGeneration": 2, "desiredNumberScheduled": 2, "updatedNumberScheduled": 2}
HEALTHY = {"health": {"status": "Healthy"}}
WITH_CONDITIONS = Schema(
    {"properties": {"status": {"properties": {"conditions": {"type": "array"}}}}}
)
UNSEEN = "waiting: its controller has not seen the change"
UNJUDGED = "unjudged: it has no condition that tells of readiness"


def having(name, status="True", **more):
    return {"conditions": [{"type": name, "status": status, **more}]}


def both(first, second):
    return {"conditions": first["conditions"] + second["conditions"]}


def strategy(**fields):
    return DATABASE | {"spec": DATABASE["spec"] | {"updateStrategy": fields}}


def awaiting(obj):
    ref = ObjectRef.of(obj)
    address = Resource(ref.group, "v1", ref.kind, "", namespaced=True).address("", ref.name)
    return Awaited(address, "", obj, False, schema=lambda: WITH_CONDITIONS)


def verdict_on(obj, status, *, is_gone=False, **meta):
    live = obj | {"metadata": {"generation": 2, **meta}, "status": status}
    verdict = judge(awaiting(obj), Sighting(live, is_gone), client=None)
    return f"{verdict.state}: {explain(awaiting(live), verdict, live)}" if verdict.why else "ready"


LATE = having("Progressing", "False", reason="ProgressDeadlineExceeded")


@pytest.mark.parametrize(
    ("obj", "status", "verdict"),
    [
        (job(), having("Complete"), "ready"),
        (job(), {"succeeded": 1}, "waiting: it has not completed"),
        (job(), having("Failed", reason="Deadline"), "failed: it has failed (Deadline)"),
        (job(), having("Failed", reason="any other text"), "failed: it has failed"),
        (job(spec={"suspend": True}), having("Complete"), "ready"),
        (POD, {"phase": "Succeeded"}, "ready"),
        (POD, {"phase": "Failed"}, "failed: it has failed"),
        (POD, {"phase": "Pending"}, "waiting: its Ready condition is not True"),
        (POD, having("Ready"), "ready"),
        (POD, having("Ready") | {"observedGeneration": 1}, UNSEEN),
        (WEB, {}, UNSEEN),
        (WEB, DONE | {"observedGeneration": 1}, UNSEEN),
        (WEB, DONE | LATE, "ready"),
        (WEB, COUNTS | LATE, "failed: its rollout has failed (ProgressDeadlineExceeded)"),
        (WEB, DONE | {"replicas": 4}, "waiting: 1 of its old replicas are still there"),
        (
            WEB,
            COUNTS | having("ReplicaFailure", reason="FailedCreate"),
            "waiting: 1 of 3 replicas are updated (FailedCreate)",
        ),
        (PAUSED, DONE, "ready"),
        (PAUSED, DONE | {"availableReplicas": 2}, "waiting: 2 of 3 replicas are available"),
        (PAUSED, COUNTS, "failed: it is paused; `kubectl rollout resume` lets it go on"),
        (DATABASE, COUNTS, "waiting: 1 of 3 replicas are updated"),
        (
            strategy(rollingUpdate={"partition": 2}),
            COUNTS,
            "ready: 2 of its pods are not updated, as its partition holds them back",
        ),
        (
            strategy(type="OnDelete"),
            COUNTS,
            "ready: 2 of its pods are not updated, as its update strategy is OnDelete",
        ),
        (AGENT, NODES | {"numberAvailable": 1}, "waiting: 1 of 2 replicas are available"),
        (AGENT, NODES | {"numberAvailable": 2}, "ready"),
        (claim(), {"phase": "Bound"}, "ready"),
        (claim(), {"phase": "Pending"}, "waiting: it is Pending"),
        (claim(), {"phase": "Lost"}, "failed: it has lost its volume"),
        (WIDGET, {}, "waiting: no controller has written its status yet"),
        (manifest("networking.istio.io/v1", "VirtualService", "v"), {}, UNJUDGED),
        (
            WIDGET,
            {"conditions": [], "size": 0},
            "waiting: no controller has written its status yet",
        ),
        (WIDGET, having("Available") | {"observedGeneration": "1"}, UNSEEN),
        (WIDGET, {"size": 3}, UNJUDGED),
        (WIDGET, having("Synced"), UNJUDGED),
        (WIDGET, {"phase": "Pending"}, "waiting: its phase is Pending"),
        (WIDGET, {"phase": ["a"], "health": 1, "conditions": [None]}, UNJUDGED),
        (WIDGET, having("Ready", observedGeneration=2), "ready"),
        (WIDGET, having("Ready", observedGeneration=1), UNSEEN),
        (WIDGET, having("Ready") | {"observedGeneration": 1}, UNSEEN),
        (WIDGET, having("Available", "False"), "waiting: its Available condition is not True"),
        (WIDGET, having("Stalled", reason="Bad"), "failed: it is Stalled (Bad)"),
        (WIDGET, having("Stalled", observedGeneration=1), UNSEEN),
        (WIDGET, both(having("Stalled", "False"), having("Ready")), "ready"),
        (WIDGET, both(having("Ready"), having("Reconciling")), "waiting: it is still Reconciling"),
        (GATEWAY, having("Accepted"), "waiting: its Programmed condition is not True"),
        (GATEWAY, having("Programmed"), "ready"),
        (WIDGET, HEALTHY, "ready"),
        (WIDGET, {"health": {"status": "Degraded"}}, "waiting: its health is Degraded"),
        (
            WIDGET,
            HEALTHY | {"conditions": [{"type": "ComparisonError"}]},
            "waiting: it reports an error (ComparisonError)",
        ),
    ],
)
def test_readiness(obj, status, verdict):
    assert verdict_on(obj, status) == verdict


def test_only_a_job_with_a_time_to_live_may_be_gone_and_ready():
    fleeting, done = job(spec={"ttlSecondsAfterFinished": 0}), having("Complete")
    assert verdict_on(fleeting, done, is_gone=True) == "ready"
    assert verdict_on(fleeting, done, deletionTimestamp="now") == "ready"
    assert verdict_on(fleeting, {}, deletionTimestamp="now") == "failed: it is being deleted"
    assert "before its outcome was seen" in verdict_on(fleeting, {}, is_gone=True)
    assert verdict_on(job(), done, is_gone=True) == "failed: it was deleted"


def containers(**state):
    return {"initContainerStatuses": [{"name": "init", "state": state}]}


@pytest.mark.parametrize(
    ("status", "trouble"),
    [
        (containers(waiting={"reason": "PodInitializing"}), ""),
        (containers(terminated={"exitCode": 0, "reason": "Completed"}), ""),
        (
            containers(terminated={"exitCode": 137, "reason": "OOMKilled", "message": "a value"}),
            "container init ended with code 137 (OOMKilled)",
        ),
        (
            containers(waiting={"reason": "RunContainerError", "message": 'exec: "a value"'}),
            "container init is in RunContainerError",
        ),
        ({"phase": "Running"} | having("Ready", "False"), "it runs, but is not Ready"),
        ({"phase": "Failed", "reason": "Evicted"}, "Evicted"),
    ],
)
def test_a_pods_trouble_quotes_no_message(status, trouble):
    assert trouble_in_status({"status": status}) == trouble


ITEMS = [{"key": "a", "path": "dir/file"}, {"key": "b", "path": "other"}]


@pytest.mark.parametrize(
    ("items", "sub_paths", "keys"),
    [
        (None, [], None),
        (None, [None], None),
        (None, ["a", "./b"], {"a", "b"}),
        (None, ["a", None], None),
        (None, ["..data"], None),
        (ITEMS, [None], {"a", "b"}),
        (ITEMS, ["dir"], {"a"}),
    ],
)
def test_the_keys_that_a_volume_brings(items, sub_paths, keys):
    spec = {
        "initContainers": [{"volumeMounts": [{"name": "v", "subPath": at} for at in sub_paths]}],
        "volumes": [{"name": "v", "secret": {"secretName": "db", "items": items}}],
        "imagePullSecrets": [{"name": "registry"}],
    }
    assert [(read.ref.name, read.keys) for read in data_read_by(spec, "")] == [("db", keys)]
