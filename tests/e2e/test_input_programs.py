"""Input that comes through the real sops and the real `kubectl kustomize`."""

import io
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from harness.age_keys import IDENTITY, RECIPIENT
from harness.builders import config_map, secret
from harness.canaries import assert_no_canary, b64, canary
from harness.cluster import needs_kubernetes
from kubectl_safeapply.errors import InputError
from kubectl_safeapply.manifests.sources import read_manifests
from support.cluster.programs import companion_programs, control_plane_programs

PASSWORD = canary()
DB = secret(stringData={"password": PASSWORD, "flag": "yes", "pem": "a\nb\n"})


@pytest.fixture(autouse=True)
def _programs_and_key(tmp_path, monkeypatch):
    folders = [companion_programs(), control_plane_programs()]
    monkeypatch.setenv("PATH", os.pathsep.join(map(str, folders)))
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "kubeconfig"))
    monkeypatch.setenv("SOPS_AGE_KEY", IDENTITY)
    monkeypatch.chdir(tmp_path)


def encrypt(name, text, *flags):
    Path(name).write_text(text)
    subprocess.run(["sops", "--encrypt", "--age", RECIPIENT, *flags, "-i", name], check=True)
    encrypted = Path(name).read_text()
    assert PASSWORD not in encrypted
    return encrypted


def encrypt_db():
    return encrypt("db.yaml", yaml.dump(DB), "--encrypted-regex", "^stringData$")


def refusal(*filenames, **options):
    with pytest.raises(InputError) as caught:
        read_manifests(filenames, warn=pytest.fail, **options)
    assert_no_canary(str(caught.value), "the error")
    return str(caught.value)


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
    assert [manifest.body for manifest in manifests] == objects * 2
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
        (lambda text: text.replace("kind: Secret", "kind: SopsSecret"), "for its operator"),
    ],
)
def test_a_sops_file_that_cannot_be_decrypted_never_gets_through(edit, expected):
    Path("edited.yaml").write_text(edit(encrypt_db()))
    assert expected in refusal("edited.yaml")


def test_ciphertext_does_not_get_through_kustomize():
    encrypt_db()
    encrypt("db.env", f"password={PASSWORD}\n")
    for text in ("resources: [db.yaml]", "secretGenerator: [{name: db, envs: [db.env]}]"):
        Path("kustomization.yaml").write_text(text)
        assert "still encrypted" in refusal(kustomization=".")


def test_a_config_map_may_carry_a_whole_sops_file():
    carrier = config_map(data={"db.yaml": encrypt_db()})
    Path("carrier.json").write_text(json.dumps(carrier))
    assert read_manifests(["carrier.json"], warn=pytest.fail)[0].body == carrier


@needs_kubernetes(31, "the warning that commonLabels is deprecated")
def test_a_kustomization_is_built_and_its_deprecations_are_passed_on():
    Path("-base").mkdir()
    Path("-base/kustomization.yaml").write_text(
        f"commonLabels: {{a: b}}\nsecretGenerator: [{{name: db, literals: [p={PASSWORD}]}}]"
    )
    warnings = []
    (manifest,) = read_manifests([], kustomization="-base", warn=warnings.append)
    assert manifest.body["data"] == {"p": b64(PASSWORD)}
    assert manifest.where(("kind",)) == "(kubectl kustomize -base):4"
    assert warnings == [
        "-base: the kustomization field commonLabels is deprecated; run `kustomize edit fix`"
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (None, "has no kustomization.yaml"),
        ("resources: [absent.yaml]", "at absent.yaml: a file or directory that it names does not"),
        ("resources: [bad.yaml]", "at bad.yaml, line 2: invalid YAML"),
        ("secretGenerator: [{name: a, literals: [CANARY]}]", "not KEY=VALUE"),
        ("secretGenerator: [{name: a, literals: [a=CANARY, a=CANARY]}]", "same key twice"),
        ("secretGenerator: [{name: a, files: [a=CANARY.yaml]}]", "does not exist"),
        ("CANARY: 1", "unknown field"),
        ("patches: [{patch: CANARY}]", "patch is malformed"),
    ],
)
def test_a_kustomize_failure_gives_its_cause_and_none_of_its_text(text, expected):
    Path("bad.yaml").write_text("a: b\nc: CANARY: d\n")
    if text:
        Path("kustomization.yaml").write_text(text)
    assert expected in refusal(kustomization=".")


def test_a_sops_file_is_applied_with_no_clear_value_on_disk(cluster):
    encrypt_db()
    path = f"{companion_programs()}{os.pathsep}{cluster.env['PATH']}"
    refused = cluster.safeapply("-f", "db.yaml", env={"PATH": path}, code=1)
    assert "none of your keys opens it" in refused.stderr
    assert cluster.writes() == []
    cluster.safeapply("-f", "db.yaml", env={"PATH": path, "SOPS_AGE_KEY": IDENTITY})
    assert cluster.secret_data() == DB["stringData"]
