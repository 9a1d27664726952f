"""A run reads its whole input and the cluster before it plans, writes or prints."""

import pytest

from harness.builders import config_map, deployment, pod, secret
from harness.canaries import canary
from harness.faulty_relay import Reply, through_relay

PRUNE = ("--applyset=shop", "--prune")
PENDING = "kubectl-safeapply/restart-pending"
STAMP = "kubectl.kubernetes.io/restartedAt"
FROM_SECRET = {"envFrom": [{"secretRef": {"name": "db"}}]}
# Words that no rule takes for a credential, unless some other object says that they are one.
OLD, NEW = "copper-falcon-33", "silver-heron-71"


def wave(number):
    return {"kubectl-safeapply/wave": str(number)}


def script(password):
    return config_map(data={"start": f"run --login app {password}"})


def db(**fields):
    return secret(stringData={"password": canary()}, **fields)


def requests(cluster, verb, resource):
    events = (each for each in cluster.audit_events() if each["verb"] == verb)
    return [each for each in events if each.get("objectRef", {}).get("resource") == resource]


@pytest.mark.parametrize("number", [-1, 0, 1])
@pytest.mark.parametrize("flags", [[], ["--read-only"]])
def test_an_old_password_is_hidden_whichever_wave_its_holder_is_in(cluster, number, flags):
    def app(password):
        return deployment(env={"DB_PASSWORD": password}, annotations=wave(number))

    cluster.kubectl("apply", script(OLD), app(OLD))
    cluster.leaves_leak_on_purpose = True
    shown = cluster.safeapply("diff", script(NEW), app(NEW), db(), *flags, code=1).stdout
    assert "-  start: run --login app <redacted> (before)" in shown
    assert OLD not in shown and NEW not in shown


@pytest.mark.parametrize("flags", [[], ["--read-only"]])
def test_an_old_password_is_hidden_when_its_secret_is_pruned(cluster, flags):
    def holder(name, password):
        return secret(name, stringData={"password": password, "token": canary()})

    cluster.kubectl("apply", script(OLD), holder("db-1", OLD))
    cluster.leaves_leak_on_purpose = True
    objects = [script(NEW), holder("db-2", NEW)]
    shown = cluster.safeapply("diff", *objects, "--prune", *flags, code=1).stdout
    assert "-  name: db-1" in shown and "-  start: run --login app <redacted> (before)" in shown
    assert OLD not in shown and NEW not in shown


def test_a_pruned_secrets_password_reaches_no_record(cluster):
    cluster.safeapply(secret(stringData={"password": OLD, "token": canary()}), *PRUNE)
    result = cluster.safeapply(script(OLD), *PRUNE, "-oyaml")
    assert "secret/db pruned" in result.stderr
    assert OLD not in result.stdout + cluster.record_text(script(OLD))


def test_a_value_that_another_writer_has_added_to_an_unchanged_object_is_hidden(cluster):
    unchanged = secret()
    cluster.safeapply(unchanged, script(OLD))
    cluster.patch(unchanged, {"stringData": {"admin-password": OLD, "token": canary()}})
    shown = cluster.safeapply("diff", unchanged, script("$(PASSWORD)"), code=1).stdout
    assert "-  start: run --login app <redacted>" in shown and OLD not in shown


def test_a_secret_that_can_be_listed_and_deleted_but_not_read_is_pruned(cluster):
    labels = {"app": "shop"}
    kept = config_map(labels=labels)
    cluster.safeapply(db(labels=labels), kept)

    def refuse_the_get(request, forward):
        is_get = request.method == "GET" and request.path.endswith("/secrets/db")
        return Reply(403) if is_get else forward()

    with through_relay(cluster, refuse_the_get):
        result = cluster.safeapply(kept, "--prune", "-lapp=shop")
    assert result.stdout == "configmap/settings unchanged\nsecret/db pruned\n"


