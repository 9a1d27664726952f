"""`--strict`: a check must not pass on what it did not see."""

import json

from harness.builders import RECORD, config_map, deployment, secret
from harness.canaries import canary
from harness.cluster import eventually
from harness.rights import as_user_who_may


def test_drift_keeps_quiet_about_what_it_cannot_compare_unless_asked(cluster):
    cluster.safeapply(secret(stringData={"a": canary()}), config_map())
    cluster.safeapply("--server-side", config_map("server-side"))
    (summary,) = cluster.safeapply("drift", "secrets,cm").stdout.splitlines()
    assert summary.endswith("0 drifted, 1 in sync, 1 unverified, 1 not checked (no record).")
    listed = cluster.safeapply("drift", "secrets,cm", "--show-unverified").stdout
    assert "data.a" in listed and "configmap/server-side" in listed
    strict = cluster.safeapply("drift", "secrets,cm", "--strict", code=2)
    assert strict.stdout == listed
    assert "--strict: 1 object with unverified fields, 1 object not checked" in strict.stderr
    cluster.safeapply("drift", "cm/settings", "--strict")


def test_what_controllers_make_is_no_gap_unless_it_is_named(busy_cluster):
    cluster = busy_cluster
    cluster.safeapply(deployment(), "--wait-ready")
    kinds = "deploy,rs,pods,events"
    eventually(lambda: cluster.kubectl("get", "events").stdout)
    summary = cluster.safeapply("drift", kinds, "--strict").stdout
    assert summary.endswith("0 drifted, 1 in sync, the rest are the cluster's own.\n")
    pod = cluster.kubectl("get", "pods", "-o", "name").stdout.strip()
    cluster.safeapply("drift", pod, "--strict", code=2)


def test_a_kind_that_may_not_be_listed_fails_each_command(cluster):
    user = as_user_who_may(cluster, ["list"], "configmaps")
    for command, code in [("audit", 2), ("drift", 2), ("scrub", 1)]:
        assert "Incomplete" in cluster.safeapply(command, user).stdout
        assert "unreadable" in cluster.safeapply(command, "--strict", user, code=code).stderr
        cluster.safeapply(command, "cm", "--strict", user)
        assert (
            "no such namespace"
            in cluster.safeapply(command, "cm", "-n", "typo", "--strict", code=code).stderr
        )


def test_values_that_scrub_leaves_and_annotations_that_audit_cannot_read_fail(cluster):
    cluster.leaves_leak_on_purpose = True
    copy = json.dumps(secret(stringData={"a": canary()}))
    cluster.create(secret(annotations={"kapp.k14s.io/original": copy}))
    cluster.safeapply("scrub", "secrets")
    assert (
        "1 object left with values"
        in cluster.safeapply("scrub", "secrets", "--strict", code=1).stderr
    )
    cluster.safeapply("audit", "secrets", "--strict", code=1)
    cluster.create(secret("cut", annotations={"kapp.k14s.io/original": copy[:-1]}))
    cluster.safeapply("audit", "secrets", "--strict", code=2)


def test_an_owner_or_a_mistyped_selector_excuses_nothing(cluster):
    owner = {"apiVersion": "v1", "kind": "Pod", "name": "a", "uid": "1", "controller": True}
    applied, damaged = config_map("applied"), config_map("damaged")
    for each in (applied, damaged):
        each["metadata"]["ownerReferences"] = [owner]
    damaged["metadata"]["annotations"] = {RECORD: '{"data":{"password":"hunter2"'}
    cluster.safeapply("--server-side", applied)
    cluster.create(damaged)
    assert "2 objects not checked" in cluster.safeapply("drift", "cm", "--strict", code=2).stderr
    cluster.safeapply("audit", "cm", "--strict", code=2)
    typo = cluster.safeapply("drift", "cm", "-l", "a=typo", "--strict", code=2)
    assert "the selector matches nothing" in typo.stderr
