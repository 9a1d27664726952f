"""`--force` passes the guards of every other delete, and its backup does not outlive its object."""

import pytest

from harness.builders import (
    config_map,
    deployment,
    frozen,
    job,
    manifest,
    owned_by,
    reading,
    role,
    role_binding,
    secret,
    service,
)
from harness.canaries import b64, canary
from harness.cluster import BOTH_MODES, eventually, needs_kubernetes
from harness.faulty_relay import through_relay
from harness.processes import finished, started
from harness.rights import wait_for_right
from harness.webhook import webhook

SET = "--applyset=shop"
KEEP = {"kubectl-safeapply/keep": "true"}


def database(service_name, **fields):
    return deployment("db", kind="StatefulSet", spec={"serviceName": service_name}, **fields)


@pytest.mark.parametrize("why", ["it is marked", "it is in the input", "still uses it"])
def test_an_owner_is_not_recreated_if_that_would_take_what_must_stay(busy_cluster, why):
    cluster = busy_cluster
    fields = {"container": reading("gen")} if why == "still uses it" else {}
    cluster.safeapply(database("a", **fields))
    marks = KEEP if why == "it is marked" else None
    made = secret("gen", stringData={"password": canary()}, annotations=marks)
    cluster.create(owned_by(cluster.get(database("a")), made))
    args = [database("b", **fields), *[made] * (why == "it is in the input"), "--force"]
    for command, code in (("diff", 2), ("apply", 1)):
        refusal = cluster.safeapply(command, *args, code=code).stderr
        assert "it owns secret/gen, which would go with it" in refusal and why in refusal
    assert "db was deleted" in cluster.safeapply(*args, "--cascade=orphan").stderr
    assert cluster.secret_data("gen") == made["stringData"]


@BOTH_MODES
def test_a_password_that_someone_added_by_hand_stops_a_recreation(cluster, mode):
    cluster.safeapply(database("a", env={"API_TOKEN": canary()}), mode)
    cluster.kubectl("set", "env", "sts/db", f"DB_PASSWORD={canary()}")
    before = cluster.get(database("a"))
    refusal = cluster.safeapply(database("b"), mode, "--force", code=1).stderr
    assert "the manifest lacks the credential in" in refusal and "DB_PASSWORD" in refusal
    assert cluster.get(database("a")) == before
    cluster.kubectl("set", "env", "sts/db", "DB_PASSWORD-")
    assert "db was deleted" in cluster.safeapply(database("b"), mode, "--force").stderr


@BOTH_MODES
def test_a_credential_that_a_webhook_adds_does_not_stop_a_recreation(busy_cluster, mode):
    def inject(obj):
        path, env = (
            "/spec/template/spec/containers/0/env",
            [{"name": "APM_TOKEN", "value": canary()}],
        )
        return (
            {}
            if "uid" in obj["metadata"]
            else {"patch": [{"op": "add", "path": path, "value": env}]}
        )

    with webhook(busy_cluster, "jobs", inject):
        busy_cluster.safeapply(job(), mode)
        assert "APM_TOKEN" in str(busy_cluster.get(job())["spec"])
        said = busy_cluster.safeapply(job(container={"image": "app:2"}), mode, "--force").stderr
    assert "was deleted and created again" in said


@BOTH_MODES
def test_a_manager_that_applies_a_part_does_not_recreate_the_whole(cluster, mode):
    whole = database("a", env={"DB_PASSWORD": canary()})
    cluster.safeapply(whole, mode)
    before, flags = cluster.get(whole), ["--server-side", "--force-conflicts", "--force"]
    refusal = cluster.safeapply(database("b"), *flags, "--field-manager=mine", code=1).stderr
    assert "applies only a part of it" in refusal and cluster.get(whole) == before
    whole["spec"]["serviceName"] = "b"
    assert "was deleted" in cluster.safeapply(whole, *flags, "--field-manager=mine").stderr


def test_an_owner_is_not_recreated_over_a_kept_object_in_the_prunes_scope(cluster):
    cluster.safeapply(database("a"), secret(stringData={"a": canary()}), SET)
    cluster.safeapply(owned_by(cluster.get(database("a")), service(annotations=KEEP)), SET)
    refusal = cluster.safeapply(database("b"), SET, "--prune", "--force", code=1).stderr
    assert "it owns service/web" in refusal


def shared_secret(cluster, *flags, **fields):
    """An immutable Secret with a key that only the cluster has."""
    theirs = canary()
    cluster.safeapply(secret(stringData={"password": canary()}, **fields), *flags)
    cluster.patch(secret(), {"data": {"theirs": b64(theirs)}, "immutable": True})
    return theirs


