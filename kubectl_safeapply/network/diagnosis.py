"""Turns a network exception into a message, and tells whether a retry could help.

A library's own message is never shown, because it can quote a URL's password or what a peer sent.
"""

import re
import ssl
from collections.abc import Iterator
from enum import Enum, auto
from functools import partial
from typing import Literal, NamedTuple

from urllib3 import exceptions
from urllib3.util.ssl_match_hostname import CertificateError


class Stage(Enum):
    HOPELESS = auto()  # a retry would fail in the same way
    NOT_SENT = auto()
    TIMED_OUT = auto()
    DROPPED = auto()


class NetworkFailure(NamedTuple):
    stage: Stage
    reason: str
    # The setting to check. Each caller words its own advice about it, because their flags differ.
    setting: Literal["authority", "client certificate", "time limit"] | None = None

    def with_advice(self, advice: dict[str, str]) -> str:
        return "; ".join(filter(None, [self.reason, advice.get(self.setting or "")]))


def diagnose(error: Exception) -> NetworkFailure:
    causes = list(_causes(error))
    for cause in causes:
        if failure := _tls_refusal(cause):
            return failure
        if type(cause) is OSError and (refusal := re.match(r"Tunnel.*?: (\d{3})", str(cause))):
            advice = "; check its user name and password" if refusal[1] == "407" else ""
            stage = Stage.NOT_SENT if refusal[1].startswith("5") else Stage.HOPELESS
            return NetworkFailure(stage, f"the proxy answered {refusal[1]}{advice}")
    # This covers any failure to connect, because NewConnectionError is a ConnectTimeoutError.
    if any(isinstance(cause, exceptions.ConnectTimeoutError) for cause in causes):
        return NetworkFailure(Stage.NOT_SENT, f"{_system_reason(causes)}; check host and port")
    if any(isinstance(cause, (exceptions.TimeoutError, TimeoutError)) for cause in causes):
        return NetworkFailure(Stage.TIMED_OUT, "it timed out", "time limit")
    return NetworkFailure(Stage.DROPPED, "the connection ended without a complete answer")


def _tls_refusal(error: BaseException) -> NetworkFailure | None:
    hopeless = partial(NetworkFailure, Stage.HOPELESS)
    if isinstance(error, (ssl.SSLCertVerificationError, CertificateError)):
        problem = getattr(error, "verify_message", "it is for another host name").rstrip(".")
        return hopeless(f"its certificate is not trusted ({problem})", "authority")
    reason = str(getattr(error, "reason", "")) if isinstance(error, ssl.SSLError) else ""
    if reason in ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE"):
        return hopeless("it does not speak TLS; check the URL's scheme and port")
    if "ALERT" in reason:
        alert = reason.partition("ALERT_")[2].replace("_", " ").lower()
        return hopeless(f"it refused the TLS handshake ({alert})", "client certificate")
    return None


def _system_reason(causes: list[BaseException]) -> str:
    for cause in causes:
        if isinstance(cause, OSError) and cause.strerror:
            return cause.strerror.lower()
    if any(isinstance(cause, TimeoutError) for cause in causes):
        return "connecting timed out"
    return "no connection was made"


def _causes(error: BaseException) -> Iterator[BaseException]:
    """Yields an error and then its causes, which urllib3 either chains or passes as arguments."""
    yield error
    wrapped = (arg for arg in error.args if isinstance(arg, BaseException))
    if inner := next(wrapped, error.__cause__ or error.__context__):
        yield from _causes(inner)
