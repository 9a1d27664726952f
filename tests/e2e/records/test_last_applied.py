import json

import pytest
import yaml

from harness.builders import MARKER, RECORD, config_map, deployment, secret
from harness.canaries import b64, canary

KEY = {"SAFEAPPLY_KEY": "A" * 43 + "="}
SEALED = "kubectl-safeapply/sealed"
VIEW, SET = "view-last-applied", "set-last-applied"


def test_a_record_with_nothing_sensitive_is_shown_as_kubectl_shows_it(cluster):
    cluster.kubectl("apply", deployment(env={"MODE": "on", "PORT": "80"}))
    expected = cluster.kubectl("apply", VIEW, "deploy/web").stdout
    assert cluster.safeapply("apply", VIEW, "deploy/web").stdout == expected


def test_a_record_that_kubectl_wrote_is_masked_and_cannot_be_replayed(cluster):
    db = secret(stringData={"a": canary()})
    cluster.kubectl("apply", db, config_map(data={"a": canary(), "b": "plain"}))
    masked = cluster.safeapply(VIEW, "secret", "db").stdout
    assert yaml.safe_load(masked)["stringData"] == {"a": "<redacted>"}
    assert yaml.safe_load(masked)["metadata"]["creationTimestamp"] == MARKER
    cluster.kubectl("apply", "-f", "-", stdin=masked, code=1)
    cluster.safeapply("-f", "-", stdin=masked, code=1)
    assert cluster.secret_data() == db["stringData"]

    named = cluster.safeapply(VIEW, "cm/settings", "--sensitive=cm:/data/a", "-o", "json")
    assert json.loads(named.stdout)["data"] == {"a": "<redacted>", "b": "plain"}
    shown = cluster.safeapply(VIEW, "secret/db", "--reveal", reveals=True)
    assert yaml.safe_load(shown.stdout) == cluster.record(db)


def test_objects_are_chosen_by_label_file_kustomization_or_all(cluster):
    objects = [secret("a", labels={"app": "x"}, stringData={"k": canary()}), secret("b")]
    cluster.safeapply(*objects, "--secrets=encrypt", env=KEY)
    cluster.create(secret("unrecorded"))
    cluster.file("tree/base/secrets.yaml", *objects)
    (cluster.folder / "tree/base/Kustomization").write_text("resources: [secrets.yaml]")
    for args, names in [
        (["secrets", "-l", "app=x"], ["a"]),
        (["secrets", "--all"], ["a", "b"]),
        (["-Rf", "tree", "-l", "!app"], ["b"]),
        (["-k", "tree/base"], ["a", "b"]),
    ]:
        shown = cluster.safeapply(VIEW, *args).stdout
        assert [each["metadata"]["name"] for each in yaml.safe_load_all(shown)] == names
        assert SEALED not in shown


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ([], "give either TYPE/NAME"),
        (["secret/db", "--all"], "only one of a name, -l and --all"),
        (["secret/absent"], "secret/absent: NotFound"),
        ([secret("absent")], "secret/absent: NotFound"),
        (["secret/db"], "secret/db: no last-applied-configuration annotation found"),
    ],
)
def test_with_no_record_to_show_it_says_why(cluster, args, message):
    cluster.create(secret(stringData={"a": canary()}))
    result = cluster.safeapply(VIEW, *args, code=1)
    assert message in result.stderr and result.stdout == ""


def test_what_is_revealed_pipes_back_to_undo_drift(cluster):
    values = {"a": f" {canary()}\n\n", "b": "no", "c": "0o14", "d": "\u2028é\t\x1b"}
    objects = [secret(stringData=values), secret("other", data={"a": b64(canary())})]
    cluster.safeapply(*objects, "--secrets=encrypt", env=KEY)
    record = cluster.record_text(secret())
    for output in ("yaml", "json"):
        cluster.patch(secret(), {"data": {"a": b64("edited"), "b": None}})
        view = [VIEW, "secrets", "--all", "--reveal", "-o", output]
        shown = cluster.safeapply(*view, env=KEY, reveals=True).stdout
        result = cluster.safeapply("-f", "-", stdin=shown, env=KEY)
        assert result.stdout == "secret/db configured\nsecret/other unchanged\n"
        assert (cluster.secret_data(), cluster.record_text(secret())) == (values, record)


