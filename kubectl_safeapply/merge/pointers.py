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

_POINTER = re.compile(r"(/([^/~]|~[01])+)+")


def parse_pointer(text: str, origin: str) -> Pointer:
    if not _POINTER.fullmatch(text):
        raise InputError(
            f"{origin} must hold JSON Pointers such as /spec/users/*/password "
            "(write / in a key as ~1, and ~ as ~0)"
        )
    return tuple(step.replace("~1", "/").replace("~0", "~") for step in text.split("/")[1:])


def format_pointer(pointer: Pointer) -> str:
    return "".join("/" + step.replace("~", "~0").replace("/", "~1") for step in pointer)


def format_pointers(pointers: Iterable[Pointer]) -> str:
    """For an annotation. A key that could not be read back from one is widened to `*`."""
    widened = (
        tuple(step if re.fullmatch(r"[^,\s]+", step) else "*" for step in pointer)
        for pointer in pointers
    )
    return ",".join(sorted(set(map(format_pointer, widened))))


def annotated_pointers(obj: Object, annotation: str, *, strict: bool = False) -> list[Pointer]:
    """Only input is read strictly: a typo on a live object must not block its repair."""
    listed = annotations(obj).get(annotation)
    if listed is None:
        return []
    texts = [text.strip() for text in re.split("[,\n]", str(listed))]
    pointers = [
        parse_pointer(text, f"the annotation {annotation}")
        for text in texts
        if text and (strict or _POINTER.fullmatch(text))
    ]
    if is_secret(obj):
        return [("data", *each[1:]) if each[0] == "stringData" else each for each in pointers]
    return pointers


def below(pointers: Iterable[Pointer], step: str | int, child: Json) -> list[Pointer]:
    """What is left of each pointer that leads through a step to a child."""
    ways = ["*", str(step)]
    if isinstance(step, int) and isinstance(child, dict):
        ways.append(by_name(child))
    return [pointer[1:] for pointer in pointers if pointer and pointer[0] in ways]


def by_name(item: Json) -> str:
    return f"[name={as_map(item).get('name')}]"


def matches(node: Json, pointers: list[Pointer], path: Path = ()) -> Iterator[tuple[Path, Json]]:
    if () in pointers:
        yield path, node
    elif pointers:
        for step, child in children(node):
            yield from matches(child, below(pointers, step, child), (*path, step))


def paths_below(node: Json, pointers: Iterable[Pointer]) -> set[Path]:
    """Those of the scalars that the pointers name, or whose parents they name."""
    return {path for at, found in matches(node, list(pointers)) for path, _ in scalars(found, at)}
