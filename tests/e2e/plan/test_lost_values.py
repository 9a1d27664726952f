"""Inputs that would overwrite or remove a Secret's value without having asked for that."""

import json

import pytest

from harness.builders import claim, secret
from harness.canaries import b64, canary
from harness.cluster import BOTH_MODES
from harness.faulty_relay import through_relay
from support.cluster.programs import companion_programs

CREATE_ONLY = "kubectl-safeapply/create-only"
HEAD = "apiVersion: v1\nkind: Secret\nmetadata:\n  name: db\n"
RULES = "rules:\n- match: {kind: Secret}\n  create-only: [/data/password]\n"
ALL_MODES = pytest.mark.parametrize("mode", ["--server-side=false", "--server-side", "fallback"])


def in_mode(cluster, mode, first):
    """Makes the first apply, and returns the flags of the later ones."""
    cluster.safeapply(first, "--server-side" if mode == "fallback" else mode)
    return [] if mode == "fallback" else [mode]


@BOTH_MODES
def test_a_field_stays_create_only_until_that_is_lifted(cluster, mode):
    def db(own="/data/seed"):
        values = {"password": canary(), "seed": canary()}
        return secret(stringData=values, annotations={CREATE_ONLY: own})

    (cluster.folder / "rules.yaml").write_text(RULES)
    first = db()
    cluster.safeapply(first, mode, "--rules=rules.yaml")
    writes = len(cluster.writes())
    for forgetful in (db(), db(None), secret(stringData=db()["stringData"])):
        assert cluster.safeapply("diff", forgetful, mode).stdout == ""
        assert f"keeps its annotation {CREATE_ONLY}" in cluster.safeapply(forgetful, mode).stderr
    assert (cluster.secret_data(), len(cluster.writes())) == (first["stringData"], writes)

    cluster.kubectl("annotate", "secret/db", f"{CREATE_ONLY}-", "--field-manager=admin")
    cluster.safeapply(second := db(), mode)
    assert cluster.secret_data() == second["stringData"] | {"seed": first["stringData"]["seed"]}
    assert cluster.safeapply(third := db(""), mode).stderr == ""
    assert cluster.secret_data() == third["stringData"]


@BOTH_MODES
@pytest.mark.parametrize(
    ("body", "named"),
    [
        (
            "stringData:",
            "STDIN:5: secret/db: stringData has no value, which would remove the keys",
        ),
        ("data:\n", "data has no value, which would remove the keys password, user"),
        ("stringData:\n  user: app\n  password: \n", "stringData.password has no value, which"),
        ("stringData:\n  user: app\n  password: |\n", "would remove the key password"),
        ("", "would lose its live value, as the manifest has no data"),
        ("type: Opaque\n", "if you mean that, write `data: {}` or pass --rotate=secret/db"),
        ("stringData: null\n", "would remove the keys password, user"),
        ("stringData:\n  user: app\n  password: ~\n", "would remove the key password"),
        ("stringData: {user: app, password: }\n", "would remove the key password"),
        ("stringData:\n  <<: {password: }\n  user: app\n", "would remove the key password"),
    ],
)
def test_a_value_that_is_merely_absent_removes_nothing(cluster, mode, body, named):
    values = {"user": "app", "password": canary()}
    cluster.safeapply(secret(stringData=values), mode)
    for command, code in (("apply", 1), ("diff", 2)):
        assert named in cluster.safeapply(command, "-f-", mode, stdin=HEAD + body, code=code).stderr
    assert cluster.secret_data() == values


@BOTH_MODES
@pytest.mark.parametrize(
    ("body", "left"),
    [
        ("stringData: {}\n", {}),
        ("data: {}\n", {}),
        ("stringData:\n  user: app\n", {"user": "app"}),
    ],
)
def test_an_explicit_removal_still_removes(cluster, mode, body, left):
    cluster.safeapply(secret(stringData={"user": "app", "password": canary()}), mode)
    cluster.safeapply("-f-", mode, stdin=HEAD + body)
    assert cluster.secret_data() == left


def test_kustomize_does_not_turn_an_absent_value_into_an_explicit_null(cluster):
    cluster.safeapply(secret(stringData={"password": canary()}))
    (cluster.folder / "kustomization.yaml").write_text("resources: [db.yaml]\n")
    (cluster.folder / "db.yaml").write_text(f"{HEAD}stringData:\n  password:\n")
    assert "would remove the key password" in cluster.safeapply("-k", ".", code=1).stderr


def test_dropping_a_key_that_never_had_a_value_leaves_another_writers(cluster):
    cluster.safeapply("-f-", stdin=f"{HEAD}stringData:\n  token:\n")
    cluster.patch(secret(), {"data": {"token": b64(theirs := canary())}})
    cluster.safeapply(secret())
    assert cluster.secret_data() == {"token": theirs}


