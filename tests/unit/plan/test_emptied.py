"""Which edits leave a credential empty. `§` stands for the live credential."""

import json
import random
from textwrap import dedent

import pytest

from harness.builders import config_map, deployment, manifest
from kubectl_safeapply.kube.paths import format_path, get_at
from kubectl_safeapply.plan.emptied import find_losses
from kubectl_safeapply.secrecy.detect.findings import Findings

HASH = "$2y$10$abcdefgh.ijklmn/opqrstuv"
PEM = "  -----BEGIN EC PRIVATE KEY-----\n  MHcCAQEE\n  -----END EC PRIVATE KEY-----\n"
CERTIFICATE = "-----BEGIN CERTIFICATE-----\nMIIB\n-----END CERTIFICATE-----\n"
KEY = "Xr2mDcaefZUdStLADSw1y9Op"
TELEGRAM = "https://api.telegram.org/bot"
WEBHOOK = "https://hooks.slack.com/services/T0A1B2C3D/B4E5F6G7H/"


def emptied(old, new):
    old, new = (
        json.loads(json.dumps(obj, ensure_ascii=False).replace("§", "copper-falcon-33"))
        for obj in (old, new)
    )
    fields = Findings(old).exposed().items()
    found = {path: list(each.spans_in(get_at(old, path))) for path, each in fields}
    assert found
    losses = find_losses(found, old, new, new, lambda _path: False)
    return [format_path(at[-2:]) for at in dict.fromkeys(losses.empty)]


@pytest.mark.parametrize(
    ("old", "new", "is_emptied"),
    [
        ("password=§", "password=", True),
        ("a = 1\r\npassword = §\r\n", "password =\r\na = 2\r\n", True),
        ("password: §\n", 'password: ""\n', True),
        ('{"user":"a","password":"§"}', '{"user":"b","password":""}', True),
        ("postgres://app:§@db/x", "postgres://app:@db/x", True),
        ("postgres://app:§@db/x", "postgres://:@db/x", True),
        ("postgres://app:§@db/x", " ", True),
        ("Server=db;Password=§;Encrypt=true", "Server=db;Password=;Encrypt=true", True),
        ("run --password § -v", "run --password  -v", True),
        ('password: "§"\n', "password:\n", True),
        ('{"password":"§"}', '{"password":null}', True),
        ("password: § # prod\n", "password:  # prod\n", True),
        ("password: |\n  §\nuser: a\n", "password: |\nuser: a\n", True),
        ("- password: §\n  user: a\n", "- password:\n  user: a\n", True),
        ("run --password § --host db", "run --password --host db", True),
        ("mysql -u app -p§ shop", "mysql -u app -p shop", True),
        ("[a]\npassword=§\n[b]\npassword=§\n", "[a]\npassword=\n[b]\npassword=§\n", True),
        ("[a]\npassword=§\n[b]\npassword=\n", "[a]\npassword=\n[b]\npassword=new-1\n", True),
        (f"admin:{HASH}\nbob:{HASH}\n", f"admin:\nbob:{HASH}\n", True),
        ("dsn: postgres://app:§@db/x\nuser: a\n", "dsn:\nuser: a\n", True),
        (f"key: |\n{PEM}user: a\n", "key: |\n  \nuser: a\n", True),
        (f"<ca>\n</ca>\n<key>\n{PEM}</key>\n", "<ca>\n</ca>\n<key>\n\n</key>\n", True),
        (f"{WEBHOOK}§", WEBHOOK, True),
        (f"url: {WEBHOOK}§\nuser: a\n", f'url: "{WEBHOOK}"\nuser: a\n', True),
        (f"url: {WEBHOOK}§\nuser: a\n", "url:\nuser: a\n", True),
        (f"admin:{HASH}\nbob:{HASH}0\n", f":\nbob:{HASH}0\n", True),
        (CERTIFICATE + dedent(PEM), f"{CERTIFICATE}\n", True),
        (CERTIFICATE + dedent(PEM), CERTIFICATE, False),
        ('{"password": "§", "user": "a"}', '{"password": ",x7Kd92", "user": "a"}', False),
        ("define('PASSWORD', '§');", "define('PASSWORD', ')x7Kd92');", False),
        ('{"password":"§","user":"a"}', '{"password":"","user":"a"}', True),
        ('password: "§"', 'password: "<no value>"', True),
        (f"{KEY} {KEY[::-1]}", f"{KEY}", False),
        (f"{KEY} {KEY[::-1]}", f"{KEY} ", True),
        (f'{{"old_keys": ["{KEY}"]}}', '{"old_keys": []}', False),
        (f'{{"old_keys": ["{KEY}"]}}', '{"old_keys": [""]}', True),
        ("run --s3-secret-key § -v", "run --s3-secret-key -v -x", True),
        (PEM, PEM.replace("MHcCAQEE", ""), True),
        ("password: §\n", "password: <no value>\n", True),
        ("password: §\n", "password: None\n", True),
        ("postgres://app:§@db/x", "postgres://app:undefined@db/x", True),
        ("password: §\n", "password: None-of-yours\n", False),
        (f"url: {TELEGRAM}7012345678:{KEY}/getMe\n", f"url: {TELEGRAM}/getMe\n", True),
        ("DB_PASSWORD=§ # from vault\n", "DB_PASSWORD= # from vault\n", True),
        ("password = § ; from vault\n", "password =  ; from vault\n", True),
        ("password: &pw §\n", "password: &pw \n", True),
        ("password: §\n---\na: 1\n", "password: \n---\na: 1\n", True),
        ("password=§\n  user=b\n", "password=\n  user=b\n", True),
        ("api-key=§,team=a", "api-key=,team=a", True),
        ("Authorization=Bearer%20§", "Authorization=Bearer%20", True),
        ("stats auth admin:§\n", "stats auth admin:\n", True),
        ("Server=db;Pwd={§};", "Server=db;Pwd={};", True),
        ('{"auth": "YXBwOng3S2Q5MkxxUHc="}', '{"auth": "YXBwOg=="}', True),
        ("- --password\n- §\n- --v\n", "- --password\n- \n- --v\n", True),
        ("API_KEYS=§,silver-heron-71", "API_KEYS=silver-heron-71", False),
        ("password = §\nhost = db-primary-01\n", "password = §\nhost = \n", False),
        (
            "- password: §\n  user: a\n",
            '- password: ""\n  user: b\n- password: §\n  user: a\n',
            False,
        ),
        ("app --token §\n", "# pass --token\napp --token §\n", False),
        (f"url: {WEBHOOK}§\n", f"url: {WEBHOOK}new-1\n", False),
        (f"admin:{HASH}\nbob:{HASH}\n", f"bob:{HASH}\n", False),
        (f"key: |\n{PEM}user: a\n", "key_file: /run/key\nuser: a\n", False),
        ("dsn: postgres://app:§@db/x\n", "dsn:\n  host: db\n", False),
        ("db:\n  password: §\n", "db:\n  password:\n    file: /run/db\n", False),
        ("password: §\n", "# To rotate the password:\npassword: new-1\n", False),
        ("password = §\n", "password = new-1\nproxy_password =\n", False),
        ("password = §\n", "password_file = /run/db\n;password =\n", False),
        ("password = §\n", 'password = """new-1"""\n', False),
        ("<password>§</password>", "<password><![CDATA[new-1]]></password>", False),
        ("a=postgres://app:§@db\n", "a=postgres://app:new-1@db\nb=jdbc:oracle:thin:@ora\n", False),
        ("password=§", "password=another-one-1", False),
        ("password = §", "password = ${PASSWORD}", False),
        ("run --password § -v", "run --password another-1 -v", False),
        ("postgres://app:§@db/x", "postgres://app@db/x", False),
        ("a=1\npassword=§\n", "a=1\n\n", False),
        ("[a]\npassword=§\n[b]\npassword=\n", "[b]\npassword=\n[a]\npassword=new-1\n", False),
        ("[a]\npassword=§\n", "[a]\npassword=§\n[b]\npassword=\n", False),
    ],
)
def test_a_part_of_a_text(old, new, is_emptied):
    found = emptied(*(config_map(data={"file": text}) for text in (old, new)))
    assert found == ["data.file"] * is_emptied


