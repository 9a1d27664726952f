"""Through the shim, a kuberc's aliases and defaults work as they do with the real kubectl."""

import json

import pytest

from harness.builders import config_map, secret
from harness.canaries import assert_no_canary, canary
from harness.cluster import needs_kubernetes

pytestmark = needs_kubernetes(34, "kuberc")


def flags(**defaults):
    return [{"name": name.replace("_", "-"), "default": text} for name, text in defaults.items()]


def kuberc(cluster, version="v1beta1", **fields):
    preference = {"apiVersion": f"kubectl.config.k8s.io/{version}", "kind": "Preference", **fields}
    return cluster.file("home/.kube/kuberc", {"apiVersion": "of/later", "defaults": 1}, preference)


def test_the_result_is_that_of_kubectl(cluster, shim):
    cluster.file("a.yaml", config_map("a"))
    cluster.file("b.yaml", config_map("b"))
    dry = flags(dry_run="client")
    kuberc(
        cluster,
        defaults=[
            {"command": "apply", "options": flags(server_side="true", dry_run="client")},
            {"command": "apply", "options": flags(filename="b.yaml", dry_run="server")},
        ],
        aliases=[
            {"name": "try", "command": "apply", "options": dry, "appendArgs": ["-f", "b.yaml"]},
            {"name": "names", "command": "apply", "options": dry, "prependArgs": ["-oname"]},
            {"name": "up", "command": "apply", "options": dry, "prependArgs": ["-f"]},
            {"name": "version", "command": "apply"},
            {"name": "cms", "command": "get", "appendArgs": ["configmaps"]},
        ],
    )
    for words, env in [
        ("apply", {}),
        ("apply -f a.yaml --server-side=false", {}),
        ("try -f a.yaml", {}),
        ("names -f a.yaml", {}),
        ("--v=0 up a.yaml", {}),
        ("version --client", {}),
        ("cms -oname", {}),
        ("apply -f a.yaml --dry-run=client", {"KUBECTL_KUBERC": "false"}),
        ("apply -f a.yaml --dry-run=client", {"KUBERC": "off"}),
    ]:
        ours, theirs = (run(*words.split(), env=env) for run in (shim, cluster.kubectl))
        assert ours.stdout == theirs.stdout, words
    assert cluster.get(config_map("a")) is cluster.get(config_map("b")) is None


def test_an_alias_for_apply_runs_the_plugin(cluster, shim):
    aliases = [{"name": "ap", "command": "apply", "flags": flags(output="name")}]
    path = kuberc(cluster, "v1alpha1", aliases=aliases).rename(cluster.folder / "my kuberc")
    db = secret(stringData={"password": canary()})
    assert shim("ap", "-f-", "--kuberc", path, stdin=db).stdout == "secret/db\n"
    assert_no_canary(json.dumps(cluster.get(db)["metadata"]), "metadata")


@pytest.mark.parametrize(
    ("preset", "leaking", "harmless"),
    [
        ({"command": "create"}, "create -f-", "create secret generic a"),
        ({"command": "create configmap"}, "create cm a", "create -f-"),
        ({"command": "create", "name": "make"}, "make -f-", "make -f- --save-config=false"),
    ],
)
def test_a_default_of_save_config_is_refused(cluster, shim, preset, leaking, harmless):
    entries = [preset | {"options": flags(save_config="true")}]
    kuberc(cluster, **{"aliases" if "name" in preset else "defaults": entries})
    db = secret(stringData={"password": canary()})
    assert "from your kuberc, would copy" in shim(*leaking.split(), stdin=db, code=1).stderr
    other = {"KUBERC": str(cluster.file("empty", {}))}
    assert "would copy" in shim(*leaking.split(), stdin=db, env=other, code=1).stderr
    assert shim(*harmless.split(), stdin=db).stdout.endswith(" created\n")


def test_defaults_for_other_commands_do_not_reach_the_plugins_own_calls(cluster):
    kuberc(cluster, defaults=[{"command": "patch", "options": flags(patch="{}")}])
    assert cluster.safeapply(config_map(), "-o=jsonpath={.kind}").stdout == "ConfigMap"


def test_defaults_in_a_file_with_a_mistyped_version_are_not_ignored(cluster, shim):
    kuberc(cluster, "v1", defaults=[{"command": "apply", "options": flags(dry_run="server")}])
    assert "it needs kind: Preference" in shim("apply", "-f-", stdin=config_map(), code=1).stderr
