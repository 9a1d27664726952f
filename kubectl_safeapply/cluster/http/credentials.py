"""A credential, and the holder that shares it among threads and renews it."""

import math
import threading
import time
from collections.abc import Callable
from typing import NamedTuple

from kubectl_safeapply.cluster.http.tls import KeyPair
from kubectl_safeapply.errors import ConfigError
from kubectl_safeapply.objects import holds_values


@holds_values
class Credential(NamedTuple):
    authorization: str | None = None  # the header's value
    key_pair: KeyPair | None = None
    expires: float = math.inf  # as time.time()

    def is_same_as(self, other: "Credential") -> bool:
        return (self.authorization, self.key_pair) == (other.authorization, other.key_pair)


CredentialSource = Callable[[], Credential]


class SharedCredential:
    """A credential that is fetched once for all threads, as its source may prompt the user."""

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
