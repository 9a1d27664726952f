"""Slips that leave no blank in a credential's place: a variable, a dropped line or a rename."""

import json

import pytest

from harness.builders import config_map, deployment, secret
from harness.canaries import b64, canary
from harness.cluster import BOTH_MODES
from kubectl_safeapply.kube.objects import with_metadata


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
        (in_a_url, "$PASSWORD2"),
        (in_a_url, "${db.password}"),
        (in_a_variable, "${DB_PASSWORD}"),
    ],
)
def test_a_variable_that_no_container_gets_replaces_no_credential(cluster, make, variable):
    cluster.safeapply(make(canary()))
    assert "has an unfilled variable" in refused_until_rotated(cluster, make(variable))


def test_a_variable_that_only_stands_for_itself_is_unknown(cluster):
    web = reader("configMapKeyRef", "settings")
    cluster.safeapply(config_map(data={"password": canary()}), web)
    refused_until_rotated(cluster, config_map(data={"password": "${DB_PASSWORD}"}), web)


def mounting(container):
    volume = {"name": "settings", "configMap": {"name": "settings"}}
    return deployment(container=container, pod={"volumes": [volume]})


FROM_DB = {"name": "DB_PASSWORD", "valueFrom": {"secretKeyRef": {"name": "db", "key": "PASSWORD"}}}


@pytest.mark.parametrize("selector", [[], ["-l", "part=settings"]])
@pytest.mark.parametrize(
    "container",
    [
        {"env": [FROM_DB]},
        {"envFrom": [{"prefix": "DB_", "secretRef": {"name": "db"}}]},
        {"command": ["sh", "-c", "export DB_PASSWORD=$(cat /run/db); exec app"]},
    ],
)
def test_a_variable_that_the_reader_gets_may_replace_a_credential(cluster, container, selector):
    cluster.safeapply(in_a_file(canary()))
    edited = with_metadata(in_a_file("${DB_PASSWORD}"), labels={"part": "settings"})
    cluster.safeapply(
        edited, mounting(container), secret(stringData={"PASSWORD": canary()}), *selector
    )
    assert cluster.get(edited)["data"] == edited["data"]


@pytest.mark.parametrize("make", [in_a_url, in_a_file, in_a_variable])
def test_a_variable_that_only_another_workload_gets_replaces_no_credential(cluster, make):
    cluster.safeapply(make(canary()), reader())
    refused_until_rotated(cluster, make("${DB_PASSWORD}"), reader())


@pytest.mark.parametrize(
    "text", ["${PASSWORD}", "$(DB_PASSWORD)", "{{ password }}", "${{ secrets.DB_PASSWORD }}"]
)
def test_no_placeholder_replaces_a_secrets_whole_value(cluster, text):
    cluster.safeapply(secret(stringData={"password": canary()}))
    refused_until_rotated(cluster, secret(stringData={"password": text}))


@pytest.mark.parametrize(("old", "new"), [("${A}", "${B}"), ("pass: ${A:-§}", "pass: ${A:-new-§}")])
def test_a_value_that_has_a_variable_already_may_change(cluster, old, new):
    for text in (old, new):
        cluster.safeapply(db := secret(stringData={"password": text.replace("§", canary())}))
    assert cluster.secret_data() == db["stringData"]


def test_a_renamed_key_is_not_left_unfilled_in_base64(cluster):
    cluster.safeapply(secret(stringData={"password": canary()}))
    refused_until_rotated(cluster, secret(data={"db-password": b64("${PASSWORD}")}))


def test_none_replaces_a_setting_but_no_password(cluster):
    cluster.safeapply(secret(stringData={"SAME_SITE": "Lax", "password": (kept := canary())}))
    cluster.safeapply(secret(stringData={"SAME_SITE": "None", "password": kept}))
    refused_until_rotated(cluster, secret(data={"password": "None"}))


@BOTH_MODES
def test_a_key_that_a_workload_names_is_removed_only_on_purpose(cluster, mode):
    cluster.safeapply(secret(stringData={"user": "app", "password": canary()}), reader(), mode)
    stderr = refused_until_rotated(cluster, secret(stringData={"user": "app"}), reader(), mode)
    assert "would lose the key password, which deployment.apps/reader reads" in stderr


def test_a_key_may_go_if_its_reference_goes_or_is_optional(cluster):
    for web in (deployment("reader"), reader(optional=True)):
        cluster.safeapply(secret(stringData={"user": "app", "password": canary()}), reader())
        cluster.safeapply(secret(stringData={"user": "app"}), web)
        assert cluster.secret_data() == {"user": "app"}


