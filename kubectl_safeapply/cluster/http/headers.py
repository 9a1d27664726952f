"""The HTTP headers that carry users' text: credentials and server warnings."""

import re
from collections.abc import Iterable

from kubectl_safeapply.errors import ConfigError

Headers = tuple[tuple[str, str], ...]

_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_WARNING = re.compile(r'(\d{3}) \S+ "((?:[^"\\]|\\.)*)"')


def header_value(text: str, description: str) -> str:
    """The text as http.client must get it to send UTF-8. Its own check would quote the value."""
    if _CONTROL_CHARACTER.search(text):
        raise ConfigError(f"{description} holds a line break or a control character; remove it")
    return text.strip(" \t").encode(errors="surrogateescape").decode("latin-1")


def bearer(token: str, description: str) -> str:
    return header_value(f"Bearer {token}", description)


def warning_texts(values: Iterable[str]) -> tuple[str, ...]:
    """The texts of the `Warning` headers with code 299, the only one that Kubernetes uses."""
    return tuple(
        re.sub(r"\\(.)", r"\1", text).encode("latin-1").decode(errors="replace")
        for value in values
        for code, text in _WARNING.findall(value)
        if code == "299"
    )
