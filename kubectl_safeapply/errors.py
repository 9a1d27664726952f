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
    # Whether writing some other object could end this refusal, as a new Role ends a Forbidden.
    is_mendable = False


def reworded(error: ObjectError, text: str) -> ObjectError:
    """An error with other words, which can be mended if the first one can."""
    new = ObjectError(text)
    new.is_mendable = error.is_mendable
    return new


def is_invalid(kind: str, name: str) -> str:
    """kubectl's words for an object that fails validation, which scripts look for."""
    return f'The {kind} "{name}" is invalid'


class PreflightError(SafeApplyError):
    """Some objects are sure to fail, so nothing was written. Their results say why."""


class EnvelopeError(SafeApplyError):
    """A key is missing or malformed, or an envelope does not open."""


def printable(text: str) -> str:
    """Others' text, with whatever would break a line or steer a terminal escaped."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
