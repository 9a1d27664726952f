"""Garbage collection takes what a deleted object owns, so the owners of what stays are spared."""

import pytest

from harness.builders import claim, config_map, secret
from harness.canaries import canary
from harness.faulty_relay import Reply, through_relay

SET = "--applyset=shop"
PRUNE = (SET, "--prune")


def db():
    return secret(stringData={"password": canary()})


def owners(cluster, name):
    uid = cluster.get(config_map(name))["metadata"]["uid"]
    return {
        "ownerReferences": [{"apiVersion": "v1", "kind": "ConfigMap", "name": name, "uid": uid}]
    }


def owned(cluster, obj, name):
    return obj | {"metadata": obj["metadata"] | owners(cluster, name)}


@pytest.mark.parametrize("flags", [[], ["--dry-run=server"]])
def test_an_owner_that_this_run_gives_to_an_object_is_not_pruned(cluster, flags):
    cluster.safeapply(db(), config_map("owner"), *PRUNE)
    said = cluster.safeapply(owned(cluster, db(), "owner"), *PRUNE, *flags).stderr
    assert "configmap/owner is not pruned, as it owns secret/db" in said
    assert cluster.get(config_map("owner"))


@pytest.mark.parametrize("flags", [[], ["--dry-run=server"]])
def test_an_owner_that_this_run_takes_from_an_object_is_pruned(cluster, flags):
    cluster.safeapply(config_map("owner"), *PRUNE)
    cluster.safeapply(owned(cluster, db(), "owner"), SET)
    assert "configmap/owner pruned" in cluster.safeapply(db(), *PRUNE, *flags).stdout


@pytest.mark.parametrize("may_list_at_first", [True, False])
def test_an_owner_that_another_writer_gives_during_the_run_is_not_pruned(
    cluster, may_list_at_first
):
    unchanged, refusals = db(), [] if may_list_at_first else [Reply(403)]
    cluster.safeapply(unchanged, config_map("owner"), *PRUNE)

    def adopt_it(request, forward):
        if request.method == "POST":
            cluster.patch(unchanged, {"metadata": owners(cluster, "owner")})
        return refusals.pop() if refusals and "labelSelector" in request.path else forward()

    with through_relay(cluster, adopt_it):
        said = cluster.safeapply(unchanged, config_map("new"), *PRUNE).stderr
    assert "configmap/owner is not pruned, as it owns secret/db" in said


def test_the_owner_of_an_owner_stays_too(cluster):
    cluster.safeapply(config_map("top"), *PRUNE)
    cluster.safeapply(owned(cluster, config_map("middle"), "top"), SET)
    result = cluster.safeapply(owned(cluster, db(), "middle"), *PRUNE)
    assert result.stdout == "secret/db created\n"
    assert "configmap/top is not pruned, as it owns secret/db" in result.stderr


@pytest.mark.parametrize("command", [(db(), *PRUNE), ("delete", SET)], ids=["prune", "delete"])
def test_the_owner_of_a_protected_claim_stays(cluster, command):
    cluster.safeapply(db(), config_map("owner"), *PRUNE)
    cluster.safeapply(owned(cluster, claim(), "owner"), SET)
    assert "as it owns persistentvolumeclaim/data" in cluster.safeapply(*command).stderr
    assert cluster.get(config_map("owner"))
