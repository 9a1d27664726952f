"""`--force` never holds other writers' keys in memory alone."""

import contextlib
import json
import signal
import threading
import time

import pytest

from harness.builders import RECORD, config_map, deployment, frozen, job, pod, secret, service
from harness.canaries import b64, canary
from harness.cluster import BOTH_MODES
from harness.comparing import container, managers, uid
from harness.faulty_relay import Reply, through_relay
from harness.processes import finished, started
from harness.rights import as_user_with

CREATE_ONLY = "kubectl-safeapply/create-only"


def secret_names(cluster):
    listed = cluster.request("GET", cluster.path(secret(), named=False))[1]["items"]
    return [obj["metadata"]["name"] for obj in listed]


def with_a_key_of_another_writer(cluster, *flags):
    theirs = {"theirs": canary()}
    cluster.create(secret(stringData=theirs))
    cluster.safeapply(frozen(), *flags)
    return theirs


def is_write(request, method, name):
    named = (
        json.loads(request.body)["metadata"]["name"] if request.method == "POST" else request.path
    )
    is_real = request.method == method and "dryRun" not in request.path
    return is_real and named.rpartition("/")[2].startswith(name)


def kill_after(cluster, method, name, *args):
    """Runs the plugin until that write has taken effect."""
    killed = threading.Event()

    def intercept(request, forward):
        reply = forward()
        if is_write(request, method, name):
            process.kill()
            killed.set()
        return reply

    with through_relay(cluster, intercept), started(cluster, *args) as process:
        assert killed.wait(60)


@BOTH_MODES
@pytest.mark.parametrize(
    "moment", [("POST", "safeapply-backup"), ("DELETE", "db"), ("POST", "db")], ids=" ".join
)
def test_after_a_kill_at_any_moment_a_rerun_finishes_and_cleans_up(cluster, mode, moment):
    theirs, new = with_a_key_of_another_writer(cluster, mode), frozen()
    args = ["-f", cluster.file("db.yaml", new), mode, "--force"]
    kill_after(cluster, *moment, *args)
    (backup,) = set(secret_names(cluster)) - {"db"}
    assert cluster.secret_data(backup).items() >= theirs.items()

    cluster.safeapply("diff", *args, code=None)
    assert backup in secret_names(cluster)
    cluster.safeapply(*args)
    assert (cluster.secret_data(), secret_names(cluster)) == (new["stringData"] | theirs, ["db"])
    assert ("another-writer", "Update") in managers(cluster.get(new))
    assert cluster.safeapply("diff", *args).stdout == ""


def test_a_plain_apply_after_a_kill_brings_the_keys_back_too_as_its_plan_says(cluster):
    theirs, new = with_a_key_of_another_writer(cluster), frozen()
    kill_after(cluster, "DELETE", "db", "-f", cluster.file("db.yaml", new), "--force")
    assert "+  theirs: <redacted>" in cluster.safeapply("diff", new, code=1).stdout
    result = cluster.safeapply(new)
    assert result.stdout == "secret/db created\n"
    assert "left by a --force that was cut short" in result.stderr
    assert (cluster.secret_data(), secret_names(cluster)) == (new["stringData"] | theirs, ["db"])


def test_the_keys_reach_a_secret_that_stock_kubectl_has_made_since(cluster):
    theirs, new = with_a_key_of_another_writer(cluster), frozen()
    kill_after(cluster, "DELETE", "db", "-f", cluster.file("db.yaml", new), "--force")
    cluster.kubectl("apply", new)
    assert "pass --force to bring them back" in cluster.safeapply(new, code=1).stderr
    assert "1 to recreate" in cluster.safeapply("diff", new, "--force", "-osummary", code=1).stdout
    assert "deleted and created again" in cluster.safeapply(new, "--force").stderr
    assert (cluster.secret_data(), secret_names(cluster)) == (new["stringData"] | theirs, ["db"])


