"""Credentials for requests, their renewal, and safe values for HTTP headers."""

import math
import re
import threading
import time
from collections.abc import Callable
from typing import NamedTuple

from kubectl_safeapply.errors import ConfigError
from kubectl_safeapply.kube.objects import holds_values
from kubectl_safeapply.network.tls import KeyPair

Headers = tuple[tuple[str, str], ...]

_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")


def header_value(text: str, description: str) -> str:
    """Returns a header's value, encoded so that http.client sends it as UTF-8."""
    # http.client checks this too, but its error would quote the value.
    if _CONTROL_CHARACTER.search(text):
        raise ConfigError(f"{description} holds a line break or a control character; remove it")
    return text.strip(" \t").encode(errors="surrogateescape").decode("latin-1")


def bearer(token: str, description: str) -> str:
    return header_value(f"Bearer {token}", description)


@holds_values
class Credential(NamedTuple):
    authorization: str | None = None  # the header's value
    key_pair: KeyPair | None = None
    expires: float = math.inf  # in seconds since the epoch

    def is_same_as(self, other: "Credential") -> bool:
        return (self.authorization, self.key_pair) == (other.authorization, other.key_pair)


CredentialSource = Callable[[], Credential]


class SharedCredential:
    """A credential that is fetched once for all threads, because its source may prompt the user."""

    def __init__(self, source: CredentialSource) -> None:
        self._source = source
        self._lock = threading.Lock()
        self._held: Credential | None = None
        self._failure: str | None = None

    def get(self, *, rejected: Credential | None = None) -> Credential:
        """Returns the credential, fetched again if it has expired or the server `rejected` it.

        Once a fetch has raised ConfigError, every later call raises it too.
        """
        with self._lock:
            if self._failure:
                raise ConfigError(self._failure)
            if self._held is None or self._held is rejected or self._held.expires <= time.time():
                try:
                    self._held = self._source()
                except ConfigError as error:
                    self._failure = str(error)
                    raise
            return self._held