def test_a_stripped_record_reveals_nothing_and_says_so(cluster):
    cluster.safeapply(secret(stringData={"a": canary()}), config_map())
    result = cluster.safeapply(VIEW, "cm/settings", "secret/db", "--reveal", code=1)
    assert "secret/db: its values were not kept" in result.stderr and result.stdout == ""


def test_a_copy_of_another_objects_record_is_not_revealed(cluster):
    cluster.create(config_map(annotations={RECORD: json.dumps(secret(stringData={"a": canary()}))}))
    assert "a copy of another object's" in cluster.safeapply(VIEW, "cm/settings").stderr
    assert cluster.safeapply(VIEW, "cm/settings", "--reveal", code=1).stdout == ""


def test_set_last_applied_writes_only_a_stripped_record(cluster):
    values = {"a": canary(), "b": canary()}
    db = secret(stringData={"a": canary(), "b": canary()})
    assert "apply it first" in cluster.safeapply(SET, db, code=1).stderr
    cluster.create(secret(stringData=values))
    assert "pass --create-annotation" in cluster.safeapply(SET, db, code=1).stderr
    for mode in ("client", "server"):
        planned = cluster.safeapply(SET, db, "--create-annotation", f"--dry-run={mode}", "-ojson")
        assert MARKER in json.loads(planned.stdout)["metadata"]["annotations"][RECORD]
    assert cluster.writes() == []

    assert cluster.safeapply(SET, db, "--create-annotation").stdout == "secret/db configured\n"
    assert cluster.safeapply("apply", SET, db).stdout == "secret/db unchanged\n"
    assert cluster.secret_data() == values
    managers = {entry["manager"] for entry in cluster.get(db)["metadata"]["managedFields"]}
    assert managers == {"another-writer", "kubectl-client-side-apply"}
    cluster.safeapply(secret(stringData={"a": values["a"]}))
    assert cluster.secret_data() == {"a": values["a"]}


def test_set_last_applied_seals_and_never_leaves_an_outdated_envelope(cluster):
    first, second = (secret(stringData={"a": canary()}) for _ in range(2))
    cluster.safeapply(first)
    cluster.safeapply(SET, second, "--secrets=encrypt", env=KEY)
    shown = cluster.safeapply(VIEW, "secret/db", "--reveal", env=KEY, reveals=True)
    assert yaml.safe_load(shown.stdout)["stringData"] == second["stringData"]
    assert "--secrets strip" in cluster.safeapply(SET, first, code=1).stderr
    cluster.safeapply(SET, first, "--secrets=strip")
    assert SEALED not in cluster.record_text(first)


def test_set_last_applied_keeps_redacting_what_the_record_redacts(cluster):
    cluster.safeapply(config_map(data={"a": canary()}), "--sensitive=cm:/data/a")
    cluster.safeapply(SET, config_map(data={"a": canary(), "b": "plain"}))
    assert cluster.record(config_map())["data"] == {"a": "<redacted>", "b": "plain"}


def test_set_last_applied_gives_no_record_to_a_secret_that_is_applied_server_side(cluster):
    ours, stock, moved = (secret(name, stringData={"a": canary()}) for name in "abc")
    cluster.safeapply("--server-side", ours)
    cluster.kubectl("apply", moved)
    cluster.kubectl("apply", "--server-side", stock, moved)
    result = cluster.safeapply(SET, ours, stock, moved, "--create-annotation", code=1)
    first, second, third = result.stderr.splitlines()
    assert "secret/a: it is applied server-side" in first
    assert "secret/b: it gets no record" in second
    assert third.startswith("Warning: secret/c: ") and "would refill" in third
    assert (cluster.record_text(ours), cluster.record_text(stock)) == (None, None)
