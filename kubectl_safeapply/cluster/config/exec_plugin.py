"""Credentials from an exec plugin, such as `aws eks get-token` or `kubelogin`."""

import base64
import json
import math
import os
import re
import subprocess
from datetime import datetime
from typing import Any

from kubectl_safeapply.cluster.config.document import Section, parse_config
from kubectl_safeapply.cluster.config.kuberc import allowed_program
from kubectl_safeapply.cluster.http.credentials import Credential
from kubectl_safeapply.cluster.http.headers import bearer
from kubectl_safeapply.cluster.http.tls import KeyPair, Trust
from kubectl_safeapply.errors import ConfigError

_V1 = "client.authentication.k8s.io/v1"
_V1BETA1 = "client.authentication.k8s.io/v1beta1"
_EXTENSION = "client.authentication.k8s.io/exec"


class ExecPlugin:
    def __init__(self, config: Section, cluster: Section, trust: Trust, kuberc: str | None) -> None:
        command = config.text("command")
        if not command:
            raise config.error("command is missing")
        self._name = f"the credential plugin {command}"
        program = config.path("command") if os.sep in command else command
        self._command = [allowed_program(program, kuberc), *config.texts("args")]
        self._install_hint = " ".join(config.text("installHint").split())
        self._version = config.text("apiVersion")
        if self._version not in (_V1, _V1BETA1):
            raise config.error(f"apiVersion must be {_V1} or {_V1BETA1}")
        self._interactive = _is_interactive(config)
        spec: dict[str, Any] = {"interactive": self._interactive}
        if config.flag("provideClusterInfo"):
            spec["cluster"] = _cluster_info(cluster, trust)
        request = {"kind": "ExecCredential", "apiVersion": self._version, "spec": spec}
        self._variables = _variables(config) | {"KUBERNETES_EXEC_INFO": json.dumps(request)}

    def run(self) -> Credential:
        try:
            # It shares our stderr, so that its login instructions reach the user.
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


def _is_interactive(config: Section) -> bool:
    default = "IfAvailable" if config.text("apiVersion") == _V1BETA1 else ""
    mode = config.text("interactiveMode") or default
    if mode not in ("Never", "IfAvailable", "Always"):
        raise config.error("interactiveMode must be Never, IfAvailable or Always")
    if mode == "Always" and not os.isatty(0):
        raise config.error("interactiveMode is Always, but standard input is not a terminal")
    return mode != "Never" and os.isatty(0)


def _variables(config: Section) -> dict[str, str]:
    variables = {item.text("name"): item.text("value") for item in config.sections("env")}
    if "" in variables:
        raise config.error("an env entry has no name")
    return variables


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
    # A plugin in Go that sets no time writes the zero one.
    if not text or text.startswith("0001-01-01T"):
        return math.inf
    try:
        # Python reads no more than six digits of a fraction, and Go writes up to nine.
        return datetime.strptime(re.sub(r"\.\d+", "", text), "%Y-%m-%dT%H:%M:%S%z").timestamp()
    except ValueError:
        raise status.error("expirationTimestamp is not an RFC 3339 time") from None
