"""The `kubectl` that `shim` writes, called as scripts and tools call theirs."""

import json
import os
import signal
import subprocess

import pytest
import yaml

from harness.builders import RECORD, config_map, deployment, secret
from harness.canaries import assert_no_canary, canary
from support.cluster.programs import control_plane_programs


@pytest.fixture
def shim(cluster):
    """Runs `kubectl` with the shim first on the PATH."""
    folder = cluster.folder / "my shim"
    assert "first on your PATH" in cluster.safeapply("shim", folder).stderr
    cluster.env["PATH"] = f"{folder}:{cluster.env['PATH']}"

    def run(*args, stdin="", **options):
        text = stdin if isinstance(stdin, str) else json.dumps(stdin)
        return cluster.run([folder / "kubectl", *map(str, args)], stdin=text, **options)

    run.path = folder / "kubectl"
    return run


def db():
    return secret(stringData={"password": canary()})


def context_of(cluster):
    return cluster.kubectl("config", "current-context").stdout.strip()


@pytest.mark.parametrize(
    "words",
    [
        "-n NAMESPACE apply -f -",
        "-f - --insecure-skip-tls-verify=false --warnings-as-errors apply",
        "--warnings_as_errors -R apply -f -",
        "-n NAMESPACE safeapply -f -",
        # skaffold
        "--context CONTEXT -n NAMESPACE apply -f - --force --grace-period=0 --validate=false",
        # Tanka
        "apply --context CONTEXT -f - --force --validate=false --dry-run=none",
        "apply --context CONTEXT -f - --server-side --field-manager=tanka --force-conflicts",
    ],
)
def test_an_apply_goes_to_the_plugin(cluster, shim, words):
    words = words.replace("NAMESPACE", cluster.namespace).replace("CONTEXT", context_of(cluster))
    obj = db()
    assert shim(*words.split(), stdin=obj).stdout.startswith("secret/db ")
    assert cluster.secret_data() == obj["stringData"]
    assert_no_canary(json.dumps(cluster.get(obj)["metadata"]), "metadata")


@pytest.mark.parametrize("flags", ["", "--server-side --force-conflicts --field-manager=tanka"])
def test_tankas_diff_gets_its_exit_codes(cluster, shim, flags):
    obj = config_map(data={"PASSWORD": canary()})
    args = ["--context", context_of(cluster), "-f", "-", *flags.split()]
    assert "+  PASSWORD: <redacted>" in shim("diff", *args, stdin=obj, code=1).stdout
    shim("apply", *args, stdin=obj)
    assert shim("diff", *args, stdin=obj).stdout == ""
    shim("diff", *args, stdin="{", code=2)


def test_a_custom_deploy_of_tilts_gets_the_objects_with_their_uids(cluster, shim):
    printed = yaml.safe_load(shim("apply", "-f-", "-oyaml", stdin=db()).stdout)
    assert printed["metadata"]["uid"] == cluster.get(secret())["metadata"]["uid"]


@pytest.mark.parametrize(
    "words",
    [
        "version --client -o json",
        "-n apply get configmaps",
        "get -f - --ignore-not-found -ojson",
        "create --dry-run=client -oyaml -f - --save-config",
        "create configmap apply --dry-run=client -o name -- --save-config",
        "get configmap absent",
        "__complete apply --prune-a",
    ],
)
def test_any_other_command_is_the_real_kubectls(cluster, shim, words):
    text = json.dumps(config_map())
    ours = shim(*words.split(), stdin=text, code=None)
    theirs = cluster.kubectl(*words.split(), stdin=text, code=None)
    assert (ours.returncode, ours.stdout, ours.stderr) == (
        theirs.returncode,
        theirs.stdout,
        theirs.stderr,
    )


def test_what_would_fill_a_record_is_refused(cluster, shim):
    assert "pipe that to" in shim("create", "-f", "-", "--save-config", stdin=db(), code=1).stderr
    assert shim("create", "-f", "-", stdin=db()).stdout == "secret/db created\n"
    shim("create", "-f", "-", stdin=db(), code=1)
    export = secret(annotations={RECORD: "{}"}, stringData={"password": canary()})
    cluster.file("app/backup/db.yaml", export)
    cluster.file("app/settings.yaml", config_map())
    (cluster.folder / "wide.yaml").write_text(json.dumps(export), encoding="utf-16")
    for flags in ("-f -", "-f /dev/stdin", "-Rf app", "-f app,app/backup/db.yaml", "-fwide.yaml"):
        refusal = shim("replace", *flags.split(), stdin=export, code=1).stderr
        assert "use `kubectl apply`" in refusal
    os.mkfifo(cluster.folder / "pipe")
    assert "pipe it to `-f -`" in shim("create", "-f", "pipe", code=1).stderr
    assert shim("create", "-f", "app").stdout == "configmap/settings created\n"
    assert cluster.record_text(secret()) is None


@pytest.mark.parametrize(
    ("text", "command"),
    [("aliases: [{name: ap, command: apply}]", "ap"), ("defaults:\n- command: apply", "apply")],
)
def test_what_a_kuberc_would_change_is_refused(cluster, shim, text, command):
    kuberc = cluster.folder / "kuberc"
    kuberc.write_text(f"apiVersion: kubectl.config.k8s.io/v1beta1\nkind: Preference\n{text}\n")
    env = {"KUBERC": str(kuberc)}
    assert "set KUBERC=off" in shim(command, "-f-", stdin=db(), env=env, code=1).stderr
    assert shim("get", "secrets", "-o=name", env=env).stdout == ""
    shim("apply", "-f-", stdin=db(), env={"KUBERC": "off"})


def test_signals_reach_the_program(cluster, shim):
    args = [shim.path, "apply", "-f", cluster.file("a.yaml", deployment()), "--wait-ready"]
    with subprocess.Popen(args, env=cluster.env, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline() == "deployment.apps/web created\n"
        process.send_signal(signal.SIGTERM)
        assert process.wait(30) == 143


def test_shims_never_run_each_other_in_circles(cluster, shim):
    second, wrapper = cluster.folder / "second", cluster.folder / "wrapper"
    cluster.safeapply("shim", second)
    (cluster.folder / "kustomization.yaml").write_text("configMapGenerator: [{name: a}]")
    env = {"PATH": f"{second}:{shim.path.parent}:{cluster.env['PATH']}"}
    assert shim("apply", "-k", ".", env=env).stdout.endswith("created\n")
    alone = shim("get", "pods", env={"PATH": f"{second}:{shim.path.parent}"}, code=127)
    assert "real kubectl is not on the PATH" in alone.stderr
    wrapper.mkdir()
    (wrapper / "kubectl").write_text(f'#!/bin/sh\nexec "{shim.path}" "$@"')
    (wrapper / "kubectl").chmod(0o755)
    assert "keeps calling" in shim("get", env={"PATH": str(wrapper)}, code=127).stderr


def test_without_the_plugin_an_apply_fails_and_does_not_fall_back(cluster, shim):
    env = {"PATH": str(control_plane_programs())}
    assert "not on the PATH" in shim("apply", "-f-", stdin=db(), env=env, code=127).stderr
    assert cluster.get(secret()) is None


def test_only_a_shim_is_overwritten(cluster, shim):
    cluster.safeapply("shim", shim.path.parent)
    other = cluster.folder / "kubectl"
    for make in (lambda: other.write_text("#!/bin/sh\n"), lambda: os.symlink("absent", other)):
        make()
        assert "is no shim" in cluster.safeapply("shim", ".", code=1).stderr
        other.unlink()
