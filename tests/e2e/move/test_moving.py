"""`--move-to-secrets`."""

import json
import signal

import pytest

import kubectl_safeapply
from harness.builders import config_map, deployment, job, job_of, manifest, pod, secret
from harness.canaries import assert_no_canary, canary
from harness.cluster import BOTH_MODES, eventually
from harness.containers import containers_of, without_added_variables
from harness.drill import apps, canaries_in, dump
from harness.processes import finished, started
from harness.public_data import PUBLIC, needs_public_data
from harness.rights import as_user_with, as_viewer

MOVE = "--move-to-secrets"
OF_WEB, OF_SETTINGS = "web-deployment-credentials", "settings-configmap-credentials"
_JOBS = {"apiGroups": ["batch"], "resources": ["jobs"], "verbs": ["get"]}
_PODS = {"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]}
_ALL = {"envFrom": [{"configMapRef": {"name": "settings"}}]}
_DB_PASSWORD = canary()
SET = ("--applyset=shop", "--prune")


def web(password=None, **options):
    password = password or canary()
    env = {"MODE": "fast", "DB_PASSWORD": password, "DB": f"mysql://app:{password}@db/app"}
    return deployment(env=env, **options)


def settings(**options):
    data = {"mode": "fast", "API_TOKEN": canary(), "app.ini": f"password = {canary()}\n"}
    return config_map(data=data, **options)


def reader(name="web", image="app:1", **options):
    by_key = {"configMapKeyRef": {"name": "settings", "key": "API_TOKEN"}}
    container = {
        "image": image,
        "env": [{"name": "KEY", "valueFrom": by_key}],
        "envFrom": [{"configMapRef": {"name": "settings"}, "prefix": "APP_"}],
        "volumeMounts": [{"name": "v", "mountPath": "/etc/app"}],
    }
    volumes = [{"name": "v", "configMap": {"name": "settings", "defaultMode": 0o440}}]
    return deployment(name, container=container, pod={"volumes": volumes}, **options)


def listed(cluster, obj):
    items = cluster.request("GET", cluster.path(obj, named=False))[1]["items"]
    return [item | {"kind": obj["kind"]} for item in items]


def live_containers(cluster, workloads):
    data = listed(cluster, secret()) + listed(cluster, config_map())
    return without_added_variables(containers_of(data, workloads))


def assert_moved_and_settled(cluster, objects, *flags):
    live = list(map(cluster.get, objects))
    assert_no_canary(json.dumps(live), "what a viewer can read")
    assert live_containers(cluster, live) == containers_of(objects)
    writes = len(cluster.writes())
    cluster.safeapply(*objects, MOVE, *flags)
    assert len(cluster.writes()) == writes
    assert cluster.safeapply("diff", *objects, MOVE, *flags).stdout == ""
    assert cluster.safeapply("diff", "--read-only", *objects, MOVE, *flags).stdout == ""


@BOTH_MODES
def test_a_first_install_has_no_literal_and_a_second_apply_writes_nothing(cluster, mode):
    objects = [settings(), reader("api"), web(container={"args": ["--token", canary()]})]
    planned = cluster.safeapply("diff", *objects, MOVE, mode, code=1).stdout
    assert OF_WEB in planned and OF_SETTINGS in planned
    assert cluster.safeapply(*objects, MOVE, mode).stdout.split()[::2] == [
        "configmap/settings",
        "deployment.apps/api",
        "deployment.apps/web",
        f"secret/{OF_SETTINGS}",
        f"secret/{OF_WEB}",
    ]
    assert_moved_and_settled(cluster, objects, mode)


@BOTH_MODES
@pytest.mark.parametrize("first", ["kubectl apply", "kubectl create", "safeapply"])
def test_running_objects_move_there_and_back(busy_cluster, mode, first):
    cluster, objects = busy_cluster, [settings(), reader("api"), web()]
    if first == "safeapply":
        cluster.safeapply(*objects, mode)
    else:
        cluster.kubectl(first.split()[1], *objects)
    cluster.safeapply(*objects, MOVE, mode, "--wait-ready")
    assert_moved_and_settled(cluster, objects, mode)

    writes = len(cluster.writes())
    refusal = cluster.safeapply(*objects, mode, code=1).stderr
    assert refusal.count("--move-to-secrets=false to put them back") == 3
    assert len(cluster.writes()) == writes
    cluster.safeapply(*objects, f"{MOVE}=false", mode)
    live = list(map(cluster.get, objects))
    assert containers_of(live) == containers_of(objects)
    writes = len(cluster.writes())
    cluster.safeapply(*objects, mode)
    assert len(cluster.writes()) == writes


@pytest.mark.parametrize("ending", ["timeout", "SIGKILL"])
def test_a_key_stays_until_its_readers_have_rolled_and_a_rerun_finishes(busy_cluster, ending):
    cluster, config = busy_cluster, settings()
    cluster.safeapply(config, reader(), "--wait-ready")
    args = ["-f", cluster.file("app.yaml", settings(), reader(image="slow:2")), MOVE]
    if ending == "timeout":
        said = cluster.safeapply(*args, "--timeout=1s", code=1).stderr
        assert "keeps API_TOKEN, app.ini" in said and "run the command again" in said
    else:
        with started(cluster, *args) as process:
            assert process.stderr.readline().startswith("waiting for")
            process.send_signal(signal.SIGKILL)
            finished(process)
    assert cluster.get(config)["data"] == config["data"]
    (expected,) = containers_of([config, reader()]).values()
    assert expected in live_containers(cluster, listed(cluster, pod())).values()

    assert "configmap/settings configured" in cluster.safeapply(config, reader(), MOVE).stdout
    assert_moved_and_settled(cluster, [config, reader()])


def test_server_side_a_value_that_another_writer_has_changed_is_a_conflict(cluster):
    objects = [deployment(env={"DB_PASSWORD": canary()}), MOVE, "--server-side"]
    cluster.create(deployment(env={"DB_PASSWORD": canary()}))
    assert "pass --force-conflicts" in cluster.safeapply(*objects, code=1).stderr
    cluster.safeapply(*objects, "--force-conflicts")
    assert_moved_and_settled(cluster, objects[:1], "--server-side")


def test_a_key_stays_for_a_reader_outside_the_input_or_if_none_can_be_seen(cluster):
    config = settings()
    only_one = {"valueFrom": {"configMapKeyRef": {"name": "settings", "key": "API_TOKEN"}}}
    cluster.create(deployment("other", container={"env": [{"name": "KEY", **only_one}]}))
    every = ["get", "list", "create", "patch", "update"]
    resources = ["configmaps", "secrets", "deployments"]
    user = as_user_with(cluster, [{"apiGroups": ["*"], "resources": resources, "verbs": every}])
    said = cluster.safeapply(config, reader(), MOVE, user, "--dry-run=server").stderr
    assert said.count("is not moved, as its other readers can't be listed") == 2

    said = cluster.safeapply(config, reader(), MOVE).stderr
    assert "data.API_TOKEN is not moved, as deployment.apps/other reads it" in said
    assert list(cluster.get(config)["data"]) == ["API_TOKEN", "mode"]
    assert list(cluster.secret_data(OF_SETTINGS)) == ["app.ini"]


def test_a_reader_that_is_applied_alone_later_follows_the_moved_keys(cluster):
    config = settings()
    cluster.safeapply(config, reader(), MOVE)
    cluster.safeapply(reader("later"), MOVE)
    live = live_containers(cluster, [cluster.get(reader("later"))])
    assert live == containers_of([config, reader("later")])


def test_a_changed_value_rolls_the_pods_and_only_those(busy_cluster):
    cluster, bystander = busy_cluster, web(name="other")
    cluster.safeapply(web(), bystander, MOVE, "--wait-ready")
    before = {each["metadata"]["name"] for each in listed(cluster, pod())}
    password = canary()
    result = cluster.safeapply(web(password), bystander, MOVE, "--wait-ready")
    assert "deployment.apps/web restarted" in result.stdout
    kept = before & {each["metadata"]["name"] for each in listed(cluster, pod())}
    assert [name.split("-")[0] for name in kept] == ["other"]
    assert set(cluster.secret_data(OF_WEB).values()) == {password}
    assert_moved_and_settled(cluster, [web(password), bystander])


@pytest.mark.parametrize("env", [{}, {"API_TOKEN": canary()}])
def test_old_pods_can_start_after_a_moved_variable_was_dropped(busy_cluster, env):
    cluster = busy_cluster
    cluster.safeapply(web(), MOVE, *SET, "--wait-ready")
    cluster.safeapply(deployment(env=env, container={"image": "slow:2"}), MOVE, *SET)
    cluster.safeapply(deployment(env=env, container={"image": "slow:2"}), MOVE, *SET)
    eventually(lambda: len(listed(cluster, pod())) == 2)
    assert "cannot start" not in live_containers(cluster, listed(cluster, pod())).values()

    cluster.safeapply(deployment(env=env), MOVE, *SET, "--wait-ready")
    eventually(lambda: len(listed(cluster, pod())) == 1)
    cluster.safeapply(deployment(env=env), MOVE, *SET)
    assert (
        list(cluster.secret_data(OF_WEB)) == ["app.API_TOKEN"]
        if env
        else not cluster.get(secret(OF_WEB))
    )


def test_the_secret_has_its_sources_labels_and_wave_and_is_pruned_with_it(cluster):
    wave, other = {"kubectl-safeapply/wave": "-1"}, config_map("other", labels={"tier": "b"})
    backup = {"args": [f"--password={canary()}"]}
    spec = {"schedule": "0 3 * * *", "jobTemplate": {"spec": job(container=backup)["spec"]}}
    source = manifest("batch/v1", "CronJob", "b", labels={"tier": "a"}, annotations=wave, spec=spec)
    cluster.safeapply(source, other, MOVE, *SET)
    meta = cluster.get(secret("b-cronjob-credentials"))["metadata"]
    assert meta["labels"]["tier"] == "a" and wave.items() <= meta["annotations"].items()

    assert "pruned" not in cluster.safeapply(source, other, MOVE, *SET).stdout
    assert "pruned" not in cluster.safeapply(source, other, *SET, code=1).stdout
    assert sorted(cluster.safeapply(other, MOVE, *SET).stdout.splitlines()[1:]) == [
        "cronjob.batch/b pruned",
        "secret/b-cronjob-credentials pruned",
    ]


def test_a_secret_of_that_name_that_is_not_ours_is_an_error_before_any_write(cluster):
    theirs = secret(OF_WEB, stringData={"a": canary()})
    assert "is not the plugin's" in cluster.safeapply(theirs, web(), MOVE, code=1).stderr
    cluster.create(theirs)
    assert "is not the plugin's" in cluster.safeapply(config_map(), web(), MOVE, code=1).stderr
    assert not cluster.writes()


def test_strict_refuses_what_would_stay_and_the_rules_file_opts_out(cluster):
    probe = {"livenessProbe": {"exec": {"command": ["login", f"--password={canary()}"]}}}
    objects = [settings(), reader("api"), web(container=probe)]
    refusal = cluster.safeapply(*objects, f"{MOVE}=strict", code=1).stderr
    assert "livenessProbe.exec.command[1] is not moved, as the kubelet expands no" in refusal
    assert not cluster.writes()
    rules = cluster.folder / "rules.yaml"
    rules.write_text("rules:\n- match: {name: web}\n  move-to-secret: false\n")
    created = cluster.safeapply(*objects, f"{MOVE}=strict", "--rules", rules).stdout
    assert OF_SETTINGS in created and OF_WEB not in created


def test_an_existing_job_stays_as_it_is_unless_it_may_be_recreated(cluster):
    migrate = job(env={"DB_PASSWORD": canary()})
    cluster.safeapply(migrate)
    result = cluster.safeapply(migrate, MOVE)
    assert result.stdout == "job.batch/migrate unchanged\n" and "pass --force" in result.stderr
    cluster.safeapply(migrate, MOVE, "--force")
    assert_moved_and_settled(cluster, [migrate])


def test_a_changed_value_recreates_a_job_as_a_changed_literal_does(cluster):
    cluster.safeapply(job(env={"DB_PASSWORD": canary()}), MOVE)
    changed = job(env={"DB_PASSWORD": canary()})
    assert "pass --force" in cluster.safeapply(changed, MOVE, code=1).stderr
    assert "deleted and created again" in cluster.safeapply(changed, MOVE, "--force").stderr
    assert_moved_and_settled(cluster, [changed])
    plan = cluster.safeapply(
        "diff", "--read-only", changed, MOVE, as_user_with(cluster, [_PODS, _JOBS])
    )
    assert plan.stdout == ""


def test_a_key_stays_for_a_job_that_a_cron_job_has_yet_to_start(cluster):
    config, template = (
        settings(),
        job(container={"envFrom": [{"configMapRef": {"name": "settings"}}]}),
    )
    spec = {"schedule": "0 3 * * *", "jobTemplate": {"spec": template["spec"]}}
    nightly = manifest("batch/v1", "CronJob", "nightly", spec=spec)
    cluster.safeapply(config, nightly)
    cluster.create(job_of(cluster.get(nightly), "tonight"))
    assert "still read it" in cluster.safeapply(config, nightly, MOVE).stderr
    assert cluster.get(config)["data"] == config["data"]


def test_a_config_map_and_its_readers_go_back_only_together(cluster):
    config, back = settings(immutable=True), f"{MOVE}=false"
    cluster.safeapply(config, reader(), MOVE)
    writes = len(cluster.writes())
    opted_out = reader(annotations={"kubectl-safeapply/move-to-secret": "false"})
    for args in ([reader(), back], [opted_out, MOVE]):
        assert "would not find API_TOKEN" in cluster.safeapply(*args, code=1).stderr
    assert "to put them back" in cluster.safeapply(opted_out, code=1).stderr
    assert "can't be put back, as deployment" in cluster.safeapply(config, back, code=1).stderr
    assert len(cluster.writes()) == writes
    said = cluster.safeapply(config, reader(), back, code=1).stderr
    assert "is not applied, as it needs configmap/settings" in said
    assert_moved_and_settled(cluster, [config, reader()])


def test_a_key_that_is_called_public_goes_back_and_no_old_value_overrides_it(cluster):
    cluster.safeapply(settings(), reader(), MOVE)
    config = settings(annotations={"kubectl-safeapply/public": "/data/API_TOKEN"})
    config["data"]["API_TOKEN"] = "demo"
    cluster.safeapply(config, reader(), MOVE)
    assert live_containers(cluster, [cluster.get(reader())]) == containers_of([config, reader()])


def unguessable(name="app", more=()):
    env = {"DB": f"mysql://app:{_DB_PASSWORD}@db/app", "MODE": "fast", "SEATS": "8675309"}
    container = {"name": name, "args": ["serve", "8675309 x", *more]}
    return [
        config_map(data={"seats": "8675309 y"}),
        deployment(env=env, container=container | _ALL),
    ]


@BOTH_MODES
def test_a_named_value_stays_moved_and_hidden_when_its_flag_is_forgotten(busy_cluster, mode):
    cluster, first = busy_cluster, "Deployment:/spec/template/spec/containers/0"
    named = f"--sensitive={first}/env/2/value,{first}/args/1,ConfigMap:/data/seats"
    cluster.safeapply(*unguessable(), named, mode, "--wait-ready")
    cluster.safeapply(*unguessable(), f"{MOVE}=strict", mode, "--wait-ready")
    assert_moved_and_settled(cluster, unguessable(), mode)
    audit = cluster.safeapply("audit", "--contents", "deploy,rs,pods,cm", "-o", "json", code=1)
    found = json.loads(audit.stdout)["findings"]
    assert {each["state"] for each in found} == {"old revision"}
    fields = {each["fields"][0].partition("app].")[2] for each in found}
    assert fields >= {"args[1]", "env[name=DB].value", "env[name=SEATS].value"}
    assert "env[name=MODE].value" not in fields

    changed = unguessable("renamed", ["-v"])
    cluster.safeapply(*changed, f"{MOVE}=strict", mode, "--wait-ready")
    eventually(lambda: len(listed(cluster, pod())) == 1)
    cluster.safeapply(*changed, MOVE, mode)  # it drops the keys of the container's old name
    assert_moved_and_settled(cluster, changed, mode)
    cluster.safeapply("diff", *changed, f"{MOVE}=false", mode, code=1)
    cluster.safeapply(*changed, f"{MOVE}=false", mode)


def test_no_variable_shifts_under_a_pointer_that_counts_them(cluster):
    pinned = {"kubectl-safeapply/create-only": "/spec/template/spec/containers/0/env/1/value"}
    for mode in ("fast", "slow"):
        env = {"DB": f"mysql://app:{canary()}@db/app", "MODE": mode}
        cluster.safeapply(deployment(env=env, annotations=pinned), f"{MOVE}=strict")
    (got,) = live_containers(cluster, [cluster.get(deployment())]).values()
    assert got["env"] == env | {"MODE": "fast"}


def test_the_python_api_moves_too(cluster, monkeypatch):
    for name in ("KUBECONFIG", "HOME"):
        monkeypatch.setenv(name, cluster.env[name])
    objects = [web()]
    results = kubectl_safeapply.apply(objects, move_to_secrets="strict")
    assert [each.ref.name for each in results] == ["web", OF_WEB]
    assert_no_canary(repr(results), "the results")
    assert_moved_and_settled(cluster, objects)
    with pytest.raises(kubectl_safeapply.ApplyError, match="were moved"):
        kubectl_safeapply.apply(objects)


def test_a_selector_that_leaves_a_source_out_prunes_none_of_its_secrets(cluster):
    objects = [web(labels={"a": "b"}), config_map(labels={"a": "b"})]
    cluster.safeapply(*objects, MOVE)
    objects[0]["metadata"]["labels"] = {"a": "c"}
    assert "pruned" not in cluster.safeapply(*objects, MOVE, "--prune", "-l", "a=b").stdout


def test_a_workload_is_not_applied_if_its_secret_is_refused(cluster):
    rules = [
        {"apiGroups": [""], "resources": ["secrets"], "verbs": ["get"]},
        {"apiGroups": ["apps"], "resources": ["deployments"], "verbs": ["get", "create"]},
    ]
    said = cluster.safeapply(web(), MOVE, as_user_with(cluster, rules), code=1).stderr
    assert f"is not applied, as it needs secret/{OF_WEB}" in said and not cluster.get(web())


@needs_public_data
def test_after_a_move_and_a_rotation_a_viewer_can_read_no_value_in_use(busy_cluster):
    cluster, leaked, rotated = busy_cluster, apps(), apps()
    cluster.kubectl("apply", *leaked)
    viewer = as_viewer(cluster)
    assert canaries_in(dump(cluster, viewer))
    # This StatefulSet replaces its pods only when they are deleted.
    said = cluster.safeapply(*leaked, f"{MOVE}=strict", code=1).stderr
    assert "keeps nats-server.conf because old pods of statefulset.apps/demo-nats" in said
    cluster.kubectl("delete", "pod", "demo-nats-0")
    for objects in (leaked, rotated):
        cluster.safeapply(*objects, f"{MOVE}=strict", "--wait-ready", "--restart-dependents")
    assert not canaries_in(dump(cluster, viewer)) & canaries_in(rotated)
    workloads = [cluster.get(obj) for obj in rotated]
    assert live_containers(cluster, workloads) == containers_of(rotated)
    audit = cluster.safeapply("audit", "--contents", viewer, "-o", "json", code=1)
    assert {each["state"] for each in json.loads(audit.stdout)["findings"]} == {"old revision"}


@needs_public_data
def test_the_server_accepts_all_of_the_public_charts_that_it_accepted_before(cluster):
    objects = []
    for number, path in enumerate(sorted(PUBLIC.glob("charts/*.json"))):
        chart = json.loads(path.read_text())["objects"]
        space = f"{cluster.namespace}-{number}"
        cluster.create(manifest("v1", "Namespace", space))
        unique = {
            (obj["kind"], obj["metadata"]["name"]): obj
            | {"metadata": obj["metadata"] | {"namespace": space}}
            for obj in chart
            if obj["kind"] == "ConfigMap" or containers_of([obj])
        }
        objects += unique.values()
    args = ["-f", cluster.file("charts.yaml", *objects), "--dry-run=server", "-o", "name"]
    before = cluster.safeapply(*args, code=None).stdout.splitlines()
    after = cluster.safeapply(*args, MOVE, code=None).stdout.splitlines()
    assert len(before) > 500 and after[: len(before)] == before
    added = after[len(before) :]
    assert len(added) > 50 and all(name.endswith("-credentials") for name in added)
