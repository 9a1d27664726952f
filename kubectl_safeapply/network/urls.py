"""Parses URLs, and chooses and connects to proxies by Go's rules. Errors never quote a URL."""

import base64
import ipaddress
import os
import re
import ssl
from collections.abc import Iterable
from importlib.util import find_spec
from typing import Any
from urllib.parse import SplitResult, unquote, urlsplit

import urllib3

from kubectl_safeapply.errors import ConfigError

_HOST = re.compile(r"([\w-]{1,63}\.)*[\w-]{1,63}\.?|[0-9a-f.]*:[\w:.%]+")  # a name, or IPv6


def parse_server(url: str, description: str) -> SplitResult:
    return _parse_url(url, description, ("https", "http"))


def parse_proxy(url: str, description: str) -> SplitResult:
    return _parse_url(url, description, ("http", "https", "socks5", "socks5h"))


def _parse_url(text: str, description: str, schemes: tuple[str, ...]) -> SplitResult:
    """Parses a URL. As in kubectl, a bare `host:port` is plain HTTP."""
    try:
        url = urlsplit(text if "://" in text else f"http://{text}")
        # Refuse an `@` after the host. It means that a password has an unescaped `/`, `?` or `#`,
        # so the start of the credentials was parsed as the host.
        is_whole = text.isprintable() and "@" not in url.path + url.query + url.fragment
        has_host = _HOST.fullmatch(url.hostname or "") and url.port != 0
        if url.scheme in schemes and is_whole and has_host:
            return url
    except ValueError:
        pass
    forms = " or ".join(f"{scheme}://HOST:PORT" for scheme in schemes)
    raise ConfigError(f"{description} is not a valid URL; write it as {forms}")


def origin(url: SplitResult) -> str:
    """Returns a URL's scheme, host and port, without credentials."""
    return f"{url.scheme}://{url.netloc.rpartition('@')[2]}"


def port_of(url: SplitResult) -> int:
    return url.port or {"http": 80, "https": 443}.get(url.scheme, 1080)


def basic(username: str, password: str) -> str:
    """Returns the `Authorization` header's value for basic authentication."""
    pair = f"{username}:{password}".encode(errors="surrogateescape")
    return f"Basic {base64.b64encode(pair).decode()}"


def basic_from_url(url: SplitResult) -> str | None:
    if url.username is None:
        return None
    parts = (unquote(part or "", errors="surrogateescape") for part in (url.username, url.password))
    return basic(*parts)


def proxy_from_environment(server: SplitResult) -> SplitResult | None:
    variable = f"{server.scheme.upper()}_PROXY"
    url = _variable(variable)
    if not url or _is_local(server):
        return None
    entries = _variable("NO_PROXY").lower().split(",")
    if any(_matches_no_proxy(entry.strip(), server) for entry in entries):
        return None
    return parse_proxy(url, variable)


def _variable(name: str) -> str:
    return os.environ.get(name) or os.environ.get(name.lower(), "")


def _is_local(server: SplitResult) -> bool:
    if address := _address(server.hostname or ""):
        return address.is_loopback
    # Use `netloc`, because Go compares the name as it was typed and `hostname` is lowercased.
    return server.netloc.rpartition("@")[2].partition(":")[0] == "localhost"


def _matches_no_proxy(entry: str, server: SplitResult) -> bool:
    host = server.hostname or ""
    address = _address(host)
    if entry == "*":
        return True
    if "/" in entry:
        try:
            return address is not None and address in ipaddress.ip_network(entry, strict=False)
        except ValueError:
            return False
    if ":" in entry and not _address(entry):
        entry, _, port = entry.rpartition(":")
        if port not in ("", str(port_of(server))):
            return False
    if address:
        return address == _address(entry.strip("[]"))
    if entry.startswith((".", "*.")):
        return host.endswith(entry.removeprefix("*"))
    return bool(entry) and f".{host}".endswith(f".{entry}")


def _address(text: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(text)
    except ValueError:
        return None


def pool_manager(
    proxy: SplitResult | None,
    proxy_headers: Iterable[tuple[str, str]] = (),
    proxy_tls: ssl.SSLContext | None = None,
    **settings: Any,
) -> urllib3.PoolManager:
    if not proxy:
        return urllib3.PoolManager(**settings)
    if proxy.scheme.startswith("socks"):
        return _socks_manager(proxy, settings)
    headers = dict(proxy_headers)
    if authorization := basic_from_url(proxy):
        headers["Proxy-Authorization"] = authorization
    # kubectl checks an HTTPS proxy against the same authorities as the server.
    proxy_tls = proxy_tls or settings.get("ssl_context")
    return urllib3.ProxyManager(
        origin(proxy), proxy_headers=headers, proxy_ssl_context=proxy_tls, **settings
    )


def _socks_manager(proxy: SplitResult, settings: dict[str, Any]) -> urllib3.PoolManager:
    if not find_spec("socks"):
        raise ConfigError("a SOCKS proxy needs the PySocks package; install it, or use an HTTP one")
    from urllib3.contrib.socks import SOCKSProxyManager

    # Go always lets the proxy resolve the name, which urllib3 calls socks5h.
    url = origin(proxy._replace(scheme="socks5h"))
    username, password = (part and unquote(part) for part in (proxy.username, proxy.password))
    return SOCKSProxyManager(url, username, password, **settings)
