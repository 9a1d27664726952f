"""A run reads its whole input and the cluster before it plans, writes or prints."""

import json
import signal
import threading

from harness.builders import config_map, deployment, pod, secret
from harness.canaries import canary
from harness.cluster import eventually
from harness.faulty_relay import Reply, through_relay
from harness.processes import finished, started

PRUNE = ("--applyset=shop", "--prune")
PENDING = "kubectl-safeapply/restart-pending"
STAMP = "kubectl.kubernetes.io/restartedAt"
FROM_SECRET = {"envFrom": [{"secretRef": {"name": "db"}}]}


def wave(number):
    return {"kubectl-safeapply/wave": str(number)}


def db(**fields):
    return secret(stringData={"password": canary()}, **fields)


def requests(cluster, verb, resource):
    events = (each for each in cluster.audit_events() if each["verb"] == verb)
    return [each for each in events if each.get("objectRef", {}).get("resource") == resource]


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


def test_a_blank_password_stops_the_run_even_if_its_record_cannot_be_sealed(cluster):
    cluster.safeapply(db(), "--secrets=encrypt", env={"SAFEAPPLY_KEY": "A" * 43 + "="})
    blank = "apiVersion: v1\nkind: Secret\nmetadata: {name: db}\nstringData:\n  a: b\n  password:\n"
    text = f"{blank}---\n{json.dumps(config_map())}"
    assert "would remove the key" in cluster.safeapply("-f-", stdin=text, code=1).stderr
    assert cluster.get(config_map()) is None


def test_a_prune_that_is_cut_short_while_it_waits_reports_what_it_has_deleted(cluster):
    held = [config_map(name) for name in "abc"]
    for each in held:
        each["metadata"]["finalizers"] = ["example.com/hold"]
    cluster.safeapply(db(), *held, *PRUNE)

    def all_are_going():
        return all("deletionTimestamp" in cluster.get(each)["metadata"] for each in held)

    with started(cluster, "-f", cluster.file("db.yaml", db()), *PRUNE, "--wait") as process:
        eventually(all_are_going)
        process.send_signal(signal.SIGTERM)
        shown = finished(process).stdout
    assert shown.splitlines()[1:] == [f"configmap/{name} pruned" for name in "abc"]


def test_diff_fails_if_it_cannot_read_what_it_would_prune(cluster):
    cluster.safeapply(db(), config_map(), *PRUNE)

    def refuse_the_get(request, forward):
        is_get = request.method == "GET" and request.path.endswith("/secrets/db")
        return Reply(403) if is_get else forward()

    with through_relay(cluster, refuse_the_get):
        said = cluster.safeapply("diff", config_map(), *PRUNE, code=2).stderr
    assert "secret/db: cannot be pruned" in said


def test_a_fault_in_the_input_is_reported_without_waiting_for_the_reads(cluster):
    has_ended = threading.Event()

    def stall_reads(request, forward):
        if "/secrets" not in request.path:
            return forward()
        assert has_ended.wait(30)
        return None

    good = [secret(f"db-{number}", stringData={"password": canary()}) for number in range(300)]
    with through_relay(cluster, stall_reads):
        stderr = cluster.safeapply(*good, secret(stringData={"port": 1}), code=1).stderr
        has_ended.set()
    assert "stringData.port is a number" in stderr
