import sys

import pytest

from harness.builders import config_map, crd, deployment, manifest, namespace, secret, widget
from harness.canaries import b64, canary
from harness.processes import on_terminal

SPEC = {
    "type": "object",
    "required": ["size"],
    "properties": {
        "size": {"type": "integer", "minimum": 1, "maximum": 9},
        "mode": {"type": "string", "enum": ["fast", "safe"], "default": "safe"},
    },
}


def changed_lines(result):
    lines = result.stdout.splitlines()
    return [line for line in lines if line[0] in "+-" and line[:3] not in ("+++", "---")]


@pytest.mark.parametrize("mode", [[], ["--server-side"]])
def test_each_key_shows_as_added_removed_or_changed(cluster, mode):
    same = canary()
    cluster.kubectl("apply", secret(stringData={"same": same, "new": canary(), "gone": canary()}))
    db = secret(stringData={"same": same, "new": canary() * 3, "added": canary()})
    result = cluster.safeapply("diff", db, *mode, code=1)
    name = f"v1.Secret.{cluster.namespace}.db"
    assert result.stdout.splitlines()[:3] == [
        f"diff -u -N LIVE/{name} MERGED/{name}",
        f"--- LIVE/{name}",
        f"+++ MERGED/{name}",
    ]
    assert changed_lines(result) == [
        "-  gone: <redacted>",
        "-  new: <redacted> (before)",
        "+  added: <redacted>",
        "+  new: <redacted> (after)",
    ]
    assert "   same: <redacted>\n" in result.stdout
    assert "last-applied" not in result.stdout
    assert cluster.writes() == []
    cluster.safeapply(db, *mode)
    assert cluster.safeapply("diff", db, *mode).stdout == ""


def test_names_labels_and_references_stay_readable(cluster):
    def app(name):
        reference = {
            "name": "DB_PASSWORD",
            "valueFrom": {"secretKeyRef": {"name": name, "key": "k"}},
        }
        env = [reference, {"name": "API_TOKEN", "value": token}]
        return deployment(container={"env": env}, labels={"uses": name})

    token = canary()
    cluster.safeapply(app("old-db"))
    lines = [
        " ".join(line.split())
        for line in changed_lines(cluster.safeapply("diff", app("new-db"), code=1))
    ]
    assert lines == ["- uses: old-db", "+ uses: new-db", "- name: old-db", "+ name: new-db"]


def test_a_change_of_the_record_alone_is_noted_but_is_no_difference(cluster):
    db = secret(stringData={"password": canary()})
    cluster.kubectl("apply", db)
    result = cluster.safeapply("diff", db)
    assert (result.stdout, "only the record" in result.stderr) == ("", True)


def test_an_object_that_falls_back_is_predicted(cluster):
    cluster.safeapply(config_map(data={"old": "1"}), secret(stringData={"password": canary()}))
    cluster.patch(config_map(), {"data": {"theirs": "1"}})
    grown = config_map(data={"filler": "x" * 300_000})
    lines = changed_lines(cluster.safeapply("diff", grown, code=1))
    assert [line[:12] for line in lines] == ['-  old: "1"', "+  filler: x"]
    cluster.safeapply(grown)
    assert cluster.safeapply("diff", grown).stdout == ""


@pytest.mark.parametrize(("mode", "suffix"), [("client", "dry run"), ("server", "server dry run")])
def test_a_dry_run_gives_the_verbs_of_the_apply(cluster, mode, suffix):
    same = secret("same", stringData={"password": canary()})
    cluster.safeapply(same, secret("other", stringData={"password": canary()}))
    home = f"{cluster.namespace}-new"
    objects = [
        same,
        secret("other", stringData={"password": canary()}),
        secret("new", namespace=home, stringData={"password": canary()}),
        namespace(home),
    ]
    writes = len(cluster.writes())
    predicted = cluster.safeapply(*objects, f"--dry-run={mode}").stdout
    assert len(cluster.writes()) == writes
    actual = cluster.safeapply(*objects).stdout
    assert actual.split()[1::2] == ["unchanged", "configured", "created", "created"]
    assert predicted == actual.replace("\n", f" ({suffix})\n")


def test_one_bad_object_does_not_hide_the_others(cluster):
    bad = deployment(env={"DB_PASSWORD": canary()}, spec={"replicas": -1})
    result = cluster.safeapply("diff", bad, config_map(data={"mode": "fast"}), code=2)
    assert "spec.replicas is invalid: must be greater than or equal to 0" in result.stderr
    assert "+  mode: fast" in result.stdout


