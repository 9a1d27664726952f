"""From flags and kubeconfig, or from an ApiClient, to a transport. No request is sent here."""

import os
from collections.abc import Callable
from typing import Any, NamedTuple

from kubectl_safeapply.cluster.config.api_client import transport_like
from kubectl_safeapply.cluster.config.document import Section, read_config_file
from kubectl_safeapply.cluster.config.kubeconfig import ChosenEntries, ConnectionOptions, select
from kubectl_safeapply.cluster.config.user import credential_source, impersonation
from kubectl_safeapply.errors import ConfigError
from kubectl_safeapply.network.endpoint import Endpoint, parse_server
from kubectl_safeapply.network.tls import Trust
from kubectl_safeapply.network.transport import Transport
from kubectl_safeapply.network.urls import parse_proxy, proxy_from_environment
from kubectl_safeapply.parallel import DEFAULT_WORKERS

SERVICE_ACCOUNT_FOLDER = "/var/run/secrets/kubernetes.io/serviceaccount"


class Pod(NamedTuple):
    """What Kubernetes tells a pod about its cluster."""

    server: str
    token_file: str
    authority_file: str
    namespace: str


def surrounding_pod() -> Pod | None:
    host, port = (os.environ.get(f"KUBERNETES_SERVICE_{part}") for part in ("HOST", "PORT"))
    token_file = os.path.join(SERVICE_ACCOUNT_FOLDER, "token")
    if not (host and port and os.path.isfile(token_file)):
        return None
    return Pod(
        server=f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}",
        token_file=token_file,
        authority_file=os.path.join(SERVICE_ACCOUNT_FOLDER, "ca.crt"),
        namespace=os.environ.get("POD_NAMESPACE") or _mounted_namespace(),
    )


def _mounted_namespace() -> str:
    path = os.path.join(SERVICE_ACCOUNT_FOLDER, "namespace")
    if not os.path.isfile(path):
        return ""
    return read_config_file(path, "the pod's namespace").decode(errors="replace").strip()


class Connection(NamedTuple):
    transport: Transport
    server: str  # its URL, without credentials
    namespace: str = "default"  # for objects that name none
    namespace_is_explicit: bool = False  # it came from the flag, so objects must agree with it


def connect(
    options: ConnectionOptions,
    *,
    pool_size: int = DEFAULT_WORKERS,
    trace: Callable[[str], None] | None = None,
) -> Connection:
    chosen, pod = select(options), surrounding_pod()
    # As in kubectl, a pod's namespace holds even when a kubeconfig names the cluster.
    namespace = chosen.namespace or (pod and pod.namespace) or "default"
    headers = impersonation(chosen.user)
    if not chosen.cluster.text("server"):
        chosen = _in_cluster(chosen, pod, options)
    endpoint = _endpoint(chosen.cluster)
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


def connect_api_client(api_client: Any, *, pool_size: int = DEFAULT_WORKERS) -> Connection:
    """Reaches what a `kubernetes.client.ApiClient` reaches, over connections of our own."""
    transport = transport_like(api_client, pool_size)
    return Connection(transport, transport.server)


def _in_cluster(
    chosen: ChosenEntries, pod: Pod | None, options: ConnectionOptions
) -> ChosenEntries:
    if chosen.cluster.folder:  # so it is an entry of a file
        raise chosen.cluster.error("server is missing")
    if not pod:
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
    cluster = {"server": pod.server, "certificate-authority": pod.authority_file, **flags}
    user = {"token": options.token} if options.token else {"tokenFile": pod.token_file}
    return chosen._replace(
        cluster=Section(cluster, "the pod's cluster"),
        user=Section(user, "the pod's service account"),
    )


def _endpoint(cluster: Section) -> Endpoint:
    server = parse_server(cluster.text("server"), "the server's address")
    url = cluster.text("proxy-url")
    proxy = (
        parse_proxy(url, f"{cluster.place}: proxy-url") if url else proxy_from_environment(server)
    )
    return Endpoint(server, _trust(cluster) if server.scheme == "https" else Trust(), proxy)


def _trust(cluster: Section) -> Trust:
    path, data = cluster.path("certificate-authority"), cluster.data("certificate-authority-data")
    insecure = cluster.flag("insecure-skip-tls-verify")
    if path and data:
        raise cluster.error("both certificate-authority and its -data form are given; keep one")
    if insecure and (path or data):
        raise cluster.error("both a certificate authority and insecure-skip-tls-verify; keep one")
    return Trust(
        read_config_file(path, f"the certificate-authority of {cluster.place}")
        if path
        else data or None,
        verify=not insecure,
        server_name=cluster.text("tls-server-name") or None,
    )
