"""Where the API server is and how to get there, and the pool of connections that follows."""

import re
import ssl
import warnings
from typing import Any, Literal, NamedTuple
from urllib.parse import SplitResult, quote

import urllib3

from kubectl_safeapply.kube.objects import holds_values
from kubectl_safeapply.network.credentials import Headers
from kubectl_safeapply.network.tls import KeyPair, Trust, tls_context
from kubectl_safeapply.network.urls import origin, parse_url, pool_manager, port_of


def parse_server(url: str, description: str) -> SplitResult:
    return parse_url(url, description, ("https", "http"))


@holds_values
class Endpoint(NamedTuple):
    server: SplitResult
    trust: Trust = Trust()
    proxy: SplitResult | None = None
    # These three can be set on an ApiClient only.
    proxy_headers: Headers = ()
    proxy_tls: ssl.SSLContext | None = None
    assert_hostname: str | Literal[False] | None = None

    @property
    def url(self) -> str:
        """The server's URL, without credentials."""
        return origin(self.server) + self._path_prefix

    @property
    def request_prefix(self) -> str:
        """What goes before an API path in the request line."""
        forwarded = self.proxy and self.server.scheme == "http" and "http" in self.proxy.scheme
        return self.url if forwarded else self._path_prefix

    @property
    def _path_prefix(self) -> str:
        return quote(self.server.path.rstrip("/"), safe="/%:@!$&'()*+,;=")

    def open_pool(self, key_pair: KeyPair | None, size: int) -> urllib3.HTTPConnectionPool:
        """A pool of connections to the server, which connects when it is first used."""
        settings: dict[str, Any] = {"maxsize": size}
        if self.server.scheme == "https" or (self.proxy and self.proxy.scheme == "https"):
            settings |= {
                "ssl_context": tls_context(self.trust, key_pair),
                "cert_reqs": ssl.CERT_REQUIRED if self.trust.verify else ssl.CERT_NONE,
                "server_hostname": self.trust.server_name,
                "assert_hostname": self.assert_hostname,
            }
        if not self.trust.verify:
            self._silence_insecure_warning()
        manager = pool_manager(self.proxy, self.proxy_headers, self.proxy_tls, **settings)
        host = self.server.hostname
        return manager.connection_from_host(host, port_of(self.server), self.server.scheme)

    def _silence_insecure_warning(self) -> None:
        """Silences urllib3's warning, as the user asked for this and only `output` may print."""
        hosts = "|".join(re.escape(url.hostname or "") for url in (self.server, self.proxy) if url)
        warnings.filterwarnings(
            "ignore", f".* host '({hosts})'", urllib3.exceptions.InsecureRequestWarning
        )
