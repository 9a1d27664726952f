"""The Secrets that take the literals of `env`, `args` and `command`."""

import json

import pytest
import yaml

from harness.builders import config_map, cron_job, deployment, job, pod, secret
from harness.canaries import canary
from harness.cluster import BOTH_MODES, eventually
from harness.containers import containers_of
from harness.faulty_relay import Reply, through_relay
from harness.moving import (
    ALL_OF_CFG,
    BACK,
    CREATE_ONLY,
    MOVE,
    OF_WEB,
    SET,
    assert_moved_and_settled,
    cfg,
    listed,
    live_containers,
    names_of_secrets,
    reader,
    variables_of,
    web,
)
from harness.rights import as_user_with

RECREATE = {"kubectl-safeapply/recreate": "true"}


def test_the_pods_of_a_stalled_rollout_keep_their_own_values(busy_cluster):
    cluster, db = busy_cluster, f"--db=postgres://app:{canary()}@db"
    first = deployment(container={"args": [db]})
    cluster.safeapply(first, MOVE, *SET, "--wait-ready")
    old = listed(cluster, pod())
    second = {"image": "slow:2", "args": [f"--cache=redis://app:{canary()}@other", db]}
    for _ in range(2):
        cluster.safeapply(deployment(container=second), MOVE, *SET)
    assert list(live_containers(cluster, old).values()) == list(containers_of([first]).values())


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet"])
def test_an_undo_brings_the_old_value_back_and_a_prune_takes_what_no_revision_names(
    busy_cluster, kind
):
    cluster, passwords = busy_cluster, [canary() for _ in range(3)]
    versions = [web(each, kind=kind, spec={"revisionHistoryLimit": 1}) for each in passwords]
    stem = f"web-{kind.lower()}-credentials"
    for version in versions:
        assert "warning" not in cluster.safeapply(version, MOVE, *SET, "--wait-ready").stderr
    eventually(
        lambda: cluster.safeapply(versions[2], MOVE, *SET) and len(names_of_secrets(cluster)) == 2
    )
    assert names_of_secrets(cluster) == [f"{stem}-2", f"{stem}-3"]
    plan = cluster.safeapply("diff", versions[2], MOVE, *SET)
    assert plan.stdout == "" and stem not in plan.stderr

    cluster.kubectl("rollout", "undo", f"{kind}/web")
    assert variables_of(cluster, versions[0])["DB_PASSWORD"] == passwords[1]
    assert f"{stem}-3 unchanged" in cluster.safeapply(versions[2], MOVE, *SET).stdout
    cluster.safeapply("delete", SET[0])
    assert names_of_secrets(cluster) == []


def test_a_secret_stays_if_the_revisions_cannot_be_listed(cluster):
    cluster.safeapply(web(), MOVE, *SET)
    rules = [{"apiGroups": ["*"], "resources": ["secrets", "deployments"], "verbs": ["*"]}]
    said = cluster.safeapply(web(), MOVE, *SET, as_user_with(cluster, rules)).stderr
    assert f"secret/{OF_WEB}-1 is not pruned, as deployment.apps/web may still need it" in said


def test_the_secret_has_its_sources_labels_and_wave_and_stays_for_as_long_as_that_does(cluster):
    notes, other = {"kubectl-safeapply/wave": "-1"}, config_map("other", labels={"tier": "a"})
    backup = {"args": [f"--password={canary()}"]}
    source = cron_job("b", container=backup, labels={"tier": "a"}, annotations=notes)
    cluster.safeapply(source, other, MOVE, *SET)
    meta = cluster.get(secret("b-cronjob-credentials-1"))["metadata"]
    assert meta["labels"]["tier"] == "a" and notes.items() <= meta["annotations"].items()

    unselected = cron_job("b", container=backup, labels={"tier": "b"})
    result = cluster.safeapply(unselected, other, MOVE, "--prune", "-l", "tier=a")
    assert "pruned" not in result.stdout + result.stderr
    cluster.patch(source, {"metadata": {"annotations": {"kubectl-safeapply/keep": "true"}}})
    cluster.safeapply(other, MOVE, *SET)
    assert "b-cronjob-credentials-1 is not deleted" in cluster.safeapply("delete", SET[0]).stderr
    cluster.patch(source, {"metadata": {"annotations": {"kubectl-safeapply/keep": "false"}}})
    assert sorted(cluster.safeapply(other, MOVE, *SET).stdout.splitlines()[1:]) == [
        "cronjob.batch/b pruned",
        "secret/b-cronjob-credentials-1 pruned",
    ]


