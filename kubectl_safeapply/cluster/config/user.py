"""The credentials and impersonation headers of a kubeconfig's user, with kubectl's precedence."""

import os
import time
from urllib.parse import quote

from kubectl_safeapply.cluster.config.document import Section, read_config_file
from kubectl_safeapply.cluster.config.kubeconfig import ChosenEntries, ConnectionOptions
from kubectl_safeapply.errors import ConfigError
from kubectl_safeapply.network.credentials import (
    Credential,
    CredentialSource,
    Headers,
    bearer,
    header_value,
)
from kubectl_safeapply.network.tls import KeyPair
from kubectl_safeapply.network.transport import Endpoint
from kubectl_safeapply.network.urls import basic, basic_from_url

_TOKEN_FILE_LIFETIME = 60  # seconds; the kubelet replaces a pod's token well before it expires


def credential_source(
    chosen: ChosenEntries, endpoint: Endpoint, options: ConnectionOptions
) -> CredentialSource:
    user = chosen.user
    from_url = basic_from_url(endpoint.server)
    if endpoint.server.scheme == "http":
        return lambda: Credential(from_url)

    token, token_file, username = user.text("token"), user.path("tokenFile"), user.text("username")
    if (token or token_file) and (username or user.text("password")):
        raise user.error("both a token and a username or password are given; keep one")
    if user.has("exec") and user.has("auth-provider"):
        raise user.error("both exec and auth-provider are given; keep one")
    key_pair = _key_pair(user)

    def fixed(authorization: str | None) -> CredentialSource:
        return lambda: Credential(authorization, key_pair)

    if from_url:
        return fixed(from_url)
    if token_file:
        return _token_file_source(user, key_pair)
    if token:
        return fixed(bearer(token, "the token"))
    if username:
        return fixed(basic(username, user.text("password")))
    if user.has("auth-provider"):
        from kubectl_safeapply.cluster.config.plugins import oidc_source

        return oidc_source(user.section("auth-provider"), options, key_pair)
    if key_pair:
        return fixed(None)
    if user.has("exec"):
        from kubectl_safeapply.cluster.config.plugins import ExecPlugin

        return ExecPlugin(user.section("exec"), chosen.cluster, endpoint.trust, options.kuberc).run
    # kubectl would prompt for a password here. Fail, rather than act as the anonymous user.
    raise user.error("no credentials; add some to the kubeconfig, or pass --user or --token")


def _key_pair(user: Section) -> KeyPair | None:
    certificate = _file_or_data(user, "client-certificate")
    if not certificate:
        return None
    key = _file_or_data(user, "client-key")
    if not key:
        raise user.error("a client certificate needs client-key or client-key-data")
    return KeyPair(certificate, key)


def _file_or_data(user: Section, key: str) -> bytes | str:
    """Returns the path (str) if `key` names a regular file, and otherwise the content (bytes)."""
    path, data = user.path(key), user.data(f"{key}-data")
    if path and data:
        raise user.error(f"both {key} and {key}-data are given; keep one")
    if not path:
        return data
    content = read_config_file(path, f"the {key} of {user.place}")
    # A pipe, as from `<(...)`, can be read only once, so return its content instead of its path.
    return path if os.path.isfile(path) else content


def _token_file_source(user: Section, key_pair: KeyPair | None) -> CredentialSource:
    """Returns a source that reads `tokenFile`. As in kubectl, a failed read keeps the old token."""
    path, token = user.path("tokenFile"), user.text("token")
    description = f"the tokenFile of {user.place}"

    def read() -> Credential:
        nonlocal token
        try:
            token = _read_token(path, description)
        except ConfigError:
            if not token:
                raise
        return Credential(bearer(token, description), key_pair, time.time() + _TOKEN_FILE_LIFETIME)

    return read


def _read_token(path: str, description: str) -> str:
    token = read_config_file(path, description).decode("utf-8-sig", "surrogateescape").strip()
    if not token:
        raise ConfigError(f"{description} {path} is empty")
    return token


def impersonation(user: Section) -> Headers:
    extra, uid = user.section("as-user-extra"), user.text("as-uid")
    details = [("Impersonate-Uid", uid)] if uid else []
    details += [("Impersonate-Group", group) for group in user.texts("as-groups")]
    for key in extra.fields:
        name = f"Impersonate-Extra-{quote(str(key), safe='')}"
        details += [(name, value) for value in extra.texts(key)]
    if not user.text("as"):
        if details:
            raise ConfigError("impersonating a group, a uid or extras needs a user too; add --as")
        return ()
    headers = [("Impersonate-User", user.text("as")), *details]
    return tuple((name, header_value(value, f"the {name} header")) for name, value in headers)
