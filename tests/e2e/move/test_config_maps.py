"""ConfigMaps that become Secrets, and the way back: no value may be lost on either."""

import json

import pytest
import yaml

from harness.age_keys import RECIPIENT
from harness.builders import config_map, cron_job, deployment, secret
from harness.canaries import b64, canary
from harness.cluster import BOTH_MODES
from harness.moving import (
    ALL_OF_CFG,
    BACK,
    CREATE_ONLY,
    MOVE,
    OF_CFG,
    SET,
    assert_moved_and_settled,
    cfg,
    listed,
    reader,
    variables_of,
)
from harness.rights import as_user_with
from support.cluster.programs import companion_programs


@pytest.mark.parametrize("is_renewed", [False, True])
def test_an_export_adds_to_the_secret_and_never_replaces_it(cluster, is_renewed):
    password, added = canary(), canary()
    cluster.safeapply(cfg(None if is_renewed else password), reader())
    cluster.safeapply(cfg(password), reader(), MOVE)
    exports = [cluster.get(cfg()), cluster.get(reader())]
    exports[0]["data"]["SMTP_PASSWORD"] = added
    if is_renewed:
        for given in (exports, exports[:1]):
            assert "looks like an export" in cluster.safeapply(*given, MOVE, code=1).stderr
    del exports[0]["data"]["DB_PASSWORD"], exports[1]["metadata"]["managedFields"]
    cluster.safeapply(*exports, MOVE)
    got = variables_of(cluster, reader())
    assert (got["DB_PASSWORD"], got["SMTP_PASSWORD"]) == (password, added)


@BOTH_MODES
@pytest.mark.parametrize("first", [MOVE, BACK])
def test_a_create_only_key_keeps_its_live_value_there_and_back(cluster, mode, first):
    password, pinned = canary(), {CREATE_ONLY: "/data/DB_PASSWORD"}
    cluster.safeapply(cfg(password), reader(), first, mode)
    for config, flag in [
        (cfg(annotations=pinned), MOVE),
        (cfg("", annotations=pinned), MOVE),
        (cfg(), MOVE),
    ]:
        cluster.safeapply(config, reader(), flag, mode)
        assert cluster.secret_data(OF_CFG)["DB_PASSWORD"] == password
    for obj, flag in ((secret(OF_CFG), BACK), (cfg(), MOVE)):
        rotated = canary()
        cluster.patch(obj, {"data": {"DB_PASSWORD": b64(rotated) if flag == BACK else rotated}})
        cluster.safeapply(
            cfg(), reader(), flag, mode, *["--force-conflicts"] * (mode == "--server-side")
        )
        assert variables_of(cluster, reader())["DB_PASSWORD"] == rotated


@pytest.mark.parametrize("line", ["data:\n  MODE: fast\n  DB_PASSWORD:\n", "data:\n", "dta: {}\n"])
def test_a_blank_or_a_typo_takes_no_value_from_the_secret(cluster, line):
    config = cfg()
    cluster.safeapply(config, reader(), MOVE)
    text = f"{yaml.safe_dump(config_map('cfg'))}{line}---\n{json.dumps(reader())}"
    cluster.safeapply("-f", "-", MOVE, stdin=text, code=1)
    assert_moved_and_settled(cluster, [config, reader()])


def test_a_config_map_alone_updates_its_secret_and_a_reader_alone_is_rewritten(busy_cluster):
    cluster, team = busy_cluster, {"team": "a"}
    cluster.safeapply(cfg(labels=team), reader(labels=team), MOVE)
    for config in (config_map("cfg", data={"MODE": "slow"}, labels=team), cfg(labels=team)):
        result = cluster.safeapply(config, MOVE, "--restart-dependents=namespace")
        assert "deployment.apps/web restarted" in result.stdout and not cluster.get(config)
        assert variables_of(cluster, reader()) == config["data"] | {"KEY": config["data"]["MODE"]}
    cluster.safeapply(reader("later"), MOVE)
    assert variables_of(cluster, reader("later")) == variables_of(cluster, reader())


