"""TLS contexts that threads can share, and the authorities that the system trusts."""

import contextlib
import glob
import os
import re
import ssl
import sys
from collections.abc import Iterable, Iterator

# Where Go, and so kubectl, looks. It reads the folders whatever SSL_CERT_FILE says.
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
        """Does nothing. urllib3 calls it per connection, and OpenSSL would free a list in use."""


class _Context(_WithoutAlpn, ssl.SSLContext):
    pass


def context_trusting_nobody() -> ssl.SSLContext:
    # Not create_default_context: from Python 3.13 on, it refuses CAs that kubectl accepts.
    context = _Context(ssl.PROTOCOL_TLS_CLIENT)
    ssl.SSLContext.set_alpn_protocols(context, ["http/1.1"])
    return _as_in_go(context)


def context_trusting_the_system() -> ssl.SSLContext:
    """A TLS context with the system's authorities, which a krew archive's OpenSSL can't find."""
    # truststore lets one thread shake hands at a time, and on Linux it only finds a file.
    context = context_trusting_nobody() if sys.platform == "linux" else _asking_the_system()
    context.load_default_certs()  # those of SSL_CERT_FILE and SSL_CERT_DIR
    if sys.platform == "linux":
        for certificate in set(_certificates_on_linux()):
            with contextlib.suppress(ssl.SSLError):  # Go, too, passes over a damaged one
                context.load_verify_locations(cadata=certificate)
    return context


def _certificates_on_linux() -> Iterator[str]:
    """Go reads every file of a folder. OpenSSL finds only those with a link named by a hash."""
    folders = filter(None, (os.environ.get("SSL_CERT_DIR") or _LINUX_FOLDERS).split(":"))
    paths = [path for each in folders for path in glob.glob(f"{glob.escape(each)}/*")]
    if "SSL_CERT_FILE" not in os.environ:
        paths += list(filter(os.path.isfile, _LINUX_BUNDLES))[:1]
    for path in set(filter(os.path.isfile, map(os.path.realpath, paths))):
        with contextlib.suppress(OSError), open(path, encoding="ascii", errors="ignore") as file:
            yield from re.findall(_CERTIFICATE, file.read())


def _asking_the_system() -> ssl.SSLContext:
    import truststore

    class SystemContext(_WithoutAlpn, truststore.SSLContext):
        pass

    return _as_in_go(SystemContext(ssl.PROTOCOL_TLS_CLIENT))


def _as_in_go(context: ssl.SSLContext) -> ssl.SSLContext:
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    context.hostname_checks_common_name = False
    return context
