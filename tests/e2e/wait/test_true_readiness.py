"""Nothing outdated decides a wait, and a prune does not rest on the wait alone."""

import json

import pytest

from harness.builders import config_map, crd, deployment, job, pod, secret, service, widget
from harness.canaries import canary
from harness.faulty_relay import Reply, through_relay
from harness.processes import finished, started
from harness.rights import as_user_with

READY_WHEN = "kubectl-safeapply/ready-when"
PRUNE = ("--prune", "--applyset=shop", "--wait-ready")
BRIEFLY = ("--wait-ready", "--timeout=1s", "--report=report.json")
READY = {"type": "Ready", "status": "True"}


def db(name="db"):
    return secret(name, stringData={"password": canary()})


def ready_in_report(cluster):
    return [
        each["ready"]
        for each in json.loads((cluster.folder / "report.json").read_text())["objects"]
    ]


def set_status(cluster, obj, **status):
    return cluster.patch(obj, {"status": status}, subresource="status")


def reading(name):
    return {"name": "app", "image": "app:1", "envFrom": [{"secretRef": {"name": name}}]}


def test_a_prune_spares_what_running_pods_still_read(cluster):
    names = ["read", "pulled", "ended", "terminating"]
    cluster.safeapply(*map(db, names), config_map("mounted"), config_map(), *PRUNE)
    volume = {"name": "v", "configMap": {"name": "mounted"}}
    cluster.create(
        pod(
            "stable",
            containers=[reading("read")],
            volumes=[volume],
            imagePullSecrets=[{"name": "pulled"}],
        )
    )
    set_status(
        cluster, cluster.create(pod("ended", containers=[reading("ended")])), phase="Succeeded"
    )
    going = cluster.create(pod("going", containers=[reading("terminating")], nodeName="node-1"))
    cluster.request("DELETE", cluster.path(going))

    result = cluster.safeapply(config_map(), *PRUNE)
    assert result.stdout.splitlines()[1:] == ["secret/ended pruned", "secret/terminating pruned"]
    assert result.stderr.count("is not pruned, as pod/stable is still running with it") == 3
    cluster.request("DELETE", cluster.path(pod("stable")))
    assert cluster.safeapply(config_map(), *PRUNE).stdout.count(" pruned") == 3


def test_a_workload_and_its_secret_are_pruned_in_one_run(busy_cluster):
    busy_cluster.safeapply(db(), deployment(container=reading("db")), *PRUNE)
    assert busy_cluster.safeapply(config_map(), *PRUNE).stdout.count(" pruned") == 2


def test_with_no_right_to_list_pods_no_data_is_pruned_after_a_wait(cluster):
    cluster.safeapply(db(), service(), config_map(), *PRUNE)
    kinds = ["secrets", "services", "configmaps"]
    user = as_user_with(cluster, [{"apiGroups": [""], "resources": kinds, "verbs": ["*"]}])
    result = cluster.safeapply(config_map(), *PRUNE, user)
    assert result.stdout.splitlines()[1:] == ["service/web pruned"]
    assert "secret/db is not pruned, as a pod may still read it" in result.stderr


@pytest.mark.parametrize(
    ("status", "ready"),
    [
        ({"size": 1}, None),
        ({"conditions": [READY]}, None),
        ({"conditions": [READY | {"observedGeneration": 2}]}, True),
    ],
    ids=["unjudged", "ready all along", "about the change"],
)
def test_what_a_changed_resource_named_stays_unless_its_status_is_about_the_change(
    cluster, status, ready
):
    def release(name):
        return db(name), widget(cluster.group, spec={"login": {"from": name}})

    cluster.safeapply(crd(cluster.group))
    cluster.safeapply(*release("db-1"), db("unnamed"), *PRUNE)
    set_status(cluster, widget(cluster.group), **status)
    result = cluster.safeapply(*release("db-2"), *PRUNE, *BRIEFLY)
    assert ready_in_report(cluster)[1] is ready
    assert "secret/unnamed pruned" in result.stdout
    assert bool(cluster.get(db("db-1"))) == ("/w named it" in result.stderr) == (not ready)


def test_a_ready_condition_from_before_the_change_gets_time_to_turn(cluster):
    cluster.safeapply(
        crd(cluster.group), gadget := widget(cluster.group, spec={"password": canary()})
    )
    set_status(cluster, gadget, conditions=[READY | {"lastTransitionTime": "2026-01-01T00:00:00Z"}])
    path = cluster.file("a.yaml", widget(cluster.group, spec={"password": canary()}))
    with started(cluster, "-f", path, "--wait-ready", "--report=report.json") as process:
        assert "it was ready before the change" in process.stderr.readline()
        set_status(
            cluster, gadget, conditions=[READY | {"lastTransitionTime": "2026-01-02T00:00:00Z"}]
        )
        assert finished(process).returncode == 0
    assert ready_in_report(cluster) == [True]


def test_a_kind_that_never_gets_a_status_cannot_be_judged_after_a_grace_period(cluster):
    definition = crd(cluster.group)
    promise = {
        "type": "object",
        "properties": {"conditions": {"type": "array", "items": {"type": "object"}}},
    }
    definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["status"] = promise
    gadget = widget(cluster.group, spec={"password": canary()})
    result = cluster.safeapply(
        definition, gadget, "--wait-ready", "--timeout=1h", "--report=report.json"
    )
    assert result.stderr.startswith("waiting for")
    assert result.stderr.endswith("is ready, as no controller has written its status\n")
    assert ready_in_report(cluster) == [None, None]