def test_a_moved_config_map_keeps_a_credential_that_a_workload_names(cluster):
    args, kept = [reader("configMapKeyRef", "settings"), "--move-to-secrets"], {"token": canary()}
    cluster.safeapply(config_map(data=kept | {"password": canary()}), *args)
    assert "would lose the key" in refused_until_rotated(cluster, config_map(data=kept), *args)


KINDS = {
    "secret": lambda values: secret(stringData=values),
    "config map": lambda values: config_map(data=values),
    "env": lambda values: deployment(env=values),
}


@BOTH_MODES
@pytest.mark.parametrize("make", KINDS.values(), ids=KINDS)
@pytest.mark.parametrize("blank", ["", None, "${DB_PASSWORD}", "undefined"])
def test_a_credential_is_not_renamed_and_left_blank(cluster, mode, make, blank):
    cluster.safeapply(make({"MODE": "fast", "PASSWORD": canary()}), mode)
    stderr = refused_until_rotated(cluster, make({"MODE": "fast", "DB_PASSWORD": blank}), mode)
    assert "has a new blank" in stderr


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


@pytest.mark.parametrize("source", ["-fdb.yaml", "-k."])
def test_a_new_blank_key_that_is_the_end_of_a_password_is_not_printed(cluster, source):
    cluster.safeapply(secret(stringData={"old": canary()}))
    cluster.file("kustomization.yaml", {"resources": ["db.yaml"]})
    head = "apiVersion: v1\nkind: Secret\nmetadata: {name: db}\n"
    (cluster.folder / "db.yaml").write_text(f"{head}stringData: {{password: one,swordfish}}\n")
    stderr = cluster.safeapply(source, code=1).stderr
    assert "has a new blank" in stderr and "swordfish" not in stderr


def test_a_needed_key_stays_though_its_value_is_short_or_elsewhere_in_the_input(cluster):
    for value in ("4821", copied := canary()):
        others = [reader(), secret("staging", stringData={"password": copied})]
        cluster.safeapply(secret(stringData={"user": "app", "password": value}), *others)
        refused_until_rotated(cluster, secret(stringData={"user": "app"}), *others)


def test_a_comment_defines_no_variable(cluster):
    comment = "# DB_PASSWORD=... envsubst fills in $DB_PASSWORD\n"
    old, new = (
        config_map(data={"ini": f"{comment}password={e}"}) for e in (canary(), "$DB_PASSWORD")
    )
    cluster.safeapply(old)
    refused_until_rotated(cluster, new)


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("db_password =\n", 1),
        ("db:\n  password:\n  user: app\n", 1),
        ('{\n  "dbPassword": "",\n  "user": "app"\n}', 1),
        ("url = postgres://app:@db/shop\n", 1),
        ("app --db-password=", 1),
        ("DB_PASSWORD=${DB_PASSWORD}\n", 1),
        ('{"db_password":"","user":"app"}', 1),
        ("credentials:\n\n# mounted\n  file: /run/db\n", 0),
        ('TOKEN=""\nTOKEN=$(cat /run/token)\n', 0),
        ("password_file = /run/db\n;db_password =\n", 0),
        ("secret:\n  file: /run/db\nbanner:\n", 0),
    ],
)
def test_a_setting_in_a_file_is_not_renamed_and_left_blank(cluster, text, code):
    cluster.safeapply(config_map(data={"file": f"pass = {canary()}\n"}))
    stderr = cluster.safeapply(config_map(data={"file": text}), code=code).stderr
    assert ("has a new blank" in stderr) == bool(code)


def test_a_credential_may_go_to_another_object_while_a_blank_is_added(cluster):
    cluster.safeapply(in_a_variable(value := canary()))
    web = deployment(container={"env": [FROM_DB, {"name": "SMTP_PASSWORD", "value": ""}]})
    cluster.safeapply(web, secret(stringData={"PASSWORD": value}))
    assert value not in str(cluster.get(web))


def test_a_renamed_blank_is_seen_though_kustomize_drops_it(cluster):
    patch = json.dumps(secret(labels={"tier": "db"}))
    cluster.file("kustomization.yaml", {"resources": ["db.yaml"], "patches": [{"patch": patch}]})
    head = "apiVersion: v1\nkind: Secret\nmetadata: {name: db}\nstringData:\n  user: app\n"
    for line, code in ((f"  password: {canary()}\n", 0), ("  db-password:\n", 1)):
        (cluster.folder / "db.yaml").write_text(head + line)
        stderr = cluster.safeapply("-k", ".", code=code).stderr
    assert "has a new blank" in stderr
