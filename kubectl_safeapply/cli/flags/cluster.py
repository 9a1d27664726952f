"""kubectl's global flags, and connecting to the cluster that they choose."""

import contextlib
from collections.abc import Iterator
from functools import partial

import click

from kubectl_safeapply.cli.flags.types import Duration, FlagGroup, Refused, flag, switch
from kubectl_safeapply.cluster.config.connection import connect
from kubectl_safeapply.cluster.config.kubeconfig import ConnectionOptions
from kubectl_safeapply.cluster.session import Session
from kubectl_safeapply.errors import ClusterError
from kubectl_safeapply.kube.paths import as_map, get_at
from kubectl_safeapply.manifests import programs
from kubectl_safeapply.output.console import Console
from kubectl_safeapply.parallel import DEFAULT_WORKERS
from kubectl_safeapply.secrecy.record.format import parse_json_object

_USE_V = "use -v=6 to log requests to stderr"
# The logging flags that kubectl 1.25 has.
_LOG_FLAGS = """add-dir-header alsologtostderr log-backtrace-at log-dir log-file log-file-max-size
    logtostderr one-output skip-headers skip-log-headers stderrthreshold"""

_flag, _switch = partial(flag, is_global=True), partial(switch, is_global=True)
_path = partial(_flag, takes_path=True)


class ClusterFlags(FlagGroup):
    as_user: str | None = _flag("--as", help="The user or service account to act as.")
    as_groups: tuple[str, ...] = _flag(
        "--as-group", multiple=True, help="A group to act as. Repeatable."
    )
    as_uid: str | None = _flag("--as-uid", help="The UID to act as.")
    as_user_extra: tuple[str, ...] = _flag(
        "--as-user-extra",
        multiple=True,
        help="An extra KEY=VALUE for the user of --as. Repeatable.",
    )
    cache_dir: str | None = _path(
        "--cache-dir", help="Where discovery and schemas are kept, in place of ~/.kube/cache."
    )
    certificate_authority: str | None = _path(
        "--certificate-authority", help="A file with the CA certificate to verify the server with."
    )
    client_certificate: str | None = _path(
        "--client-certificate", help="A file with your client certificate."
    )
    client_key: str | None = _path("--client-key", help="A file with your client key.")
    cluster: str | None = _flag("--cluster", help="The kubeconfig's cluster to use.")
    context: str | None = _flag("--context", help="The kubeconfig's context to use.")
    kubeconfig: str | None = _path(
        "--kubeconfig", help="The kubeconfig file, in place of KUBECONFIG or ~/.kube/config."
    )
    kuberc: str | None = _path(
        "--kuberc", help="The kuberc file, in place of KUBERC or ~/.kube/kuberc."
    )
    namespace: str | None = _flag("-n", "--namespace", help="The namespace to work in.")
    password: str | None = _flag("--password", help="The password for basic authentication.")
    proxy_url: str | None = _flag("--proxy-url", help="The proxy, in place of the kubeconfig's.")
    request_timeout: float | None = _flag(
        "--request-timeout", type=Duration(), help="How long to wait for data from the server."
    )
    server: str | None = _flag("-s", "--server", help="The API server's address.")
    tls_server_name: str | None = _flag(
        "--tls-server-name", help="The name that the server's certificate must hold."
    )
    token: str | None = _flag("--token", help="A bearer token.")
    user: str | None = _flag("--user", help="The kubeconfig's user to use.")
    username: str | None = _flag("--username", help="The user name for basic authentication.")
    verbosity: int = _flag(
        "-v",
        "--v",
        default=0,
        help="Above 0, log each request's method, path, status and time. Never a body or a token.",
    )
    disable_compression: bool = _switch(
        "--disable-compression", help="Ask for responses without gzip."
    )
    insecure_skip_tls_verify: bool = _switch(
        "--insecure-skip-tls-verify", help="Trust any server's certificate."
    )
    match_server_version: bool = _switch(
        "--match-server-version", help="Fail unless the server has the same version as kubectl."
    )
    warnings_as_errors: bool = _switch(
        "--warnings-as-errors", help="Fail if the server sends a warning."
    )
    concurrency: int = _flag(
        "--concurrency",
        type=click.IntRange(1, 256),
        default=DEFAULT_WORKERS,
        help="How many requests to send in parallel.",
    )

    REFUSED = (
        Refused("--log-flush-frequency", "-v writes each line at once"),
        Refused("--profile", "use -v=6 for the time of each request", unless="none"),
        Refused("--profile-output", "use -v=6 for the time of each request"),
        Refused("--vmodule", _USE_V),
        *(Refused(f"--{name}", _USE_V, bare="true") for name in _LOG_FLAGS.split()),
    )

    @contextlib.contextmanager
    def session(self, console: Console) -> Iterator[Session]:
        trace = console.trace if self.verbosity > 0 else None
        options = ConnectionOptions(*(getattr(self, name) for name in ConnectionOptions._fields))
        connection = connect(options, pool_size=self.concurrency, trace=trace)
        with contextlib.closing(connection.transport):
            warn = console.warn_from_server
            session = Session(
                connection, workers=self.concurrency, warn=warn, cache_dir=self.cache_dir
            )
            if self.match_server_version:
                _refuse_other_version(session)
            yield session


def _refuse_other_version(session: Session) -> None:
    """Raises an error unless kubectl and the server are the same build of Kubernetes."""
    args = ["kubectl", "version", "--client", "--output=json"]
    printed = programs.run(args, "--match-server-version", purpose="comparing versions").output
    versions = (
        get_at(parse_json_object(printed), ("clientVersion",)),
        session.client.read("/version"),
    )
    ours, theirs = (
        "{} {} {}".format(*map(as_map(each).get, ("gitVersion", "gitCommit", "gitTreeState")))
        for each in versions
    )
    if ours != theirs:
        raise ClusterError(f"server version ({theirs}) differs from client version ({ours})")
