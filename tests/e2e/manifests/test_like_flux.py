"""What sops and Flux do with the encrypted files of a kustomization, `-k` does too."""

import base64
import json
import re
from pathlib import Path

import pytest
import yaml

from harness.age_keys import IDENTITY
from harness.builders import config_map, deployment, manifest, secret
from harness.canaries import b64
from harness.encrypting import DB, PASSWORD, built, encrypt, encrypt_db, refusal
from kubectl_safeapply.manifests.sources import read_manifests
from support.cluster.programs import companion_programs

pytestmark = pytest.mark.usefixtures("programs_and_key")

LEFT_ALONE = {"kustomize.toolkit.fluxcd.io/decrypt": "Disabled"}


def kustomization(**fields):
    Path("kustomization.yaml").write_text(json.dumps(fields))


def content_of(key, path):
    kustomization(secretGenerator=[{"name": "a", "files": [f"{key}={path}"]}])
    return base64.b64decode(built()[0]["data"][key]).decode()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("name", "text"),
    [("a.pem", PASSWORD), ("a.yaml", f"key: {PASSWORD}\n"), ("a.env", f"KEY={PASSWORD}\n")],
    ids=["binary", "yaml", "dotenv"],
)
def test_a_file_that_windows_has_saved_gives_the_same_value(name, text, encoding):
    saved = encrypt(name, text).replace("\n", "\r\n").encode(encoding)
    Path(name).write_bytes(saved)
    assert content_of(name, name) == text
    carrier = secret(data={name: base64.b64encode(saved).decode()})
    Path("db.json").write_text(json.dumps(carrier))
    assert "still encrypted" in refusal("db.json")


@pytest.mark.parametrize(
    ("key", "field", "expected"),
    [
        (".dockerconfigjson", "A", '{{\n\t"A": "{}"\n}}\n'),
        ("app.env", "A", "A={}\n"),
        ("token", "data", "{}"),
        ("config", "A", "A: {}\n"),
    ],
)
def test_a_file_gets_the_format_of_its_key(key, field, expected):
    encrypt("a.yaml", f"{field}: {PASSWORD}")
    assert content_of(key, "a.yaml") == expected.format(PASSWORD)


def test_a_file_that_cannot_have_the_format_of_its_key_is_refused():
    encrypt("a.yaml", f"a: {{b: {PASSWORD}}}")
    kustomization(secretGenerator=[{"name": "a", "files": ["app.env=a.yaml"]}])
    assert "app.env: sops could not decrypt it: its content can't be written as dotenv" in refusal(
        kustomization="."
    )


@pytest.mark.parametrize(
    ("encoding", "form"), [("utf-8", "ini"), ("utf-8-sig", "yaml"), ("utf-16", "yaml")]
)
def test_a_generated_config_map_gets_ciphertext_only_on_request(encoding, form):
    clear = f"[a]\nkey = {PASSWORD}" if form == "ini" else f"key: {PASSWORD}"
    text = encrypt("a.yaml", clear, f"--input-type={form}", f"--output-type={form}")
    Path("a.yaml").write_text(text, encoding)
    generator = {"name": "a", "files": ["a.yaml"]}
    kustomization(configMapGenerator=[generator])
    assert "a.yaml: the file is encrypted by sops, and would be" in refusal(kustomization=".")
    kustomization(configMapGenerator=[generator | {"options": {"annotations": LEFT_ALONE}}])
    Path("own.yaml").write_text(json.dumps(config_map(data={"a.yaml": text})))
    assert len(built()) == 1
    kustomization(resources=["own.yaml"])
    assert built()[0]["data"] == {"a.yaml": text}


