"""`--move-to-secrets` as a whole: there and back, and from each way to turn it on."""

import json

import pytest
import yaml

import kubectl_safeapply
from harness.builders import config_map, deployment, job, manifest, secret
from harness.canaries import assert_no_canary, canary
from harness.cluster import BOTH_MODES, eventually
from harness.containers import containers_of, without_added_variables
from harness.drill import apps, canaries_in, dump
from harness.moving import (
    ALL_OF_CFG,
    BACK,
    CREATE_ONLY,
    MOVE,
    OF_CFG,
    OF_WEB,
    SET,
    assert_moved_and_settled,
    cfg,
    live_containers,
    names_of_secrets,
    reader,
    variables_of,
    web,
)
from harness.places import DATA
from harness.public_data import PUBLIC, needs_public_data
from harness.rights import as_viewer


@BOTH_MODES
def test_a_first_install_has_no_literal_and_a_second_apply_writes_nothing(cluster, mode):
    objects = [cfg(), reader("api"), web(container={"args": ["--token", canary()]})]
    planned = cluster.safeapply("diff", *objects, MOVE, mode, code=1).stdout
    assert OF_WEB in planned and OF_CFG in planned
    assert cluster.safeapply(*objects, MOVE, mode).stdout.split()[::2] == [
        "deployment.apps/api",
        "deployment.apps/web",
        f"secret/{OF_CFG}",
        f"secret/{OF_WEB}-1",
    ]
    assert_moved_and_settled(cluster, objects, mode)
    assert cluster.get(secret(f"{OF_WEB}-1"))["immutable"] and not cluster.get(cfg())


@BOTH_MODES
@pytest.mark.parametrize("first", ["kubectl apply", "kubectl create", "safeapply"])
def test_running_objects_move_there_and_back(cluster, mode, first):
    objects = [cfg(), reader("api"), web()]
    if first == "safeapply":
        cluster.safeapply(*objects, mode)
    else:
        cluster.kubectl(first.split()[1], *objects)
    original = cluster.get(cfg())
    assert "still holds a credential" in cluster.safeapply(*objects, MOVE, mode).stderr
    assert cluster.get(cfg()) == original
    objects[0] = cfg()
    cluster.safeapply(*objects, MOVE, mode)
    assert_moved_and_settled(cluster, objects, mode)

    writes = len(cluster.writes())
    refusal = cluster.safeapply(*objects, mode, code=1).stderr
    assert refusal.count("--move-to-secrets=false to put them back") == 3
    assert len(cluster.writes()) == writes
    cluster.safeapply(*objects, BACK, mode, *["--force-conflicts"] * (mode == "--server-side"))
    assert containers_of(list(map(cluster.get, objects))) == containers_of(objects)
    objects[0] = cfg()
    cluster.safeapply(*objects, mode)
    cluster.safeapply(reader("later"), MOVE, mode)
    assert variables_of(cluster, reader("later")) == variables_of(cluster, reader("api"))


def test_a_secret_of_that_name_that_is_not_ours_is_never_written(cluster):
    theirs = secret(OF_CFG, stringData={"a": canary()})
    assert "is not the plugin's" in cluster.safeapply(theirs, cfg(), reader(), MOVE, code=1).stderr
    cluster.create(theirs)
    assert "is not the plugin's" in cluster.safeapply(cfg(), reader(), MOVE, code=1).stderr
    assert not cluster.writes()
    cluster.create(secret(f"{OF_WEB}-1"))
    assert f"{OF_WEB}-2 created" in cluster.safeapply(web(), MOVE).stdout


def test_strict_refuses_what_would_stay_and_the_rules_file_opts_out(cluster):
    probe = {"livenessProbe": {"exec": {"command": ["login", f"--password={canary()}"]}}}
    objects = [cfg(), reader("api"), web(container=probe)]
    refusal = cluster.safeapply(*objects, f"{MOVE}=strict", code=1).stderr
    assert "livenessProbe.exec.command[1] is not moved, as the kubelet expands no" in refusal
    assert not cluster.writes()
    rules = cluster.folder / "rules.yaml"
    rules.write_text("rules:\n- match: {name: web}\n  move-to-secret: false\n")
    created = cluster.safeapply(*objects, f"{MOVE}=strict", "--rules", rules).stdout
    assert OF_CFG in created and OF_WEB not in created


def unguessable(name="app", more=()):
    env = {"DB": "mysql://app:CANARY0123456789ab@db/app", "MODE": "fast", "SEATS": "8675309"}
    container = {"name": name, "args": ["serve", "8675309 x", *more]}
    settings = config_map("cfg", data={"seats": "8675309 y"})
    return [settings, deployment(env=env, container=container | ALL_OF_CFG)]