def test_of_two_create_only_values_neither_is_lost_on_a_guess(cluster):
    def db(kind):
        return secret(
            type=kind, stringData={"seed": canary()}, annotations={CREATE_ONLY: "/data/seed"}
        )

    cluster.safeapply(first := db("example.com/a"))
    args = ["-f", cluster.file("db.yaml", db("example.com/b")), "--force"]
    kill_after(cluster, "DELETE", "db", *args)
    cluster.create(second := db("example.com/b"))
    assert "has another value for data.seed" in cluster.safeapply(*args, code=1).stderr
    assert cluster.secret_data() == second["stringData"]
    cluster.kubectl("delete", "secret/db")
    cluster.safeapply(*args)
    assert (cluster.secret_data(), secret_names(cluster)) == (first["stringData"], ["db"])


def test_a_config_maps_keys_and_a_jobs_create_only_password_survive_a_kill(cluster):
    def migration(image):
        # Later applies forget the annotation, as they would a rules file.
        notes = {CREATE_ONLY: "/spec/template/spec/containers/*/env"} if image == "app:1" else {}
        return job(env={"DB_PASSWORD": canary()}, container={"image": image}, annotations=notes)

    theirs = {"data": {"text": "ü\n"}, "binaryData": {"bytes": "/wA="}}
    cluster.create(config_map(**theirs))
    cluster.safeapply(config_map(immutable=True, data={"a": "1"}), first := migration("app:1"))
    for new in (config_map(immutable=True, data={"a": "2"}), migration("app:2")):
        args = ["-f", cluster.file("a.yaml", new), "--force"]
        kill_after(cluster, "DELETE", new["metadata"]["name"], *args)
        cluster.safeapply(*args)
    live = cluster.get(config_map())
    assert (live["data"], live["binaryData"]) == (theirs["data"] | {"a": "2"}, theirs["binaryData"])
    assert container(cluster.get(job())).items() >= (container(first) | {"image": "app:2"}).items()
    assert secret_names(cluster) == []


@pytest.mark.parametrize("mishap", ["SIGHUP", "closed stderr"])
def test_a_terminal_that_goes_away_after_the_delete_stops_nothing(cluster, mishap):
    theirs, new = with_a_key_of_another_writer(cluster), frozen()

    def intercept(request, forward):
        reply = forward()
        if is_write(request, "DELETE", "db"):
            process.send_signal(signal.SIGHUP) if mishap == "SIGHUP" else process.stderr.close()
            time.sleep(0.3)
        return reply

    args = ["-f", cluster.file("db.yaml", new), "--force", "-v=6"]
    with through_relay(cluster, intercept), started(cluster, *args) as process:
        code = finished(process).returncode if mishap == "SIGHUP" else process.wait(60)
    assert code == 128 + (signal.SIGHUP if mishap == "SIGHUP" else signal.SIGPIPE)
    assert (cluster.secret_data(), secret_names(cluster)) == (new["stringData"] | theirs, ["db"])


@contextlib.contextmanager
def outage_after_the_delete(cluster, seconds):
    ends = []

    def intercept(request, forward):
        if ends and time.monotonic() < ends[0]:
            return Reply(503)
        if not ends and is_write(request, "DELETE", "db"):
            ends.append(time.monotonic() + seconds)
        return forward()

    with through_relay(cluster, intercept):
        yield


def test_an_outage_is_sat_out_for_as_long_as_the_timeout_allows(cluster):
    theirs, new = with_a_key_of_another_writer(cluster), frozen()
    with outage_after_the_delete(cluster, 25):
        assert cluster.safeapply(new, "--force", "--timeout=5m").stdout == "secret/db configured\n"
    assert (cluster.secret_data(), secret_names(cluster)) == (new["stringData"] | theirs, ["db"])


