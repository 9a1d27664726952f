"""`diff --base`, for a role that may not read Secrets and has no sops key."""

import json
import shutil

import pytest

from harness.age_keys import IDENTITY, RECIPIENT
from harness.builders import config_map, cron_job, deployment, reading, role, secret
from harness.canaries import b64, canary
from harness.moving import BACK, MOVE, OF_CFG, OF_WEB, SET, cfg, reader, web
from harness.rights import as_user_who_may, as_viewer
from support.cluster.programs import companion_programs


def planner(cluster, *flags):
    """Deploys these objects, and gives a function that plans others against them as a viewer."""
    base = cluster.file("base.yaml", *(each for each in flags if isinstance(each, dict)))
    flags, viewer = [each for each in flags if isinstance(each, str)], as_viewer(cluster)
    cluster.safeapply("-f", base, *flags)

    def plan(*args, code=1):
        return cluster.safeapply("diff", "--base", base, *flags, viewer, *args, code=code)

    return plan


def db(**more):
    return secret(stringData={"user": "app", "password": canary(), **more})


@pytest.mark.parametrize(
    "scope", [SET, ("--prune", "-l", "!none"), (*SET, "--server-side")], ids=str
)
def test_a_plan_shows_what_becomes_of_secrets_that_it_cannot_read(cluster, scope):
    old, app, reads = db(), deployment(container=reading()), role("r", [])
    plan = planner(cluster, old, secret("gone", stringData={"a": canary()}), app, reads, *scope)
    unchanged = plan(
        old, secret("gone", stringData=cluster.secret_data("gone")), app, reads, "--strict", code=0
    )
    assert unchanged.stdout == unchanged.stderr == ""

    given = (db(), secret("new", stringData={"a": canary()}), app, reads, "--restart-dependents")
    assert plan(*given, "-osummary").stdout.splitlines() == [
        "+ create    secret/new  (by the base)",
        "~ change    secret/db  (data.password; by the base)",
        "~ restart   deployment.apps/web",
        "- prune     secret/gone  (DELETED; by the base)",
        "Plan: 1 to create, 1 to change, 0 to recreate, 1 to prune, 1 to restart; 1 unchanged. "
        "4 objects judged by the base.",
    ]
    unified = plan(*given).stdout
    assert "--- BASE/v1.Secret" in unified and "deployment.apps/web would be restarted" in unified
    assert "- prune     secret/gone" in plan(*given, "-omarkdown").stdout
    report = json.loads(plan(*given, "-ojson").stdout)["objects"]
    assert {each["name"] for each in report if not each["fromBase"]} == {"web"}
    assert "secret/db  (deployment.apps/web still uses it" in plan(app, reads, "-osummary").stdout


@pytest.mark.parametrize("verb", ["get", "list"])
def test_a_prune_is_foreseen_by_a_role_with_only_one_way_to_read(cluster, verb):
    base = cluster.file("base.yaml", config_map("a"), config_map("b"))
    cluster.safeapply("-f", base, *SET)
    user = as_user_who_may(cluster, [verb], "configmaps")
    plan = cluster.safeapply(
        "diff", config_map("a"), "--base", base, *SET, user, "-osummary", code=1
    )
    assert plan.stdout.startswith("- prune     configmap/b  (DELETED)\n")


def test_the_refusals_of_an_apply_are_foreseen_from_the_base(cluster):
    pinned = {"kubectl-safeapply/create-only": "/data/password"}
    kept = secret("kept", stringData={"password": canary()}, annotations=pinned)
    plan = planner(cluster, db() | {"immutable": True}, kept)
    plan(kept | {"stringData": {"password": canary()}}, code=0)
    lifted = kept | {"metadata": {"name": "kept", "annotations": dict.fromkeys(pinned, "")}}
    assert "data.password" in plan(lifted, "-osummary").stdout
    assert "immutable" in plan(db() | {"immutable": True}, code=2).stderr
    assert (
        "! recreate  secret/db" in plan(db() | {"immutable": True}, "--force", "-osummary").stdout
    )


def test_what_only_the_base_knows_to_be_a_credential_is_hidden_everywhere(cluster):
    old = db()
    copy = config_map(data={"note": f"ask for {old['stringData']['password']}"})
    cluster.create(copy)
    plan = planner(cluster, old)
    assert "ask for <redacted>" in plan(db(), config_map(data={"note": "none"})).stdout


def test_a_moved_config_map_shows_its_lines_and_a_moved_literal_its_new_secret(cluster):
    config, literal = cfg(), web()
    plan = planner(cluster, config, reader("api"), literal, MOVE, *SET)
    unchanged = plan(config, reader("api"), literal, code=0)
    assert unchanged.stdout == unchanged.stderr == ""
    lines = plan(cfg(more={"MODE": "slow"}), reader("api"), web()).stdout.splitlines()
    assert {"-  MODE: fast", "+  MODE: slow", "+  DB_PASSWORD: <redacted> (after)"} <= set(lines)
    assert f"+  name: {OF_WEB}-2" in lines


def test_a_key_that_leaves_a_moved_config_map_is_hidden_without_its_rule(cluster):
    old = cfg(more={"seats": "8675309 a"})
    plan = planner(cluster, old, reader(), MOVE)
    assert "-  seats: <redacted>" in plan(cfg(old["data"]["DB_PASSWORD"]), reader()).stdout