def test_a_first_install_plans_whole(cluster):
    home = f"{cluster.namespace}-new"
    objects = [
        widget(cluster.group, namespace=home, spec={"size": 2}),
        secret(namespace=home, stringData={"password": canary()}),
        crd(cluster.group, SPEC),
        namespace(home),
    ]
    result = cluster.safeapply("diff", *objects, code=1)
    assert result.stdout.count("\n@@ -0,0 ") == 4
    assert {"+  mode: safe", "+  password: <redacted>"} <= set(changed_lines(result))
    assert "2 of the objects" in result.stderr and "CEL rules, admission" in result.stderr
    assert cluster.writes() == []


def test_a_resource_is_checked_against_the_crd_in_the_input(cluster):
    faults = {
        "spec.size is a string, but must be a whole number": {"size": "2"},
        "spec.size is required": {},
        "spec.size is above its maximum, 9": {"size": 10},
        "spec.mode must be one of": {"size": 1, "mode": "slow"},
        "spec.sise is an unknown field; did you mean size?": {"size": 1, "sise": 1},
    }
    bad = [widget(cluster.group, f"w{n}", spec=spec) for n, spec in enumerate(faults.values())]
    planted = secret(stringData={"password": canary()})
    result = cluster.safeapply("diff", *bad, crd(cluster.group, SPEC), planted, code=2)
    for line, cause in zip(result.stderr.splitlines(), faults, strict=True):
        assert cause in line


def test_a_crds_upgrade_is_planned_with_the_fields_and_versions_that_it_adds(cluster):
    planted = secret(stringData={"password": canary()})
    cluster.safeapply(crd(cluster.group, SPEC), widget(cluster.group, spec={"size": 1}), planted)
    colour = {"colour": {"type": "string"}}
    upgrade = crd(cluster.group, SPEC | {"properties": SPEC["properties"] | colour})
    versions = upgrade["spec"]["versions"]
    versions.append(versions[0] | {"name": "v2", "storage": False})
    grown = widget(cluster.group, spec={"size": 1, "colour": "red"})
    assert "unknown field" in cluster.safeapply("diff", grown, code=2).stderr
    for version in ("v1", "v2"):
        grown["apiVersion"] = f"{cluster.group}/{version}"
        result = cluster.safeapply("diff", upgrade, grown, code=1)
        result.stdout = result.stdout[result.stdout.rindex("diff -u") :]
        assert changed_lines(result) == ["+  colour: red"]


def test_a_kind_with_no_crd_is_an_error_unless_it_may_be_deferred(cluster):
    objects = [widget(cluster.group), secret(stringData={"password": canary()})]
    assert 'no matches for kind "Widget"' in cluster.safeapply("diff", *objects, code=2).stderr
    planned = cluster.safeapply("diff", *objects, "--allow-missing-crds", code=1).stdout
    assert f"widget.{cluster.group}/w deferred" in planned
    predicted = cluster.safeapply(*objects, "--allow-missing-crds", "--dry-run=server").stdout
    assert predicted.startswith(f"widget.{cluster.group}/w deferred (server dry run)\n")


def test_an_external_program_gets_masked_files(cluster):
    cluster.kubectl("apply", secret(data={"password": b64(canary())}))
    script = cluster.folder / "show.py"
    script.write_text(
        "import pathlib, sys\n"
        "for folder in sys.argv[2:]:\n"
        "    for path in pathlib.Path(folder).iterdir(): print(path.read_text())\n"
        "sys.exit(int(sys.argv[1]))\n"
    )
    db = secret(data={"password": b64(canary())})
    for theirs, ours in ((1, 1), (0, 0), (3, 2)):
        env = {"KUBECTL_EXTERNAL_DIFF": f"{sys.executable} {script} {theirs}"}
        shown = cluster.safeapply("diff", db, env=env, code=ours).stdout
        assert "password: <redacted> (before)" in shown and "password: <redacted> (after)" in shown
    assert list(cluster.temporary.iterdir()) == []
    missing = cluster.safeapply("diff", db, env={"KUBECTL_EXTERNAL_DIFF": "no-such"}, code=2)
    assert "cannot run KUBECTL_EXTERNAL_DIFF" in missing.stderr


def test_a_terminal_gets_colour_unless_no_color_is_set(cluster):
    path = cluster.file("db.yaml", secret(stringData={"password": canary()}))
    assert "\x1b[32m+kind: Secret\x1b[0m" in on_terminal(cluster, "diff", "-f", path)
    assert "\x1b[3" not in on_terminal(cluster, "diff", "-f", path, env={"NO_COLOR": "1"})


def test_managed_fields_show_only_when_asked_for(cluster):
    objects = [
        manifest("v1", "ServiceAccount", "a", labels={"a": "b"}),
        secret(data={"k": b64(canary())}),
    ]
    assert "managedFields" not in cluster.safeapply("diff", *objects, code=1).stdout
    assert (
        "managedFields"
        in cluster.safeapply("diff", *objects, "--show-managed-fields", code=1).stdout
    )
