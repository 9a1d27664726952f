"""Which of a kubeconfig user's credentials are sent. The precedence is kubectl's."""

import os

from kubectl_safeapply.cluster.config_document import Section, read_file
from kubectl_safeapply.cluster.credentials import Credential, CredentialSource, token_file_source
from kubectl_safeapply.cluster.endpoint import Endpoint
from kubectl_safeapply.cluster.headers import basic, basic_from_url, bearer
from kubectl_safeapply.cluster.kubeconfig import Selection
from kubectl_safeapply.cluster.options import ConnectionOptions
from kubectl_safeapply.cluster.tls import KeyPair


def credential_source(
    selection: Selection, endpoint: Endpoint, options: ConnectionOptions
) -> CredentialSource:
    user = selection.user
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
        description = f"the tokenFile of {user.place}"
        return token_file_source(token_file, description, fallback=token, key_pair=key_pair)
    if token:
        return fixed(bearer(token, "the token"))
    if username:
        return fixed(basic(username, user.text("password")))
    if user.has("auth-provider"):
        from kubectl_safeapply.cluster.oidc import oidc_source

        return oidc_source(user.section("auth-provider"), options, key_pair)
    if key_pair:
        return fixed(None)
    if user.has("exec"):
        from kubectl_safeapply.cluster.exec_plugin import ExecPlugin

        return ExecPlugin(
            user.section("exec"), selection.cluster, endpoint.trust, options.kuberc
        ).run
    # kubectl would ask for a password here. Going on would be acting as the anonymous user.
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
    path, data = user.path(key), user.data(f"{key}-data")
    if path and data:
        raise user.error(f"both {key} and {key}-data are given; keep one")
    if not path:
        return data
    content = read_file(path, f"the {key} of {user.place}")
    # A pipe, as from `<(...)`, can be read only once.
    return path if os.path.isfile(path) else content
