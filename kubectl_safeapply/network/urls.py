"""URLs of servers and proxies. They can hold a password, so errors never quote them."""

import base64
import re
from urllib.parse import SplitResult, unquote, urlsplit

from kubectl_safeapply.errors import ConfigError

_HOST = re.compile(r"([\w-]{1,63}\.)*[\w-]{1,63}\.?|[0-9a-f.]*:[\w:.%]+")  # a name, or IPv6


def parse_url(text: str, description: str, schemes: tuple[str, ...]) -> SplitResult:
    """Parses a URL. As in kubectl, a bare `host:port` is plain HTTP."""
    try:
        url = urlsplit(text if "://" in text else f"http://{text}")
        # A `/`, `?` or `#` in a password ends the host early, and leaves the `@` behind it.
        is_whole = text.isprintable() and "@" not in url.path + url.query + url.fragment
        has_host = _HOST.fullmatch(url.hostname or "") and url.port != 0
        if url.scheme in schemes and is_whole and has_host:
            return url
    except ValueError:
        pass
    forms = " or ".join(f"{scheme}://HOST:PORT" for scheme in schemes)
    raise ConfigError(f"{description} is not a valid URL; write it as {forms}")


def origin(url: SplitResult) -> str:
    """Scheme, host and port, without credentials."""
    return f"{url.scheme}://{url.netloc.rpartition('@')[2]}"


def port_of(url: SplitResult) -> int:
    return url.port or {"http": 80, "https": 443}.get(url.scheme, 1080)


def basic(username: str, password: str) -> str:
    """The value of an `Authorization` header."""
    pair = f"{username}:{password}".encode(errors="surrogateescape")
    return f"Basic {base64.b64encode(pair).decode()}"


def basic_from_url(url: SplitResult) -> str | None:
    if url.username is None:
        return None
    parts = (unquote(part or "", errors="surrogateescape") for part in (url.username, url.password))
    return basic(*parts)
