"""Slips that leave no blank in a credential's place: a variable, a dropped line or a rename."""

import pytest

from harness.builders import config_map, deployment, secret
from harness.canaries import canary
from harness.cluster import BOTH_MODES


def reader(source="secretKeyRef", name="db", **more):
    value = {source: {"name": name, "key": "password", **more}}
    return deployment("reader", container={"env": [{"name": "DB_PASSWORD", "valueFrom": value}]})


def in_a_url(value):
    return secret("dsn", stringData={"url": f"postgres://app:{value}@db/shop"})


def in_a_file(value):
    return config_map(data={"app.ini": f"user = app\npassword = {value}\n"})


def in_a_variable(value):
    return deployment(env={"DB_PASSWORD": value})


def refused_until_rotated(cluster, *args):
    writes = len(cluster.writes())
    stderr = cluster.safeapply(*args, code=1).stderr
    assert len(cluster.writes()) == writes
    cluster.safeapply(*args, stderr.split()[-1])
    assert len(cluster.writes()) > writes
    return stderr


@pytest.mark.parametrize(
    ("make", "variable"),
    [
        (in_a_url, "${DB_PASSWORD}"),
        (in_a_file, "$DB_PASSWORD"),
        (in_a_file, "${DB_PASSWORD:?}"),
        (in_a_variable, "${DB_PASSWORD}"),
    ],
)
def test_a_variable_that_no_container_gets_replaces_no_credential(cluster, make, variable):
    cluster.safeapply(make(canary()))
    assert "has an unknown variable" in refused_until_rotated(cluster, make(variable))


def test_a_variable_that_only_stands_for_itself_is_unknown(cluster):
    web = reader("configMapKeyRef", "settings")
    cluster.safeapply(config_map(data={"password": canary()}), web)
    refused_until_rotated(cluster, config_map(data={"password": "${DB_PASSWORD}"}), web)


def test_a_variable_that_the_input_defines_may_replace_a_credential(cluster):
    for definition in (reader(), secret(stringData={"DB_PASSWORD": canary()})):
        cluster.safeapply(in_a_file(canary()))
        cluster.safeapply(edited := in_a_file("${DB_PASSWORD}"), definition)
        assert cluster.get(edited)["data"] == edited["data"]


@BOTH_MODES
def test_a_key_that_a_workload_names_is_removed_only_on_purpose(cluster, mode):
    cluster.safeapply(secret(stringData={"user": "app", "password": canary()}), reader(), mode)
    stderr = refused_until_rotated(cluster, secret(stringData={"user": "app"}), reader(), mode)
    assert "though deployment.apps/reader still reads it" in stderr


def test_a_key_may_go_if_its_reference_goes_or_is_optional(cluster):
    for web in (deployment("reader"), reader(optional=True)):
        cluster.safeapply(secret(stringData={"user": "app", "password": canary()}), reader())
        cluster.safeapply(secret(stringData={"user": "app"}), web)
        assert cluster.secret_data() == {"user": "app"}


def test_a_moved_config_map_keeps_a_credential_that_a_workload_names(cluster):
    args, kept = [reader("configMapKeyRef", "settings"), "--move-to-secrets"], {"token": canary()}
    cluster.safeapply(config_map(data=kept | {"password": canary()}), *args)
    assert "still reads it" in refused_until_rotated(cluster, config_map(data=kept), *args)


KINDS = {
    "secret": lambda values: secret(stringData=values),
    "config map": lambda values: config_map(data=values),
    "env": lambda values: deployment(env=values),
}


@BOTH_MODES
@pytest.mark.parametrize("make", KINDS.values(), ids=KINDS)
@pytest.mark.parametrize("blank", ["", None])
def test_a_credential_is_not_renamed_and_left_blank(cluster, mode, make, blank):
    cluster.safeapply(make({"MODE": "fast", "PASSWORD": canary()}), mode)
    stderr = refused_until_rotated(cluster, make({"MODE": "fast", "DB_PASSWORD": blank}), mode)
    assert "is new and empty" in stderr


def test_a_container_is_not_renamed_with_its_credential_left_blank(cluster):
    cluster.safeapply(in_a_variable(canary()))
    refused_until_rotated(cluster, deployment(env={"DB_PASSWORD": ""}, container={"name": "web"}))


@BOTH_MODES
@pytest.mark.parametrize("make", KINDS.values(), ids=KINDS)
def test_a_blank_that_is_old_or_beside_a_kept_value_stops_nothing(cluster, mode, make):
    value = canary()
    for values in (
        {"PASSWORD": value},
        {"DB_PASSWORD": value, "SMTP_PASSWORD": ""},
        {"SMTP_PASSWORD": ""},
    ):
        cluster.safeapply(last := make(values), mode)
    assert "DB_PASSWORD" not in str(cluster.get(last))


def test_a_new_blank_key_that_is_the_end_of_a_password_is_not_printed(cluster):
    cluster.safeapply(secret(stringData={"old": canary()}))
    head = "apiVersion: v1\nkind: Secret\nmetadata: {name: db}\n"
    (cluster.folder / "db.yaml").write_text(f"{head}stringData: {{password: one,swordfish}}\n")
    stderr = cluster.safeapply("-f", "db.yaml", code=1).stderr
    assert "is new and empty" in stderr and "swordfish" not in stderr
