"""The `kubectl` that `shim` writes, called as scripts and tools call theirs."""

import json
import os
import signal
import subprocess

import pytest
import yaml

from harness.builders import config_map, deployment, secret
from harness.canaries import assert_no_canary, canary
from harness.places import DOCS
from support.cluster.programs import control_plane_programs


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


def test_the_template_for_tilt_prints_only_what_identifies_each_object(cluster, shim):
    template = f"-ogo-template-file={DOCS}/examples/shim/tilt.tmpl"
    for objects in ([db()], [db(), deployment()]):
        printed = shim("apply", "-f", cluster.file("a.yaml", *objects), template).stdout
        for obj, live in zip(yaml.safe_load_all(printed), map(cluster.get, objects), strict=True):
            meta = {key: live["metadata"][key] for key in ("name", "namespace", "uid")}
            assert obj == {"apiVersion": live["apiVersion"], "kind": live["kind"], "metadata": meta}


def test_most_commands_are_passed_on_without_starting_the_plugin(cluster, shim):
    (cluster.home / ".kube").mkdir(exist_ok=True)
    (cluster.home / ".kube/kuberc").write_text("defaults: [{command: apply}, {command: get}]")
    env = {"PATH": f"{control_plane_programs()}:/usr/bin:/bin"}
    for words in ("get pods", "version --client", "api-versions"):
        assert shim(*words.split(), env=env).returncode == 0


def test_kubectl_is_called_by_that_name_whatever_its_file_is_called(cluster):
    # The shell stands in for k3s. It takes the argument `kustomize` for a script.
    (cluster.folder / "kustomize").write_text(
        f"""grep -qa '^kubectl' /proc/$$/cmdline && echo '{json.dumps(config_map())}'"""
    )
    result = cluster.safeapply("-k", ".", env={"KUBECTL_PATH": "/bin/sh"})
    assert result.stdout == "configmap/settings created\n"


def test_match_server_version_compares_kubectls_version_with_the_servers(cluster):
    cluster.safeapply(db(), "--match-server-version")
    (cluster.folder / "version").write_text("""echo '{"clientVersion": {"gitVersion": "v1.2"}}'""")
    env = {"KUBECTL_PATH": "/bin/sh"}
    stderr = cluster.safeapply(db(), "--match-server-version", env=env, code=1).stderr
    assert "differs from client version (v1.2" in stderr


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
