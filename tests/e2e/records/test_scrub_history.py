"""`scrub --history`, against the real controllers."""

import json

import pytest

from harness.builders import deployment, manifest, owned_by, secret
from harness.canaries import canary
from harness.cluster import eventually
from harness.drill import apps, canaries_in, dump, value_of
from harness.faulty_relay import through_relay
from harness.moving import MOVE
from harness.public_data import needs_public_data
from harness.rights import as_user_with, as_viewer

HISTORY = ("scrub", "--history")
ROLLING = ("Deployment", "StatefulSet", "DaemonSet")
KEEP = {"kubectl-safeapply/keep": "true"}


def revisions(cluster):
    listed = cluster.kubectl("get", "rs,controllerrevisions", "-ojson").stdout
    return {each["metadata"]["name"]: each for each in json.loads(listed)["items"]}


def roll_out(cluster, *envs, **options):
    for env in envs:
        cluster.safeapply(deployment(env=env, **options), "--wait-ready")
    eventually(lambda: len(cluster.kubectl("get", "pods", "-oname").stdout.split()) == 1)
    eventually(
        lambda: (
            sum(e.get("status", {}).get("replicas", 0) for e in revisions(cluster).values()) <= 1
        )
    )


def password():
    return {"DB_PASSWORD": canary()}


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet"])
def test_only_old_revisions_with_a_credential_are_deleted(busy_cluster, kind):
    cluster, current = busy_cluster, password()
    roll_out(cluster, password(), {"MODE": "a"}, current, kind=kind, annotations=KEEP)
    cluster.safeapply("scrub", "--strict")
    for dry_run in ("--dry-run=client", "--dry-run=server"):
        result = cluster.safeapply(*HISTORY, f"{kind}/web", dry_run)
        assert result.stdout.count(" deleted (") == 1 and "no longer go back" in result.stderr
    assert len(revisions(cluster)) == 3

    assert "deleted 1 revision." in cluster.safeapply(*HISTORY, f"{kind}/web").stdout
    left = revisions(cluster)
    assert len(left) == 2 and canaries_in(left) == set(current.values())
    assert "deleted" not in cluster.safeapply(*HISTORY).stdout


def test_a_revision_stays_while_it_is_current_or_has_pods(busy_cluster):
    cluster = busy_cluster
    held = {"kind": "StatefulSet", "spec": {"updateStrategy": {"type": "OnDelete"}}}
    for env in (password(), password(), {"MODE": "a"}):
        cluster.safeapply(deployment("db", env=env, **held))
        eventually(lambda env=env: next(iter(env.values())) in json.dumps(revisions(cluster)))
        if len(revisions(cluster)) < 3:
            cluster.kubectl("delete", "pods", "--all")
            eventually(
                lambda env=env: (
                    env["DB_PASSWORD"] in cluster.kubectl("get", "pods", "-ojson").stdout
                )
            )
    cluster.safeapply(deployment(env=password(), spec={"replicas": 0}), "--wait-ready")
    in_pods = canaries_in(cluster.kubectl("get", "pods", "-ojson").stdout)
    result = cluster.safeapply(*HISTORY, "--strict", code=1)
    assert "is the current revision of deployment.apps/web" in result.stderr
    assert len(in_pods) == 1 and in_pods < canaries_in(revisions(cluster))
    report = json.loads(cluster.safeapply("audit", "--contents", "sts", "-ojson", code=1).stdout)
    assert "replace pods" in report["findings"][0]["next"]


def test_a_daemon_sets_current_revision_is_known_by_its_template(busy_cluster):
    cluster, current = busy_cluster, password()
    for env in (password(), current):
        cluster.safeapply(deployment(env=env, kind="DaemonSet"), "--wait-ready")
    assert "is the current revision of daemonset" in cluster.safeapply(*HISTORY, "ds").stderr
    assert canaries_in(revisions(cluster)) == set(current.values())


def test_what_is_marked_accepted_or_owns_something_that_must_stay_is_spared(busy_cluster):
    cluster = busy_cluster
    roll_out(cluster, password(), password(), {"API_TOKEN": canary()}, {"MODE": "a"})
    marked, owner = (each for each in revisions(cluster).values() if "DB_PASSWORD" in str(each))
    cluster.patch(marked, {"metadata": {"annotations": KEEP}})
    cluster.create(owned_by(owner, secret(stringData={"a": canary()}, annotations=KEEP)))
    pointer = "/spec/template/spec/containers/*/env/[name=API_TOKEN]/value"
    rules = cluster.file("rules.yaml", {"rules": [{"match": {"kind": "*"}, "public": [pointer]}]})
    said = cluster.safeapply(*HISTORY, "--rules", rules).stderr
    assert "it is marked" in said and "it owns secret/db" in said and len(revisions(cluster)) == 4


def test_a_revision_stays_if_nothing_can_say_that_it_is_old(cluster):
    old = deployment(kind="ReplicaSet", env=password(), spec={"replicas": 0})
    web = cluster.create(deployment())
    rollout = manifest("example.com/v1", "Rollout", "web")
    for name, owner in {"a": web, "b": deployment(), "c": rollout}.items():
        cluster.create(owned_by(owner, old | {"metadata": {"name": name}}))
    said = cluster.safeapply(*HISTORY, "deploy,rs").stderr
    assert "has not yet seen" in said and "has gone" in said
    assert "delete replicaset.apps/c" in cluster.safeapply("audit", "--contents", code=1).stdout
    assert len(revisions(cluster)) == 3


