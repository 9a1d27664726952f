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
    is_blank: bool = False  # nothing is written after its key

    def nearest(self, path: Path) -> int:
        found = self
        for step in path:
            if step not in found.below:
                break
            found = found.below[step]
        return found.line

    def is_written_out(self, path: Path) -> bool:
        """False too for a field that comes from an alias, whose text is elsewhere."""
        if not path:
            return not self.is_blank
        return path[0] in self.below and self.below[path[0]].is_written_out(path[1:])


def repeated_key_warning(source: str, line: int) -> str:
    # The key is not named: a mistyped value can be read as one.
    return f"{source}:{line}: this key is already in its map; the last value wins"
