"""Unfilled variables, dropped lines and renames, together with the features that reshape a run."""

import json

import pytest

from harness.builders import config_map, deployment, secret
from harness.canaries import canary
from harness.cluster import BOTH_MODES

HEAD = "apiVersion: v1\nkind: Secret\nmetadata: {name: db}\n"


def reader(source="secretKeyRef", name="db"):
    variable = {"name": "DB_PASSWORD", "valueFrom": {source: {"name": name, "key": "password"}}}
    volume = {"name": "settings", "configMap": {"name": "settings"}}
    return deployment(container={"env": [variable]}, pod={"volumes": [volume]})


def in_a_file(value, **fields):
    return config_map(data={"app.ini": f"password = {value}\n"}, **fields)


def refused_until_rotated(cluster, *args):
    writes = len(cluster.writes())
    stderr = cluster.safeapply(*args, code=1).stderr
    assert len(cluster.writes()) == writes
    cluster.safeapply(*args, stderr.split()[-1])
    assert len(cluster.writes()) > writes
    return stderr


@BOTH_MODES
@pytest.mark.parametrize(
    ("values", "said"),
    [
        ({"password": "${DB_PASSWORD}"}, "has an unfilled variable"),
        ({}, "would lose the key password, which deployment.apps/web reads"),
        ({"db-password": ""}, "has a new blank"),
    ],
)
def test_a_slip_replaces_a_password_only_on_purpose(cluster, mode, values, said):
    cluster.safeapply(secret(stringData={"user": "app", "password": canary()}), mode)
    slip = secret(stringData={"user": "app", **values})
    assert said in refused_until_rotated(cluster, slip, reader(), mode)


def test_a_workload_that_the_selector_leaves_out_still_defines_a_variable(cluster):
    cluster.safeapply(in_a_file(canary()))
    edited = in_a_file("${DB_PASSWORD}", labels={"part": "settings"})
    cluster.safeapply(edited, "-l", "part=settings", code=1)
    cluster.safeapply(edited, reader(), "-l", "part=settings")
    assert cluster.get(edited)["data"] == edited["data"]


def test_a_variable_may_replace_a_credential_as_a_move_is_undone(cluster):
    cluster.safeapply(in_a_file(canary()), reader(), "--move-to-secrets")
    cluster.safeapply(edited := in_a_file("${DB_PASSWORD}"), reader(), "--move-to-secrets=false")
    assert cluster.get(edited)["data"] == edited["data"]


def test_a_moved_config_map_loses_only_a_credential_that_no_workload_names(cluster):
    args, kept = [reader("configMapKeyRef", "settings"), "--move-to-secrets"], {"token": canary()}
    password = {"password": canary()}
    cluster.safeapply(config_map(data=kept | password | {"old-token": canary()}), *args)
    cluster.safeapply(config_map(data=kept | password | {"proxy": ""}), *args)
    assert "would lose the key" in refused_until_rotated(cluster, config_map(data=kept), *args)


@pytest.mark.parametrize("source", ["-fdb.yaml", "-k."])
def test_a_new_blank_key_that_is_the_end_of_a_password_is_not_printed(cluster, source):
    cluster.safeapply(secret(stringData={"old": canary()}))
    cluster.file("kustomization.yaml", {"resources": ["db.yaml"]})
    (cluster.folder / "db.yaml").write_text(f"{HEAD}stringData: {{password: one,swordfish}}\n")
    stderr = cluster.safeapply(source, code=1).stderr
    assert "has a new blank" in stderr and "swordfish" not in stderr


def test_a_renamed_blank_is_seen_though_kustomize_drops_it(cluster):
    patch = json.dumps(secret(labels={"tier": "db"}))
    cluster.file("kustomization.yaml", {"resources": ["db.yaml"], "patches": [{"patch": patch}]})
    for line, code in ((f"password: {canary()}", 0), ("db-password:", 1)):
        (cluster.folder / "db.yaml").write_text(f"{HEAD}stringData:\n  user: app\n  {line}\n")
        stderr = cluster.safeapply("-k", ".", code=code).stderr
    assert "has a new blank" in stderr