def test_going_back_is_planned_from_what_was_moved(cluster):
    literal = cron_job(container={"args": [f"--password={canary()}"]})
    objects = [cfg(), reader(), literal]
    summary = planner(cluster, *objects, MOVE, *SET)(*objects, BACK, "-osummary").stdout
    assert f"~ change    secret/{OF_CFG}" in summary and "1 to prune" in summary
    assert "- prune     secret/report-cronjob-credentials-1" in summary


def test_a_secret_that_an_earlier_run_has_spared_is_unknown_once_it_loses_its_user(cluster):
    app = deployment(container=reading())
    cluster.safeapply(db(), app, *SET)
    summary = planner(cluster, app, *SET)(deployment(), "-osummary").stdout
    assert "? unknown   secret/db" in summary and "Some deletions can't be seen" in summary


def test_the_first_move_is_planned_as_such(cluster):
    objects = [cfg(), reader("api"), web()]
    summary = planner(cluster, *objects)(*objects, MOVE, "-osummary").stdout
    assert f"+ create    secret/{OF_CFG}" in summary and f"+ create    secret/{OF_WEB}-1" in summary


def test_encrypted_files_are_compared_as_ciphertext_with_or_without_kustomize(cluster):
    env = {"PATH": f"{cluster.env['PATH']}:{companion_programs()}"}
    with_key, sops = env | {"SOPS_AGE_KEY": IDENTITY}, companion_programs() / "sops"
    app = deployment(env={"SEATS": "8675309"}, spec={"replicas": 2})
    for name, obj in {
        "db": secret(data={"a": b64(canary()), "b": b64(canary())}),
        "web": app,
    }.items():
        path = cluster.file(f"old/all/{name}.json", obj)
        cluster.run(
            [
                sops,
                "-e",
                "-i",
                "--age",
                RECIPIENT,
                "--encrypted-regex=^(data|value|replicas)$",
                path,
            ]
        )
    cluster.file("old/kustomization.yaml", {"resources": ["all/db.json", "all/web.json"]})
    cluster.safeapply("-k", "old", *SET, env=with_key)
    new = shutil.copytree(cluster.folder / "old", cluster.folder / "new")
    ways = (["-k", "new", "--base=old"], ["-f", "new/all", "--base=old/all"])
    for way in ways:
        assert cluster.safeapply("diff", *way, *SET, "--strict", env=env).stderr == ""

    cluster.run(
        [sops, "set", new / "all/db.json", '["data"]["b"]', f'"{b64(canary())}"'], env=with_key
    )
    cluster.run([sops, "set", new / "all/web.json", '["spec"]["replicas"]', "3"], env=with_key)
    for way in ways:
        summary = cluster.safeapply("diff", *way, *SET, "-osummary", env=env, code=1).stdout
        assert "secret/db  (data.b; by the base)" in summary and "(spec.replicas; by" in summary
        assert "ENC[" not in cluster.safeapply("diff", *way, *SET, env=env, code=1).stdout


def test_a_base_that_is_missing_is_an_error_and_one_with_a_fault_is_left_out(cluster):
    args = ("diff", db(), as_viewer(cluster), "-osummary")
    assert "does not exist" in cluster.safeapply(*args, "--base=absent", code=2).stderr
    (cluster.folder / "empty").mkdir()
    summary = cluster.safeapply(*args, "--base=empty", *SET, code=1).stdout
    assert "+ create" in summary and "Some deletions can't be seen" in summary
    both = [f"--base={cluster.file(f'{name}.yaml', secret(name))}" for name in "ab"]
    assert "2 to prune" in cluster.safeapply(*args, *both, *SET, code=1).stdout
    cluster.safeapply(db(), *SET)
    one_empty = cluster.safeapply(*args, both[0], "--base=empty", *SET, code=1)
    assert (
        "Some deletions can't be seen" in one_empty.stdout
        and "empty has no obj" in one_empty.stderr
    )
    cluster.safeapply(
        "diff", secret(stringData=cluster.secret_data()), "--base=empty", *SET, "--strict"
    )
    broken = cluster.file('a,"b".yaml', secret(stringData={"password": 8675309}))
    result = cluster.safeapply(*args, "--base", broken)
    assert "must be a string" in result.stderr and "? unknown" in result.stdout


def test_with_no_base_the_unknown_objects_of_a_kind_share_a_line(cluster):
    objects = [*(secret(f"s{at}") for at in range(5)), role("r", [])]
    result = cluster.safeapply("diff", "--read-only", *objects, as_viewer(cluster), "-osummary")
    assert result.stdout.splitlines()[:-1] == [
        "? unknown   5 of secret/*: s0, s1, s2 and 2 more  (you may not read it)",
        "? unknown   role.rbac.authorization.k8s.io/r  (you may not read it)",
    ]
    assert result.stderr.count("\n") == 1 and "each of 6 objects" in result.stderr


def test_the_pods_of_an_encrypted_workload_keep_its_old_secret(busy_cluster):
    cluster, sops = busy_cluster, companion_programs() / "sops"
    env = {"PATH": f"{cluster.env['PATH']}:{companion_programs()}"}
    for name in ("old", "new"):
        path = cluster.file(f"{name}.json", deployment(env={"DB_PASSWORD": canary()}))
        cluster.run([sops, "-e", "-i", "--age", RECIPIENT, "--encrypted-regex=^value$", path])
    with_key = env | {"SOPS_AGE_KEY": IDENTITY}
    cluster.safeapply("-f", "old.json", MOVE, *SET, "--wait-ready", env=with_key)
    args = ("diff", "-f", "new.json", "--base=old.json", MOVE, *SET, "-osummary")
    assert "0 to prune" in cluster.safeapply(*args, as_viewer(cluster), env=env, code=1).stdout
