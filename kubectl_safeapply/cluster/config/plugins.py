"""Gets credentials from an exec plugin, or from kubectl for the legacy `oidc` auth-provider."""

import base64
import json
import math
import os
import re
import shutil
import subprocess
import time
from datetime import datetime
from typing import Any

from kubectl_safeapply.cluster.config.document import Section, parse_config
from kubectl_safeapply.cluster.config.kubeconfig import ConnectionOptions, select
from kubectl_safeapply.cluster.config.kuberc import plugin_policy
from kubectl_safeapply.errors import ConfigError
from kubectl_safeapply.kubectl import WITHOUT_KUBERC, run_kubectl
from kubectl_safeapply.network.credentials import Credential, CredentialSource, bearer
from kubectl_safeapply.network.tls import KeyPair, Trust

_V1 = "client.authentication.k8s.io/v1"
_V1BETA1 = "client.authentication.k8s.io/v1beta1"
_EXTENSION = "client.authentication.k8s.io/exec"

_MARGIN = 10  # kubectl refreshes an id-token only within this many seconds of its expiry
_REFRESH_TIMEOUT = 60


class ExecPlugin:
    def __init__(self, config: Section, cluster: Section, trust: Trust, kuberc: str | None) -> None:
        command = config.text("command")
        if not command:
            raise config.error("command is missing")
        self._name = f"the credential plugin {command}"
        program = config.path("command") if os.sep in command else command
        self._command = [_allowed_program(program, kuberc), *config.texts("args")]
        self._install_hint = " ".join(config.text("installHint").split())
        self._version = config.text("apiVersion")
        if self._version not in (_V1, _V1BETA1):
            raise config.error(f"apiVersion must be {_V1} or {_V1BETA1}")
        self._interactive = _is_interactive(config)
        spec: dict[str, Any] = {"interactive": self._interactive}
        if config.flag("provideClusterInfo"):
            spec["cluster"] = _cluster_info(cluster, trust)
        request = {"kind": "ExecCredential", "apiVersion": self._version, "spec": spec}
        variables = {item.text("name"): item.text("value") for item in config.sections("env")}
        if "" in variables:
            raise config.error("an env entry has no name")
        self._variables = variables | {"KUBERNETES_EXEC_INFO": json.dumps(request)}

    def run(self) -> Credential:
        try:
            # The plugin shares our stderr, so that its login instructions reach the user.
            result = subprocess.run(
                self._command,
                stdin=None if self._interactive else subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                env=os.environ | self._variables,
            )
        except FileNotFoundError:
            hint = self._install_hint or "install it, or correct the kubeconfig"
            raise ConfigError(f"{self._name} was not found; {hint}") from None
        except OSError as error:
            raise ConfigError(f"cannot run {self._name}: {error.strerror}") from None
        except ValueError:
            raise ConfigError(f"the args or env of {self._name} cannot be passed on") from None
        if result.returncode:
            raise ConfigError(f"{self._name} failed with exit code {result.returncode}")
        return self._credential(parse_config(result.stdout, f"the output of {self._name}"))

    def _credential(self, answer: Section) -> Credential:
        kind, version = answer.text("kind"), answer.text("apiVersion")
        if kind not in ("", "ExecCredential") or version != self._version:
            raise answer.error(f"not an ExecCredential of {self._version}, as the kubeconfig asks")
        status = answer.section("status")
        token = status.text("token")
        certificate, key = status.text("clientCertificateData"), status.text("clientKeyData")
        if bool(certificate) != bool(key):
            raise status.error("clientCertificateData and clientKeyData must come together")
        if not token and not certificate:
            raise status.error("neither a token nor a client certificate")
        return Credential(
            bearer(token, f"the token from {self._name}") if token else None,
            KeyPair(certificate.encode(), key.encode()) if certificate else None,
            _expiry(status),
        )


def _allowed_program(program: str, kuberc_flag: str | None) -> str:
    """Returns the program to run, or raises if the kuberc's credentialPluginPolicy forbids it."""
    kuberc = plugin_policy(kuberc_flag)
    policy = kuberc.text("credentialPluginPolicy") or "AllowAll"
    # An entry's program is in `name` for kubectl 1.35, and in `command` for later versions.
    listed = [
        entry.text("command") or entry.text("name")
        for entry in kuberc.sections("credentialPluginAllowlist")
    ]
    if policy not in ("AllowAll", "DenyAll", "Allowlist"):
        raise kuberc.error("credentialPluginPolicy must be AllowAll, DenyAll or Allowlist")
    if listed and policy != "Allowlist":
        raise kuberc.error("credentialPluginAllowlist needs credentialPluginPolicy: Allowlist")
    if policy == "AllowAll" or os.path.normpath(program) in listed:
        return program
    found = shutil.which(program)
    if found and found in map(shutil.which, listed):
        return found  # the resolved path, so that the file that was checked is the one that runs
    raise kuberc.error(
        f"the credential plugin {program} is not allowed, as credentialPluginPolicy is {policy}"
    )


