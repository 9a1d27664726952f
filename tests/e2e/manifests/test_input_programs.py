"""Input that comes through the real sops and the real `kubectl kustomize`."""

import contextlib
import io
import json
import os
import pty
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
import yaml

from harness.age_keys import IDENTITY, RECIPIENT
from harness.builders import config_map, manifest, secret
from harness.canaries import assert_no_canary, b64, canary
from harness.cluster import PLUGIN, needs_kubernetes
from harness.places import DOCS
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


def built(**options):
    return [
        each.body for each in read_manifests([], kustomization=".", warn=pytest.fail, **options)
    ]


def test_kustomize_works_on_encrypted_resources():
    encrypt_db()
    text = (
        yaml.dump(manifest("a.io/v1", "Widget", "w"))
        + "spec:\n  n: 1\n  l:\n  # c\n  - a\n  - true"
    )
    encrypt("w.yaml", text, "--encrypted-regex", "^spec$")
    patch = secret(stringData={"added": "plain", "flag": "no"})
    changes = {"namespace": "shop", "namePrefix": "p-", "labels": [{"pairs": {"a": "b"}}]}
    Path("kustomization.yaml").write_text(
        json.dumps(
            {"resources": ["db.yaml", "w.yaml"], "patches": [{"patch": json.dumps(patch)}]}
            | changes
        )
    )
    db, other = built()
    data = DB["stringData"] | patch["stringData"]
    assert db == secret("p-db", namespace="shop", labels={"a": "b"}, stringData=data)
    assert other["spec"] == {"n": 1, "l": ["a", True]}


FILES = {
    "a.yaml": f"key: {PASSWORD}\n",
    "a.json": f'{{\n\t"data": "{PASSWORD}"\n}}\n',
    "a.ini": f"[db]\nkey = {PASSWORD}\n",
    "a.env": f"KEY={PASSWORD}\n",
    "a.pem": f"é {PASSWORD}",
}


def generator():
    encrypt("db.env", f"# a comment\nA={PASSWORD}\nB=a=b c\nC=\nD_unencrypted=x\n")
    for name, text in FILES.items():
        encrypt(name, text)
    given = {"name": "db", "envs": ["db.env"], "files": list(FILES), "literals": ["L=1"]}
    Path("kustomization.yaml").write_text(json.dumps({"secretGenerator": [given]}))


def test_a_generators_envs_and_files_are_decrypted():
    generator()
    variables = {"A": PASSWORD, "B": "a=b c", "C": "", "D_unencrypted": "x", "L": "1"}
    assert built()[0]["data"] == {key: b64(text) for key, text in (variables | FILES).items()}


@pytest.mark.parametrize("name", ["db.yaml", "db.env", "a.yaml", "a.pem"])
@pytest.mark.parametrize(
    ("old", "new"),
    [(",data:", ",data:AAAA"), ("ENC[AES", "NC[AES"), (",type:str]", ""), ("sops", "x")],
)
def test_damaged_ciphertext_does_not_get_through_kustomize(name, old, new):
    if name == "db.yaml":
        encrypt_db()
        Path("kustomization.yaml").write_text("resources: [db.yaml]")
    else:
        encrypt(name, f"A={PASSWORD}" if name == "db.env" else FILES[name])
        field = "envs" if name == "db.env" else "files"
        Path("kustomization.yaml").write_text(f"secretGenerator: [{{name: a, {field}: [{name}]}}]")
    text = Path(name).read_text()
    Path(name).write_text(text.replace(old, new, -1 if old == "sops" else 1))
    assert re.search("could not decrypt|still encrypted", refusal(kustomization="."))


def generated(**generator):
    Path("kustomization.yaml").write_text(
        json.dumps({"secretGenerator": [{"name": "a", **generator}]})
    )
    return built()[0]["data"]


def test_a_generator_gives_what_it_would_for_the_plain_files():
    encrypt("account.enc", '{"type": "account"}')
    encrypt("db.env", f"A={PASSWORD}\r\n")
    files = ["key.json=account.enc"]
    assert generated(files=files, envs=["db.env"], literals=["sops_role=admin"]) == {
        "key.json": b64('{"type": "account"}'),
        "A": b64(PASSWORD),
        "sops_role": b64("admin"),
    }


