"""What the YAML and JSON readers return."""

from collections.abc import Callable
from typing import NamedTuple

from kubectl_safeapply.objects import Json, Path, holds_values

Warn = Callable[[str], None]


@holds_values
class Document(NamedTuple):
    value: Json
    line: int


class Lines(NamedTuple):
    """Where a field starts, and the same for each key or item in it."""

    line: int
    below: dict[str | int, "Lines"]
    is_blank: bool = False  # nothing is written after its key, or after its `|`

    def nearest(self, path: Path) -> int:
        found = self
        for step in path:
            if step not in found.below:
                break
            found = found.below[step]
        return found.line

    def is_blank_at(self, path: Path) -> bool | None:
        """Whether nothing follows a field's key. None if the field comes from an alias."""
        if not path:
            return self.is_blank
        return self.below[path[0]].is_blank_at(path[1:]) if path[0] in self.below else None


def repeated_key_warning(source: str, line: int) -> str:
    # The key is not named: a mistyped value can be read as one.
    return f"{source}:{line}: this key is already in its map; the last value wins"
