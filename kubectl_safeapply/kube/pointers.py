"""JSON Pointers in which `*` matches any key or list item, and `[name=X]` the item of that name."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence

from kubectl_safeapply.errors import InputError
from kubectl_safeapply.kube.annotations import listed_parts
from kubectl_safeapply.kube.objects import annotations, is_secret
from kubectl_safeapply.kube.paths import Json, Object, Path, as_map, children, get_at, scalars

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
    pointers = [
        parse_pointer(text, f"the annotation {annotation}")
        for text in listed_parts(str(listed))
        if strict or re.fullmatch(_POINTER, text)
    ]
    if is_secret(obj):
        return [("data", *each[1:]) if each[0] == "stringData" else each for each in pointers]
    return pointers


class Matcher:
    """Follows pointers into an object, step by step. Only those that still fit are looked at."""

    def __init__(self, pointers: Iterable[Pointer], depth: int = 0) -> None:
        self.ended: list[Pointer] = []  # the pointers that name the field reached so far
        self.onward: dict[str, list[Pointer]] = {}  # the others, by their next step
        self._depth = depth
        for pointer in pointers:
            if len(pointer) == depth:
                self.ended.append(pointer)
            else:
                self.onward.setdefault(pointer[depth], []).append(pointer)

    def step(self, *spellings: str) -> "Matcher":
        """The matcher one field further down. A pointer may use any spelling of that step."""
        following = (each for way in {"*", *spellings} for each in self.onward.get(way, ()))
        return Matcher(following, self._depth + 1)

    def into(self, step: str | int, child: Json) -> "Matcher":
        is_named_item = isinstance(step, int) and isinstance(child, dict)
        return self.step(str(step), by_name(child)) if is_named_item else self.step(str(step))


def by_name(item: Json) -> str:
    return f"[name={as_map(item).get('name')}]"


def _named_fields(
    node: Json, matcher: Matcher, path: Path, *, nested: bool
) -> Iterator[tuple[list[Pointer], Path, Json]]:
    """Each field with the pointers that name it. With `nested`, also those inside a named one."""
    if matcher.ended:
        yield matcher.ended, path, node
    if matcher.onward and (nested or not matcher.ended):
        for step, child in _candidates(node, matcher):
            yield from _named_fields(child, matcher.into(step, child), (*path, step), nested=nested)


def _candidates(node: Json, matcher: Matcher) -> Iterable[tuple[str | int, Json]]:
    """The children that the pointers may lead through. One exact step needs only that child."""
    if len(matcher.onward) == 1 and (way := next(iter(matcher.onward))) != "*":
        if isinstance(node, dict):
            return [(way, node[way])] if way in node else []
        if isinstance(node, list) and re.fullmatch("0|[1-9][0-9]{0,8}", way):
            return [(int(way), node[int(way)])] if int(way) < len(node) else []
    return children(node)


def matches(node: Json, pointers: Iterable[Pointer]) -> Iterator[tuple[Path, Json]]:
    """The path and value of each outermost field that a pointer names."""
    return (found[1:] for found in _named_fields(node, Matcher(pointers), (), nested=False))


def paths_by_pointer(node: Json, pointers: Iterable[Pointer]) -> dict[Pointer, set[Path]]:
    """`paths_below` for each pointer, in one walk."""
    found: dict[Pointer, set[Path]] = {pointer: set() for pointer in pointers}
    for naming, path, value in _named_fields(node, Matcher(found), (), nested=True):
        for pointer in naming:
            found[pointer].update(at for at, _ in scalars(value, path))
    return found


def paths_below(node: Json, pointers: Iterable[Pointer]) -> set[Path]:
    """The paths of the scalars that the pointers name, or whose parents they name."""
    return {path for at, found in matches(node, pointers) for path, _ in scalars(found, at)}


def has_position(pointer: Pointer, obj: Object) -> bool:
    """Whether it counts items, as `/env/0/value` does, and so goes wrong when they move."""
    return _widened(pointer, obj) != pointer


def _widened(pointer: Pointer, obj: Object) -> Pointer:
    """The pointer with `*` for each list position. A number that is a map's key stays."""
    steps: Pointer = ()
    for step in pointer:
        is_position = step.isdigit() and any(
            type(node) is list for _, node in matches(obj, [steps])
        )
        steps += ("*" if is_position else step,)
    return steps


def without_positions(pointers: Sequence[Pointer], obj: Object) -> list[Pointer]:
    """The pointers with `*` for positions, as the manifest that they count in is unknown.

    One is left out if `lasting_pointer` has made another from it, which tells the item.
    """
    by_variable = {(*each[:-2], "*", each[-1]) for each in pointers if _names_a_variable(each)}
    widened = {pointer: _widened(pointer, obj) for pointer in pointers}
    return [new for old, new in widened.items() if new == old or new not in by_variable]


def lasting_pointer(obj: Object, path: Path, sensitive: Collection[Path]) -> Pointer:
    """A pointer that survives moved items. It finds a variable by name; others may be renamed."""
    steps = [step if isinstance(step, str) else "*" for step in path]
    if steps[-3:] == ["env", "*", "value"]:
        name = (*path[:-1], "name")
        if get_at(obj, name) and name not in sensitive:
            steps[-2] = by_name(get_at(obj, path[:-1]))
    return tuple(steps)


def _names_a_variable(pointer: Pointer) -> bool:
    return len(pointer) > 2 and pointer[-2].startswith("[name=")