def _is_interactive(config: Section) -> bool:
    default = "IfAvailable" if config.text("apiVersion") == _V1BETA1 else ""
    mode = config.text("interactiveMode") or default
    if mode not in ("Never", "IfAvailable", "Always"):
        raise config.error("interactiveMode must be Never, IfAvailable or Always")
    if mode == "Always" and not os.isatty(0):
        raise config.error("interactiveMode is Always, but standard input is not a terminal")
    return mode != "Never" and os.isatty(0)


def _cluster_info(cluster: Section, trust: Trust) -> dict[str, Any]:
    optional = {
        "tls-server-name": trust.server_name,
        "insecure-skip-tls-verify": not trust.verify,
        "certificate-authority-data": base64.b64encode(trust.authorities or b"").decode(),
        "proxy-url": cluster.text("proxy-url"),
        "disable-compression": cluster.flag("disable-compression"),
    }
    extensions = {item.text("name"): item for item in cluster.sections("extensions")}
    return {
        "server": cluster.text("server"),
        **{key: value for key, value in optional.items() if value},
        "config": extensions.get(_EXTENSION, Section()).json("extension"),
    }


def _expiry(status: Section) -> float:
    text = status.text("expirationTimestamp")
    # A Go plugin that sets no expiry writes Go's zero time.
    if not text or text.startswith("0001-01-01T"):
        return math.inf
    try:
        # Python reads no more than six digits of a fraction, and Go writes up to nine.
        return datetime.strptime(re.sub(r"\.\d+", "", text), "%Y-%m-%dT%H:%M:%S%z").timestamp()
    except ValueError:
        raise status.error("expirationTimestamp is not an RFC 3339 time") from None


def oidc_source(
    provider: Section, options: ConnectionOptions, key_pair: KeyPair | None
) -> CredentialSource:
    """Returns a function that gives the kubeconfig's id-token, refreshed if it is about to expire.

    A refresh token often works only once, and its replacement must be saved under kubectl's lock
    on the kubeconfig. So kubectl does the refresh, and we read the kubeconfig again.
    """
    if provider.text("name") != "oidc":
        raise provider.error(
            "only oidc is supported; use an exec plugin, such as gke-gcloud-auth-plugin for gcp "
            "or kubelogin for azure"
        )
    token = _id_token(provider)

    def fetch() -> Credential:
        nonlocal token
        if _token_expiry(token) - _MARGIN <= time.time():
            _let_kubectl_refresh(options)
            token = _id_token(select(options).user.section("auth-provider"))
        if _token_expiry(token) <= time.time():
            raise provider.error(
                "kubectl could not refresh the id-token; `kubectl get --raw /version` shows why"
            )
        return Credential(bearer(token, "the id-token"), key_pair, _token_expiry(token) - _MARGIN)

    return fetch


def _id_token(provider: Section) -> str:
    return provider.section("config").text("id-token")


def _token_expiry(token: str) -> float:
    """Returns a JWT's `exp` without verifying it, or 0 (expired) if the token is unreadable."""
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
        "proxy-url": options.proxy_url,
        "certificate-authority": options.certificate_authority,
        "tls-server-name": options.tls_server_name,
        "insecure-skip-tls-verify": options.insecure_skip_tls_verify,
    }
    given = [f"--{name}={value}" for name, value in flags.items() if value]
    try:
        # kubectl's errors quote the identity provider's answer, so they are not shown.
        run_kubectl(
            ["get", "--raw=/version", *given],
            stdin=subprocess.DEVNULL,
            env=os.environ | WITHOUT_KUBERC,
            timeout=_REFRESH_TIMEOUT,
        )
    except OSError:
        raise ConfigError(
            "the OIDC id-token has expired; put kubectl on PATH to renew it"
        ) from None
    except subprocess.TimeoutExpired:
        raise ConfigError("kubectl timed out while it refreshed the OIDC id-token") from None