def test_ciphertext_is_refused_in_a_secrets_file_and_in_the_middle_of_a_text():
    file = encrypt_db()
    token = re.search(r"ENC\[.*?\]", file)[0]
    for obj in (DB | {"data": {"c.yaml": b64(file)}}, config_map(data={"url": f"app:{token}:db"})):
        Path("built.json").write_text(json.dumps(obj))
        assert "still encrypted" in refusal("built.json")


@pytest.mark.parametrize(
    ("kustomization", "cause"),
    [
        ("{resources: [db.yaml], patches: [{path: more.yaml}]}", "encrypted values in one file"),
        ("resources: [ending.yaml]", "a file that ends in ---"),
    ],
)
def test_what_kustomize_makes_impossible_to_decrypt_is_named(kustomization, cause):
    encrypt_db()
    only_values = ("--encrypted-regex", "^stringData$")
    encrypt("more.yaml", yaml.dump(DB | {"stringData": {"more": PASSWORD}}), *only_values)
    encrypt("ending.yaml", f"{yaml.dump(DB)}---\n", *only_values)
    Path("kustomization.yaml").write_text(kustomization)
    assert cause in refusal(kustomization=".")


def test_kustomizes_flags_are_passed_on(cluster):
    chart = shutil.copytree(DOCS / "examples/helm/shop", "charts/shop")
    Path("app").mkdir()
    charts = {"helmCharts": [{"name": "shop"}], "helmGlobals": {"chartHome": "../charts"}}
    Path("app/kustomization.yaml").write_text(json.dumps(charts))
    assert "need --enable-helm" in cluster.safeapply("mask", "-k", "app", code=1).stderr
    flags = ["--enable-helm", "--load-restrictor=LoadRestrictionsNone", "--enable-alpha-plugins"]
    helm = cluster.folder / "helm3"
    # This kubectl asks for the version with a flag that Helm 4 has dropped.
    helm.write_text(
        f'#!/bin/sh\n[ "$1" = version ] && echo v3.0.0 || exec {companion_programs()}/helm "$@"'
    )
    helm.chmod(0o755)
    assert "kind: Job" in cluster.safeapply("mask", "-k=app", *flags, "--helm-command", helm).stdout
    assert "only works with -k" in cluster.safeapply("-f", chart, *flags, code=1).stderr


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


@needs_kubernetes(31, "the warning that commonLabels is deprecated")
def test_a_kustomization_is_built_and_its_deprecations_are_passed_on():
    Path("-base").mkdir()
    Path("-base/kustomization.yaml").write_text(
        f"commonLabels: {{a: b}}\nsecretGenerator: [{{name: db, literals: [p={PASSWORD}]}}]"
    )
    warnings = []
    (made,) = read_manifests([], kustomization="-base", warn=warnings.append)
    assert made.body["data"] == {"p": b64(PASSWORD)}
    assert made.where(("kind",)) == "-base/kustomization.yaml (kubectl kustomize -base)"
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


def test_a_kustomization_with_sops_is_applied_and_its_values_stay_hidden(cluster):
    generator()
    encrypt("cm.yaml", yaml.dump(config_map(data={"a": canary()})), "--encrypted-regex", "^data$")
    with open("kustomization.yaml", "r+") as file:
        both = json.load(file) | {"resources": ["cm.yaml"]}
    Path("kustomization.yaml").write_text(json.dumps(both))
    env = {"PATH": f"{companion_programs()}:{cluster.env['PATH']}", "SOPS_AGE_KEY": IDENTITY}
    cluster.safeapply("mask", "-k", ".", env=env)
    cluster.safeapply("diff", "-k", ".", env=env, code=1)
    created = cluster.safeapply("-k", ".", "-o", "name", env=env).stdout.split()
    assert cluster.secret_data(created[1].partition("/")[2])["A"] == PASSWORD
    del env["SOPS_AGE_KEY"]
    plan = cluster.safeapply("diff", "-k", ".", "--read-only", "-o", "summary", env=env)
    assert plan.stdout.endswith("0 unchanged, 2 unknown.\n")
    assert "none of your keys" in cluster.safeapply("-k", ".", env=env, code=1).stderr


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
