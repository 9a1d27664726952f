"""The legacy `oidc` auth-provider.

A refresh token is often good for one use, and its successor must be saved under kubectl's lock.
So kubectl does the refreshing, and we read the result from the kubeconfig.
"""

import base64
import json
import subprocess
import time

from kubectl_safeapply.cluster.config.document import Section
from kubectl_safeapply.cluster.config.kubeconfig import select
from kubectl_safeapply.cluster.config.options import ConnectionOptions
from kubectl_safeapply.cluster.http.credentials import Credential, CredentialSource
from kubectl_safeapply.cluster.http.headers import bearer
from kubectl_safeapply.cluster.http.tls import KeyPair
from kubectl_safeapply.errors import ConfigError
from kubectl_safeapply.kubectl import kubectl_program

_MARGIN = 10  # seconds; kubectl refreshes a token this long before it expires, and no earlier
_REFRESH_TIMEOUT = 60


def oidc_source(
    provider: Section, options: ConnectionOptions, key_pair: KeyPair | None
) -> CredentialSource:
    if provider.text("name") != "oidc":
        raise provider.error(
            "only oidc is supported; use an exec plugin, such as gke-gcloud-auth-plugin for gcp "
            "or kubelogin for azure"
        )
    token = _id_token(provider)

    def fetch() -> Credential:
        nonlocal token
        if _expiry(token) - _MARGIN <= time.time():
            _let_kubectl_refresh(options)
            token = _id_token(select(options).user.section("auth-provider"))
        if _expiry(token) <= time.time():
            raise provider.error(
                "kubectl could not refresh the id-token; `kubectl get --raw /version` shows why"
            )
        return Credential(bearer(token, "the id-token"), key_pair, _expiry(token) - _MARGIN)

    return fetch


def _id_token(provider: Section) -> str:
    return provider.section("config").text("id-token")


def _expiry(token: str) -> float:
    """When the token expires, read without verifying it. An unreadable token has expired."""
    try:
        return float(json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))["exp"])
    except (LookupError, TypeError, ValueError):
        return 0


def _let_kubectl_refresh(options: ConnectionOptions) -> None:
    flags = {
        "kubeconfig": options.kubeconfig,
        "context": options.context,
        "cluster": options.cluster,
        "user": options.user,
        "server": options.server,
        "certificate-authority": options.certificate_authority,
        "tls-server-name": options.tls_server_name,
        "insecure-skip-tls-verify": options.insecure_skip_tls_verify,
    }
    given = [f"--{name}={value}" for name, value in flags.items() if value]
    try:
        # Its errors quote the identity provider's answer, so they are not passed on.
        subprocess.run(
            [kubectl_program(), "get", "--raw=/version", *given],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_REFRESH_TIMEOUT,
        )
    except OSError:
        raise ConfigError(
            "the OIDC id-token has expired; put kubectl on PATH to renew it"
        ) from None
    except subprocess.TimeoutExpired:
        raise ConfigError("kubectl timed out while it refreshed the OIDC id-token") from None
