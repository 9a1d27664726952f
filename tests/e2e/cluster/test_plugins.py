"""Credentials that are fetched and renewed: exec plugins, legacy OIDC, a pod's token."""

import base64
import json
import pty
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from harness.canaries import canary
from harness.faulty_relay import Reply, faulty_relay
from harness.side_by_side import (
    as_seen_by_server,
    both_act_as,
    both_refuse,
    configure,
    our_request,
    surroundings,
)
from kubectl_safeapply.cluster.config import connection as connection_module
from kubectl_safeapply.cluster.config.connection import connect
from kubectl_safeapply.cluster.config.kubeconfig import ConnectionOptions
from kubectl_safeapply.errors import ClusterError, ConfigError

V1 = "client.authentication.k8s.io/v1"
PLUGIN = """#!/bin/sh
cd "$(dirname "$0")"
echo "$KUBERNETES_EXEC_INFO" | tr -d '\\n' >> runs; echo >> runs
echo "log in, $1 $GREETING" >&2
cat "answer-$(( $(wc -l < runs) ))" 2>/dev/null || cat answer
"""


def answer(token, version=V1, **status):
    body = {"apiVersion": version, "kind": "ExecCredential", "status": {"token": token, **status}}
    return json.dumps(body)


def install_plugin(test_cluster, *answers, cluster=None, **settings):
    """It gives these answers in turn, and the last for ever. Returns a reader of its runs."""
    folder = test_cluster.folder / "bin"
    folder.mkdir()
    (folder / "login").write_text(PLUGIN)
    (folder / "login").chmod(0o755)
    (folder / "runs").touch()
    for number, text in enumerate(answers, 1):
        (folder / f"answer-{number}").write_text(text)
        (folder / "answer").write_text(text)
    config = {"apiVersion": V1, "command": "bin/login", "interactiveMode": "IfAvailable"}
    configure(test_cluster, cluster=cluster, user={"exec": config | settings})
    return lambda: [json.loads(line) for line in (folder / "runs").read_text().splitlines()]


def request_from_threads(cluster, count=16):
    """The outcome of each request: a status code, or an error's type."""

    def get(_):
        try:
            return transport.request("GET", "/api").status
        except (ConfigError, ClusterError) as error:
            return type(error)

    with (
        surroundings(cluster),
        closing(connect(ConnectionOptions()).transport) as transport,
        ThreadPoolExecutor(count) as threads,
    ):
        return set(threads.map(get, range(count)))


@pytest.mark.parametrize(("version", "mode"), [(V1, "Never"), (f"{V1}beta1", None)])
def test_a_plugin_is_told_what_kubectl_tells_it(cluster, capfd, version, mode):
    extension = {"audience": "a", "port": 8, "on": True}
    runs = install_plugin(
        cluster,
        answer(cluster.plane.tokens["nobody"], version),
        cluster={
            "tls-server-name": "kubernetes",
            "extensions": [{"name": "client.authentication.k8s.io/exec", "extension": extension}],
        },
        apiVersion=version,
        interactiveMode=mode,
        provideClusterInfo=True,
        args=["$HOME; x"],
        env=[{"name": "GREETING", "value": "please"}],
    )
    assert both_act_as(cluster)["user"] == "nobody"
    assert runs()[-1] == runs()[0]
    assert runs()[-1]["spec"]["cluster"]["config"] == extension
    assert capfd.readouterr().err == "log in, $HOME; x please\n"


ALLOW_LIST = "credentialPluginPolicy: Allowlist\ncredentialPluginAllowlist: "


@pytest.mark.parametrize(
    ("kuberc", "env", "refusal"),
    [
        ("aliases: []", {}, None),
        ("credentialPluginPolicy: AllowAll", {}, None),
        ("credentialPluginPolicy: DenyAll", {}, "is not allowed"),
        ("aliases: []\n---\ncredentialPluginPolicy: DenyAll", {}, "is not allowed"),
        ("credentialPluginPolicy: DenyAll", {"KUBERC": "off"}, None),
        ("credentialPluginPolicy: DenyAll", {"KUBECTL_KUBERC": "false"}, None),
        ("credentialPluginPolicy: AllowAll", {"KUBERC": "absent"}, "cannot read the kuberc"),
        ("credentialPluginPolicy: denyall", {}, "must be AllowAll, DenyAll or Allowlist"),
        ("credentialPluginPolicy: [", {}, "not valid YAML"),
        ("credentialPluginAllowlist: [{name: login}]", {}, "needs credentialPluginPolicy"),
        (ALLOW_LIST + "[{command: $BIN/login}]", {}, None),
        (ALLOW_LIST + "[{name: login}]", {"PATH": "$BIN:/usr/bin:/bin"}, None),
        (ALLOW_LIST + "[{name: login}]", {}, "is not allowed"),
        (ALLOW_LIST + "[]", {}, "is not allowed"),
    ],
)
def test_a_plugin_runs_only_if_kuberc_allows_it(cluster, kuberc, env, refusal):
    runs, folder = install_plugin(cluster, answer(cluster.plane.tokens["admin"])), cluster.folder
    (cluster.home / ".kube").mkdir()
    (cluster.home / ".kube/kuberc").write_text(kuberc.replace("$BIN", f"{folder}/bin"))
    env = {name: value.replace("$BIN", f"{folder}/bin") for name, value in env.items()}
    error = our_request(cluster, env)
    assert error is None if refusal is None else refusal in error
    assert len(runs()) == (refusal is None)


