"""`--secrets encrypt` in apply."""

import json

import pytest

from harness.builders import RECORD, config_map, namespace, secret
from harness.canaries import canary
from harness.places import DATA

SEALED = "kubectl-safeapply/sealed"
FIRST, SECOND = "A" * 43 + "=", "B" * 42 + "A="
KEY, OTHER_KEY = {"SAFEAPPLY_KEY": FIRST}, {"SAFEAPPLY_KEY": SECOND}
FIXTURES = DATA / "formats" / "v1"


def envelope(cluster, name="db"):
    return cluster.record(secret(name))["metadata"]["annotations"].get(SEALED)


def revealed(cluster, *args, env=KEY):
    command = ["view-last-applied", "secret/db", "--reveal", "-ojson", *args]
    return json.loads(cluster.safeapply(*command, env=env, reveals=True).stdout)


def test_the_envelope_is_inside_the_record_and_is_kept_while_values_are_unchanged(cluster):
    db, short = secret(stringData={"a": canary() * 9}), secret("pin", stringData={"a": "1"})
    settings = config_map(data={"a": "b"})
    encrypt = KEY | {"SAFEAPPLY_SECRETS": "encrypt"}
    cluster.safeapply(db, short, settings, env=encrypt)
    assert list(cluster.get(db)["metadata"]["annotations"]) == [RECORD]
    assert cluster.record(db)["stringData"] == {"a": "<redacted>"}
    assert len(envelope(cluster)) == len(envelope(cluster, "pin"))
    assert SEALED not in cluster.record_text(settings)
    assert revealed(cluster)["stringData"] == db["stringData"]

    for env in (encrypt, KEY, {}):
        again = cluster.safeapply(db, env=env)
        assert (again.stdout, again.stderr) == ("secret/db unchanged\n", "")
    assert len(cluster.writes()) == 3


def test_an_object_stays_sealed_until_strip(cluster):
    cluster.safeapply(secret(stringData={"a": "old"}))
    cluster.safeapply(secret(stringData={"a": "old"}), "--secrets", "encrypt", env=KEY)
    assert envelope(cluster)
    newer = secret(stringData={"a": canary()})
    cluster.safeapply(newer, env={"SAFEAPPLY_KEY": f"{SECOND},{FIRST}"})
    assert revealed(cluster, env=OTHER_KEY)["stringData"] == newer["stringData"]
    cluster.safeapply(newer, "--secrets", "strip", env={"SAFEAPPLY_SECRETS": "encrypt"})
    assert envelope(cluster) is None


def test_without_the_key_a_change_is_refused_unless_the_envelope_is_given_up(cluster):
    cluster.safeapply(secret(stringData={"a": canary(), "b": "x"}), "--secrets=encrypt", env=KEY)
    values = {"a": canary()}
    before = cluster.get(secret())
    for flags in ([], ["--server-side"]):
        refusal = cluster.safeapply(secret(stringData=values), *flags, code=1).stderr
        assert "drop the sealed values with --secrets strip" in refusal
    assert cluster.get(secret()) == before
    cluster.safeapply(secret(stringData=values), "--secrets=strip")
    assert (cluster.secret_data(), envelope(cluster)) == (values, None)


def test_an_envelope_that_would_not_fit_is_left_out_with_a_warning(cluster):
    values = {"a": canary() * 10_000}
    result = cluster.safeapply(secret(stringData=values), "--secrets=encrypt", env=KEY)
    assert "would not fit" in result.stderr
    assert (cluster.secret_data(), envelope(cluster)) == (values, None)


@pytest.mark.parametrize(
    ("env", "message"),
    [
        ({}, "encrypting needs a key"),
        ({"SAFEAPPLY_KEY": "CANARYtooShort"}, "SAFEAPPLY_KEY: line 1 is not a key"),
        ({"SAFEAPPLY_KEY_FILE": "CANARYabsent"}, "cannot read the key file"),
    ],
)
def test_no_key_or_a_malformed_one_fails_before_any_write(cluster, env, message):
    objects = [config_map(), secret(stringData={"a": canary()})]
    assert message in cluster.safeapply(*objects, "--secrets=encrypt", env=env, code=1).stderr
    assert cluster.writes() == []


def test_the_flag_beats_the_file_variable_which_beats_the_key_variable(cluster):
    right, wrong = cluster.folder / "right", cluster.folder / "wrong"
    right.write_text(FIRST)
    wrong.write_text(SECOND)
    right.chmod(0o644)
    db = secret(stringData={"a": canary()})
    env = OTHER_KEY | {"SAFEAPPLY_KEY_FILE": str(right)}
    result = cluster.safeapply(db, "--secrets=encrypt", env=env)
    assert f"others can read the key file {right}" in result.stderr
    env = OTHER_KEY | {"SAFEAPPLY_KEY_FILE": str(wrong)}
    assert revealed(cluster, "--key-file", right, env=env)["stringData"] == db["stringData"]


def test_a_wrong_key_or_a_tampered_or_moved_envelope_gives_one_error_and_no_value(cluster):
    db = secret(stringData={"a": canary()})
    cluster.safeapply(db, "--secrets=encrypt", env=KEY)
    text, sealed = cluster.record_text(db), envelope(cluster)

    def failure(name, env=KEY):
        result = cluster.safeapply("view-last-applied", "secret", name, "--reveal", env=env, code=1)
        assert result.stdout == "" and result.stderr.count("\n") == 1
        return result.stderr

    assert "not among the keys given" in failure("db", OTHER_KEY)
    assert "--key-file or SAFEAPPLY_KEY must give" in failure("db", {})
    cluster.create(secret("moved", annotations={RECORD: text}))
    assert "moved from another object" in failure("moved")
    flipped = sealed[:40] + ("A" if sealed[40] != "A" else "B") + sealed[41:]
    for tampered in (text.replace(sealed, flipped), text.replace('"a":', '"b":')):
        cluster.patch(db, {"metadata": {"annotations": {RECORD: tampered}}})
        assert "tampered with" in failure("db")

    assert "sealed anew" in cluster.safeapply(db, env=KEY).stderr
    assert revealed(cluster)["stringData"] == db["stringData"]


def test_the_stored_record_opens_with_the_stored_key_file(cluster):
    manifest = json.loads((FIXTURES / "manifest.json").read_text())
    meta = manifest["metadata"]
    cluster.request("POST", "/api/v1/namespaces", namespace(meta["namespace"]))
    record = {RECORD: (FIXTURES / "sealed-record.json").read_text()}
    stored = cluster.create(secret(meta["name"], namespace=meta["namespace"], annotations=record))
    try:
        opened = revealed(cluster, "-n", meta["namespace"], "--key-file", FIXTURES / "keys.txt")
    finally:
        cluster.request("DELETE", cluster.path(stored))
    assert opened == manifest | {"metadata": {"annotations": {}} | meta}
