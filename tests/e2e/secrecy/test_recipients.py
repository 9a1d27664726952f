"""Sealing to age public keys, and restoring from a backup."""

import json
import re

import pytest
import yaml

import kubectl_safeapply
from harness.age_keys import IDENTITY, RECIPIENT, key_pair
from harness.builders import RECORD, config_map, secret
from harness.canaries import b64, canary
from kubectl_safeapply.secrecy.record.format import SEALED
from support.cluster.programs import companion_programs

(ANN, TO_ANN), (BOB, TO_BOB), (EVE, TO_EVE) = key_pair(), key_pair(), key_pair()
TEAM = ["--recipient", TO_ANN, "--recipient", TO_BOB]
SHARED_KEY = "A" * 43 + "="


def holding(*keys):
    return {"SAFEAPPLY_KEY": "\n".join(keys)}


def envelope(cluster):
    return cluster.record(secret())["metadata"]["annotations"].get(SEALED)


def revealed(cluster, key, code=0):
    args = ["view-last-applied", "secret/db", "--reveal"]
    result = cluster.safeapply(*args, env=holding(key), reveals=True, code=code)
    return result.stderr if code else yaml.safe_load(result.stdout)["stringData"]


def test_writers_need_no_secret_and_each_recipient_can_open(cluster):
    values = {"password": canary()}
    cluster.safeapply(*TEAM, secret(stringData=values))
    writes = len(cluster.writes())
    rules = cluster.folder / "rules.yaml"
    rules.write_text(f"recipients: [{TO_BOB}, {TO_ANN}]")
    for flags, env in [
        (TEAM, {}),
        (["--rules", rules], {}),
        ([], {"SAFEAPPLY_RECIPIENTS": f"{TO_BOB},{TO_ANN}"}),
        (TEAM, holding(ANN)),
        ([], {}),
    ]:
        again = cluster.safeapply(*flags, secret(stringData=values), env=env)
        assert (again.stdout, again.stderr) == ("secret/db unchanged\n", "")
    assert len(cluster.writes()) == writes

    assert cluster.safeapply(*TEAM, secret(stringData=values, labels={"a": "b"})).stderr == ""
    assert revealed(cluster, ANN) == revealed(cluster, BOB) == values
    assert "is not among the keys given" in revealed(cluster, EVE, code=1)
    cluster.safeapply("drift", "secret/db", "--strict", env=holding(BOB))
    cluster.patch(
        secret(), {"data": {"password": b64(canary())}}, manager="kubectl-client-side-apply"
    )
    assert "changed" in cluster.safeapply("drift", "secret/db", env=holding(BOB), code=1).stdout


def test_a_new_value_or_other_recipients_seal_anew(cluster):
    cluster.safeapply(*TEAM, secret(stringData={"a": canary()}))
    values = {"a": canary()}
    cluster.safeapply(*TEAM, secret(stringData=values))
    assert revealed(cluster, BOB) == values
    cluster.safeapply("--recipient", TO_EVE, secret(stringData=values))
    assert revealed(cluster, EVE) == values
    revealed(cluster, BOB, code=1)


@pytest.mark.parametrize("keys", [[], [ANN], [SHARED_KEY]], ids=["none", "identity", "shared"])
def test_with_no_recipients_a_change_is_refused_and_the_envelope_stays(cluster, keys):
    db = secret(stringData={"a": canary()})
    cluster.safeapply(*TEAM, db)
    before, changed = cluster.get(db), secret(stringData={"a": canary()})
    assert "--recipient" in cluster.safeapply(changed, env=holding(*keys), code=1).stderr
    assert cluster.get(db) == before
    cluster.safeapply("--secrets=strip", changed, env={"SAFEAPPLY_RECIPIENTS": TO_ANN})
    assert envelope(cluster) is None


def test_only_the_flag_drops_a_teams_envelope(cluster):
    db = secret(stringData={"a": canary()})
    cluster.safeapply(*TEAM, db)
    before, env = envelope(cluster), {"SAFEAPPLY_RECIPIENTS": f"{TO_ANN} {TO_BOB}"}
    cluster.safeapply(db, env=env | {"SAFEAPPLY_SECRETS": "strip"})
    for args in (["--server-side", db], [secret(stringData={"a": "x" * 140_000})]):
        assert "--secrets strip" in cluster.safeapply(*args, env=env, code=1).stderr
    assert envelope(cluster) == before


def test_an_identity_among_the_arguments_is_not_printed(cluster):
    assert ANN[-20:] not in cluster.safeapply("scrub", "--recipient", TO_ANN, ANN, code=1).stderr


def test_scrub_set_last_applied_and_python_seal_to_recipients(cluster, monkeypatch):
    first, second, third = ({"a": canary()} for _ in range(3))
    cluster.kubectl("apply", secret(stringData=first))
    cluster.safeapply("scrub", "secrets", *TEAM)
    assert revealed(cluster, BOB) == first
    cluster.safeapply("set-last-applied", *TEAM, secret(stringData=second))
    assert (revealed(cluster, BOB), cluster.secret_data()) == (second, first)
    monkeypatch.setenv("KUBECONFIG", str(cluster.kubeconfig))
    monkeypatch.setenv("HOME", str(cluster.home))
    kubectl_safeapply.apply([secret(stringData=third)], recipients=[TO_ANN, TO_BOB])
    assert revealed(cluster, ANN) == third


