"""`--server-side` under a field manager of the user's own, and writes that are refused."""

import json

import pytest

from harness.builders import deployment, frozen, job, manifest, secret
from harness.canaries import assert_no_canary, canary

ROTATOR = ("--server-side", "--field-manager=rotator")
BY_EITHER = pytest.mark.parametrize("program", ["safeapply", "kubectl"])


def login():
    return {"user": canary(), "pass": canary()}


@BY_EITHER
def test_a_part_of_a_secret_conflicts_and_once_forced_leaves_the_rest(cluster, program):
    old, new = login(), {"pass": canary()}
    getattr(cluster, program)("apply", secret(stringData=old))
    before = cluster.get(secret())
    for way, code in ((["diff"], 2), (["diff", "--read-only"], 2), ([], 1)):
        refusal = cluster.safeapply(*way, secret(stringData=new), *ROTATOR, code=code).stderr
        assert "kubectl-client-side-apply" in refusal and "--force-conflicts" in refusal
    assert cluster.get(secret()) == before

    forced = cluster.safeapply(secret(stringData=new), *ROTATOR, "--force-conflicts")
    assert "keeps its record" in forced.stderr
    assert cluster.secret_data() == old | new
    assert_no_canary(json.dumps(cluster.get(secret())["metadata"]), "metadata")
    assert cluster.safeapply("diff", secret(stringData=new), *ROTATOR).stderr == ""
    cluster.safeapply(secret(stringData=(newer := {"pass": canary()})), *ROTATOR)
    assert cluster.secret_data() == old | newer
    # The record still tells the first applier what it has dropped.
    cluster.safeapply(secret(stringData=newer))
    assert cluster.secret_data() == newer


def test_a_scaler_gets_the_replicas_and_nothing_else(cluster):
    app = deployment(env={"DB_PASSWORD": canary()}, spec={"replicas": 1})
    scale = [manifest("apps/v1", "Deployment", "web", spec={"replicas": 3}), "--server-side"]
    cluster.safeapply(app)
    before = cluster.get(app)
    refusal = cluster.safeapply(*scale, "--field-manager=scaler", code=1).stderr
    assert "--force-conflicts" in refusal and "--force " not in refusal
    assert cluster.get(app) == before
    cluster.safeapply(*scale, "--field-manager=scaler", "--force-conflicts")
    after = cluster.get(app)
    assert after["spec"] == before["spec"] | {"replicas": 3}
    assert after["metadata"]["annotations"] == before["metadata"]["annotations"]
    (own,) = (e for e in after["metadata"]["managedFields"] if e["manager"] == "scaler")
    assert own["fieldsV1"] == {"f:spec": {"f:replicas": {}}}


@BY_EITHER
def test_a_whole_manifest_inherits_the_fields_as_with_kubectl(cluster, program):
    old, new = login(), login()
    getattr(cluster, program)("apply", secret(stringData=old))
    cluster.safeapply(secret(stringData=new), *ROTATOR, code=1)
    cluster.safeapply(secret(stringData=old), *ROTATOR)
    assert cluster.record_text(secret()) is None
    cluster.safeapply(secret(stringData={"pass": new["pass"]}), *ROTATOR)
    assert cluster.secret_data() == {"pass": new["pass"]}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (frozen(), frozen()),
        (job(), job(container={"image": "app:2"})),
        (deployment(), deployment(spec={"replicas": -1})),
    ],
    ids=["immutable", "a Job", "invalid"],
)
def test_a_refused_move_to_server_side_leaves_the_record_and_the_managers(cluster, old, new):
    cluster.safeapply(old)
    before = cluster.get(old)
    cluster.safeapply(new, "--server-side", code=1)
    assert cluster.get(old) == before
