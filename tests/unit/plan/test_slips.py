"""Slips that leave no blank in a credential's place: a variable, a dropped line or a rename."""

import pytest

from harness.builders import config_map, deployment, manifest, secret
from harness.canaries import b64
from harness.planning import stored, target_of
from kubectl_safeapply.options import ApplyOptions
from kubectl_safeapply.plan.lost_values import LostValuesError, refuse_to_lose_values
from kubectl_safeapply.plan.planning import make_plan
from kubectl_safeapply.plan.whole_input import WholeInput
from kubectl_safeapply.secrecy.detect.knowledge import Knowledge

LIVE = "Xr2mDcaefZUdStLADSw1y9Op"
UNFILLED, NEW_BLANK, NEEDED = "has an unfilled variable", "has a new blank", "would lose the key"


def refusal(old, new, *others):
    """Returns which of the three refusals an apply of `new` over `old` gets, or None."""
    target, options = target_of(new), ApplyOptions(Knowledge())
    target.whole_input = WholeInput([new, *others], "shop")
    try:
        refuse_to_lose_values(make_plan(target, stored(old), options), options)
    except LostValuesError as error:
        assert LIVE not in str(error)
        return next((e for e in (UNFILLED, NEW_BLANK, NEEDED) if e in str(error)), str(error))
    return None


def variable(source="secretKeyRef", name="db", key="password", **more):
    return {"name": "DB_PASSWORD", "valueFrom": {source: {"name": name, "key": key, **more}}}


def reader(*args, **more):
    return deployment("reader", container={"env": [variable(*args, **more)]})


def mounting(**container):
    volume = {"name": "settings", "configMap": {"name": "settings"}}
    return deployment(container=container, pod={"volumes": [volume]})


def db(**values):
    return secret(stringData=values)


def whole(value):
    return db(password=value)


def in_a_url(value):
    return secret("dsn", stringData={"url": f"postgres://app:{value}@db/shop"})


def in_a_file(value):
    comment = "# DB_PASSWORD=... envsubst fills in $DB_PASSWORD\n"
    return config_map(data={"app.ini": f"{comment}password = {value}\n"})


def in_a_variable(value):
    return deployment(env={"DB_PASSWORD": value})


@pytest.mark.parametrize("make", [whole, in_a_url, in_a_file, in_a_variable])
@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("${DB_PASSWORD}", UNFILLED),
        ("$DB_PASSWORD", UNFILLED),
        ("${DB_PASSWORD:?}", UNFILLED),
        ("$PASSWORD2", UNFILLED),
        ("${db.password}", UNFILLED),
        ("$K7QX2M9PLW4Z", None),
        ("$2y$10$ABCDEFGH.ijklmn", None),
    ],
)
def test_a_variable_that_only_another_workload_gets(make, value, expected):
    assert refusal(make(LIVE), make(value), reader(name="other")) == expected


@pytest.mark.parametrize("value", ["$(DB_PASSWORD)", "{{ password }}", "${{ secrets.PASSWORD }}"])
def test_no_placeholder_replaces_a_secrets_whole_value(value):
    assert refusal(whole(LIVE), whole(value), reader()) == UNFILLED


@pytest.mark.parametrize(
    ("container", "expected"),
    [
        ({"env": [variable()]}, None),
        ({"env": [variable("configMapKeyRef", "other")]}, None),
        ({"envFrom": [{"prefix": "DB_", "secretRef": {"name": "db"}}]}, None),
        ({"command": ["sh", "-c", "export DB_PASSWORD=$(cat /run/db); exec app"]}, None),
        ({"command": ["sh", "-c", "read -r DB_PASSWORD < /run/db; exec app"]}, None),
        ({"envFrom": [{"secretRef": {"name": "db"}}]}, UNFILLED),
        ({"env": [{"name": "DB_PASSWORD", "value": "${DB_PASSWORD}"}]}, UNFILLED),
        ({"env": [variable("configMapKeyRef", "unfilled")]}, UNFILLED),
    ],
)
def test_a_variable_that_the_reader_may_get(container, expected):
    sources = db(PASSWORD="another-1"), config_map("unfilled", data={"password": "${DB_PASSWORD}"})
    old, new = in_a_file(LIVE), in_a_file("${DB_PASSWORD}")
    assert refusal(old, new, mounting(**container), *sources) == expected


