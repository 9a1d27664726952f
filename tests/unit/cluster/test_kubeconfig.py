"""Reading kubeconfigs. `connect` sends nothing, so no server is needed."""

import json
import os
import random
from unittest import mock

import pytest
import yaml

from harness.canaries import assert_no_canary
from kubectl_safeapply.cluster.config.connection import connect
from kubectl_safeapply.cluster.config.kubeconfig import ConnectionOptions, select
from kubectl_safeapply.errors import ConfigError

TOKEN = "CANARYtoken"  # fixed, as it shows in the ids of tests
CLEAN = f"""\
apiVersion: v1
kind: Config
current-context: café
clusters:
- name: main
  cluster:
    server: https://127.0.0.1:1
users:
- name: me
  user:
    token: {TOKEN}
contexts:
- name: café
  context:
    cluster: main
    user: me
    namespace: team
"""


@pytest.fixture(autouse=True)
def home(tmp_path):
    with mock.patch.dict(os.environ, {"HOME": str(tmp_path)}, clear=True):
        yield tmp_path


@pytest.fixture
def saved(home):
    def save(content, **flags):
        (home / ".kube").mkdir(exist_ok=True)
        data = content if isinstance(content, bytes) else content.encode()
        (home / ".kube/config").write_bytes(data)
        return ConnectionOptions(**flags)

    return save


def refusal(options):
    with pytest.raises(ConfigError) as raised:
        connect(options)
    assert_no_canary(str(raised.value), "the error")
    return str(raised.value)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        ("\ufeff" + CLEAN).encode("utf-16-be"),
        json.dumps(yaml.safe_load(CLEAN), indent="\t"),
        f"---\n{CLEAN}---\n",
        CLEAN.replace(
            "    token:", "    exec: null\n    as-groups:\n    tokenFile: ''\n    token:"
        ),
        CLEAN + "preferences:\nextensions: null\nwritten: 2024-13-45\nunknown: =\n",
        CLEAN.replace("apiVersion: v1\nkind: Config\n", ""),
    ],
    ids=range(10),
)
def test_a_kubeconfig_as_people_save_it_reads_like_a_clean_one(saved, content):
    options = saved(content)
    connection = connect(options)
    assert (connection.server, connection.namespace) == ("https://127.0.0.1:1", "team")
    assert select(options).user.text("token") == TOKEN


@pytest.mark.parametrize(
    "name", ["123456789012", "007", "1.10", "1e3", "no", "22:22", "2024-01-01"]
)
def test_a_name_that_looks_like_something_else_stays_as_typed(saved, name):
    content = CLEAN.replace("café", name).replace("team", name)
    assert connect(saved(content, context=name)).namespace == name


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no cluster is configured"),
        ("clusters: null\nusers: null\ncontexts: null\n", "no cluster is configured"),
        (CLEAN.replace("current-context: café", ""), "no cluster is configured"),
        (CLEAN.replace("current-context: café", "current-context: x"), 'context "x" is not in'),
        (CLEAN.replace("cluster: main", "cluster: x"), 'cluster "x" is not in'),
        (CLEAN.replace("user: me", "user: x"), '"x" (not in the kubeconfig): no credentials'),
        (CLEAN.replace("server:", "sever:"), 'cluster "main": server is missing'),
        (CLEAN.replace("users:", "users:\n- name: me"), 'two users are named "me"'),
        (CLEAN.replace("kind: Config", "kind: Secret"), "not a kubeconfig"),
        (CLEAN.replace(TOKEN, f"[{TOKEN}]"), "token must be a string"),
        (CLEAN.replace(TOKEN, f"*{TOKEN}"), "line 11, column 12"),
        (CLEAN.replace(TOKEN, f"!{TOKEN}"), "line 11, column 12"),
        (CLEAN.replace(TOKEN, f"!!int [{TOKEN}]"), "line 11, column 12"),
        (CLEAN.replace("token:", "tokenFile:").replace(TOKEN, '"\\0"'), "not a file's name"),
        (CLEAN.encode("latin-1"), "save it as UTF-8"),
        (TOKEN, "not a YAML or JSON map"),
    ],
    ids=range(16),
)
def test_a_bad_kubeconfig_is_refused_by_name(saved, content, cause):
    assert cause in refusal(saved(content))


def test_with_no_kubeconfig_there_is_no_default_host():
    assert "no cluster is configured" in refusal(ConnectionOptions(token=TOKEN))


def test_a_listed_kubeconfig_that_cannot_be_read_is_not_skipped(saved, home):
    os.environ["KUBECONFIG"] = f"{home}{os.pathsep}{home}/.kube/config"
    assert "Is a directory" in refusal(saved(CLEAN))


@pytest.mark.parametrize(
    ("flag", "expected"), [(None, ("team", False)), ("", ("team", False)), ("team", ("team", True))]
)
def test_only_the_flag_makes_a_namespace_explicit(saved, flag, expected):
    connection = connect(saved(CLEAN, namespace=flag))
    assert (connection.namespace, connection.namespace_is_explicit) == expected


@pytest.mark.parametrize(
    ("server", "expected"),
    [
        (f"https://me:{TOKEN}@127.0.0.1:1/", "https://127.0.0.1:1"),
        ("HTTPS://[::1]:1/a b/?c#d", "https://[::1]:1/a%20b"),
        ("127.0.0.1:1", "http://127.0.0.1:1"),
    ],
)
def test_the_server_is_named_without_credentials(saved, server, expected):
    assert connect(saved(CLEAN, server=server)).server == expected


@pytest.mark.parametrize(
    "server",
    [
        "https://",
        "ftp://127.0.0.1",
        "https://127.0.0.1:port",
        "https://127.0.0.1:1\n",
        "https://[::1",
        "https://a..b",
        "https://a<b>",
        f"https://me:{TOKEN}/x@127.0.0.1",
        f"https://me:1/{TOKEN}@127.0.0.1",
        f"https://me:1#{TOKEN}@127.0.0.1",
    ],
    ids=range(10),
)
def test_a_bad_address_is_refused_unquoted(saved, server):
    assert "not a valid URL" in refusal(saved(CLEAN, server=server))


def test_options_do_not_show_their_credentials():
    options = ConnectionOptions(token=TOKEN, password=TOKEN, server=f"https://a:{TOKEN}@b")
    assert_no_canary(repr(options), "the repr")


def test_a_mangled_kubeconfig_gives_only_our_errors(saved):
    chance = random.Random(5)
    pieces = [*"[]{}:-!&*'\"\n\t #%", "null", "!!binary ", "<<: ", "\0"]
    refused = 0
    for _ in range(400):
        at = chance.randrange(len(CLEAN))
        try:
            connect(saved(CLEAN[:at] + chance.choice(pieces) + CLEAN[at + chance.randrange(9) :]))
        except ConfigError as error:
            assert_no_canary(str(error), "the error")
            refused += 1
    assert refused > 200
