"""The shim refuses the calls in which kubectl would copy values into annotations, and no others."""

import json
import os

import yaml

from harness.builders import RECORD, config_map, deployment, namespace, secret
from harness.canaries import assert_no_canary, canary


def refused(shim, *args, **options):
    result = shim(*args, code=1, **options)
    assert_no_canary(result.stdout + result.stderr, "the refusal")
    return result.stderr


def test_save_config_is_refused_except_in_a_dry_run(cluster, shim):
    db = secret(stringData={"password": canary()})
    for flags in ("--save-config", "--save_config=T --dry-run=False", "--dry-run=0 --save-config"):
        assert "pipe that to" in refused(shim, "create", "-f-", *flags.split(), stdin=db)
    for flags in ("--save-config --dry-run=server", "--save-config --save-config=false"):
        assert shim("create", "-f-", *flags.split(), stdin=db).stdout.startswith(
            "secret/db created"
        )
    assert cluster.record_text(db) is None


def test_an_export_is_refused_however_it_is_written_or_given(cluster, shim):
    export = secret(annotations={RECORD: "{}"}, stringData={"password": canary()})
    cluster.file("app/backup/db.yaml", export)
    cluster.file("app/settings.yaml", config_map())
    texts = {
        "app/backup/kustomization.yaml": "resources: [db.yaml]",
        "spaced.json": json.dumps(export, separators=(",", " : ")).replace("/", "\\/"),
        "quoted.yaml": yaml.dump(export, default_style="'"),
    }
    for name, text in texts.items():
        (cluster.folder / name).write_text(text)
    (cluster.folder / "wide.yaml").write_text(json.dumps(export), encoding="utf-16")
    for words in (
        *(
            "replace -f - --help=false",
            "create -f /dev/stdin",
            "create -Rf app",
            "create -f app/*/db.y*",
        ),
        *("create -f app,spaced.json", "create -k app/backup", "--filename quoted.yaml create"),
        "--subresource status replace -fwide.yaml",
    ):
        assert "use `kubectl apply`" in refused(shim, *words.split(), stdin=export), words
    os.mkfifo(cluster.folder / "pipe")
    assert "pipe it to `-f -`" in refused(shim, "create", "-f", "pipe")
    assert "invalid" in refused(shim, "create", "-f-", stdin=f"{json.dumps(export)}\n{{")
    assert cluster.get(export) is None
    assert shim("create", "-f", "app").stdout == "configmap/settings created\n"


def test_pipes_reach_kubectl_whole(cluster, shim):
    large = cluster.file("a.json", config_map(data={"text": f"{RECORD}: " * 10_000}))
    script = '"$0" create -f <(cat "$1") -f -'
    db = json.dumps(secret(stringData={"password": canary()}))
    result = cluster.run(["bash", "-c", script, shim.path, large], stdin=db)
    assert result.stdout == "configmap/settings created\nsecret/db created\n"


def test_a_stuck_namespace_can_be_freed(cluster, shim):
    stuck = namespace(f"{cluster.namespace}-stuck")
    cluster.safeapply(stuck)
    cluster.request("DELETE", cluster.path(stuck))
    freed = cluster.get(stuck) | {"spec": {}}
    shim("replace", "--raw", f"{cluster.path(stuck)}/finalize", "-f", "-", stdin=freed)
    assert cluster.get(stuck) is None


def test_record_is_refused_if_the_command_line_has_a_credential(cluster, shim):
    cluster.safeapply("-f", cluster.file("db.yaml", secret()), deployment())
    patch = json.dumps({"stringData": {"a": canary()}})
    for words in (
        ["patch", "secret", "db", "-p", patch],
        ["patch", "-f", "db.yaml", f"--patch={patch}"],
        ["patch", "secret", "db", "-p", "data: {pin: MTIzNA==}"],
        ["run", "a", "--image=a", f"--env=PASSWORD={canary()}"],
        ["label", "secret/db", "a=b", "--token", cluster.plane.tokens["admin"]],
    ):
        assert "pass --record=false" in refused(shim, *words, "--record"), words
    shim("set", "image", "deployment/web", "app=app:2", "--record")
    shim("patch", "deployment/web", "-p", '{"spec": {"replicas": 2}}', "--record")
    shim("patch", "secret/db", "-p", '{"metadata": {"labels": {"a": "b"}}}', "--record")
    shim("patch", "secret/db", "-p", patch, "--record=False")