@BOTH_MODES
def test_a_named_value_stays_moved_and_hidden_when_its_flag_is_forgotten(busy_cluster, mode):
    cluster, first = busy_cluster, "Deployment:/spec/template/spec/containers/0"
    named = f"--sensitive={first}/env/2/value,{first}/args/1,ConfigMap:/data/seats"
    cluster.safeapply(*unguessable(), named, mode, *SET, "--wait-ready")
    for _ in range(2):
        cluster.safeapply(*unguessable(), f"{MOVE}=strict", mode, *SET, "--wait-ready")
    assert_moved_and_settled(cluster, unguessable(), mode, *SET)
    audit = cluster.safeapply("audit", "--contents", "deploy,rs,pods,cm", "-o", "json", code=1)
    found = json.loads(audit.stdout)["findings"]
    assert {each["state"] for each in found} == {"old revision"}
    fields = {each["fields"][0].partition("app].")[2] for each in found}
    assert fields >= {"args[1]", "env[name=DB].value", "env[name=SEATS].value"}
    assert "env[name=MODE].value" not in fields

    changed = unguessable("renamed", ["-v"])
    changed[0]["data"]["seats"] = "8675309 z"
    cluster.safeapply("diff", *changed, MOVE, mode, code=1)
    cluster.safeapply(*changed, f"{MOVE}=strict", mode, *SET, "--wait-ready")
    assert_moved_and_settled(cluster, changed, mode, *SET)
    assert "to put them back" in cluster.safeapply(changed[0], mode, code=1).stderr
    cluster.safeapply("diff", *changed, BACK, mode, *SET, code=1)
    cluster.safeapply(*changed, BACK, mode)


def test_no_variable_shifts_under_a_pointer_that_counts_them(cluster):
    pinned = {CREATE_ONLY: "/spec/template/spec/containers/0/env/1/value"}
    for mode in ("fast", "slow"):
        env = {"DB": f"mysql://app:{canary()}@db/app", "MODE": mode}
        cluster.safeapply(deployment(env=env, annotations=pinned), f"{MOVE}=strict")
    assert variables_of(cluster, deployment()) == env | {"MODE": "fast"}


def test_the_python_api_moves_too(cluster, monkeypatch):
    for name in ("KUBECONFIG", "HOME"):
        monkeypatch.setenv(name, cluster.env[name])
    objects = [web()]
    results = kubectl_safeapply.apply(objects, move_to_secrets="strict")
    assert [each.ref.name for each in results] == ["web", f"{OF_WEB}-1"]
    assert_no_canary(repr(results), "the results")
    assert_moved_and_settled(cluster, objects)
    with pytest.raises(kubectl_safeapply.ApplyError, match="were moved"):
        kubectl_safeapply.apply(objects)


def test_the_variable_turns_it_on_through_the_shim_and_the_flag_overrides_it(cluster):
    cluster.safeapply("shim", "bin")
    command = [cluster.folder / "bin/kubectl", "apply", "-f", cluster.file("web.yaml", web())]
    env = {"SAFEAPPLY_MOVE_TO_SECRETS": "true"}
    assert f"{OF_WEB}-1 created" in cluster.run(command, env=env).stdout
    assert OF_WEB not in cluster.safeapply(web(), BACK, env=env).stdout
    refusal = cluster.safeapply(web(), env={"SAFEAPPLY_MOVE_TO_SECRETS": "yes"}, code=1).stderr
    assert "must be true, false or strict" in refusal


def test_move_prints_a_source_that_any_tool_can_apply_over_moved_objects(cluster):
    objects = [cfg(), reader("api"), web()]
    cluster.safeapply(*objects, MOVE)
    assert "pass --reveal" in cluster.safeapply("move", *objects, code=1).stderr
    offline = {"env": {"KUBECONFIG": "/nonexistent"}, "reveals": True}
    text = cluster.safeapply("move", "--reveal", *objects, **offline).stdout
    fixed = list(yaml.safe_load_all(text))
    assert [each["metadata"]["name"] for each in fixed] == [OF_CFG, "api", OF_WEB, "web"]
    assert without_added_variables(containers_of(fixed)) == containers_of(objects)
    assert "kubectl-safeapply" not in text and "null" not in text
    assert cluster.safeapply("move", "--reveal", *fixed, **offline).stdout == text

    cluster.kubectl("apply", "--server-side", "--field-manager=flux", "--force-conflicts", *fixed)
    assert live_containers(cluster, map(cluster.get, objects[1:])) == containers_of(objects)
    cluster.safeapply(*fixed)
    fixed[-1]["spec"]["template"]["spec"]["containers"][0]["args"] = [f"--password={canary()}"]
    assert "already names" in cluster.safeapply("move", "--reveal", *fixed[3:], code=1).stderr


