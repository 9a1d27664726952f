"""JSON Pointers in which `*` matches any key or list item, and `[name=X]` the item of that name."""

import re
from collections.abc import Iterable, Iterator

from kubectl_safeapply.errors import InputError
from kubectl_safeapply.objects import (
    Json,
    Object,
    Path,
    annotations,
    as_map,
    children,
    is_secret,
    scalars,
)

Pointer = tuple[str, ...]

_POINTER = r"(/([^/~]|~[01])+)+"


def parse_pointer(text: str, origin: str) -> Pointer:
    if not re.fullmatch(_POINTER, text):
        raise InputError(
            f"{origin} must hold JSON Pointers such as /spec/users/*/password "
            "(write / in a key as ~1, and ~ as ~0)"
        )
    return tuple(step.replace("~1", "/").replace("~0", "~") for step in text.split("/")[1:])


def format_pointer(pointer: Pointer) -> str:
    return "".join("/" + step.replace("~", "~0").replace("/", "~1") for step in pointer)


def format_pointers(pointers: Iterable[Pointer]) -> str:
    """The pointers as an annotation's text. A key that could not be read back becomes `*`."""
    widened = (
        tuple(step if re.fullmatch(r"[^,\s]+", step) else "*" for step in pointer)
        for pointer in pointers
    )
    return ",".join(sorted(set(map(format_pointer, widened))))


def annotated_pointers(obj: Object, annotation: str, *, strict: bool = False) -> list[Pointer]:
    """The pointers in an annotation. Only input is `strict`, so a live typo blocks no repair."""
    listed = annotations(obj).get(annotation)
    if listed is None:
        return []
    texts = [text.strip() for text in re.split("[,\n]", str(listed))]
    pointers = [
        parse_pointer(text, f"the annotation {annotation}")
        for text in texts
        if text and (strict or re.fullmatch(_POINTER, text))
    ]
    if is_secret(obj):
        return [("data", *each[1:]) if each[0] == "stringData" else each for each in pointers]
    return pointers


class Branches:
    """Pointers by their first steps, so that thousands of them cost no more than one per child."""

    def __init__(self, pointers: Iterable[Pointer]) -> None:
        self.rests: dict[str, list[Pointer]] = {}
        for pointer in filter(None, pointers):
            self.rests.setdefault(pointer[0], []).append(pointer[1:])

    def below(self, step: str | int, child: Json) -> list[Pointer]:
        """What is left of each pointer that leads through a step to a child."""
        return [rest for way in _ways(step, child) for rest in self.rests.get(way, ())]


def _ways(step: str | int, child: Json) -> set[str]:
    is_named_item = isinstance(step, int) and isinstance(child, dict)
    return {"*", str(step), by_name(child)} if is_named_item else {"*", str(step)}


def by_name(item: Json) -> str:
    return f"[name={as_map(item).get('name')}]"


def matches(node: Json, pointers: list[Pointer], path: Path = ()) -> Iterator[tuple[Path, Json]]:
    if () in pointers:
        yield path, node
    elif pointers:
        branches = Branches(pointers)
        for step, child in _candidates(node, branches):
            yield from matches(child, branches.below(step, child), (*path, step))


def _candidates(node: Json, branches: Branches) -> Iterable[tuple[str | int, Json]]:
    """The children that the pointers may lead through. One exact step needs only that child."""
    if len(branches.rests) == 1 and (way := next(iter(branches.rests))) != "*":
        if isinstance(node, dict):
            return [(way, node[way])] if way in node else []
        if isinstance(node, list) and re.fullmatch("[0-9]{1,9}", way):
            return [(int(way), node[int(way)])] if int(way) < len(node) else []
    return children(node)


def paths_by_pointer(node: Json, pointers: Iterable[Pointer]) -> dict[Pointer, set[Path]]:
    """`paths_below` for each pointer, in one walk."""
    found: dict[Pointer, set[Path]] = {pointer: set() for pointer in pointers}

    def walk(node: Json, leading_here: list[Pointer], path: Path) -> None:
        onward: dict[str, list[Pointer]] = {}
        for pointer in leading_here:
            if len(pointer) == len(path):
                found[pointer].update(at for at, _ in scalars(node, path))
            else:
                onward.setdefault(pointer[len(path)], []).append(pointer)
        for step, child in children(node) if onward else ():
            walk(
                child, [p for way in _ways(step, child) for p in onward.get(way, ())], (*path, step)
            )

    walk(node, list(found), ())
    return found


def paths_below(node: Json, pointers: Iterable[Pointer]) -> set[Path]:
    """The paths of the scalars that the pointers name, or whose parents they name."""
    return {path for at, found in matches(node, list(pointers)) for path, _ in scalars(found, at)}