def test_a_rollback_during_the_scrub_keeps_its_revision(busy_cluster):
    cluster, first = busy_cluster, password()
    roll_out(cluster, first, {"MODE": "a"})
    before = set(revisions(cluster))

    def roll_back(request, forward):
        if request.method == "DELETE":
            (old,) = (each for each in revisions(cluster).values() if canaries_in(each))
            cluster.patch(
                deployment(), {"spec": {"template": deployment(env=first)["spec"]["template"]}}
            )
            eventually(lambda: cluster.get(old)["spec"]["replicas"])
        return forward()

    with through_relay(cluster, roll_back):
        assert "is not deleted" in cluster.safeapply(*HISTORY).stderr
    assert set(revisions(cluster)) == before


def test_with_no_right_to_list_pods_nothing_is_deleted(busy_cluster):
    roll_out(busy_cluster, password(), {"MODE": "a"})
    rules = [
        {
            "apiGroups": ["", "apps"],
            "resources": ["configmaps", "deployments", "replicasets"],
            "verbs": ["*"],
        }
    ]
    said = busy_cluster.safeapply(*HISTORY, "deploy", as_user_with(busy_cluster, rules), code=1)
    assert "cannot be deleted" in said.stderr and len(revisions(busy_cluster)) == 2


@needs_public_data
def test_a_clean_up_leaves_no_readable_credential_but_those_that_the_last_audit_lists(busy_cluster):
    cluster, viewer = busy_cluster, as_viewer(busy_cluster)
    releases = [apps(every=True), apps(every=True)]

    def controllers_have_caught_up():
        workloads = (each for each in dump(cluster, viewer) if each["kind"] in ROLLING)
        return all(
            e["status"].get("observedGeneration") == e["metadata"]["generation"] for e in workloads
        )

    def audit():
        result = cluster.safeapply("audit", "--readable", "--strict", "-ojson", viewer, code=1)
        return json.loads(result.stdout)["findings"]

    def only_edits_are_left():
        cluster.safeapply(*HISTORY)
        found = audit()
        for each in found:
            if each["next"] == ["delete"]:
                cluster.kubectl("delete", each["kind"], each["name"], "--ignore-not-found")
        if any("replace pods" in each["next"] for each in found):
            cluster.kubectl("delete", "pods", "--all")
        return all(each["next"] == ["edit"] for each in found)

    for objects in releases:
        cluster.kubectl("apply", *objects)
        eventually(controllers_have_caught_up)
    assert len(canaries_in(dump(cluster, viewer))) >= 18
    cluster.safeapply(*releases[1], MOVE, "--wait-ready")
    eventually(only_edits_are_left)

    found, readable = audit(), dump(cluster, viewer)
    assert all("Probe.httpGet.httpHeaders" in each["fields"][0] for each in found)
    assert len(canaries_in(readable)) == 1
    assert canaries_in(readable) == canaries_in([value_of(each, readable) for each in found])


def test_revisions_stay_while_the_workload_has_no_available_pod(busy_cluster):
    recreate = {"spec": {"strategy": {"type": "Recreate"}}}
    roll_out(busy_cluster, password(), **recreate)
    busy_cluster.safeapply(deployment(container={"image": "failing:1"}, **recreate))
    eventually(lambda: "no available pod" in busy_cluster.safeapply(*HISTORY).stderr)
    assert len(revisions(busy_cluster)) == 2


def test_an_owners_rules_hold_for_its_revisions_whatever_is_selected(busy_cluster):
    cluster = busy_cluster
    roll_out(cluster, password(), {"DSN": "copper-falcon-33"}, {"MODE": "a"})
    pointer = "/spec/template/spec/containers/*/env/[name=%s]/value"
    rule = {"public": [pointer % "DB_PASSWORD"], "sensitive": [pointer % "DSN"]}
    rules = cluster.file("rules.yaml", {"rules": [{"match": {"kind": "Deployment"}, **rule}]})
    cluster.safeapply(*HISTORY, "rs", "--rules", rules)
    assert len(revisions(cluster)) == 3
    cluster.safeapply(*HISTORY, "--rules", rules)
    assert canaries_in(revisions(cluster)) and "copper" not in json.dumps(revisions(cluster))


def test_an_on_delete_stateful_set_loses_a_revision_once_no_pod_has_it(busy_cluster):
    cluster = busy_cluster
    held = {"kind": "StatefulSet", "spec": {"updateStrategy": {"type": "OnDelete"}}}
    roll_out(cluster, password(), **held)
    cluster.safeapply(deployment(env={"MODE": "a"}, **held))
    eventually(lambda: len(revisions(cluster)) == 2)
    cluster.kubectl("delete", "pods", "--all")
    eventually(lambda: "deleted 1 revision" in cluster.safeapply(*HISTORY).stdout)
    assert not canaries_in(revisions(cluster))
