"""Client-side apply for Python programs."""

import contextlib
import os
from collections.abc import Iterable
from dataclasses import replace
from http.client import HTTPConnection
from typing import Any, Literal

from kubectl_safeapply.cluster.config.api_client import connect_api_client
from kubectl_safeapply.cluster.config.connection import connect
from kubectl_safeapply.cluster.config.kubeconfig import ConnectionOptions
from kubectl_safeapply.cluster.session import Session
from kubectl_safeapply.errors import ConfigError, InputError, PreflightError
from kubectl_safeapply.manifests.manifest import manifests_from_objects
from kubectl_safeapply.manifests.rules_file import load_rules
from kubectl_safeapply.options import ApplyOptions, Context, move_setting
from kubectl_safeapply.parallel import DEFAULT_WORKERS
from kubectl_safeapply.results import ApplyError, DetailedResult, Listener, Result
from kubectl_safeapply.run.phases import run
from kubectl_safeapply.secrecy.detect.knowledge import Knowledge, parse_fields
from kubectl_safeapply.setup.keys import load_sealing


def apply(
    objects: Iterable[Any],
    *,
    api_client: Any = None,
    namespace: str | None = None,
    secrets: Literal["strip", "encrypt"] | None = None,
    key_file: str | os.PathLike[str] | None = None,
    recipients: Iterable[str] = (),
    sensitive: Iterable[str] = (),
    rules: str | os.PathLike[str] | None = None,
    server_side: bool | None = None,
    force_conflicts: bool = False,
    dry_run: Literal["client", "server"] | None = None,
    move_to_secrets: bool | Literal["strict"] | None = None,
    preflight: bool | None = None,
    rotate: Iterable[str] = (),
) -> list[Result]:
    """Applies dicts or the `kubernetes` client's models, as `kubectl safeapply` would.

    `api_client` is a `kubernetes.client.ApiClient`; by default the user's kubeconfig is used.
    The other arguments match the flags of the same names. Returns a result for each object, in
    order. If any object fails, raises an ApplyError that holds all the results. The other objects
    are still applied, unless the preflight check has stopped the run. A failure of the whole call
    raises a different SafeApplyError, such as InputError or ClusterError.
    """
    sensitive = _list_of_strings(sensitive, "sensitive must be a list of KIND:POINTER")
    recipients = _list_of_strings(recipients, "recipients must be a list of age public keys")
    # These errors never quote the argument, because it may hold a secret value or a key by mistake.
    if namespace is not None and not (isinstance(namespace, str) and namespace.isprintable()):
        raise InputError("namespace must be a string of printable characters")
    if dry_run not in (None, "client", "server"):
        raise InputError('dry_run must be None, "client" or "server"')
    # The string "false" would otherwise count as true.
    if not all(isinstance(each, bool | None) for each in (server_side, force_conflicts, preflight)):
        raise InputError("server_side, force_conflicts and preflight must be True or False")
    if not isinstance(move_to_secrets, bool | None) and move_to_secrets != "strict":
        raise InputError('move_to_secrets must be True, False or "strict"')
    key_path, rules_path = _checked_path("key_file", key_file), _checked_path("rules", rules)
    if HTTPConnection.debuglevel > 0:
        raise ConfigError(
            "http.client's debugging is on, and would print values and credentials; set `debug` "
            "to False on the client's Configuration, or HTTPConnection.debuglevel to 0"
        )
    notes: list[str] = []
    loaded = load_rules(rules_path, notes.append)
    options = ApplyOptions(
        knowledge=Knowledge(parse_fields(sensitive), loaded),
        sealing=load_sealing(secrets, key_path, notes.append, recipients, loaded.recipients),
        server_side=server_side,
        force_conflicts=force_conflicts,
        dry_run=dry_run,
        move_to_secrets=move_setting(move_to_secrets),
        preflight=preflight,
        rotate=_list_of_strings(rotate, "rotate must be a list of KIND/NAME"),
        with_objects=True,
    )
    manifests = manifests_from_objects(objects)
    if api_client is None:
        connection = connect(ConnectionOptions(namespace=namespace))
    else:
        connection = connect_api_client(api_client, namespace)
    shown: list[list[DetailedResult]] = []
    with contextlib.closing(connection.transport), contextlib.suppress(PreflightError):
        session = Session(connection, workers=DEFAULT_WORKERS, warn=notes.append)
        run(Context(session, options, Listener(warn=notes.append)), manifests, shown.append)
    first, *rest = (detail.result for detail in shown[-1])
    # The API prints nothing, so warnings about the whole call go on the first result.
    results = [replace(first, warnings=tuple(dict.fromkeys([*notes, *first.warnings]))), *rest]
    if any(result.error for result in results):
        raise ApplyError(results)
    return results


def _list_of_strings(value: object, message: str) -> list[str]:
    listed = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [None]
    if not all(isinstance(each, str) for each in listed):
        raise InputError(f"{message}; put a single one in a list")
    return [str(each) for each in listed]


def _checked_path(argument: str, value: str | os.PathLike[str] | None) -> str | None:
    if not isinstance(value, str | os.PathLike | None) or "\0" in str(value):
        raise InputError(f"{argument} must be a path")
    return os.fspath(value) if value else None