def test_a_workload_that_the_prune_spares_is_restarted(cluster):
    policy = {"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"}}
    spared = deployment("store", kind="StatefulSet", container=FROM_SECRET, spec=policy)
    cluster.safeapply(db(), spared, deployment("old", container=FROM_SECRET), *PRUNE)
    args = [db(), *PRUNE, "--restart-dependents=namespace"]
    planned = cluster.safeapply(*args, "--dry-run=server")
    result = cluster.safeapply(*args)
    assert result.stdout == (
        "secret/db configured\nstatefulset.apps/store restarted\ndeployment.apps/old pruned\n"
    )
    assert planned.stdout.replace(" (server dry run)", "") == result.stdout
    assert "its claims would go with it" in result.stderr
    assert "nothing was restarted" not in result.stderr
    assert STAMP in cluster.get(spared)["spec"]["template"]["metadata"]["annotations"]


def test_a_restart_stays_owed_to_a_workload_that_is_spared_at_the_last_moment(cluster):
    reader = deployment(container=FROM_SECRET)
    cluster.safeapply(db(), reader, *PRUNE)

    def keep_it_after_the_read(request, forward):
        if request.method == "DELETE":
            cluster.patch(reader, {"metadata": {"annotations": {"kubectl-safeapply/keep": "true"}}})
        return forward()

    args = [db(), *PRUNE, "--restart-dependents=namespace"]
    with through_relay(cluster, keep_it_after_the_read):
        said = cluster.safeapply(*args).stderr
    assert "deployment.apps/web reads changed data but was not restarted" in said
    assert "nothing was restarted" not in said
    assert PENDING in cluster.get(secret())["metadata"]["annotations"]
    assert "deployment.apps/web restarted" in cluster.safeapply(*args).stdout


def test_an_object_that_cannot_be_sealed_anew_stops_no_other(cluster):
    def sealed():
        return secret(stringData={"password": canary(), "optional": ""})

    cluster.safeapply(sealed(), "--secrets=encrypt", env={"SAFEAPPLY_KEY": "A" * 43 + "="})
    before = cluster.get(secret())
    result = cluster.safeapply(sealed(), config_map(), code=1)
    assert "secret/db: its record must be sealed anew" in result.stderr
    assert result.stdout == "configmap/settings created\n"
    assert cluster.get(secret()) == before


def test_an_owner_that_this_run_gives_to_an_object_is_not_pruned(cluster):
    cluster.safeapply(db(), config_map("owner"), *PRUNE)
    uid = cluster.get(config_map("owner"))["metadata"]["uid"]
    owned = db()
    owner = {"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": uid}
    owned["metadata"]["ownerReferences"] = [owner]
    for flags in (["--dry-run=server"], []):
        said = cluster.safeapply(owned, *PRUNE, *flags).stderr
        assert "configmap/owner is not pruned, as it owns secret/db" in said
    assert cluster.get(config_map("owner"))


def test_a_later_wave_is_planned_again_if_its_object_has_changed_meanwhile(cluster):
    first, later = config_map(data={"a": "1"}), db(annotations=wave(1))
    cluster.safeapply(later)
    wanted = cluster.secret_data()

    def change_it_during_the_first_wave(request, forward):
        if request.method == "POST":
            cluster.patch(later, {"stringData": {"password": canary()}})
        return forward()

    with through_relay(cluster, change_it_during_the_first_wave):
        assert "secret/db configured" in cluster.safeapply(first, later).stdout
    assert cluster.secret_data() == wanted


def test_a_prune_lists_the_pods_of_a_namespace_once(cluster):
    names = [f"s{number}" for number in range(5)]
    cluster.safeapply(config_map(), *(db(name=name) for name in names), *PRUNE)
    cluster.create(pod(imagePullSecrets=[{"name": "s3"}]))
    result = cluster.safeapply(config_map(), *PRUNE, "--wait-ready")
    assert result.stdout.split()[2::2] == [f"secret/{name}" for name in names if name != "s3"]
    assert "secret/s3 is not pruned, as pod/app is still running with it" in result.stderr
    assert len(requests(cluster, "list", "pods")) == 1
