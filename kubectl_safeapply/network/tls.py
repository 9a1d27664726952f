"""Builds TLS contexts that threads can share. They trust the cluster's CAs or the system's.

An inline private key is passed to OpenSSL through a pipe, so that it is never written to disk.
"""

import contextlib
import errno
import glob
import os
import re
import ssl
import sys
import threading
from collections.abc import Iterable, Iterator
from typing import NamedTuple, NoReturn

from kubectl_safeapply.errors import ConfigError
from kubectl_safeapply.kube.objects import holds_values

# Where Go, and so kubectl, looks for CAs. Go reads the folders even if SSL_CERT_FILE is set.
_LINUX_FOLDERS = "/etc/ssl/certs:/etc/pki/tls/certs"
_LINUX_BUNDLES = (
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "/etc/ssl/cert.pem",
)
_CERTIFICATE = r"-----BEGIN CERTIFICATE-----[^-]*-----END CERTIFICATE-----"


class _WithoutAlpn:
    def set_alpn_protocols(self, alpn_protocols: Iterable[str]) -> None:
        """Does nothing. urllib3 calls this for each new connection, and the real method would
        free memory that another thread's connection is still using."""


class _Context(_WithoutAlpn, ssl.SSLContext):
    pass


def _context_trusting_nobody() -> ssl.SSLContext:
    # Avoid create_default_context: from Python 3.13 on, it refuses CAs that kubectl accepts.
    context = _Context(ssl.PROTOCOL_TLS_CLIENT)
    ssl.SSLContext.set_alpn_protocols(context, ["http/1.1"])
    return _verifying_like_go(context)


def context_trusting_the_system() -> ssl.SSLContext:
    # The OpenSSL bundled in our krew archive doesn't know where the system keeps its CAs, so use
    # the truststore package. On Linux, read the CA files ourselves: there, truststore would only
    # look for a file too, and it allows only one handshake at a time.
    context = _context_trusting_nobody() if sys.platform == "linux" else _truststore_context()
    context.load_default_certs()  # reads SSL_CERT_FILE and SSL_CERT_DIR
    if sys.platform == "linux":
        for certificate in set(_certificates_on_linux()):
            with contextlib.suppress(ssl.SSLError):  # Go also skips a damaged certificate
                context.load_verify_locations(cadata=certificate)
    return context


def _certificates_on_linux() -> Iterator[str]:
    """Yields the CA certificates that Go would find. In a folder, OpenSSL alone would read only the
    files that are named after a certificate's hash."""
    folders = filter(None, (os.environ.get("SSL_CERT_DIR") or _LINUX_FOLDERS).split(":"))
    paths = [path for each in folders for path in glob.glob(f"{glob.escape(each)}/*")]
    if "SSL_CERT_FILE" not in os.environ:
        paths += list(filter(os.path.isfile, _LINUX_BUNDLES))[:1]
    for path in set(filter(os.path.isfile, map(os.path.realpath, paths))):
        with contextlib.suppress(OSError), open(path, encoding="ascii", errors="ignore") as file:
            yield from re.findall(_CERTIFICATE, file.read())


def _truststore_context() -> ssl.SSLContext:
    import truststore

    class SystemContext(_WithoutAlpn, truststore.SSLContext):
        pass

    return _verifying_like_go(SystemContext(ssl.PROTOCOL_TLS_CLIENT))


def _verifying_like_go(context: ssl.SSLContext) -> ssl.SSLContext:
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    context.hostname_checks_common_name = False
    return context


class Trust(NamedTuple):
    """How to verify the server's certificate."""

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
    context = context_trusting_the_system() if needs_system else _context_trusting_nobody()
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
    """Yields a path that OpenSSL can read: the given path, or a pipe that carries the bytes."""
    if isinstance(source, str):
        yield source
        return
    if os.name == "nt":
        raise ConfigError("on Windows, give client-certificate and client-key as files")
    reading, writing = os.pipe()

    def feed() -> None:
        with contextlib.suppress(BrokenPipeError), open(writing, "wb") as pipe:
            pipe.write(source)

    # A thread does the writing, because a long chain may not fit in the pipe's buffer.
    threading.Thread(target=feed, daemon=True).start()
    try:
        yield f"/dev/fd/{reading}"
    finally:
        os.close(reading)
