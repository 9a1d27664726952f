import json

import pytest

from harness.builders import config_map, deployment, secret
from harness.canaries import assert_no_canary, b64, canary
from harness.comparing import container, managers, version
from harness.watching import states_since

OURS = ("kubectl-safeapply", "Apply")
STARTS = {
    "absent": [],
    "create": [["create"]],
    "apply": [["apply"]],
    "server-side": [["apply", "--server-side"]],
    "apply-then-server-side": [["apply"], ["apply", "--server-side"]],
    "server-side-then-apply": [["apply", "--server-side"], ["apply"]],
}
MODES = {"default": [], "server-side": ["--server-side"], "client": ["--server-side=false"]}


def large(**data):
    return config_map(data={"filler": "x" * 300_000, **data})


@pytest.mark.parametrize("mode", MODES)
def test_from_any_start_their_key_stays_and_our_dropped_key_goes(cluster, mode):
    """One Secret for each start and each spelling, named after them."""
    values = {key: canary() for key in ("kept", "early", "late", "theirs")}

    def ours(starts, *keys):
        return [
            secret(f"{start}.{field.lower()}", **{field: data})
            for start in starts
            for field, encode in (("data", b64), ("stringData", str))
            for data in [{key: encode(values[key]) for key in keys}]
        ]

    for start, commands in STARTS.items():
        for command in commands:
            cluster.kubectl(*command, *ours([start], "kept", "early", "late"))
    # An object with no record is adopted whole; only what we then declare is ours.
    cluster.safeapply(*ours(["absent", "create"], "kept", "early", "late"), *MODES[mode])
    for obj in ours(STARTS):
        before = version(cluster.patch(obj, {"data": {"theirs": b64(values["theirs"])}}))

    names = [obj["metadata"]["name"] for obj in ours(STARTS)]
    for keys in (("kept", "late"), ("kept",), ()):
        cluster.safeapply(*ours(STARTS, *keys), *MODES[mode])
        expected = {key: values[key] for key in (*keys, "theirs")}
        assert {name: cluster.secret_data(name) for name in names} == dict.fromkeys(names, expected)
    states = states_since(cluster, secret(), before)
    assert len(states) >= 3 * len(names)
    for state in states:
        assert_no_canary(json.dumps(state["metadata"]), "a watch")
    cluster.safeapply(*ours(STARTS), *MODES[mode])
    assert states_since(cluster, secret(), version(states[-1])) == []


def test_an_object_that_outgrows_its_record_falls_back_and_comes_back_when_asked(cluster):
    flag = "--sensitive=ConfigMap:/data/token"
    token = canary()
    cluster.safeapply(config_map(data={"token": token, "first": "1"}), flag)
    cluster.patch(config_map(), {"data": {"theirs": "1", "token": canary()}})

    def state():
        live = cluster.get(config_map())
        return sorted(live["data"]), OURS in managers(live), cluster.record(live) is not None

    grown = large(token=token, second="2")
    assert cluster.safeapply(grown, flag).stdout == "configmap/settings configured\n"
    assert state() == (["filler", "second", "theirs", "token"], True, False)
    assert cluster.get(grown)["data"]["token"] == token
    writes = len(cluster.writes())
    assert cluster.safeapply(grown, flag).stdout == "configmap/settings unchanged\n"
    assert len(cluster.writes()) == writes
    assert "would not fit" in cluster.safeapply(grown, flag, "--server-side=false").stderr

    cluster.safeapply(config_map(data={"token": token, "second": "2"}), flag)
    assert state() == (["second", "theirs", "token"], True, False)
    cluster.safeapply(config_map(data={"token": token}), flag, "--server-side=false")
    assert state() == (["theirs", "token"], False, True)


def test_a_large_secret_needs_no_fallback(cluster):
    db = secret(stringData={"bundle": canary() * 20_000})
    cluster.safeapply(db)
    assert cluster.record(db)["stringData"] == {"bundle": "<redacted>"}


def test_a_real_conflict_is_reported_until_it_is_forced(cluster):
    db, theirs = secret(stringData={"password": canary()}), canary()
    cluster.safeapply(db)
    cluster.patch(db, {"data": {"password": b64(theirs)}}, manager="rotator")
    for flags in (["--dry-run=server"], [], ["--dry-run=client"]):
        refusal = cluster.safeapply(db, "--server-side", *flags, code=1).stderr
        assert all(part in refusal for part in ("data.password", '"rotator"', "--force-conflicts"))
    assert cluster.secret_data() == {"password": theirs}
    assert cluster.record(db) is not None
    result = cluster.safeapply(db, "--server-side", "--force-conflicts")
    assert result.stdout == "secret/db serverside-applied\n"
    assert cluster.secret_data() == db["stringData"]

    cluster.patch(db, {"data": {"password": b64(theirs)}}, manager="rotator")
    refusal = cluster.safeapply(db, "--server-side", code=1).stderr
    assert all(part in refusal for part in ("data.password", '"rotator"', "--force-conflicts"))


@pytest.mark.parametrize("start", ["apply", "server-side", "apply-then-server-side"])
def test_kubectls_own_applies_are_no_conflict(cluster, start):
    probe = {"livenessProbe": {"httpGet": {"port": 80}}}
    for command in STARTS[start]:
        cluster.kubectl(*command, deployment(env={"DB_PASSWORD": canary()}, container=probe))
    app = deployment(env={"DB_PASSWORD": canary()}, container={"image": "app:2"})
    cluster.safeapply(app, "--server-side")
    live = cluster.get(app)
    assert "livenessProbe" not in container(live)
    assert (container(live)["image"], container(live)["env"]) == ("app:2", container(app)["env"])
    assert cluster.record(app) is None
    assert cluster.safeapply(app).stdout == "deployment.apps/web unchanged\n"


def test_an_object_with_a_record_but_no_managed_fields_loses_its_dropped_key(cluster):
    cluster.kubectl("apply", secret(stringData={"user": "app", "old": canary()}))
    cluster.patch(secret(), {"metadata": {"managedFields": [{}]}, "data": {"theirs": b64("1")}})
    assert "managedFields" not in cluster.get(secret())["metadata"]
    assert (
        "-  old: "
        in cluster.safeapply(
            "diff", secret(stringData={"user": "app"}), "--server-side", code=1
        ).stdout
    )
    cluster.safeapply(secret(stringData={"user": "app"}), "--server-side")
    assert cluster.secret_data() == {"user": "app", "theirs": "1"}


def test_a_named_manager_can_apply_a_part_of_an_object(cluster):
    first, second = canary(), canary()
    cluster.safeapply(secret(stringData={"first": first}), "--server-side")
    cluster.safeapply(secret(stringData={"second": second}), "--server-side", "--field-manager=b")
    assert cluster.secret_data() == {"first": first, "second": second}
    refusal = cluster.safeapply(secret(), "--server-side", "--field-manager=kubectl", code=1)
    assert "copies the values into the last-applied annotation" in refusal.stderr


def test_characters_that_yaml_treats_specially_arrive_unchanged(cluster):
    settings = config_map(data={"odd": "a\x85b\x7f\ufeff\u2028😀\t"})
    cluster.safeapply(settings, secret(stringData={"password": canary()}), "--server-side")
    assert cluster.get(settings)["data"] == settings["data"]


def test_a_subresource_can_be_applied(cluster):
    app = deployment(env={"DB_PASSWORD": canary()})
    cluster.safeapply(app)
    cluster.safeapply(app | {"status": {"replicas": 4}}, "--server-side", "--subresource=status")
    assert cluster.get(app)["status"] == {"replicas": 4}
    assert cluster.record(app) is not None
