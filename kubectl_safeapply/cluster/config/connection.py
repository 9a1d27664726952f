"""Builds a connection from the flags and kubeconfig, or the pod's service account."""

import os
from collections.abc import Callable
from typing import NamedTuple

from kubectl_safeapply.cluster.config.document import Section, read_config_file
from kubectl_safeapply.cluster.config.kubeconfig import ChosenEntries, ConnectionOptions, select
from kubectl_safeapply.cluster.config.user import credential_source, impersonation
from kubectl_safeapply.errors import ConfigError
from kubectl_safeapply.network.tls import Trust
from kubectl_safeapply.network.transport import Endpoint, Transport
from kubectl_safeapply.network.urls import parse_proxy, parse_server, proxy_from_environment
from kubectl_safeapply.parallel import DEFAULT_WORKERS

SERVICE_ACCOUNT_FOLDER = "/var/run/secrets/kubernetes.io/serviceaccount"


class Connection(NamedTuple):
    transport: Transport
    server: str  # the URL, without credentials
    namespace: str = "default"  # for objects without `metadata.namespace`
    namespace_is_explicit: bool = False  # `--namespace` was given, so objects must match it


def connect(
    options: ConnectionOptions,
    *,
    pool_size: int = DEFAULT_WORKERS,
    trace: Callable[[str], None] | None = None,
) -> Connection:
    """Returns a connection to the cluster that kubectl would use. No request is sent yet."""
    chosen, pod_server = select(options), _pod_server()
    pod_namespace = _pod_namespace() if pod_server else ""
    # As in kubectl, the pod's namespace is the fallback even if a kubeconfig names the cluster.
    namespace = chosen.namespace or pod_namespace or "default"
    headers = impersonation(chosen.user)
    if not chosen.cluster.text("server"):
        chosen = _in_cluster(chosen, pod_server, options)
    endpoint = _endpoint(chosen.cluster, options)
    transport = Transport(
        endpoint,
        credential_source(chosen, endpoint, options),
        headers=headers,
        pool_size=pool_size,
        timeout=options.request_timeout,
        compress=not chosen.cluster.flag("disable-compression"),
        trace=trace,
    )
    return Connection(transport, endpoint.url, namespace, bool(options.namespace))


def _pod_server() -> str | None:
    """Returns the API server's URL from the pod's environment, or None outside a pod."""
    host, port = (os.environ.get(f"KUBERNETES_SERVICE_{part}") for part in ("HOST", "PORT"))
    if not (host and port and os.path.isfile(_mounted("token"))):
        return None
    return f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"


def _pod_namespace() -> str:
    namespace, path = os.environ.get("POD_NAMESPACE", ""), _mounted("namespace")
    if namespace or not os.path.isfile(path):
        return namespace
    return read_config_file(path, "the pod's namespace").decode(errors="replace").strip()


def _mounted(name: str) -> str:
    return os.path.join(SERVICE_ACCOUNT_FOLDER, name)


def _in_cluster(
    chosen: ChosenEntries, pod_server: str | None, options: ConnectionOptions
) -> ChosenEntries:
    """Returns the cluster and service account of the pod we run in. Used if no server is set."""
    if chosen.cluster.folder:  # only a cluster from a kubeconfig has a folder
        raise chosen.cluster.error("server is missing")
    if not pod_server:
        raise ConfigError(
            "no cluster is configured; set KUBECONFIG or pass --kubeconfig, and choose a context "
            "with --context or `kubectl config use-context`"
        )
    if options.user or options.client_certificate or options.username:
        raise ConfigError(
            "no cluster is configured, and the pod's own is reached with a token; "
            "pass --server to use other credentials"
        )
    flags = chosen.cluster.fields
    cluster = {"server": pod_server, "certificate-authority": _mounted("ca.crt"), **flags}
    user = {"token": options.token} if options.token else {"tokenFile": _mounted("token")}
    return chosen._replace(
        cluster=Section(cluster, "the pod's cluster"),
        user=Section(user, "the pod's service account"),
    )


def _endpoint(cluster: Section, options: ConnectionOptions) -> Endpoint:
    server = parse_server(cluster.text("server"), "the server's address")
    url = cluster.text("proxy-url")
    place = "--proxy-url" if options.proxy_url else f"{cluster.place}: proxy-url"
    proxy = parse_proxy(url, place) if url else proxy_from_environment(server)
    return Endpoint(server, _trust(cluster) if server.scheme == "https" else Trust(), proxy)


def _trust(cluster: Section) -> Trust:
    path, data = cluster.path("certificate-authority"), cluster.data("certificate-authority-data")
    insecure = cluster.flag("insecure-skip-tls-verify")
    if path and data:
        raise cluster.error("both certificate-authority and its -data form are given; keep one")
    if insecure and (path or data):
        raise cluster.error("both a certificate authority and insecure-skip-tls-verify; keep one")
    authorities = data or None
    if path:
        authorities = read_config_file(path, f"the certificate-authority of {cluster.place}")
    server_name = cluster.text("tls-server-name") or None
    return Trust(authorities, verify=not insecure, server_name=server_name)