def test_an_object_with_fluxs_mark_is_left_encrypted():
    gadget = manifest("a.io/v1", "Widget", "w", annotations=LEFT_ALONE, spec={"a": PASSWORD})
    text = encrypt("w.yaml", yaml.dump(gadget), "--encrypted-regex", "^spec$")
    generator = {"name": "a", "files": ["w.yaml"], "options": {"annotations": LEFT_ALONE}}
    kustomization(resources=["w.yaml"], secretGenerator=[generator])
    by_kind = {each["kind"]: each for each in built()}
    assert by_kind["Widget"] == yaml.safe_load(text)
    assert "".join(by_kind["Secret"]["data"]["w.yaml"].split()) == b64(text)


@pytest.mark.parametrize(
    "fields",
    [
        {"resources": ["base"], "namePrefix": "eu-"},
        {"resources": ["clear.yaml"], "patches": [{"path": "base/db.yaml"}]},
        {"resources": ["w.yaml"]},
        {"secretGenerator": [{"name": "a", "envs": ["db.env"], "literals": ["B=1"]}]},
    ],
    ids=["base", "patch", "custom resource", "env file"],
)
def test_a_clear_key_that_was_typed_into_an_encrypted_file_is_named(fields, monkeypatch):
    Path("base").mkdir()
    Path("base/kustomization.yaml").write_text("resources: [db.yaml]")
    Path("clear.yaml").write_text(yaml.dump(secret()))
    gadget = yaml.dump(manifest("a.io/v1", "Widget", "w", spec={"a": PASSWORD}))
    texts = {
        "base/db.yaml": encrypt_db(),
        "w.yaml": encrypt("w.yaml", gadget, "--unencrypted-regex", "^(apiVersion|kind|metadata)$"),
    }
    for name, text in texts.items():
        typed = re.sub("(?m)^(stringData|spec):", rf"\g<0>\n    typed: {PASSWORD}", text)
        Path(name).write_text(typed)
    Path("db.env").write_text(encrypt("db.env", f"A={PASSWORD}\n") + f"typed={PASSWORD}\n")
    kustomization(**fields)
    monkeypatch.delenv("SOPS_AGE_KEY")
    assert "typed is not encrypted, so sops refuses" in refusal(
        kustomization=".", may_lack_key=True
    )


def test_string_data_that_a_merging_generator_would_drop_is_refused():
    encrypt_db()
    merging = {"name": "db", "behavior": "merge", "literals": ["password=new"]}
    Path("other.yaml").write_text(json.dumps(DB | {"metadata": {"name": "db-replica"}}))
    kustomization(resources=["db.yaml", "other.yaml"], secretGenerator=[merging])
    assert "stringData is dropped by kustomize" in refusal(kustomization=".")


@pytest.mark.parametrize("is_dropped", [True, False])
def test_a_merged_secret_is_told_from_others_with_like_names(is_dropped):
    Path("base").mkdir()
    Path("base/db.yaml").write_text(json.dumps(secret(stringData={"password": PASSWORD})))
    merging = {
        "name": "db",
        "behavior": "merge",
        "literals": ["a=b" if is_dropped else "password=b"],
    }
    base = {"resources": ["db.yaml"], "namePrefix": "prod-", "secretGenerator": [merging]}
    Path("base/kustomization.yaml").write_text(json.dumps(base))
    Path("db2.yaml").write_text(json.dumps(secret("db2", stringData={"password": PASSWORD})))
    other = {"name": "db-backup", "literals": ["c=d"]}
    kustomization(resources=["base", "db2.yaml"], secretGenerator=[other])
    if is_dropped:
        assert "stringData is dropped by kustomize" in refusal(kustomization=".")
    else:
        assert len(read_manifests([], kustomization=".", warn=print)) == 3


LABEL = {"patch": json.dumps(secret(labels={"team": "shop"}))}


