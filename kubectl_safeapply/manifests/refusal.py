"""The error for bad input, and the names of places in it."""

from kubectl_safeapply.errors import InputError


class Refusal(InputError):
    """Input that we don't take. Neither part may quote the input."""

    def __init__(self, place: str, why: str) -> None:
        super().__init__(place, why)
        self.place = place
        self.why = why

    def __str__(self) -> str:
        return f"{self.place}: {self.why}"


class BadNode(Exception):
    """The reason for a refusal, raised by code that doesn't know the place. The reader adds it."""


def place_of(source: str, text: str, offset: int) -> str:
    """The place of the character at an offset, such as `db.yaml:7:3`."""
    line = text.count("\n", 0, offset) + 1
    column = offset - text.rfind("\n", 0, offset)
    return f"{source}:{line}:{column}"
