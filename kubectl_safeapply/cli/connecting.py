"""kubectl's global flags, and the session that they open."""

import contextlib
from collections.abc import Iterator
from dataclasses import fields

import click

from kubectl_safeapply.cli.flags import Decorator, Duration, Flags, flag, refused, switch, together
from kubectl_safeapply.cluster.connection import connect
from kubectl_safeapply.cluster.options import ConnectionOptions
from kubectl_safeapply.cluster.session import Session
from kubectl_safeapply.operations.options import DEFAULT_WORKERS
from kubectl_safeapply.output.console import Console

_USE_V = "use -v=6 to log requests to stderr"
_LOG_FLAGS = """add-dir-header alsologtostderr log-backtrace-at log-dir log-file log-file-max-size
    logtostderr one-output skip-headers skip-log-headers stderrthreshold"""


def _global(*names: str, help: str, **settings: object) -> Decorator:
    return flag(*names, help=help, is_global=True, **settings)


global_flags = together(
    _global("--as", "as_user", help="The user or service account to act as."),
    _global("--as-group", "as_groups", multiple=True, help="A group to act as. Repeatable."),
    _global("--as-uid", help="The UID to act as."),
    _global("--as-user-extra", multiple=True, help="KEY=VALUE of the user to act as. Repeatable."),
    _global("--cache-dir", help="Where discovery and schemas are kept, in place of ~/.kube/cache."),
    _global("--certificate-authority", help="A file with the authority that signs for the server."),
    _global("--client-certificate", help="A file with your client certificate."),
    _global("--client-key", help="A file with that certificate's key."),
    _global("--cluster", help="The kubeconfig's cluster to use."),
    _global("--context", help="The kubeconfig's context to use."),
    _global("--kubeconfig", help="The kubeconfig file, in place of KUBECONFIG or ~/.kube/config."),
    _global("--kuberc", help="The kuberc file whose policy for credential plugins is followed."),
    _global("-n", "--namespace", help="The namespace to work in."),
    _global("--password", help="The password for basic authentication."),
    _global("--request-timeout", type=Duration(), help="How long the server may stay silent."),
    _global("-s", "--server", help="The API server's address."),
    _global("--tls-server-name", help="The name that the server's certificate must hold."),
    _global("--token", help="A bearer token."),
    _global("--user", help="The kubeconfig's user to use."),
    _global("--username", help="The user name for basic authentication."),
    _global(
        "-v",
        "--v",
        "verbosity",
        type=int,
        default=0,
        help="Above 0, log each request's method, path, status and time. Never a body or a token.",
    ),
    switch("--disable-compression", is_global=True, help="Ask for answers without gzip."),
    switch("--insecure-skip-tls-verify", is_global=True, help="Trust any server's certificate."),
    switch("--warnings-as-errors", is_global=True, help="Fail if the server sends a warning."),
    flag(
        "--concurrency",
        type=click.IntRange(1, 256),
        default=DEFAULT_WORKERS,
        help="How many requests to have under way at once.",
    ),
    refused("--log-flush-frequency", "-v writes each line at once"),
    refused("--match-server-version", "run `kubectl version`", unless="false", bare="true"),
    refused("--profile", "use -v=6 for the time of each request", unless="none"),
    refused("--profile-output", "use -v=6 for the time of each request"),
    # The logging flags of kubectl 1.25.
    *(refused(f"--{name}", _USE_V, bare="true") for name in _LOG_FLAGS.split()),
    refused("--vmodule", _USE_V),
)


@contextlib.contextmanager
def open_session(console: Console, flags: Flags) -> Iterator[Session]:
    options = ConnectionOptions(
        **{each.name: flags[each.name] for each in fields(ConnectionOptions)}
    )
    trace = console.note if flags["verbosity"] > 0 else None
    connection = connect(options, pool_size=flags["concurrency"], trace=trace)
    with contextlib.closing(connection.transport):
        yield Session(
            connection,
            workers=flags["concurrency"],
            warn=console.warn_from_server,
            cache_dir=flags["cache_dir"],
        )
