"""The package's errors. Their messages are safe to print, as they never hold a sensitive value.

Raise them `from None` when the cause is a library's exception, whose message may quote a value.
"""


class SafeApplyError(Exception):
    """The base of every error that this package raises on purpose."""


class InputError(SafeApplyError):
    """A manifest or option is wrong. Raised before any write, except by `-o` and `--report`."""


class ConfigError(SafeApplyError):
    """The kubeconfig or the credentials cannot be used."""


class ClusterError(SafeApplyError):
    """The server is unreachable, untrusted, or refuses our credentials. It ends the run."""


class ObjectError(SafeApplyError):
    """One object or kind could not be handled. The run goes on with the others."""

    is_about_immutable_field = False
    # Whether applying another object first could fix the error, as a new Role can fix a 403.
    is_mendable = False


def reworded(error: ObjectError, text: str) -> ObjectError:
    """Returns an ObjectError that has the message `text`, and keeps `error.is_mendable`."""
    new = ObjectError(text)
    new.is_mendable = error.is_mendable
    return new


def is_invalid(kind: str, name: str) -> str:
    """Returns the start of kubectl's message for an invalid object, which scripts search for."""
    return f'The {kind} "{name}" is invalid'


class PreflightError(SafeApplyError):
    """The check before applying found objects that would fail, so nothing was written."""


class EnvelopeError(SafeApplyError):
    """An encryption key is missing or malformed, or encrypted values can't be decrypted."""


def printable(text: str) -> str:
    """Escapes line breaks, terminal control codes and other unprintable characters."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