@pytest.mark.parametrize("before", ["--server-side=false", "--server-side"])
@pytest.mark.parametrize(
    "after",
    [[], ["--server-side=false"], ["--server-side"], ["--server-side", "--force-conflicts"]],
)
def test_an_empty_value_leaves_what_another_writer_has_filled_in(cluster, before, after):
    def db(**fields):
        return secret(data={"signing": "", "password": b64(canary())}, **fields)

    cluster.safeapply(first := db(), before)
    cluster.patch(secret(), {"data": {"signing": b64(theirs := canary())}})
    assert cluster.safeapply("diff", first, *after).stdout == ""
    retyped = [db(type="example.com/db"), db(type="example.com/db")]
    for wanted in (first, db(), db(), *retyped):
        cluster.safeapply(wanted, *after, "--force")
        assert cluster.secret_data()["signing"] == theirs
        assert cluster.get(wanted)["data"]["password"] == wanted["data"]["password"]


@ALL_MODES
def test_an_empty_value_leaves_what_another_applier_has_set_through_string_data(cluster, mode):
    flags, theirs = in_mode(cluster, mode, secret(data={"signing": ""})), {"signing": canary()}
    cluster.kubectl("apply", "--server-side", "--field-manager=app", secret(stringData=theirs))
    for release in "12":
        cluster.safeapply(secret(data={"signing": ""}, labels={"release": release}), *flags)
        assert cluster.secret_data() == theirs


@ALL_MODES
def test_our_own_value_is_emptied_only_on_purpose(cluster, mode):
    flags = in_mode(cluster, mode, secret(stringData={"password": canary()}))
    for empty in ("", "\n"):
        stderr = cluster.safeapply(secret(stringData={"password": empty}), *flags, code=1).stderr
        assert "stringData.password leaves a live" in stderr
    cluster.safeapply(secret(stringData={"password": ""}), *flags, "--rotate=secret/db")
    assert cluster.secret_data() == {"password": ""}


@ALL_MODES
def test_a_key_that_is_filled_just_before_our_write_is_left_too(cluster, mode):
    flags, theirs = in_mode(cluster, mode, secret(data={"signing": ""})), [canary()]
    expected = {"signing": theirs[0]}

    def fill_first(request, forward):
        if theirs and request.method == "PATCH":
            cluster.patch(secret(), {"data": {"signing": b64(theirs.pop())}})
        return forward()

    with through_relay(cluster, fill_first):
        cluster.safeapply(secret(data={"signing": ""}, labels={"a": "b"}), *flags)
    assert cluster.secret_data() == expected


CHART = """\
{{- $live := lookup "v1" "Secret" .Release.Namespace "db" }}
apiVersion: v1
kind: Secret
metadata: {name: db}
data:
  user: {{ b64enc "app" }}
  password: {{ dig "data" "password" (print "CANARY" (randAlphaNum 12) | b64enc) $live }}
"""


@BOTH_MODES
@pytest.mark.parametrize("way_on", ["lookup", "create-only", "rotate"])
def test_adopting_a_secret_of_helms_changes_no_value_unasked(cluster, mode, way_on):
    def helm(*args):
        return cluster.run([companion_programs() / "helm", *args, "shop", "./chart"]).stdout

    cluster.file("chart/Chart.yaml", {"apiVersion": "v2", "name": "shop", "version": "1.0.0"})
    cluster.file("chart/templates/db.yaml").write_text(CHART)
    helm("install")
    installed, rendered = cluster.secret_data(), helm("template")
    rendered += f"---\n{json.dumps(secret('copy'))}\n"
    args = ["-f-", mode, *["--force-conflicts"] * ("=" not in mode)]
    for command, code in (("apply", 1), ("diff", 2)):
        refusal = cluster.safeapply(command, *args, stdin=rendered, code=code).stderr
        assert "Helm installed it, and this would change or remove the key password;" in refusal
    assert cluster.writes() == []

    if way_on == "lookup":
        rendered = helm("template", "--dry-run=server")
    elif way_on == "create-only":
        (cluster.folder / "rules.yaml").write_text(RULES)
        args.append("--rules=rules.yaml")
    else:
        args.append("--rotate=secrets/db")
    cluster.safeapply(*args, stdin=rendered)
    assert (cluster.secret_data() == installed) == (way_on != "rotate")
    if way_on != "create-only":
        assert (
            "pass --rotate=secret/db"
            in cluster.safeapply("-f-", mode, stdin=helm("template"), code=1).stderr
        )


@ALL_MODES
@pytest.mark.parametrize("unset", [{"storageClassName": None}, {"volumeName": ""}])
def test_what_the_cluster_fills_into_a_claim_stays(cluster, mode, unset):
    flags, filled = in_mode(cluster, mode, claim(spec=unset)), dict.fromkeys(unset, "standard")
    if "storageClassName" in unset and cluster.plane.minor_version() < 26:
        pytest.skip("a class is filled in afterwards from Kubernetes 1.26 on")
    cluster.patch(claim(), {"spec": filled})
    for wanted in (claim(spec=unset), claim(spec=unset, labels={"a": "b"}), claim()):
        cluster.safeapply(wanted, *flags)
        assert cluster.get(wanted)["spec"].items() >= filled.items()
        assert cluster.safeapply("diff", "--read-only", wanted, *flags).stdout == ""