@pytest.mark.parametrize(
    ("old", "new", "is_refused"),
    [
        (whole("${A}"), whole("${B}"), False),
        (whole(f"pass: ${{A:-{LIVE}}}"), whole("pass: ${A:-another-1}"), False),
        (db(SAME_SITE="Lax"), db(SAME_SITE="None"), False),
        (whole("Lax"), whole("None"), True),
        (whole(LIVE), secret(data={"password": "None"}), True),
    ],
)
def test_a_value_that_was_no_credential_may_become_a_placeholder(old, new, is_refused):
    assert bool(refusal(old, new)) == is_refused


def selecting(**selector):
    reference = {"name": "db", "key": "password", **selector}
    return manifest("example.com/v1", "User", "app", spec={"passwordSecretRef": reference})


@pytest.mark.parametrize("value", [LIVE, "4821"])
@pytest.mark.parametrize(
    ("others", "expected"),
    [
        ([reader()], NEEDED),
        ([reader(), secret("staging", stringData={"password": LIVE})], NEEDED),
        ([selecting()], NEEDED),
        ([selecting(namespace="other")], None),
        ([reader(optional=True)], None),
        ([reader(key="user")], None),
        ([], None),
    ],
)
def test_a_key_that_another_object_needs(value, others, expected):
    assert refusal(db(user="app", password=value), db(user="app"), *others) == expected


def test_a_renamed_key_that_only_its_reader_has():
    old, web = db(user="app", password=LIVE), reader(key="db-password")
    assert "lacks a key that deployment.apps/reader reads" in refusal(old, db(user="app"), web)


KINDS = {
    "secret": lambda values: secret(stringData=values),
    "config map": lambda values: config_map(data=values),
    "env": lambda values: deployment(env=values),
}


@pytest.mark.parametrize("make", KINDS.values(), ids=KINDS)
@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        *(({}, {"DB_PASSWORD": e}, NEW_BLANK) for e in ("", None, "${DB_PASSWORD}", "undefined")),
        ({}, {"DB_PASSWORD": LIVE, "SMTP_PASSWORD": ""}, None),
        ({"SMTP_PASSWORD": ""}, {"SMTP_PASSWORD": ""}, None),
    ],
)
def test_a_renamed_credential(make, old, new, expected):
    mode = {"MODE": "fast"}
    assert refusal(make(mode | old | {"PASSWORD": LIVE}), make(mode | new)) == expected


def test_other_ways_to_rename_a_credential():
    assert refusal(whole(LIVE), secret(data={"db-password": b64("${PASSWORD}")})) == NEW_BLANK
    renamed = deployment(env={"DB_PASSWORD": ""}, container={"name": "web"})
    assert refusal(in_a_variable(LIVE), renamed) == NEW_BLANK


def test_a_credential_may_go_to_another_object_while_a_blank_is_added():
    web = deployment(container={"env": [variable(), {"name": "SMTP_PASSWORD", "value": ""}]})
    assert refusal(in_a_variable(LIVE), web, whole(LIVE)) is None
    assert refusal(in_a_variable(LIVE), web) == NEW_BLANK


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("db_password =\n", NEW_BLANK),
        ("db:\n  password:\n  user: app\n", NEW_BLANK),
        ('{\n  "dbPassword": "",\n  "user": "app"\n}', NEW_BLANK),
        ('{"db_password":"","user":"app"}', NEW_BLANK),
        ("url = postgres://app:@db/shop\n", NEW_BLANK),
        ("app --db-password=", NEW_BLANK),
        ("DB_PASSWORD=${DB_PASSWORD}\n", NEW_BLANK),
        ("credentials:\n\n# mounted\n  file: /run/db\n", None),
        ('TOKEN=""\nTOKEN=$(cat /run/token)\n', None),
        ("password_file = /run/db\n;db_password =\n", None),
        ("secret:\n  file: /run/db\nbanner:\n", None),
    ],
)
def test_a_renamed_setting_in_a_file(text, expected):
    old, new = (config_map(data={"file": each}) for each in (f"pass = {LIVE}\n", text))
    assert refusal(old, new) == expected
