"""keygen and rekey."""

import base64
import json
import os
import resource
import subprocess

import pytest

from harness.builders import RECORD, config_map, secret
from harness.canaries import canary
from harness.cluster import PLUGIN

OLD, NEW = "A" * 43 + "=", "B" * 42 + "A="


def keygen(*args, **options):
    return subprocess.run([PLUGIN, "keygen", *args], capture_output=True, text=True, **options)


def test_with_no_file_a_new_key_is_printed():
    first, second = (base64.b64decode(keygen().stdout) for _ in range(2))
    assert len(first) == 32 and first != second


def test_a_new_key_goes_first_and_all_else_stays_even_behind_a_link(tmp_path):
    real, link = tmp_path / "real.key", tmp_path / "link.key"
    text = f"# the shop's keys\r\n{OLD}  # since May\r\n{NEW}".encode()
    real.write_bytes(b"\xef\xbb\xbf" + text)
    link.symlink_to(real)
    result = keygen("--key-file", link)
    key, rest = real.read_bytes().split(b"\r\n", 1)
    assert len(base64.b64decode(key)) == 32 and rest == text
    assert key.decode() not in result.stdout + result.stderr
    assert "keeps 2 older keys" in result.stderr
    assert link.is_symlink() and real.stat().st_mode & 0o777 == 0o600


def test_runs_at_once_lose_no_key(tmp_path):
    path = tmp_path / "keys"
    command = [PLUGIN, "keygen", "--key-file", path]
    runs = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for _ in range(6)]
    assert [run.wait() for run in runs] == [0] * 6
    assert len(set(path.read_text().split())) == 6
    assert os.listdir(tmp_path) == ["keys"] and path.stat().st_mode & 0o777 == 0o600


def test_a_write_that_is_cut_short_loses_no_key(tmp_path):
    path = tmp_path / "keys"
    path.write_text(f"{OLD}\n")
    cut = keygen(
        "--key-file", path, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (50, 50))
    )
    assert cut.returncode == 1 and "cannot write the key file" in cut.stderr
    assert path.read_text() == f"{OLD}\n" and os.listdir(tmp_path) == ["keys"]

    (tmp_path / ".keys.keygen").write_text("what a killed run left")
    assert keygen("--key-file", path).returncode == 0
    assert path.read_text().split()[1:] == [OLD] and os.listdir(tmp_path) == ["keys"]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("notes", "notes is left as it is: line 2 is not a key"),
        ("absent/keys", "No such file or directory"),
        (".", "not a regular file"),
        ("", "needs the name of a file"),
    ],
)
def test_what_is_no_key_file_is_refused_and_left_alone(tmp_path, name, message):
    text = f"{OLD}\n{canary()}\n"
    (tmp_path / "notes").write_text(text)
    result = keygen(f"--key-file={name}", cwd=tmp_path)
    assert (result.returncode, result.stdout) == (1, "")
    assert message in result.stderr and "CANARY" not in result.stderr
    assert (tmp_path / "notes").read_text() == text and os.listdir(tmp_path) == ["notes"]


def test_after_a_rotation_the_new_key_alone_opens_and_nothing_else_has_changed(cluster):
    keys, db = cluster.folder / "keys", secret(stringData={"a": canary()})
    cluster.safeapply("keygen", "--key-file", keys)
    cluster.safeapply(db, "--secrets=encrypt", "--key-file", keys, "--field-manager=pipeline")
    cluster.safeapply(secret("stripped", stringData={"a": canary()}))
    copied = cluster.record_text(db)
    cluster.create(config_map(annotations={RECORD: copied}))
    before = cluster.get(db)

    cluster.safeapply("keygen", "--key-file", keys)
    rekey = ["rekey", "secrets,cm", "--key-file", keys]
    assert "secret/db rekeyed (dry run)" in cluster.safeapply(*rekey, "--dry-run").stdout
    assert cluster.get(db) == before
    assert cluster.safeapply(*rekey).stdout.splitlines() == [
        "secret/db rekeyed",
        f"Read 3 objects in namespace {cluster.namespace}: rekeyed 1 record.",
    ]
    after = cluster.get(db)
    assert after["data"] == before["data"] and cluster.record_text(config_map()) == copied
    assert [entry["manager"] for entry in after["metadata"]["managedFields"]] == ["pipeline"]

    assert cluster.safeapply(*rekey).stdout.startswith("secret/db unchanged\n")
    assert cluster.get(db) == after
    new = {"SAFEAPPLY_KEY": keys.read_text().split()[0]}
    view = cluster.safeapply(
        "view-last-applied", "secret/db", "--reveal", "-ojson", env=new, reveals=True
    )
    assert json.loads(view.stdout)["stringData"] == db["stringData"]


def test_rekey_leaves_an_envelope_that_it_cannot_open(cluster):
    db = secret(stringData={"a": canary()})
    cluster.safeapply(db, "--secrets=encrypt", env={"SAFEAPPLY_KEY": OLD})
    before = cluster.get(db)
    assert "needs a key" in cluster.safeapply("rekey", "secrets", code=1).stderr
    result = cluster.safeapply("rekey", "secrets", env={"SAFEAPPLY_KEY": NEW}, code=1)
    assert "not among the keys given" in result.stderr and "keep the old keys" in result.stderr
    assert cluster.get(db) == before
