"""One kubeconfig, environment and set of flags, given to kubectl and to our connection layer."""

import contextlib
import json
import os
import socket
from unittest import mock

from harness.canaries import assert_no_canary
from harness.cluster import eventually
from kubectl_safeapply.cluster.config.connection import connect
from kubectl_safeapply.cluster.config.kubeconfig import ConnectionOptions
from kubectl_safeapply.errors import ClusterError, ConfigError

_FLAG_NAMES = {"as_user": "as", "as_groups": "as-group"}


def kubeconfig(*, cluster=None, user=None, context=None, name="local"):
    """A kubeconfig whose entries all have one name. Fields that are None are left out."""
    entries = {
        "cluster": cluster,
        "user": user,
        "context": None if context is None else {"cluster": name, "user": name} | context,
    }
    config = {"apiVersion": "v1", "kind": "Config", "current-context": name}
    for kind, fields in entries.items():
        if fields is not None:
            given = {key: value for key, value in fields.items() if value is not None}
            config[f"{kind}s"] = [{"name": name, kind: given}]
    return config


def configure(test_cluster, *, cluster=None, user=None, context=None):
    """Rewrites the test's kubeconfig. `cluster` adds to the plane's entry; `user` replaces."""
    plane = test_cluster.plane
    config = kubeconfig(
        cluster={"server": plane.url, "certificate-authority": str(plane.ca_file)}
        | (cluster or {}),
        user={"token": plane.tokens["admin"]} if user is None else user,
        context=context or {},
    )
    test_cluster.kubeconfig.write_text(json.dumps(config))


def command_line(flags):
    """The fields of ConnectionOptions, as kubectl spells them."""
    return [
        f"--{_FLAG_NAMES.get(name, name.replace('_', '-'))}={value}"
        for name, values in flags.items()
        for value in (values if isinstance(values, tuple) else [values])
    ]


@contextlib.contextmanager
def surroundings(cluster, env=None):
    """Gives this process the environment and the folder that the test's programs get."""
    previous = os.getcwd()
    os.chdir(cluster.folder)
    try:
        with mock.patch.dict(os.environ, cluster.env | (env or {}), clear=True):
            yield
    finally:
        os.chdir(previous)


def our_request(cluster, /, env=None, **flags):
    """Lists ConfigMaps. Returns None, or the text of the error."""
    try:
        with surroundings(cluster, env):
            connection = connect(ConnectionOptions(**flags))
            with contextlib.closing(connection.transport) as transport:
                transport.request("GET", f"/api/v1/namespaces/{connection.namespace}/configmaps")
    except (ConfigError, ClusterError) as error:
        assert_no_canary(str(error), "the error")
        assert "\n" not in str(error)
        return str(error)
    return None


def kubectl_request(cluster, /, env=None, **flags):
    with socket.socket() as not_listening:
        # With no cluster configured, kubectl dials localhost:8080 unless it is given this.
        not_listening.bind(("127.0.0.1", 0))
        guard = {"KUBERNETES_MASTER": f"http://127.0.0.1:{not_listening.getsockname()[1]}"}
        return cluster.kubectl(
            "get", "configmaps", *command_line(flags), env=guard | (env or {}), code=None
        )


def as_seen_by_server(cluster, act):
    """What `act()` returned, and who the audit log says asked for ConfigMaps and where, if any."""
    log = cluster.plane.audit_log
    start = log.stat().st_size
    result = act()
    probe = f"/version?after={start}"
    cluster.request("GET", probe)

    def logged():
        with log.open("rb") as file:
            file.seek(start)
            text = file.read().decode()
        return probe in text and text

    for line in eventually(logged).split("\n")[:-1]:
        if '"resource":"configmaps"' in line and (event := json.loads(line))["user"]:
            return result, {
                "user": event["user"]["username"],
                "as": event.get("impersonatedUser"),
                "namespace": event["objectRef"]["namespace"],
            }
    return result, None


def both_act_as(cluster, /, env=None, **flags):
    """Asserts that the server sees both alike, and returns what it sees."""
    result, theirs = as_seen_by_server(cluster, lambda: kubectl_request(cluster, env, **flags))
    error, ours = as_seen_by_server(cluster, lambda: our_request(cluster, env, **flags))
    assert theirs is not None, result.stderr
    assert (error, ours) == (None, theirs)
    return ours


def both_refuse(cluster, /, env=None, **flags):
    """Asserts that neither gets through, and returns our error."""
    result, theirs = as_seen_by_server(cluster, lambda: kubectl_request(cluster, env, **flags))
    error, ours = as_seen_by_server(cluster, lambda: our_request(cluster, env, **flags))
    assert (result.returncode, theirs, ours) == (1, None, None), result.stderr
    assert error is not None
    return error
