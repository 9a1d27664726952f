"""TLS contexts that threads can share, and the authorities that the system trusts."""

import os
import ssl
from collections.abc import Iterable

# Go reads this folder whatever SSL_CERT_FILE says, and so kubectl does.
_SYSTEM_FOLDER = "/etc/ssl/certs"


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
    import truststore

    class SystemContext(_WithoutAlpn, truststore.SSLContext):
        pass

    context = SystemContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_default_certs()  # those of SSL_CERT_FILE and SSL_CERT_DIR
    if "SSL_CERT_DIR" not in os.environ:
        context.load_verify_locations(capath=_SYSTEM_FOLDER)
    return _as_in_go(context)


def _as_in_go(context: ssl.SSLContext) -> ssl.SSLContext:
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    context.hostname_checks_common_name = False
    return context
