"""Which proxy a server is reached through. The rules are Go's, which differ from urllib's."""

import ipaddress
import os
from urllib.parse import SplitResult

from kubectl_safeapply.network.urls import parse_url, port_of

_SCHEMES = ("http", "https", "socks5", "socks5h")


def parse_proxy(url: str, description: str) -> SplitResult:
    return parse_url(url, description, _SCHEMES)


def proxy_from_environment(server: SplitResult) -> SplitResult | None:
    variable = f"{server.scheme.upper()}_PROXY"
    url = _variable(variable)
    if not url or _is_local(server):
        return None
    entries = _variable("NO_PROXY").lower().split(",")
    if any(_excludes(entry.strip(), server) for entry in entries):
        return None
    return parse_proxy(url, variable)


def _variable(name: str) -> str:
    return os.environ.get(name) or os.environ.get(name.lower(), "")


def _is_local(server: SplitResult) -> bool:
    if address := _address(server.hostname or ""):
        return address.is_loopback
    # Go compares the name as it was typed; `hostname` is in lower case.
    return server.netloc.rpartition("@")[2].partition(":")[0] == "localhost"


def _excludes(entry: str, server: SplitResult) -> bool:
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