def test_nothing_is_deleted_if_the_backup_cannot_be_made(cluster):
    cluster.create(config_map(data={"theirs": "1"}))
    cluster.safeapply(*(config_map(name, immutable=True) for name in ("settings", "plain")))
    rule = {"apiGroups": [""], "resources": ["configmaps"], "verbs": ["*"]}
    flags, before = ["--force", as_user_with(cluster, [rule])], cluster.get(config_map())
    for dry_run in ("server", "none"):
        changed = config_map(immutable=True, data={"a": "2"})
        refusal = cluster.safeapply(changed, *flags, f"--dry-run={dry_run}", code=1).stderr
        assert "was kept" in refusal and "temporary Secret" in refusal and "Forbidden" in refusal
    assert cluster.get(before) == before
    cluster.safeapply(config_map("plain", immutable=True, data={"a": "2"}), *flags)


def test_a_refused_delete_leaves_no_backup(cluster):
    with_a_key_of_another_writer(cluster)

    def refuse(request, forward):
        refusal = Reply(403, body={"kind": "Status", "reason": "Forbidden"})
        return refusal if is_write(request, "DELETE", "db") else forward()

    with through_relay(cluster, refuse):
        cluster.safeapply(frozen(), "--force", code=1)
    assert secret_names(cluster) == ["db"]


def test_a_field_that_is_set_just_before_the_delete_is_judged_again(cluster):
    def database(name):
        return deployment(kind="StatefulSet", spec={"serviceName": name})

    cluster.safeapply(database("a"), secret(data={"password": b64(canary())}))
    pending = [{"spec": {"replicas": 7}}]

    def scale_first(request, forward):
        if pending and request.method == "DELETE":
            cluster.patch(database("a"), pending.pop())
        return forward()

    with through_relay(cluster, scale_first):
        failed = cluster.safeapply(database("b"), "--force", "--overwrite=false", code=1)
    assert "keeps spec.replicas" in failed.stderr


@BOTH_MODES
def test_recreating_an_adopted_object_keeps_the_fields_that_the_manifest_lacks(cluster, mode):
    theirs = {"labels": {"team": "a"}}
    address = f"127.77.1.{10 + ('=' in mode)}"
    old = [
        job(env={"THEIRS": "1"}, spec={"backoffLimit": 2}, **theirs),
        service(spec={"sessionAffinity": "ClientIP"}, **theirs),
        pod(nodeName="node-1", terminationGracePeriodSeconds=0, **theirs),
    ]
    before = [cluster.create(obj) for obj in old]
    env = {"DB_PASSWORD": canary()}
    new = [job(env=env), service(spec={"clusterIP": address}), pod(env=env)]
    cluster.safeapply(*new, mode, "--force", *["--force-conflicts"] * ("=" not in mode))
    migration, web, app = after = [cluster.get(obj) for obj in new]
    assert all(uid(a) != uid(b) for a, b in zip(before, after, strict=True))
    assert all(obj["metadata"]["labels"]["team"] == "a" for obj in after)
    assert {each["name"] for each in container(migration)["env"]} == {"THEIRS", "DB_PASSWORD"}
    assert migration["spec"]["backoffLimit"] == 2
    assert (web["spec"]["clusterIP"], web["spec"]["sessionAffinity"]) == (address, "ClientIP")
    assert "nodeName" not in app["spec"]
    assert cluster.safeapply("diff", *new, mode).stdout == ""


def test_a_plain_apply_cleans_up_after_a_kill_and_brings_no_revoked_key_back(cluster):
    def db(kind):
        return secret(type=kind, data={"signing": "", "password": b64("CANARY0")})

    theirs = {"signing": canary(), "revoked": canary()}
    cluster.safeapply(db("example.com/a"))
    cluster.patch(secret(), {"stringData": theirs})
    kill_after(cluster, "POST", "db", "-f", cluster.file("a.yaml", db("example.com/b")), "--force")
    cluster.patch(secret(), {"data": {"revoked": None}})
    for _ in range(2):
        cluster.safeapply(db("example.com/b"))
    assert cluster.secret_data() == {"signing": theirs["signing"], "password": "CANARY0"}
    assert list(cluster.get(secret())["metadata"]["annotations"]) == [RECORD]
    assert secret_names(cluster) == ["db"]


