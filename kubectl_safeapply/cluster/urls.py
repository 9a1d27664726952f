"""URLs of servers and proxies. They can hold a password, so errors never quote them."""

from urllib.parse import SplitResult, urlsplit

from kubectl_safeapply.errors import ConfigError


def parse_url(text: str, description: str, schemes: tuple[str, ...]) -> SplitResult:
    """As in kubectl, a bare `host:port` is plain HTTP."""
    try:
        url = urlsplit(text if "://" in text else f"http://{text}")
        # A `/`, `?` or `#` in a password ends the host early, and leaves the `@` behind it.
        cut_short = "@" in url.query + url.fragment or ("@" in url.path and url.port is None)
        plain = text.isprintable() and " " not in url.netloc
        if url.scheme in schemes and url.hostname and url.port != 0 and plain and not cut_short:
            url.hostname.encode("idna")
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
