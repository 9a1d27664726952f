"""A credential, and the holder that shares it among threads and renews it."""

import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from kubectl_safeapply.cluster.config_document import read_file
from kubectl_safeapply.cluster.headers import bearer
from kubectl_safeapply.cluster.tls import KeyPair
from kubectl_safeapply.errors import ConfigError

_TOKEN_FILE_LIFETIME = 60  # seconds; the kubelet replaces a pod's token well before it expires


@dataclass(frozen=True, repr=False)
class Credential:
    authorization: str | None = None  # the header's value
    key_pair: KeyPair | None = None
    expires: float = math.inf  # as time.time()

    def is_same_as(self, other: "Credential") -> bool:
        return (self.authorization, self.key_pair) == (other.authorization, other.key_pair)


CredentialSource = Callable[[], Credential]


class SharedCredential:
    """Asks its source once for all threads, since a source may open a browser or prompt."""

    def __init__(self, source: CredentialSource) -> None:
        self._source = source
        self._lock = threading.Lock()
        self._held: Credential | None = None
        self._failure: str | None = None

    def get(self, *, rejected: Credential | None = None) -> Credential:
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


def token_file_source(
    path: str, description: str, *, fallback: str = "", key_pair: KeyPair | None = None
) -> CredentialSource:
    """As in kubectl, the last good token serves while the file is unreadable or empty."""
    token = fallback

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
    token = read_file(path, description).decode("utf-8-sig", "surrogateescape").strip()
    if not token:
        raise ConfigError(f"{description} {path} is empty")
    return token