@pytest.mark.parametrize(
    ("data", "patch", "is_removed"),
    [
        ("stringData:\n  user: a\n  password:\n", LABEL, False),
        ("stringData:\n", LABEL, False),
        ("stringData:\n  password: |\n", LABEL, False),
        (
            "stringData: {password: a}",
            {"patch": f"{yaml.dump(secret())}stringData:\n  password:"},
            False,
        ),
        (
            "stringData: {password: a}",
            {"patch": json.dumps(secret(stringData={"password": None}))},
            True,
        ),
    ],
    ids=["key", "section", "block", "blank in a patch", "null in a patch"],
)
def test_a_blank_that_a_patch_hides_removes_no_value(cluster, data, patch, is_removed):
    cluster.safeapply(secret("eu-db", stringData={"password": PASSWORD}))
    Path("db.yaml").write_text(yaml.dump(secret()) + data)
    kustomization(resources=["db.yaml"], patches=[patch], namePrefix="eu-")
    cluster.safeapply("-k", ".", code=0 if is_removed else 1)
    assert cluster.secret_data("eu-db") == ({} if is_removed else {"password": PASSWORD})


@pytest.mark.parametrize("others", [[], [{"name": "settings"}]], ids=["alone", "with others"])
def test_a_pipe_from_kustomize_is_told_to_use_the_flag(cluster, others):
    encrypt_db()
    kustomization(resources=["db.yaml"], namePrefix="eu-", configMapGenerator=others)
    piped = cluster.kubectl("kustomize", ".").stdout
    env = {"PATH": f"{companion_programs()}:{cluster.env['PATH']}", "SOPS_AGE_KEY": IDENTITY}
    stderr = cluster.safeapply("-f-", stdin=piped, env=env, code=1).stderr
    assert "; give a kustomization to -k" in stderr


@pytest.mark.parametrize("blank", ["stringData:\n  password:\n", "stringData:\n"])
def test_a_blank_that_kustomize_prints_as_null_removes_no_value(cluster, blank):
    cluster.safeapply(secret(stringData={"password": PASSWORD}))
    Path("db.yaml").write_text(yaml.dump(secret()) + blank)
    kustomization(resources=["db.yaml"])
    piped = cluster.kubectl("kustomize", ".").stdout
    assert "null" in piped
    assert "would remove the key password" in cluster.safeapply("-f-", stdin=piped, code=1).stderr
    assert cluster.secret_data() == {"password": PASSWORD}


def test_builtin_plugins_and_patched_workloads_are_checked_too(cluster):
    def plugin(kind, **fields):
        return json.dumps(manifest("builtin", kind, "db", **fields))

    db = secret(stringData={"password": PASSWORD})
    cluster.safeapply(db, deployment(env={"DB_PASSWORD": PASSWORD}))
    Path("db.yaml").write_text(json.dumps(db))
    Path("blank.yaml").write_text(f"{yaml.dump(secret())}stringData:\n  password:\n")
    Path("plugin.yaml").write_text(plugin("PatchTransformer", path="blank.yaml"))
    Path("web.yaml").write_text(json.dumps(deployment(env={"DB_PASSWORD": None})))
    scaling = {"patch": json.dumps(manifest("apps/v1", "Deployment", "web", spec={"replicas": 2}))}
    merging = plugin("SecretGenerator", behavior="merge", literals=["a=b"])
    for fields, cause in [
        ({"resources": ["db.yaml"], "generators": [merging]}, "stringData is dropped"),
        ({"resources": ["db.yaml"], "transformers": ["plugin.yaml"]}, "would remove the key"),
        ({"resources": ["web.yaml"], "patches": [scaling]}, "leaves a live credential"),
    ]:
        kustomization(**fields)
        assert cause in cluster.safeapply("-k", ".", code=1).stderr


def test_base64_that_was_pasted_into_an_encrypted_env_file_is_not_named_as_a_key():
    Path("db.env").write_text(encrypt("db.env", f"A={PASSWORD}\n") + f"{PASSWORD}==\n")
    kustomization(secretGenerator=[{"name": "a", "envs": ["db.env"]}])
    assert "(a key that is not shown) is not encrypted" in refusal(kustomization=".")