@pytest.mark.parametrize("flag", ["--overwrite=false", "--server-side"])
@pytest.mark.parametrize("first", [MOVE, BACK])
def test_readers_are_not_switched_or_rolled_if_the_data_has_a_conflict(cluster, flag, first):
    config, theirs = cfg(), canary()
    cluster.safeapply(config, reader(), first, flag)
    holder = config if first == BACK else secret(OF_CFG)
    cluster.patch(holder, {"data": {"DB_PASSWORD": theirs if first == BACK else b64(theirs)}})
    before = cluster.get(reader())
    said = cluster.safeapply(config, reader(image="app:2"), MOVE, flag, code=1).stderr
    assert "another-writer" in said and f"as it needs secret/{OF_CFG}" in said
    assert (
        cluster.get(reader()) == before and variables_of(cluster, reader())["DB_PASSWORD"] == theirs
    )


def test_the_secret_is_spared_for_a_cron_job_and_kept_as_its_config_map_would_be(cluster):
    kept = cfg(annotations={"helm.sh/resource-policy": "keep"})
    cluster.safeapply(kept, reader(), MOVE, *SET)
    assert "marked helm.sh/resource-policy" in cluster.safeapply("delete", SET[0]).stderr
    cluster.safeapply(cfg(), reader(), MOVE, *SET)
    cluster.safeapply(cron_job(container=ALL_OF_CFG), MOVE)
    for args in ((config_map("other"), MOVE, *SET), ("delete", SET[0])):
        assert "cronjob.batch/report still uses it" in cluster.safeapply(*args).stderr


def test_going_back_leaves_no_reader_with_old_data_and_loses_no_key(cluster):
    cluster.safeapply(cfg(), reader(), reader("other"), MOVE)
    opted_out = reader(annotations={"kubectl-safeapply/move-to-secret": "false"})
    for args in ([reader(), BACK], [opted_out, MOVE]):
        assert "apply both in one run" in cluster.safeapply(*args, code=1).stderr
    config = cfg()
    cluster.safeapply(config, reader(), BACK)
    for name in ("web", "other"):
        assert variables_of(cluster, reader(name)).items() >= config["data"].items()
    cluster.patch(secret(OF_CFG), {"data": {"theirs": b64(canary())}})
    said = cluster.safeapply(config, reader(), reader("other"), BACK, code=1).stderr
    assert "another writer has added theirs" in said


def test_each_kind_is_listed_once_however_many_config_maps_move(cluster):
    objects = []
    for number in range(20):
        objects.append(config_map(f"c{number}", data={"DB_PASSWORD": canary()}))
        sources = [{"configMapRef": {"name": f"c{number}"}}]
        objects.append(deployment(f"w{number}", container={"envFrom": sources}))
    cluster.safeapply(*objects, f"{MOVE}=strict")
    lists = [each["requestURI"] for each in cluster.audit_events() if each["verb"] == "list"]
    assert sum("/pods" in each for each in lists) == sum("/roles" in each for each in lists) == 1


def test_the_secret_holds_the_present_values_until_a_run_has_put_them_back(cluster):
    pinned, rotated = {CREATE_ONLY: "/data/DB_PASSWORD"}, canary()
    cluster.safeapply(cfg(annotations=pinned), reader())
    cluster.safeapply(cfg(), reader(), MOVE)
    cluster.patch(secret(OF_CFG), {"data": {"DB_PASSWORD": b64(rotated)}})
    cluster.kubectl("delete", "deployment/web")
    assert "to put them back" in cluster.safeapply(cfg(), reader(), code=1).stderr
    cluster.patch(cfg(), {"data": {"MODE": "theirs"}})
    said = cluster.safeapply(cfg(), reader(), BACK, "--overwrite=false", code=1).stderr
    assert f"secret/{OF_CFG}: is not applied, as it needs configmap/cfg" in said
    for flags in ([MOVE], [BACK], []):
        cluster.safeapply(cfg(), reader(), *flags)
        assert variables_of(cluster, reader())["DB_PASSWORD"] == rotated