def secret_names(cluster):
    listed = cluster.request("GET", cluster.path(secret(), named=False))[1]["items"]
    return [each["metadata"]["name"] for each in listed]


QUOTA = manifest("v1", "ResourceQuota", "few", spec={"hard": {"secrets": "2"}})


def test_with_room_for_one_more_secret_a_backup_does_not_block_the_replacement(busy_cluster):
    cluster, theirs, new = busy_cluster, shared_secret(busy_cluster), frozen()
    cluster.create(QUOTA)
    eventually(lambda: cluster.get(QUOTA)["status"].get("used") == {"secrets": "1"})
    cluster.safeapply(new, "--force")
    assert cluster.secret_data() == new["stringData"] | {"theirs": theirs}
    assert secret_names(cluster) == ["db"]


def test_nothing_is_deleted_if_the_quota_would_not_free_its_place_in_time(cluster):
    shared_secret(cluster)
    cluster.create(QUOTA)
    status = {"hard": {"secrets": "2"}, "used": {"secrets": "1"}}
    cluster.patch(QUOTA, {"status": status}, subresource="status")
    before = cluster.get(secret())
    refusal = cluster.safeapply(frozen(), "--force", code=1).stderr
    assert "was kept" in refusal and "exceeded quota" in refusal
    assert cluster.get(secret()) == before and secret_names(cluster) == ["db"]


def killed_at_its_delete(cluster, *, after, **fields):
    def kill(request, forward):
        if request.method != "DELETE":
            return forward()
        if after:
            forward()
        process.kill()
        return None

    path = cluster.file("new.yaml", frozen(**fields))
    with through_relay(cluster, kill), started(cluster, "-f", path, SET, "--force") as process:
        finished(process)
    assert any(name.startswith("safeapply-backup-") for name in secret_names(cluster))


@pytest.mark.parametrize("after", [True, False], ids=["after the delete", "before it"])
@pytest.mark.parametrize(
    "command", [("delete", SET), (config_map(), SET, "--prune")], ids=["delete", "prune"]
)
def test_the_backup_of_a_killed_run_goes_with_its_object(cluster, command, after):
    shared_secret(cluster, SET)
    killed_at_its_delete(cluster, after=after)
    before = secret_names(cluster)
    assert "secret/db " in cluster.safeapply(*command, "--dry-run=server").stdout
    assert secret_names(cluster) == before
    assert "secret/db " in cluster.safeapply(*command).stdout
    assert set(secret_names(cluster)) <= {"shop"}
    cluster.safeapply(fresh := frozen(), SET)
    assert cluster.secret_data() == fresh["stringData"]


def test_the_backup_of_an_object_that_is_to_be_kept_stays_and_is_named(cluster):
    theirs = shared_secret(cluster, SET, annotations=KEEP)
    killed_at_its_delete(cluster, after=True, annotations=KEEP)
    assert (
        "cut short and left secret/safeapply-backup-db-" in cluster.safeapply("delete", SET).stderr
    )
    cluster.safeapply("delete", "--applyset=other", "--ignore-not-found")
    cluster.safeapply(frozen(annotations=KEEP), SET)
    assert cluster.secret_data()["theirs"] == theirs


@needs_kubernetes(28, "SelfSubjectReview")
@pytest.mark.parametrize(
    "subject",
    [
        {"kind": "User", "name": "system:serviceaccount:ci:deployer"},
        {"kind": "ServiceAccount", "namespace": "ci", "name": "deployer"},
        {"kind": "Group", "name": "system:serviceaccounts:ci"},
    ],
    ids=lambda subject: subject["kind"],
)
def test_the_binding_that_gives_the_user_their_rights_is_not_recreated(cluster, subject):
    everything = [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]
    other, user = {"kind": "User", "name": "other"}, "system:serviceaccount:ci:deployer"

    def bindings(role_name):
        return role_binding("own", role_name, subject), role_binding("theirs", role_name, other)

    cluster.safeapply(role("a", everything), role("b", everything), *bindings("a"), frozen())
    wait_for_right(cluster, "other", "get", "secrets")
    eventually(lambda: not cluster.kubectl("get", "roles", f"--as={user}", code=None).returncode)
    own, theirs = bindings("b")
    for command, code in (("diff", 2), ("apply", 1)):
        refusal = cluster.safeapply(command, own, "--force", f"--as={user}", code=code).stderr
        assert "may give you your own rights" in refusal
    assert cluster.get(own)["roleRef"]["name"] == "a"
    assert "theirs was deleted" in cluster.safeapply(theirs, "--force", f"--as={user}").stderr
    as_admin = [f"--as={user}", "--as-group=system:masters", "--as-group=system:serviceaccounts:ci"]
    assert "own was deleted" in cluster.safeapply(own, "--force", *as_admin).stderr