def test_a_job_that_a_queue_has_suspended_is_waited_for(busy_cluster):
    cluster, migration = busy_cluster, job(env={"DB_PASSWORD": canary()})

    def suspend(request, forward):
        if request.method == "POST":
            request.body = request.body.replace(
                b'"spec":{"template"', b'"spec":{"suspend":true,"template"', 1
            )
        return forward()

    with (
        through_relay(cluster, suspend),
        started(cluster, "-f", cluster.file("a.yaml", migration), "--wait-ready") as process,
    ):
        assert "such as a queue, has suspended it" in process.stderr.readline()
        cluster.patch(migration, {"spec": {"suspend": False}})
        assert finished(process).returncode == 0


def test_a_load_balancer_with_no_address_gets_a_note_and_a_rule_can_demand_one(cluster):
    objects = [service(spec={"type": "LoadBalancer"}), db()]
    assert "it has no address yet" in cluster.safeapply(*objects, *BRIEFLY).stderr
    assert ready_in_report(cluster) == [None, None]
    rules = "rules:\n- match: {kind: Service}\n  ready-when: /status/loadBalancer/ingress=*\n"
    (cluster.folder / "rules.yaml").write_text(rules)
    failed = cluster.safeapply(*objects, *BRIEFLY, "--rules=rules.yaml", code=1)
    assert "is not ready: /status/loadBalancer/ingress=* does not hold" in failed.stderr
    set_status(cluster, objects[0], loadBalancer={"ingress": [{"ip": "127.0.0.9"}]})
    cluster.safeapply(*objects, *BRIEFLY, "--rules=rules.yaml")
    assert ready_in_report(cluster) == [True, None]


def test_ready_when_replaces_the_judgement_of_any_kind(cluster):
    unseen = deployment(env={"DB_PASSWORD": canary()}, annotations={READY_WHEN: "exists"})
    token = secret(annotations={READY_WHEN: "/data/token=*"})
    cluster.safeapply(unseen, token, *BRIEFLY, code=1)
    assert ready_in_report(cluster) == [True, False]
    cluster.patch(token, {"stringData": {"token": canary()}})
    cluster.safeapply(unseen, token, *BRIEFLY)


@pytest.mark.parametrize("text", ["Ready", "condition=Ready=maybe", None])
def test_a_malformed_ready_when_is_an_error_before_any_write(cluster, text):
    refusal = cluster.safeapply(db(), job(annotations={READY_WHEN: text}), code=1).stderr
    assert "must be one or more of condition=TYPE" in refusal
    (cluster.folder / "rules.yaml").write_text(
        f"rules:\n- match: {{}}\n  ready-when: {text or ''}\n"
    )
    assert "rules.yaml:3: " in cluster.safeapply(db(), "--rules=rules.yaml", code=1).stderr
    assert cluster.writes() == []


def lagging_cache(cluster, *stale):
    """Each watch starts with these events, as one from a cache that lags does, and then ends."""
    lines = b"".join(
        json.dumps({"type": kind, "object": obj}).encode() + b"\n" for kind, obj in stale
    )
    watches = []

    def intercept(request, forward):
        if "watch=true" in request.path:
            watches.append(request)
            return Reply(200, body=lines)
        return forward()

    return through_relay(cluster, intercept), watches


@pytest.mark.parametrize("events", [["ADDED"], ["ADDED", "DELETED"]], ids=" ".join)
def test_the_old_jobs_outcome_does_not_stand_for_the_new_ones(busy_cluster, events):
    def release(image):
        notes = {"kubectl-safeapply/wave": "-1", "kubectl-safeapply/recreate": "true"}
        migration = job(
            env={"DB_PASSWORD": canary()}, container={"image": image}, annotations=notes
        )
        return migration, config_map(data={"image": image})

    cluster = busy_cluster
    cluster.safeapply(*release("app:1"))
    relay, watches = lagging_cache(cluster, *((kind, cluster.get(job())) for kind in events))
    with relay:
        failed = cluster.safeapply(*release("slow:2"), "--timeout=2s", code=1)
    assert watches
    assert "job.batch/migrate: is not ready: it has not completed" in failed.stderr
    assert cluster.get(config_map())["data"] == {"image": "app:1"}


def test_a_deployments_old_template_is_not_taken_for_another_writers(busy_cluster):
    def app(image):
        return deployment(
            env={"DB_PASSWORD": canary()}, container={"image": image}, spec={"minReadySeconds": 1}
        )

    busy_cluster.safeapply(app("app:1"), "--wait-ready")
    relay, watches = lagging_cache(busy_cluster, ("ADDED", busy_cluster.get(deployment())))
    with relay:
        busy_cluster.safeapply(app("app:2"), "--wait-ready")
    assert watches


@pytest.mark.parametrize("takes_effect", [False, True])
def test_a_time_to_live_that_could_not_be_put_back_is_told_of(cluster, takes_effect):
    def intercept(request, forward):
        if "watch=true" in request.path:
            return Reply(403)
        if request.method == "PATCH" and b'"ttlSecondsAfterFinished":0' in request.body:
            return Reply(502) if not takes_effect or forward() else None
        return forward()

    fleeting = job(env={"DB_PASSWORD": canary()}, spec={"ttlSecondsAfterFinished": 0})
    with through_relay(cluster, intercept):
        failed = cluster.safeapply(fleeting, *BRIEFLY, code=1)
    assert ("could not be put back to 0" in failed.stderr) != takes_effect
    assert (cluster.get(job())["spec"]["ttlSecondsAfterFinished"] == 0) == takes_effect