@pytest.mark.parametrize("before", ["POST", "PATCH"])
@BOTH_MODES
def test_of_two_unequal_runs_at_once_one_fails_and_the_template_can_start(cluster, before, mode):
    flags, theirs = (MOVE, *SET, mode, "--force", "--preflight=false"), [web()]
    cluster.safeapply(web(), *flags)
    expected, config = (
        containers_of(theirs),
        str(cluster.plane.write_kubeconfig(cluster.folder / "direct", namespace=cluster.namespace)),
    )

    def interfere(request, forward):
        is_secret = request.method != "GET" and (OF_WEB in request.path or request.method == "POST")
        if theirs and (is_secret if before == "POST" else "deployments/web?" in request.path):
            cluster.safeapply(theirs.pop(), *flags, env={"KUBECONFIG": config})
        return forward()

    with through_relay(cluster, interfere):
        assert "error: " in cluster.safeapply(web(), *flags, code=1).stderr
    assert live_containers(cluster, [cluster.get(web())]) == expected


def test_a_workload_is_not_applied_if_its_secret_is_refused(cluster):
    rules = [
        {"apiGroups": [""], "resources": ["secrets"], "verbs": ["get"]},
        {"apiGroups": ["apps"], "resources": ["deployments"], "verbs": ["get", "create"]},
    ]
    said = cluster.safeapply(web(), MOVE, as_user_with(cluster, rules), code=1).stderr
    assert f"is not applied, as it needs secret/{OF_WEB}" in said and not cluster.get(web())


def test_server_side_a_value_that_another_writer_has_changed_is_a_conflict(cluster):
    objects = [deployment(env={"DB_PASSWORD": canary()}), MOVE, "--server-side"]
    cluster.create(deployment(env={"DB_PASSWORD": canary()}))
    assert "pass --force-conflicts" in cluster.safeapply(*objects, code=1).stderr
    cluster.safeapply(*objects, "--force-conflicts")
    assert_moved_and_settled(cluster, objects[:1], "--server-side")


@pytest.mark.parametrize("pointer", ["/env/[name=DB_PASSWORD]/value", "/env"])
@pytest.mark.parametrize("first", [MOVE, BACK])
def test_a_create_only_variable_keeps_its_live_value_there_and_back(cluster, pointer, first):
    password, pinned = canary(), {CREATE_ONLY: f"/spec/template/spec/containers/0{pointer}"}
    cluster.safeapply(deployment(env={"DB_PASSWORD": password}), first)
    steps = [
        (canary(), pinned, MOVE),
        ("", pinned, MOVE),
        (None, None, MOVE),
        (canary(), None, BACK),
    ]
    for value, notes, flag in steps:
        cluster.safeapply(deployment(env={"DB_PASSWORD": value}, annotations=notes), flag)
        assert variables_of(cluster, deployment()) == {"DB_PASSWORD": password}
        assert (password in json.dumps(cluster.get(deployment()))) == (flag == BACK)


def test_a_blank_does_not_replace_a_moved_variable(cluster):
    cluster.safeapply(deployment(env={"DB_PASSWORD": canary()}), MOVE)
    text = yaml.safe_dump(deployment(env={"DB_PASSWORD": None})).replace("null", "")
    assert "unset variable" in cluster.safeapply("-f", "-", MOVE, stdin=text, code=1).stderr


def test_an_export_that_gains_a_literal_keeps_its_secret(cluster):
    password, added = canary(), canary()
    cluster.safeapply(web(password), MOVE, *SET)
    export = cluster.get(web())
    del export["metadata"]["resourceVersion"], export["metadata"]["managedFields"]
    export["spec"]["template"]["spec"]["containers"][0]["env"] += [
        {"name": "SMTP_PASSWORD", "value": added}
    ]
    for _ in range(2):
        cluster.safeapply(export, MOVE, *SET)
    got = variables_of(cluster, web())
    assert (got["DB_PASSWORD"], got["SMTP_PASSWORD"]) == (password, added)
    assert len(names_of_secrets(cluster)) == 2


