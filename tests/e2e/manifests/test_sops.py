"""Input that comes through the real sops."""

import contextlib
import io
import json
import os
import pty
import re
import shutil
import sys
import time
from pathlib import Path

import pytest
import yaml

from harness.age_keys import IDENTITY
from harness.builders import config_map, manifest
from harness.canaries import b64
from harness.cluster import PLUGIN
from harness.encrypting import DB, PASSWORD, built, encrypt, encrypt_db, refusal
from kubectl_safeapply.manifests.sources import read_manifests
from support.cluster.programs import companion_programs

pytestmark = pytest.mark.usefixtures("programs_and_key")


@pytest.mark.parametrize(
    ("name", "text", "objects"),
    [
        ("db.yaml", yaml.dump_all([DB, config_map()]), [DB, config_map()]),
        ("db.json", json.dumps(DB), [DB]),
    ],
    ids=["yaml", "json"],
)
def test_a_sops_file_is_decrypted_from_a_path_and_from_stdin(monkeypatch, name, text, objects):
    encrypted = encrypt(name, text)
    saved_on_windows = encrypted.replace("\n", "\r\n").encode("utf-16")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(saved_on_windows)))
    manifests = read_manifests([name, "-"], warn=pytest.fail)
    assert [each.body for each in manifests] == objects * 2
    line = int(manifests[0].where(("stringData", "pem")).removeprefix(f"{name}:"))
    assert encrypted.splitlines()[line - 1].strip().strip('"').startswith("pem")


def test_without_the_key_or_without_sops_the_error_says_which(monkeypatch):
    encrypt_db()
    monkeypatch.delenv("SOPS_AGE_KEY")
    assert "none of your keys opens it" in refusal("db.yaml")
    monkeypatch.setenv("PATH", "")
    assert "needs the program sops" in refusal("db.yaml")


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        (lambda text: text.replace("name: db", "name: other"), "changed after it was encrypted"),
        (lambda text: text.replace("password:", "pass:"), "changed after it was encrypted"),
        (lambda text: text.partition("sops:")[0], "still encrypted"),
        (lambda text: f"{text}---\n{yaml.dump(config_map())}", "joined to other documents"),
        (lambda text: yaml.dump({"kind": "List", "items": [yaml.safe_load(text)]}), "still encr"),
    ],
)
def test_a_sops_file_that_cannot_be_decrypted_never_gets_through(edit, expected):
    Path("edited.yaml").write_text(edit(encrypt_db()))
    assert expected in refusal("edited.yaml")


@pytest.mark.parametrize("is_added_later", [False, True])
def test_an_encrypted_file_may_end_in_a_separator(is_added_later):
    text = encrypt("db.yaml", yaml.dump(DB) + "---\n" * (not is_added_later))
    Path("db.yaml").write_text(text + "---\n" * is_added_later)
    assert [each.body for each in read_manifests(["db.yaml"], warn=pytest.fail)] == [DB]


def test_a_sops_secret_is_left_to_its_operator(monkeypatch):
    wrapper = manifest("isindir.github.com/v1alpha3", "SopsSecret", "db", spec={"a": PASSWORD})
    written = yaml.safe_load(encrypt("a.yaml", yaml.dump(wrapper), "--encrypted-regex", "^spec$"))
    Path("both.yaml").write_text(yaml.dump_all([written, config_map()]))
    Path("kustomization.yaml").write_text("resources: [a.yaml]")
    monkeypatch.delenv("SOPS_AGE_KEY")
    assert [each.body for each in read_manifests(["both.yaml"], warn=pytest.fail)] == [
        written,
        config_map(),
    ]
    assert built() == [written]


def test_ciphertext_is_refused_in_a_secrets_file_and_in_the_middle_of_a_text():
    file = encrypt_db()
    token = re.search(r"ENC\[.*?\]", file)[0]
    for obj in (DB | {"data": {"c.yaml": b64(file)}}, config_map(data={"url": f"app:{token}:db"})):
        Path("built.json").write_text(json.dumps(obj))
        assert "still encrypted" in refusal("built.json")


def test_a_key_that_prompts_gets_the_terminal_for_one_file_at_a_time(cluster):
    def typing(command, prompts):
        process, terminal = pty.fork()
        if not process:
            os.execve(shutil.which(command[0]), command, environment)
        seen = ""
        for count in range(1, prompts + 1):
            while seen.count("assphrase") < count:
                seen += os.read(terminal, 1000).decode()
            time.sleep(0.1)  # what is typed before the echo is turned off would be dropped
            os.write(terminal, b"open\n")
        with contextlib.suppress(OSError):
            while chunk := os.read(terminal, 1000):
                seen += chunk.decode()
        assert os.waitpid(process, 0)[1] == 0, seen
        return seen

    environment = cluster.env | {"PATH": os.environ["PATH"], "SOPS_AGE_KEY_FILE": "locked"}
    Path("plain").write_text(IDENTITY)
    typing(["age", "--passphrase", "--output=locked", "plain"], prompts=2)
    encrypt_db()
    assert typing([str(PLUGIN), "mask", "-f=db.yaml,db.yaml"], prompts=2).count("Secret") == 2


def test_a_config_map_may_carry_a_whole_sops_file():
    carrier = config_map(data={"db.yaml": encrypt_db()})
    Path("carrier.json").write_text(json.dumps(carrier))
    assert read_manifests(["carrier.json"], warn=pytest.fail)[0].body == carrier


def test_a_sops_file_is_applied_with_no_clear_value_on_disk(cluster):
    encrypt_db()
    path = f"{companion_programs()}{os.pathsep}{cluster.env['PATH']}"
    refused = cluster.safeapply("-f", "db.yaml", env={"PATH": path}, code=1)
    assert "none of your keys opens it" in refused.stderr
    assert cluster.writes() == []
    cluster.safeapply("-f", "db.yaml", env={"PATH": path, "SOPS_AGE_KEY": IDENTITY})
    assert cluster.secret_data() == DB["stringData"]


@pytest.mark.parametrize("has_sops", [True, False])
def test_a_plan_needs_no_key_and_keeps_what_it_cannot_open(cluster, has_sops):
    encrypt_db()
    encrypt("whole.yaml", yaml.dump(DB))
    cluster.safeapply(DB, config_map(), config_map("old"), "--applyset=shop")
    cluster.file("settings.yaml", config_map())
    env = {"PATH": f"{companion_programs()}:" * has_sops + cluster.env["PATH"]}
    plan = ["diff", "-f=settings.yaml", "--prune", "--applyset=shop", "-osummary", "--read-only"]
    assert cluster.safeapply(*plan, "-f=db.yaml", env=env, code=1).stdout == (
        "? unknown   secret/db  (sops has no key for it here)\n"
        "- prune     configmap/old  (DELETED)\n"
        "Plan: 0 to create, 0 to change, 0 to recreate, 1 to prune; 1 unchanged, 1 unknown.\n"
    )
    assert cluster.safeapply(*plan, "-f=whole.yaml", env=env).stdout.endswith(
        "0 to prune; 1 unchanged, 1 unknown. Some deletions can't be seen.\n"
    )
    cluster.safeapply(*plan, "-f=db.yaml", "--strict", env=env, code=2)
    cluster.safeapply(*plan[:-1], "-f=db.yaml", env=env, code=2)