def test_a_mark_to_keep_that_only_the_live_config_map_has_follows_the_values(cluster):
    cluster.safeapply(cfg(), reader(), *SET)
    cluster.patch(cfg(), {"metadata": {"annotations": {"helm.sh/resource-policy": "keep"}}})
    for _ in range(2):
        cluster.safeapply(cfg(), reader(), MOVE, *SET)
    assert f"secret/{OF_CFG} is not deleted" in cluster.safeapply("delete", SET[0]).stderr


def test_a_forgotten_flag_does_not_publish_the_config_map_that_a_generator_has_renamed(cluster):
    def generated(name):
        sources = {"envFrom": [{"configMapRef": {"name": name}}]}
        return config_map(name, data={"DB_PASSWORD": canary()}), deployment(container=sources)

    assert "ends in a hash" in cluster.safeapply(*generated("cfg-h2k4m6t8bc"), MOVE).stderr
    cluster.safeapply(*generated("cfg-bc8t6m4k2h"), code=1)
    assert listed(cluster, config_map()) == []


def test_a_role_that_may_not_read_the_secret_learns_of_the_move_from_the_workloads(cluster):
    cluster.safeapply(cfg(), reader(), MOVE)
    rules = [{"apiGroups": ["*"], "resources": ["configmaps", "deployments"], "verbs": ["*"]}]
    user = as_user_with(cluster, rules)
    assert "to put them back" in cluster.safeapply(cfg(), user, code=1).stderr
    for flag in (MOVE, BACK):
        assert f"must read secret/{OF_CFG}" in cluster.safeapply(cfg(), flag, user, code=1).stderr
    plan = cluster.safeapply("diff", "--read-only", cfg(), reader("new"), MOVE, user, code=1)
    assert OF_CFG in plan.stdout and "kind: ConfigMap" not in plan.stdout


def test_a_reader_alone_is_refused_if_its_secret_has_been_deleted(cluster):
    cluster.safeapply(cfg(), reader(), MOVE)
    cluster.kubectl("delete", "secret", OF_CFG)
    assert "apply both in one run" in cluster.safeapply(reader(), MOVE, code=1).stderr


def test_a_plan_with_no_sops_key_neither_prunes_the_secret_nor_fails_strictly(cluster):
    env = {"PATH": f"{cluster.env['PATH']}:{companion_programs()}"}

    def locked(obj):
        path = cluster.file("locked.json", obj)
        flags = ["--age", RECIPIENT, "--encrypted-regex=^(data|image)$", "-i", path]
        cluster.run([companion_programs() / "sops", "--encrypt", *flags])
        return "diff", "--read-only", f"{MOVE}=strict", *SET, "-f", path

    cluster.safeapply(*locked(reader()), cfg(), env=env, code=1)
    cluster.safeapply(cfg(), reader(), MOVE, *SET)
    plan = cluster.safeapply(*locked(cfg()), reader(), env=env)
    assert OF_CFG not in plan.stdout + plan.stderr


def test_a_create_only_value_that_was_rotated_after_a_failed_move_is_not_lost(cluster):
    pinned, rotated = {CREATE_ONLY: "/data/DB_PASSWORD"}, canary()
    cluster.safeapply(cfg(annotations=pinned), reader())
    cluster.safeapply(cfg(annotations=pinned), reader(spec={"replicas": -1}), MOVE, code=1)
    cluster.patch(cfg(), {"data": {"DB_PASSWORD": rotated}})
    for flag in (MOVE, BACK):
        assert "give both the value" in cluster.safeapply(cfg(), reader(), flag, code=1).stderr
    cluster.patch(secret(OF_CFG), {"data": {"DB_PASSWORD": b64(rotated)}})
    cluster.safeapply(cfg(), reader(), MOVE)
    assert variables_of(cluster, reader())["DB_PASSWORD"] == rotated


def test_the_diff_of_a_first_move_hides_copies_of_the_password_that_it_replaces(cluster):
    old = "copper-falcon-33"
    more = {"init.sql": f"CALL login('app', '{old}');"}
    cluster.safeapply(cfg(old, more), reader())
    shown = cluster.safeapply("diff", cfg(more=more), reader(), MOVE, code=1).stdout
    assert old not in shown
    assert "CALL login('app', '<redacted>" in shown
