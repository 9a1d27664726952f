"""Input that comes through the real `kubectl kustomize`, with and without sops."""

import json
import re
import shutil
from pathlib import Path

import pytest
import yaml

from harness.age_keys import IDENTITY
from harness.builders import config_map, manifest, secret
from harness.canaries import b64, canary
from harness.cluster import needs_kubernetes
from harness.encrypting import DB, PASSWORD, built, encrypt, encrypt_db, refusal
from harness.places import DOCS
from kubectl_safeapply.manifests.sources import read_manifests
from support.cluster.programs import companion_programs

pytestmark = pytest.mark.usefixtures("programs_and_key")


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


@pytest.mark.parametrize(
    ("kustomization", "cause"),
    [
        ("{resources: [db.yaml], patches: [{path: more.yaml}]}", "an encrypted patch over"),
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
