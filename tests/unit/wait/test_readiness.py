import json
from collections import Counter

import pytest

from harness.builders import claim, deployment, job, manifest, service, widget
from harness.public_data import PUBLIC, needs_public_data
from kubectl_safeapply.cluster.observing import Sighting
from kubectl_safeapply.kube.annotations import READY_WHEN, why_value_is_invalid
from kubectl_safeapply.kube.objects import ObjectRef
from kubectl_safeapply.kube.references import data_read_by
from kubectl_safeapply.kube.resources import Resource
from kubectl_safeapply.kube.schemas import Schema, no_schema
from kubectl_safeapply.wait.custom import judge_custom
from kubectl_safeapply.wait.judging import Awaited, explain, judge
from kubectl_safeapply.wait.pod_troubles import trouble_in_status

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
SILENT = "waiting: no controller has written its status"
ROUTE = widget("example.com", spec={"parentRefs": [{"name": "a"}, {"name": "b"}]})
BALANCER = service(spec={"type": "LoadBalancer"})
UNJUDGED = "unjudged: it has no condition that tells of readiness"


def having(name, status="True", **more):
    return {"conditions": [{"type": name, "status": status, **more}]}


ACCEPTED = having("Accepted")


def both(first, second):
    return {"conditions": first["conditions"] + second["conditions"]}


def parents(**by_name):
    return {"parents": [{"parentRef": {"name": name}, **told} for name, told in by_name.items()]}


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
        (WIDGET, {}, SILENT),
        (WIDGET, {"conditions": [], "size": 0}, SILENT),
        (WIDGET, {"observedGeneration": -1}, SILENT),
        (WIDGET, having("Available") | {"phase": "Paused"}, "waiting: its phase is Paused"),
        (
            WIDGET,
            both(having("Ready"), having("Synced", "False")),
            "waiting: its Synced condition is False",
        ),
        (WIDGET, having("NotReady"), "waiting: its NotReady condition is True"),
        (WIDGET, having("Healthy", "False"), "waiting: its Healthy condition is False"),
        (WIDGET, both(having("Ready"), having("Degraded", "False")), "ready"),
        (WIDGET, both(having("Ready"), having("LastBackupFailed")), "ready"),
        (WIDGET, having("NoErrors"), UNJUDGED),
        (WIDGET, {"state": "ConfigError"}, "waiting: its state is Error"),
        (WIDGET, {"phase": "NOT_READY"}, "waiting: its phase is NotReady"),
        (WIDGET, {"state": "Configured"}, UNJUDGED),
        (WIDGET, {"ready": False, "size": 1}, "waiting: its status says that it is not ready"),
        (WIDGET, having("Available") | COUNTS, "waiting: 1 of 3 replicas are updated"),
        (ROUTE, parents(a=having("Accepted"), b=having("Accepted")), "ready"),
        (ROUTE, parents(a=ACCEPTED, b=ACCEPTED, gone=having("Accepted", "False")), "ready"),
        (ROUTE, parents(a=ACCEPTED), "waiting: not all of its parents have answered"),
        (WIDGET, both(having("Ready"), having("Synced", observedGeneration=1)), UNSEEN),
        (ROUTE, parents(a=having("Accepted"), b=having("Accepted", observedGeneration=1)), UNSEEN),
        (
            ROUTE,
            parents(a=having("Accepted"), b=having("Accepted", "False")),
            "waiting: its Accepted condition is not True for a parent",
        ),
        (BALANCER, {"loadBalancer": {"ingress": [{"ip": "127.0.0.1"}]}}, "ready"),
        (
            job(spec={"suspend": True}),
            {},
            "waiting: another writer, such as a queue, has suspended it",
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
            "waiting: it reports trouble (ComparisonError)",
        ),
    ],
)
def test_readiness(obj, status, verdict):
    assert verdict_on(obj, status) == verdict


ADDRESS = {"loadBalancer": {"ingress": [{"ip": "127.0.0.1"}]}}
NODE_LIST = {"nodes": [{"name": "a", "up": True}, {"name": "b", "up": False}]}


@pytest.mark.parametrize(
    ("demand", "status", "holds"),
    [
        ("exists", having("Ready", "False"), True),
        ("condition=Synced", both(having("Synced"), having("Ready", "False")), True),
        ("condition=synced=TRUE", having("Synced"), True),
        ("condition=Synced", having("Synced", observedGeneration=1), False),
        ("condition=Synced", having("Synced") | {"observedGeneration": 1}, False),
        ("condition=Degraded=False", having("Degraded", "False"), True),
        ("condition=Degraded=False", {}, False),
        ("/status/phase=Running", {"phase": "running"}, False),
        ("/status/phase=All is well", {"phase": "All is well"}, True),
        (" /status/size=3 ,\ncondition=A,", having("A") | {"size": 3}, True),
        ("/status/size=3,condition=A", {"size": 3}, False),
        ("/status/nodes/[name=a]/up=true", NODE_LIST, True),
        ("/status/nodes/*/up=true", NODE_LIST, False),
        ("/status/loadBalancer/ingress=*", ADDRESS, True),
        ("/status/loadBalancer/ingress=*", {"loadBalancer": {"ingress": []}}, False),
    ],
)
def test_ready_when_replaces_our_judgement(demand, status, holds):
    obj = widget("example.com", annotations={READY_WHEN: demand})
    assert (verdict_on(obj, status) == "ready") == holds


@pytest.mark.parametrize(
    "text",
    [
        "",
        " , ",
        "Ready",
        "condition=",
        "condition=A=maybe",
        "/status/phase",
        "/status/a=",
        "status/a=1",
        "/a==1",
        "/a//b=1",
        "exists,x",
        "/a~=1",
    ],
)
def test_a_malformed_ready_when_is_a_fault(text):
    assert "condition=TYPE" in why_value_is_invalid(READY_WHEN, text)


@needs_public_data
def test_most_of_what_argo_cd_calls_unwell_is_stopped_and_hardly_any_healthy_resource():
    totals, stopped = Counter(), Counter()
    for case in json.loads((PUBLIC / "statuses.json").read_text())["cases"]:
        health = "unwell" if case["health"] in ("Degraded", "Progressing") else case["health"]
        totals[health] += 1
        stopped[health] += judge_custom(case["object"], no_schema).state in ("waiting", "failed")
    assert (totals["unwell"], totals["Healthy"]) == (415, 208)
    assert stopped["unwell"] >= 190
    assert stopped["Healthy"] <= 4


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
    pod = {"apiVersion": "v1", "kind": "Pod", "spec": spec}
    assert [(read.ref.name, read.keys) for read in data_read_by(pod)] == [("db", keys)]