@pytest.mark.parametrize("expiry", ["2999-01-01T00:00:00+01:00", "0001-01-01T00:00:00Z"])
def test_a_plugin_runs_once_for_all_threads(cluster, expiry):
    token = cluster.plane.tokens["admin"]
    runs = install_plugin(cluster, answer(token, expirationTimestamp=expiry))
    assert request_from_threads(cluster) == {200}
    assert len(runs()) == 1


def test_a_plugin_runs_once_more_after_a_401(cluster):
    runs = install_plugin(cluster, answer(canary()), answer(cluster.plane.tokens["admin"]))
    assert request_from_threads(cluster) == {200}
    assert len(runs()) == 2


def test_a_plugin_runs_again_when_its_token_has_expired(cluster):
    token = cluster.plane.tokens["admin"]
    expired = answer(token, expirationTimestamp="2020-01-01T00:00:00.123456789Z")
    runs = install_plugin(cluster, expired, answer(token))
    assert request_from_threads(cluster) == {200}
    assert len(runs()) == 2


def test_a_second_401_ends_the_run(cluster):
    runs = install_plugin(cluster, *(answer(canary()) for _ in range(3)))
    assert request_from_threads(cluster, 1) == {ClusterError}
    assert len(runs()) == 2


def test_a_failing_plugin_stops_all_threads_and_is_not_run_again(cluster):
    runs = install_plugin(cluster)
    assert request_from_threads(cluster) == {ConfigError}
    assert len(runs()) == 1
    assert cluster.audit_events() == []


@pytest.mark.parametrize(
    ("answers", "settings", "cause"),
    [
        ([], {}, "bin/login failed with exit code 1"),
        ([], {"command": "absent-login", "installHint": "Get\nit."}, "was not found; Get it."),
        ([], {"interactiveMode": None}, "interactiveMode must be"),
        ([], {"interactiveMode": "Always"}, "not a terminal"),
        ([], {"apiVersion": f"{V1}alpha1"}, "apiVersion must be"),
        ([canary()], {}, "not a YAML or JSON map"),
        ([answer(canary())[:-2]], {}, "not valid YAML or JSON"),
        ([answer(canary(), f"{V1}beta1")], {}, "not an ExecCredential"),
        ([answer("")], {}, "neither a token nor"),
        ([answer("", clientKeyData=canary())], {}, "must come together"),
        ([answer(f"{canary()}\n")], {}, "line break"),
        ([answer(canary(), expirationTimestamp="soon")], {}, "RFC 3339"),
    ],
)
def test_a_plugin_that_kubectl_cannot_use_is_refused_by_name(cluster, answers, settings, cause):
    install_plugin(cluster, *answers, **settings)
    assert cause in both_refuse(cluster)


@pytest.mark.parametrize(("mode", "status"), [("IfAvailable", "200"), ("Never", "401")])
def test_a_plugin_can_prompt_on_the_terminal_if_its_mode_allows(cluster, mode, status):
    script = f"read -r token; printf '{answer('%s')}' \"${{token:-{canary()}}}\""
    config = {"apiVersion": V1, "command": "sh", "args": ["-c", script], "interactiveMode": mode}
    configure(cluster, user={"exec": config})
    program = (
        "from kubectl_safeapply.cluster.config.connection import *;"
        "connect(ConnectionOptions(), trace=print).transport.request('GET', '/api')"
    )
    keyboard, terminal = pty.openpty()
    with open(keyboard, "wb", buffering=0) as keys, open(terminal, "rb") as stdin:
        keys.write(f"{cluster.plane.tokens['admin']}\n".encode())
        result = subprocess.run(
            [sys.executable, "-c", program], stdin=stdin, env=cluster.env, capture_output=True
        )
    assert result.stdout.decode().startswith(f"GET /api {status} in ")


def id_token(lifetime):
    claims = json.dumps({"exp": int(time.time()) + lifetime, "jti": canary()})
    return f"e30.{base64.urlsafe_b64encode(claims.encode()).decode().rstrip('=')}.c2ln"