def test_rekey_moves_between_versions_and_recipients(cluster):
    values = {"a": canary()}
    cluster.safeapply("--secrets=encrypt", secret(stringData=values), env=holding(SHARED_KEY))
    for keys, flags, opener, version in [
        ([SHARED_KEY], TEAM, BOB, "v2."),
        ([ANN], ["--recipient", TO_EVE], EVE, "v2."),
        ([EVE, SHARED_KEY], [], SHARED_KEY, "v1."),
    ]:
        assert (
            "db rekeyed" in cluster.safeapply("rekey", "secrets", *flags, env=holding(*keys)).stdout
        )
        assert envelope(cluster).startswith(version)
        assert revealed(cluster, opener) == values
        again = cluster.safeapply("rekey", "secrets", *flags, env=holding(opener))
        assert "db unchanged" in again.stdout
    assert "--key-file" in cluster.safeapply("rekey", "secrets", *TEAM, code=1).stderr
    assert "--recipient" in cluster.safeapply("rekey", "secrets", env=holding(ANN), code=1).stderr


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (TO_ANN[:-1], "recipient 1 is not an age public key"),
        (f"{TO_ANN},{SHARED_KEY}", "recipient 2 is not an age public key"),
        (ANN, "is a private key"),
        ("age1" + "q" * 52 + "5cu47z", "is not an age public key"),
        (ANN.lower(), "is a private key"),
        (" ", "names no recipient"),
    ],
    ids=["cut short", "a shared key", "an identity", "all zeros", "in lower case", "empty"],
)
def test_a_bad_recipient_fails_before_any_write_and_is_not_printed(cluster, given, message):
    rules = cluster.folder / "rules.yaml"
    rules.write_text(json.dumps({"recipients": [given]}))
    for flags, env in [
        (["--recipient", given], {}),
        ([], {"SAFEAPPLY_RECIPIENTS": given}),
        (["--rules", rules], {}),
    ]:
        error = cluster.safeapply(*flags, config_map(), env=env, code=1).stderr
        assert message in error
        assert not any(part[-20:] in error for part in given.strip().split(",") if part)
    assert cluster.writes() == []


def test_the_key_file_can_be_a_programs_output(cluster):
    cluster.safeapply(*TEAM, secret(stringData={"a": canary()}))
    script = 'kubectl safeapply drift secret/db --strict --key-file <(printenv "$0")'
    env = {"VAULTED": f"# created: today\n# public key: {TO_ANN}\n{ANN}"}
    assert "1 in sync" in cluster.run(["bash", "-c", script, "VAULTED"], env=env).stdout
    assert "holds no key" in cluster.run(["bash", "-c", script, "UNSET"], code=2).stderr


def backup_of(cluster, *objects, kind=None):
    items = [cluster.get(obj) for obj in objects]
    bare = [{key: item[key] for key in ("apiVersion", "kind", "metadata")} for item in items]
    return cluster.file("backup.yaml", *(each | (kind or {}) for each in bare))


@pytest.mark.parametrize(
    "kind", [None, {"apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadata"}]
)
def test_a_deleted_secret_comes_back_from_its_metadata(cluster, kind):
    db = secret(stringData={"a": canary()})
    cluster.safeapply(*TEAM, db)
    cluster.create(config_map())
    view = ["view-last-applied", "-f", backup_of(cluster, db, config_map(), kind=kind), "--local"]
    cluster.request("DELETE", cluster.path(db))
    offline = {"KUBECONFIG": "absent"}
    assert "a: <redacted>" in cluster.safeapply(*view, env=offline).stdout
    assert cluster.safeapply(*view, "--reveal", env=offline, code=1).stdout == ""
    manifest = cluster.safeapply(*view, "--reveal", env=offline | holding(ANN), reveals=True).stdout
    cluster.safeapply("-f", "-", stdin=manifest)
    assert cluster.secret_data() == db["stringData"]


def test_a_backup_is_revealed_whole_or_by_name_or_not_at_all(cluster):
    sealed, stripped = secret(stringData={"a": canary()}), secret("other", stringData={"a": "b"})
    cluster.safeapply(*TEAM, sealed)
    cluster.safeapply(stripped)
    view = ["view-last-applied", "-f", backup_of(cluster, sealed, stripped), "--local", "--reveal"]
    whole = cluster.safeapply(*view, env=holding(ANN), code=1)
    assert whole.stdout == "" and "secret/other: its values were not kept" in whole.stderr
    named = cluster.safeapply(*view, "secret/db", env=holding(ANN), reveals=True).stdout
    assert yaml.safe_load(named)["stringData"] == sealed["stringData"]
    assert "no such object" in cluster.safeapply(*view, "secret/typo", code=1).stderr
    moved = secret(
        "moved", namespace=cluster.namespace, annotations={RECORD: cluster.record_text(sealed)}
    )
    cluster.safeapply("view-last-applied", moved, "--local", "--reveal", env=holding(ANN), code=1)


def test_identities_that_we_cannot_use_are_skipped_and_their_recipients_are_named(cluster):
    made = cluster.run([companion_programs() / "age-keygen", "-pq"]).stdout
    unusable, db = f"{made}AGE-PLUGIN-YUBIKEY-1ABC\n", secret(stringData={"a": canary()})
    cluster.safeapply(db, "--recipient", RECIPIENT)
    reveal = ["view-last-applied", "secret/db", "--reveal"]
    opened = cluster.safeapply(*reveal, env={"SAFEAPPLY_KEY": unusable + IDENTITY}, reveals=True)
    assert db["stringData"]["a"] in opened.stdout
    alone = cluster.safeapply(*reveal, env={"SAFEAPPLY_KEY": unusable}, code=1)
    assert "only post-quantum or plugin identities" in alone.stderr
    (recipient,) = re.findall(r"age1pq1\w+", made)
    assert "is a post-quantum key" in cluster.safeapply(db, "--recipient", recipient, code=1).stderr
