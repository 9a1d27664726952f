"""Which edits leave a credential empty. `§` stands for the live credential."""

import json

import pytest

from harness.builders import config_map, deployment, manifest
from kubectl_safeapply.kube.paths import format_path
from kubectl_safeapply.plan.emptied import empty_fields, lost_credentials
from kubectl_safeapply.secrecy.detect.findings import Findings


def emptied(old, new):
    old, new = (
        json.loads(json.dumps(obj, ensure_ascii=False).replace("§", "copper-falcon-33"))
        for obj in (old, new)
    )
    found = Findings(old).exposed()
    assert found
    lost = lost_credentials(old, [found], new)
    return [format_path(at[-2:]) for at in empty_fields(lost, old, new, lambda _path: False)]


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
        (users(a="§"), users(b="new-pass-1", a=""), ["[1].password"]),
        (users(a="§", b=""), users(b="", a="§"), []),
        (users(a="§"), users(b="", a="§"), []),
        (variable(value="§"), variable(), ["[0].value"]),
        (variable(value="§"), variable(value="", valueFrom=None), ["[0].value"]),
        (variable(value="§"), variable(value="", valueFrom={"secretKeyRef": {}}), []),
        (variable(value="§"), variable(name="OTHER"), []),
    ],
)
def test_an_item_of_a_list(old, new, expected):
    assert emptied(old, new) == expected