def test_move_gives_a_secret_the_marks_of_its_source_and_leaves_create_only_values(cluster):
    hook = {"argocd.argoproj.io/hook": "PreSync", "argocd.argoproj.io/sync-wave": "-5"}
    named = {"kubectl-safeapply/sensitive": "/spec/template/spec/containers/0/env/0/value"}
    migrate = job(env={"SEATS": "8675309"}, annotations=hook | named)
    pinned = [
        cfg(annotations={CREATE_ONLY: "/data/MODE"}),
        reader("api"),
        web(annotations={CREATE_ONLY: "/spec/template/spec/containers/0/env"}),
    ]
    result = cluster.safeapply("move", "--reveal", migrate, *pinned, reveals=True)
    made, rewritten, *rest = yaml.safe_load_all(result.stdout)
    assert made["metadata"]["annotations"] == rewritten["metadata"]["annotations"] == hook
    assert rest == pinned and result.stderr.count("only the cluster knows") == 3
    assert cluster.safeapply("move", "--reveal", "--strict", *pinned, code=1).stdout == ""


def test_a_cluster_that_the_previous_release_has_moved_converts_in_one_apply(busy_cluster):
    cluster, folder = busy_cluster, DATA / "formats/moved"
    objects = json.loads((folder / "manifests.json").read_text())
    cluster.safeapply(config_map("first"), "--applyset=shop")
    parent = cluster.get(secret("shop"))
    text = (folder / "live.json").read_text().replace("NAMESPACE", cluster.namespace)
    for obj in json.loads(
        text.replace("SET_ID", parent["metadata"]["labels"]["applyset.kubernetes.io/id"])
    ):
        if obj["metadata"]["name"] == "shop":
            cluster.patch(parent, {"metadata": {"annotations": obj["metadata"]["annotations"]}})
        else:
            cluster.create(obj)
    finished = eventually(
        lambda: (live := cluster.get(job())).get("status", {}).get("completionTime") and live
    )
    old = cluster.get(deployment())
    for part in objects[:2]:
        assert "error: " in cluster.safeapply(part, MOVE, code=1).stderr
    assert "to put them back" in cluster.safeapply(objects[0], code=1).stderr

    cluster.safeapply(*objects, f"{MOVE}=strict", "--applyset=shop")
    assert live_containers(cluster, [old, cluster.get(job())]) == containers_of(objects)
    assert cluster.get(job())["metadata"]["uid"] == finished["metadata"]["uid"]
    assert "projected" not in json.dumps(cluster.get(deployment())["spec"])
    assert_moved_and_settled(cluster, objects, "--applyset=shop")
    assert "configmap/cfg pruned" in cluster.safeapply(*objects, MOVE, *SET, "--wait-ready").stdout
    assert "migrate-job-credentials" in names_of_secrets(cluster)
    assert cluster.get(job())["metadata"]["uid"] == finished["metadata"]["uid"]


@needs_public_data
def test_after_a_move_and_a_rotation_a_viewer_can_read_no_value_in_use(busy_cluster):
    cluster, leaked, rotated = busy_cluster, apps(), apps()
    cluster.kubectl("apply", *leaked)
    viewer, flags = as_viewer(cluster), (f"{MOVE}=strict", "--wait-ready", "--restart-dependents")
    assert canaries_in(dump(cluster, viewer))
    cluster.safeapply(*leaked, *flags)
    cluster.kubectl("delete", "pod", "demo-nats-0")  # its StatefulSet replaces no pod by itself
    cluster.safeapply(*rotated, *flags)
    assert not canaries_in(dump(cluster, viewer)) & canaries_in(rotated)
    workloads = [cluster.get(obj) for obj in rotated]
    assert live_containers(cluster, workloads) == containers_of(rotated)


@needs_public_data
def test_the_server_accepts_all_of_the_public_charts_that_it_accepted_before(cluster):
    objects = []
    for number, path in enumerate(sorted(PUBLIC.glob("charts/*.json"))):
        chart = json.loads(path.read_text())
        if not chart["planted"]:
            continue
        space = f"{cluster.namespace}-{number}"
        cluster.create(manifest("v1", "Namespace", space))
        unique = {
            (obj["kind"], obj["metadata"]["name"]): obj
            | {"metadata": obj["metadata"] | {"namespace": space}}
            for obj in chart["objects"]
            if obj["kind"] == "ConfigMap" or containers_of([obj])
        }
        objects += unique.values()
    args = ["-f", cluster.file("charts.yaml", *objects), "--dry-run=server", "-o", "name"]
    before = cluster.safeapply(*args, code=None).stdout.splitlines()
    after = cluster.safeapply(*args, MOVE, code=None).stdout.splitlines()
    replaced = {name.removeprefix("configmap/") for name in set(before) - set(after)}
    assert len(before) > 300 and len(replaced) > 20
    assert {f"secret/{name}-configmap-credentials" for name in replaced} <= set(after)
