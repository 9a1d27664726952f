"""The types that the YAML and JSON readers return, and the errors for invalid input."""

from collections.abc import Callable
from typing import NamedTuple

from kubectl_safeapply.errors import InputError
from kubectl_safeapply.kube.objects import holds_values
from kubectl_safeapply.kube.paths import Json, Path

Warn = Callable[[str], None]


class Refusal(InputError):
    """An error in the input, printed as `place: why`. Neither string may quote the input."""

    def __init__(self, place: str, why: str) -> None:
        super().__init__(place, why)
        self.place = place
        self.why = why

    def __str__(self) -> str:
        return f"{self.place}: {self.why}"


class BadNode(Exception):
    """An invalid value. The reader catches this, and raises a Refusal with the file and line."""


@holds_values
class Document(NamedTuple):
    value: Json
    line: int


class Lines(NamedTuple):
    """The line on which a field starts, with the `Lines` of each of its keys or items."""

    line: int
    below: dict[str | int, "Lines"]
    is_blank: bool = False  # nothing is written after the field's key, or after a `|` or `>`

    def nearest(self, path: Path) -> int:
        """Returns the line of the field at `path`, or of its nearest parent that exists."""
        found = self
        for step in path:
            if step not in found.below:
                break
            found = found.below[step]
        return found.line

    def is_blank_at(self, path: Path) -> bool:
        if not path:
            return self.is_blank
        return path[0] in self.below and self.below[path[0]].is_blank_at(path[1:])


def place_of(source: str, text: str, offset: int) -> str:
    """Returns the file, line and column of the character at an offset, such as `db.yaml:7:3`."""
    line = text.count("\n", 0, offset) + 1
    column = offset - text.rfind("\n", 0, offset)
    return f"{source}:{line}:{column}"


def repeated_key_warning(source: str, line: int) -> str:
    # Don't name the key, because a mistyped password can be parsed as a key.
    return f"{source}:{line}: this key is already in its map; the last value wins"
