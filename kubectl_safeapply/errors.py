"""Our errors. The text of each is safe to print: it never holds a sensitive value.

Raise them `from None` when the cause is a parser's or a library's exception, whose text may.
"""


class SafeApplyError(Exception):
    """The base of every error that this package raises on purpose."""


class InputError(SafeApplyError):
    """A manifest or an option is wrong. Nothing was written."""


class ConfigError(SafeApplyError):
    """The kubeconfig or the credentials cannot be used."""


class ClusterError(SafeApplyError):
    """The server is unreachable, untrusted, or refuses our credentials. It ends the run."""


class ObjectError(SafeApplyError):
    """One object or kind could not be handled. The others go on."""

    is_about_immutable_field = False


class EnvelopeError(SafeApplyError):
    """A key is missing or malformed, or an envelope does not open."""


def printable(text: str) -> str:
    """Others' text, with whatever would break a line or steer a terminal escaped."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