@pytest.fixture
def oidc(cluster):
    """One relay is the identity provider, and lets its fresh token into the cluster."""
    fresh, refresh_token = id_token(3600), canary()

    def provider(request, forward):
        if request.path == "/.well-known/openid-configuration":
            return Reply(200, body={"token_endpoint": f"{url}/token"})
        if request.path == "/token":
            if refresh_token not in request.body.decode():
                return Reply(400, body={"error": "invalid_grant", "error_description": canary()})
            return Reply(
                200, body={"access_token": "a", "id_token": fresh, "refresh_token": "next"}
            )
        if request.headers.get("Authorization") == f"Bearer {fresh}":
            request.headers["Authorization"] = f"Bearer {cluster.plane.tokens['admin']}"
        return forward()

    def log_in(**fields):
        config = {
            "client-id": "kubectl",
            "idp-issuer-url": url,
            "idp-certificate-authority": str(cluster.plane.ca_file),
            "id-token": id_token(-60),
            "refresh-token": refresh_token,
        } | {name.replace("_", "-"): value for name, value in fields.items()}
        user = {"auth-provider": {"name": "oidc", "config": config}}
        configure(cluster, cluster={"server": url}, user=user)

    with faulty_relay(cluster.plane, provider) as url:
        yield log_in


def test_kubectl_refreshes_an_expired_oidc_token_and_is_not_needed_afterwards(cluster, oidc):
    oidc()
    assert "put kubectl on PATH" in our_request(cluster, env={"PATH": ""})
    flags = {"kubeconfig": str(cluster.kubeconfig), "env": {"KUBECONFIG": "absent"}}
    error, seen = as_seen_by_server(cluster, lambda: our_request(cluster, **flags))
    assert (error, seen["user"]) == (None, "admin")
    assert "refresh-token: next" in cluster.kubeconfig.read_text()
    assert both_act_as(cluster, env={"PATH": ""})["user"] == "admin"


def test_an_oidc_token_that_cannot_be_refreshed_is_not_sent(cluster, oidc):
    oidc(refresh_token=canary())
    assert "could not refresh the id-token" in both_refuse(cluster)


@pytest.fixture
def in_pod(cluster, monkeypatch):
    """A pod's variables. Its files are not where kubectl looks, so kubectl can't be compared."""
    folder = cluster.folder / "serviceaccount"
    folder.mkdir()
    (folder / "token").write_text(cluster.plane.tokens["nobody"] + "\n")
    (folder / "ca.crt").write_bytes(cluster.plane.ca_file.read_bytes())
    (folder / "namespace").write_text("of-the-pod\n")
    monkeypatch.setattr(connection_module, "SERVICE_ACCOUNT_FOLDER", str(folder))
    configure(cluster)
    return {
        "KUBERNETES_SERVICE_HOST": "127.0.0.1",
        "KUBERNETES_SERVICE_PORT": str(cluster.plane.port),
        "KUBECONFIG": "",
    }


@pytest.mark.parametrize(
    ("env", "flags", "user", "namespace"),
    [
        ({}, {}, "nobody", "of-the-pod"),
        ({}, {"namespace": "flag", "request_timeout": 5}, "nobody", "flag"),
        ({"POD_NAMESPACE": "variable"}, {}, "nobody", "variable"),
        ({"KUBECONFIG": "kubeconfig"}, {}, "admin", "of-the-pod"),
    ],
)
def test_a_pod_supplies_what_nothing_else_does(cluster, in_pod, env, flags, user, namespace):
    _, seen = as_seen_by_server(cluster, lambda: our_request(cluster, in_pod | env, **flags))
    assert seen == {"user": user, "as": None, "namespace": namespace}


def test_in_a_pod_the_token_and_impersonation_flags_hold(cluster, in_pod):
    flags = {"token": cluster.plane.tokens["admin"], "as_user": "erin"}
    _, seen = as_seen_by_server(cluster, lambda: our_request(cluster, in_pod, **flags))
    assert (seen["user"], seen["as"]["username"]) == ("admin", "erin")


def test_a_pods_token_does_not_go_to_a_server_named_by_flag(cluster, in_pod):
    assert "no credentials" in our_request(cluster, in_pod, server=cluster.plane.url)


def test_a_pods_cluster_does_not_stand_in_for_a_missing_one(cluster, in_pod):
    configure(cluster, context={"cluster": "gone"})
    assert '"gone" is not in' in our_request(cluster, in_pod, kubeconfig="kubeconfig")


def test_a_token_file_is_read_again_after_a_401(cluster):
    token_file = cluster.folder / "token"
    token_file.write_text(canary())

    def rotate(request, forward):
        token_file.write_text(cluster.plane.tokens["admin"])
        return forward()

    with faulty_relay(cluster.plane, rotate) as url:
        configure(cluster, cluster={"server": url}, user={"tokenFile": "token"})
        assert request_from_threads(cluster, 1) == {200}
