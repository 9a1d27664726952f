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
    """Joins pointers for an annotation. A key that is empty or has commas or spaces becomes `*`."""
    widened = (
        tuple(step if re.fullmatch(r"[^,\s]+", step) else "*" for step in pointer)
        for pointer in pointers
    )
    return ",".join(sorted(set(map(format_pointer, widened))))


def annotated_pointers(obj: Object, annotation: str, *, strict: bool = False) -> list[Pointer]:
    """Parses the pointers in an annotation. Invalid ones raise if `strict`, or else are skipped."""
    listed = annotations(obj).get(annotation)
    if listed is None:
        return []
    # Live objects are read without `strict`, or a typo there would block the apply that fixes it.
    pointers = [
        parse_pointer(text, f"the annotation {annotation}")
        for text in listed_parts(str(listed))
        if strict or re.fullmatch(_POINTER, text)
    ]
    if is_secret(obj):
        return [("data", *each[1:]) if each[0] == "stringData" else each for each in pointers]
    return pointers


class Matcher:
    """Tracks which pointers still match while the caller walks down into an object."""

    def __init__(self, pointers: Iterable[Pointer], depth: int = 0) -> None:
        self.ended: list[Pointer] = []  # the pointers that end at the current field
        self.onward: dict[str, list[Pointer]] = {}  # the longer pointers, keyed by their next step
        self._depth = depth
        for pointer in pointers:
            if len(pointer) == depth:
                self.ended.append(pointer)
            else:
                self.onward.setdefault(pointer[depth], []).append(pointer)

    def step(self, *spellings: str) -> "Matcher":
        """Returns a child's matcher. `spellings` are its names, such as `0` and `[name=app]`."""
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
    """Yields (pointers, path, value) for each match. With `nested`, it searches inside matches."""
    if matcher.ended:
        yield matcher.ended, path, node
    if matcher.onward and (nested or not matcher.ended):
        for step, child in _candidates(node, matcher):
            yield from _named_fields(child, matcher.into(step, child), (*path, step), nested=nested)


def _candidates(node: Json, matcher: Matcher) -> Iterable[tuple[str | int, Json]]:
    """Returns the children to search: just one if all pointers go on to it, or else all."""
    if len(matcher.onward) == 1 and (way := next(iter(matcher.onward))) != "*":
        if isinstance(node, dict):
            return [(way, node[way])] if way in node else []
        if isinstance(node, list) and re.fullmatch("0|[1-9][0-9]{0,8}", way):
            return [(int(way), node[int(way)])] if int(way) < len(node) else []
    return children(node)


def matches(node: Json, pointers: Iterable[Pointer]) -> Iterator[tuple[Path, Json]]:
    """Yields (path, value) for each field that a pointer matches. Nested matches are skipped."""
    return (found[1:] for found in _named_fields(node, Matcher(pointers), (), nested=False))


def paths_by_pointer(node: Json, pointers: Iterable[Pointer]) -> dict[Pointer, set[Path]]:
    """Maps each pointer to `paths_below(node, [pointer])`, but walks the object only once."""
    found: dict[Pointer, set[Path]] = {pointer: set() for pointer in pointers}
    for naming, path, value in _named_fields(node, Matcher(found), (), nested=True):
        for pointer in naming:
            found[pointer].update(at for at, _ in scalars(value, path))
    return found


def paths_below(node: Json, pointers: Iterable[Pointer]) -> set[Path]:
    """Returns the paths of all scalars at or below the fields that the pointers match."""
    return {path for at, found in matches(node, pointers) for path, _ in scalars(found, at)}


def has_position(pointer: Pointer, obj: Object) -> bool:
    """Whether a pointer has a list index, as `/env/0/value` does, and so breaks if items move."""
    return _widened(pointer, obj) != pointer


def _widened(pointer: Pointer, obj: Object) -> Pointer:
    """Returns the pointer with `*` for each list index. A number that is a map's key stays."""
    steps: Pointer = ()
    for step in pointer:
        is_position = step.isdigit() and any(
            type(node) is list for _, node in matches(obj, [steps])
        )
        steps += ("*" if is_position else step,)
    return steps


def without_positions(pointers: Sequence[Pointer], obj: Object) -> list[Pointer]:
    """Replaces list indexes with `*`. Use it if the manifest that they point into is unknown.

    If there is both `/env/0/value` and `/env/[name=X]/value`, the first is dropped instead, because
    `lasting_pointer` made the second from it, and the name already says which variable was meant.
    """
    named = (each for each in pointers if len(each) > 2 and each[-2].startswith("[name="))
    by_variable = {(*each[:-2], "*", each[-1]) for each in named}
    widened = {pointer: _widened(pointer, obj) for pointer in pointers}
    return [new for old, new in widened.items() if new == old or new not in by_variable]


def lasting_pointer(obj: Object, path: Path, sensitive: Collection[Path]) -> Pointer:
    """Returns a pointer to `path` that still matches after list items are reordered.

    An index becomes `*`, or `[name=X]` for an env variable whose name is not at a `sensitive` path.
    """
    steps = [step if isinstance(step, str) else "*" for step in path]
    if steps[-3:] == ["env", "*", "value"]:  # only `env`: items of other lists may get renamed
        name = (*path[:-1], "name")
        if get_at(obj, name) and name not in sensitive:
            steps[-2] = by_name(get_at(obj, path[:-1]))
    return tuple(steps)
