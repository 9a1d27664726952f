"""TLS for the cluster. A private key that comes as text reaches OpenSSL by a pipe, not a file."""

import contextlib
import errno
import os
import ssl
import threading
from collections.abc import Iterator
from typing import NamedTuple, NoReturn

from kubectl_safeapply.errors import ConfigError
from kubectl_safeapply.network.trust import context_trusting_nobody, context_trusting_the_system
from kubectl_safeapply.objects import holds_values


class Trust(NamedTuple):
    """How to check the server."""

    authorities: bytes | None = None  # PEM; None means the system's
    verify: bool = True
    server_name: str | None = None


@holds_values
class KeyPair(NamedTuple):
    """A client certificate and its key, each as PEM bytes or as a file's path."""

    certificate: bytes | str
    key: bytes | str


def tls_context(trust: Trust, key_pair: KeyPair | None) -> ssl.SSLContext:
    needs_system = trust.verify and trust.authorities is None
    context = context_trusting_the_system() if needs_system else context_trusting_nobody()
    if not trust.verify:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    elif trust.authorities is not None:
        try:
            context.load_verify_locations(cadata=trust.authorities.decode("ascii", "ignore"))
        except (ssl.SSLError, ValueError):
            raise ConfigError("the certificate authority is not a PEM certificate") from None
    if key_pair:
        _load_key_pair(context, key_pair)
    return context


def _load_key_pair(context: ssl.SSLContext, pair: KeyPair) -> None:
    try:
        with _as_path(pair.certificate) as certificate, _as_path(pair.key) as key:
            context.load_cert_chain(certificate, key, password=_refuse_passphrase)
    except ssl.SSLError as error:
        if error.reason in ("KEY_VALUES_MISMATCH", "NO_CERTIFICATE_ASSIGNED"):
            raise ConfigError("the client key does not belong to the client certificate") from None
        cause = error.reason or "not PEM"
        raise ConfigError(f"the client certificate or its key cannot be used: {cause}") from None
    except OSError as error:
        if error.errno == errno.ESPIPE:  # OpenSSL found no key, and tried to rewind the pipe
            raise ConfigError("the client certificate or its key cannot be used: not PEM") from None
        raise ConfigError(f"cannot read the client certificate or key: {error.strerror}") from None


def _refuse_passphrase() -> NoReturn:
    raise ConfigError("the client key has a passphrase, which kubectl does not support either")


@contextlib.contextmanager
def _as_path(source: bytes | str) -> Iterator[str]:
    if isinstance(source, str):
        yield source
        return
    if os.name == "nt":
        raise ConfigError("on Windows, give client-certificate and client-key as files")
    reading, writing = os.pipe()

    def feed() -> None:
        with contextlib.suppress(BrokenPipeError), open(writing, "wb") as pipe:
            pipe.write(source)

    # A long chain may not fit in the pipe's buffer.
    threading.Thread(target=feed, daemon=True).start()
    try:
        yield f"/dev/fd/{reading}"
    finally:
        os.close(reading)
