"""Finds and merges kubeconfig files, and picks a context, cluster and user, as kubectl does."""

import os
from typing import NamedTuple

from kubectl_safeapply.cluster.config.document import Section, parse_config, read_config_file
from kubectl_safeapply.errors import ConfigError
from kubectl_safeapply.kube.objects import holds_values


@holds_values
class ConnectionOptions(NamedTuple):
    """kubectl's connection flags. An empty or false flag does not override the kubeconfig."""

    kubeconfig: str | None = None
    context: str | None = None
    cluster: str | None = None
    user: str | None = None
    namespace: str | None = None
    server: str | None = None
    proxy_url: str | None = None
    token: str | None = None
    username: str | None = None
    password: str | None = None
    as_user: str | None = None
    as_groups: tuple[str, ...] = ()
    as_uid: str | None = None
    as_user_extra: tuple[str, ...] = ()  # each KEY=VALUE
    kuberc: str | None = None
    certificate_authority: str | None = None
    client_certificate: str | None = None
    client_key: str | None = None
    tls_server_name: str | None = None
    insecure_skip_tls_verify: bool | None = None
    request_timeout: float | None = None  # seconds; None and 0 mean the transport's default
    disable_compression: bool = False


# Each flag (key) also clears a field (value) of the kubeconfig's user, as in kubectl since 1.35.
_DISPLACED_BY_FLAG = {
    "token": "tokenFile",
    "client-certificate": "client-certificate-data",
    "client-key": "client-key-data",
}


class ChosenEntries(NamedTuple):
    """The selected namespace, cluster and user, with the flags applied. Each may be empty."""

    namespace: str
    cluster: Section
    user: Section


def select(options: ConnectionOptions) -> ChosenEntries:
    files = [_read(path) for path in _paths(options.kubeconfig)]
    current = next(filter(None, (file.text("current-context") for file in files)), "")
    context = _entry(files, "context", options.context or current)
    cluster = _entry(files, "cluster", options.cluster or context.text("cluster"))
    # The context's user may be missing, as flags can give credentials and plain HTTP needs none.
    user = _entry(files, "user", options.user or context.text("user"), required=bool(options.user))
    return ChosenEntries(
        namespace=options.namespace or context.text("namespace"),
        cluster=_cluster_with_flags(cluster, options),
        user=_user_with_flags(user, options),
    )


def _paths(explicit: str | None) -> list[str]:
    if explicit:
        if not os.path.exists(explicit):
            raise ConfigError(f"the kubeconfig {explicit} does not exist")
        return [explicit]
    listed = os.environ.get("KUBECONFIG")
    paths = listed.split(os.pathsep) if listed else [os.path.expanduser("~/.kube/config")]
    return [path for path in dict.fromkeys(paths) if not _is_absent(path)]


def _is_absent(path: str) -> bool:
    """Whether the file is missing. Raises on other errors, as skipping it could switch clusters."""
    try:
        os.stat(path)
    except FileNotFoundError:
        return True
    except OSError as error:
        raise ConfigError(f"cannot read the kubeconfig {path}: {error.strerror}") from None
    return False


def _read(path: str) -> Section:
    folder = os.path.dirname(os.path.abspath(path))
    file = parse_config(read_config_file(path, "the kubeconfig"), f"kubeconfig {path}", folder)
    if file.text("kind") not in ("", "Config") or file.text("apiVersion") not in ("", "v1"):
        raise file.error("this is not a kubeconfig, which has apiVersion v1 and kind Config")
    return file


def _entry(files: list[Section], kind: str, name: str, *, required: bool = True) -> Section:
    """Returns the named context, cluster or user from the first file that has it.

    If no file has it, returns an empty Section, or raises if `name` is set and `required` is true.
    """
    for entries in [_entries(file, kind) for file in files]:
        if name in entries:
            return entries[name]
    if name and required:
        raise ConfigError(
            f'the {kind} "{name}" is not in the kubeconfig; see `kubectl config get-{kind}s`'
        )
    return Section(place=f'{kind} "{name}" (not in the kubeconfig)' if name else f"the {kind}")


def _entries(file: Section, kind: str) -> dict[str, Section]:
    entries = {}
    for item in file.sections(f"{kind}s"):
        name = item.text("name")
        if name in entries:
            raise file.error(f'two {kind}s are named "{name}"; remove or rename one')
        entries[name] = item.section(kind)._replace(place=f'{file.place}: {kind} "{name}"')
    return entries


def _cluster_with_flags(cluster: Section, options: ConnectionOptions) -> Section:
    flags: dict[str, object] = {}
    if options.server:
        flags["server"] = options.server
    if options.proxy_url:
        flags["proxy-url"] = options.proxy_url
    if options.server or options.tls_server_name:
        flags["tls-server-name"] = options.tls_server_name
    if options.insecure_skip_tls_verify or options.certificate_authority:
        flags["insecure-skip-tls-verify"] = str(bool(options.insecure_skip_tls_verify))
        flags["certificate-authority"] = _absolute(options.certificate_authority)
        flags["certificate-authority-data"] = None
    if options.disable_compression:
        flags["disable-compression"] = "true"
    return cluster._replace(fields={**cluster.fields, **flags})


def _user_with_flags(user: Section, options: ConnectionOptions) -> Section:
    flags = {
        "token": options.token,
        "username": options.username,
        "password": options.password,
        "client-certificate": _absolute(options.client_certificate),
        "client-key": _absolute(options.client_key),
        "as": options.as_user,
        "as-groups": list(options.as_groups),
        "as-uid": options.as_uid,
        "as-user-extra": _extras(options.as_user_extra),
    }
    given = {key: value for key, value in flags.items() if value}
    displaced = {field: None for flag, field in _DISPLACED_BY_FLAG.items() if flag in given}
    return user._replace(fields={**user.fields, **displaced, **given})


def _extras(pairs: tuple[str, ...]) -> dict[str, list[str]]:
    extras: dict[str, list[str]] = {}
    for key, equals, value in (pair.partition("=") for pair in pairs):
        if not key or not equals:
            raise ConfigError("--as-user-extra takes KEY=VALUE")
        extras.setdefault(key, []).append(value)
    return extras


def _absolute(path: str | None) -> str | None:
    """Resolves a flag's path against the working directory, not the kubeconfig's directory."""
    return path and os.path.abspath(path)