def test_a_job_takes_its_first_password_again_after_another_was_refused(cluster):
    first, second = (job(env={"DB_PASSWORD": canary()}) for _ in range(2))
    cluster.safeapply(first, MOVE)
    assert "pass --force" in cluster.safeapply(second, MOVE, code=1).stderr
    assert_moved_and_settled(cluster, [first])
    assert "deleted and created again" in cluster.safeapply(second, MOVE, "--force").stderr
    assert_moved_and_settled(cluster, [second])
    assert len(names_of_secrets(cluster)) == 2
    rights = [{"apiGroups": ["", "batch"], "resources": ["pods", "jobs"], "verbs": ["get"]}]
    plan = cluster.safeapply("diff", "--read-only", second, MOVE, as_user_with(cluster, rights))
    assert plan.stdout == ""


@pytest.mark.parametrize("first", [MOVE, BACK])
def test_a_finished_job_neither_runs_again_nor_keeps_its_config_map_from_moving(
    busy_cluster, first
):
    cluster = busy_cluster
    env = {"ADMIN_PASSWORD": f"{canary()}$$x", "RUN": f"echo $(date +%s) --password={canary()}"}
    migrate = job(env=env, container=ALL_OF_CFG, annotations=RECREATE)
    cluster.safeapply(
        config_map("cfg", data={"MODE": "fast"}), reader(), migrate, first, *SET, "--wait-ready"
    )
    uid, objects = cluster.get(migrate)["metadata"]["uid"], [cfg(), reader(), migrate]
    for _ in range(2):
        said = cluster.safeapply(*objects, MOVE, *SET, "--wait-ready").stderr
        assert ("its pod can't change" in said) == (first == BACK)
    assert cluster.get(migrate)["metadata"]["uid"] == uid and not cluster.get(cfg())

    objects[2] = job(env=env, container=ALL_OF_CFG | {"image": "app:2"}, annotations=RECREATE)
    cluster.safeapply(*objects, f"{MOVE}=strict", *SET, "--wait-ready")
    assert_moved_and_settled(cluster, objects, *SET)


def test_a_create_only_value_is_not_replaced_when_a_killed_force_has_taken_its_workload(cluster):
    password, pinned = canary(), {CREATE_ONLY: "/spec/template/spec/containers/0/env"}
    cluster.safeapply(web(password, annotations=pinned), MOVE)
    cluster.kubectl("delete", "deployment/web")
    said = cluster.safeapply(web(annotations=pinned), MOVE, "--force", code=1).stderr
    assert f"secret/{OF_WEB}-1 may hold its create-only values" in said

    def fail_lists(request, forward):
        return Reply(500) if "/secrets?limit" in request.path else forward()

    with through_relay(cluster, fail_lists):
        said = cluster.safeapply(web(annotations=pinned), MOVE, code=1).stderr
    assert "cannot tell what was moved" in said
    assert (
        f"{OF_WEB}-1 unchanged" in cluster.safeapply(web(password, annotations=pinned), MOVE).stdout
    )


def test_the_prune_of_a_users_secret_is_a_difference_though_its_name_has_a_number(cluster):
    first, second = (secret(f"db-credentials-{n}", stringData={"key": canary()}) for n in (1, 2))
    cluster.safeapply(first, second, *SET)
    said = cluster.safeapply("diff", second, *SET, code=1)
    assert "superseded" not in said.stderr and "db-credentials-1" in said.stdout


def test_the_prune_of_a_workloads_former_secret_is_no_difference(cluster):
    cluster.safeapply(web(canary()), MOVE, *SET)
    rotated = web(canary())
    cluster.safeapply(rotated, MOVE, "--applyset=shop")
    said = cluster.safeapply("diff", rotated, MOVE, *SET).stderr
    assert said.startswith("note: superseded") and f"{OF_WEB}-1" in said
