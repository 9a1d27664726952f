"""TLS contexts that threads can share, and the authorities that the system trusts."""

import contextlib
import os
import ssl
import sys
from collections.abc import Iterable

# Where Go, and so kubectl, looks. It reads the folder whatever SSL_CERT_FILE says.
_LINUX_FOLDER = "/etc/ssl/certs"
_LINUX_BUNDLES = (
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "/etc/ssl/cert.pem",
)


class _WithoutAlpn:
    def set_alpn_protocols(self, alpn_protocols: Iterable[str]) -> None:
        """urllib3 sets these for each connection, and OpenSSL frees the old ones under others."""


class _Context(_WithoutAlpn, ssl.SSLContext):
    pass


def context_trusting_nobody() -> ssl.SSLContext:
    # Not create_default_context: from Python 3.13 on, it refuses CAs that kubectl accepts.
    context = _Context(ssl.PROTOCOL_TLS_CLIENT)
    ssl.SSLContext.set_alpn_protocols(context, ["http/1.1"])
    return _as_in_go(context)


def context_trusting_the_system() -> ssl.SSLContext:
    """The OpenSSL in a krew archive does not know where this system keeps its authorities."""
    # truststore lets one thread shake hands at a time, and on Linux it only finds a file.
    context = context_trusting_nobody() if sys.platform == "linux" else _asking_the_system()
    context.load_default_certs()  # those of SSL_CERT_FILE and SSL_CERT_DIR
    if sys.platform == "linux":
        if "SSL_CERT_DIR" not in os.environ:
            context.load_verify_locations(capath=_LINUX_FOLDER)
        bundle = next(filter(os.path.isfile, _LINUX_BUNDLES), None)
        if bundle and "SSL_CERT_FILE" not in os.environ:
            with contextlib.suppress(OSError):  # then a handshake fails, and says why
                context.load_verify_locations(bundle)
    return context


def _asking_the_system() -> ssl.SSLContext:
    import truststore

    class SystemContext(_WithoutAlpn, truststore.SSLContext):
        pass

    return _as_in_go(SystemContext(ssl.PROTOCOL_TLS_CLIENT))


def _as_in_go(context: ssl.SSLContext) -> ssl.SSLContext:
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    context.hostname_checks_common_name = False
    return context