def test_many_objects_find_their_backups_with_one_list(cluster):
    theirs, new = with_a_key_of_another_writer(cluster), frozen()
    kill_after(cluster, "DELETE", "db", "-f", cluster.file("db.yaml", new), "--force")
    sent = cluster.safeapply(new, *(config_map(f"c{at}") for at in range(20)), "-v=6").stderr
    assert sent.count("GET ") < 12
    assert cluster.secret_data() == new["stringData"] | theirs


def test_a_gateways_404_to_a_delete_that_took_effect_loses_nothing(cluster):
    theirs, new = with_a_key_of_another_writer(cluster), frozen()

    def lose_the_route(request, forward):
        reply = forward()
        return Reply(404, body=b"<html/>") if is_write(request, "DELETE", "db") else reply

    with through_relay(cluster, lose_the_route):
        cluster.safeapply(new, "--force")
    assert (cluster.secret_data(), secret_names(cluster)) == (new["stringData"] | theirs, ["db"])


def test_a_run_that_clears_a_backup_away_makes_its_maker_save_another(cluster):
    theirs, old = {"theirs": canary()}, frozen()
    cluster.create(secret(stringData=theirs))
    cluster.safeapply(old)
    direct = cluster.plane.write_kubeconfig(cluster.folder / "b", namespace=cluster.namespace)
    others, backed_up = [[old, "--force", f"--kubeconfig={direct}"]], []

    def intercept(request, forward):
        if not is_write(request, "DELETE", "db"):
            return forward()
        if others:
            cluster.safeapply(*others.pop())
        reply = forward()
        backed_up.append((reply.status, len(set(secret_names(cluster)) - {"db"})))
        return reply

    with through_relay(cluster, intercept):
        cluster.safeapply(frozen(), "--force")
    assert backed_up == [(409, 0), (200, 1)]


def test_an_adopted_object_is_kept_if_its_replacement_would_be_unsafe(cluster):
    before = [
        cluster.create(job("secret", env={"DB_PASSWORD": canary()})),
        cluster.create(job("renamed", container={"name": "old"})),
    ]
    new = [job(name, container={"image": "app:2"}) for name in ("secret", "renamed")]
    first, second = cluster.safeapply(*new, "--force", code=1).stderr.splitlines()
    assert "lacks the credential in spec.template.spec.containers[name=app].env[name=DB_" in first
    assert "the manifest lacks the container old" in second
    assert [cluster.get(obj) for obj in new] == before


def test_an_adopted_deployment_gets_the_manifests_selector(cluster):
    cluster.create(deployment(spec={"replicas": 3}))
    new = deployment(env={"DB_PASSWORD": canary()})
    new["spec"]["selector"]["matchLabels"] = new["spec"]["template"]["metadata"]["labels"] = {
        "a": "b"
    }
    cluster.safeapply(new, "--force")
    spec = cluster.get(new)["spec"]
    assert (spec["selector"], spec["replicas"]) == (new["spec"]["selector"], 3)


def test_a_plain_write_ends_a_backup_so_that_its_credential_cannot_come_back(cluster):
    def migration(image, **fields):
        pinned = {CREATE_ONLY: "/spec/template/spec/containers/0/env/0/value"}
        env = {"DB_PASSWORD": canary()}
        return job(env=env, container={"image": image}, annotations=pinned, **fields)

    cluster.safeapply(migration("app:1"))
    path = cluster.file("job.yaml", migration("app:2"))
    kill_after(cluster, "POST", "safeapply-backup", "-f", path, "--force")
    cluster.safeapply(migration("app:1", labels={"a": "b"}))
    assert secret_names(cluster) == []


def test_a_prune_takes_the_backup_along_with_its_object(cluster):
    with_a_key_of_another_writer(cluster, "--applyset=shop")
    path = cluster.file("db.yaml", frozen())
    kill_after(cluster, "POST", "db", "-f", path, "--force", "--applyset=shop")
    cluster.safeapply(config_map(), "--prune", "--applyset=shop")
    assert secret_names(cluster) == ["shop"]