def args(*words):
    return deployment(container={"args": list(words)})


def users(**passwords):
    listed = [{"user": user, "password": password} for user, password in passwords.items()]
    return manifest("example.com/v1", "Db", "db", spec={"users": listed})


def variable(**fields):
    return deployment(container={"env": [{"name": "PASSWORD", **fields}]})


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (args("--password", "§"), args("-v", "--password", ""), ["args[2]"]),
        (args("--password", "§", "--prefix", ""), args("--prefix", "", "--password", "§"), []),
        (args("--password", "§", "--prefix", ""), args("--prefix", ""), []),
        (users(a="§"), users(b="", a=""), ["[1].password"]),
        (users(a="§", b=""), users(b="", a="§"), []),
        (users(a="§", b=""), users(a="", b="new-pass-1"), ["[0].password"]),
        (users(a="§"), users(b="", a="new-pass-1"), []),
        (args("--requirepass", "§"), args("--requirepass", "$(PW)", "--save", ""), []),
        (args("--password=§", "--replica-password=§"), args("--password=", "-v"), ["args[0]"]),
        (variable(value="§"), variable(), ["[0].value"]),
        (variable(value="§"), variable(value="", valueFrom=None), ["[0].value"]),
        (variable(value="§"), variable(value="", valueFrom={"secretKeyRef": {}}), []),
        (variable(value="§"), variable(name="OTHER"), []),
    ],
)
def test_an_item_of_a_list(old, new, expected):
    assert emptied(old, new) == expected


def test_a_new_binary_file_is_never_taken_for_an_emptied_one():
    rng = random.Random(1)
    for _ in range(5):
        old, new = ({"data": rng.randbytes(100_000).decode(errors="replace")} for _ in "12")
        spans = [(0, len(old["data"])), *Findings({}).guesses_in(old["data"])]
        assert not find_losses({("data",): spans}, old, new, new, lambda _path: False).empty
