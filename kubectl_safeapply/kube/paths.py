"""Plain JSON, and paths to the values in it."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar, cast

Json = Any
Object = dict[str, Any]
Path = tuple[str | int, ...]

# Deeper input is refused, because it could overflow the stack of the recursive functions.
MAX_DEPTH = 200

_PLAIN_KEY = re.compile(r"[\w-]+", re.ASCII)
_Node = TypeVar("_Node")


class NotJsonError(ValueError):
    """A value is not JSON. The message never quotes the value.

    It reads like "holds a key that is not a string", so the caller must put a name in front.
    """


def as_map(value: Json) -> Object:
    return value if isinstance(value, dict) else {}


def as_list(value: Json) -> list[Json]:
    return value if isinstance(value, list) else []


def without(mapping: Object, keys: Iterable[str]) -> Object:
    kept = dict(mapping)
    for key in keys:
        kept.pop(key, None)
    return kept


def without_path(obj: Object, path: Path) -> Object:
    """Returns the object without the map key at `path`. The argument is not changed."""
    parent = get_at(obj, path[:-1])
    if path[-1] not in as_map(parent):
        return obj
    return replace_at(obj, {path[:-1]: without(parent, [str(path[-1])])})


def get_at(node: Json, path: Path) -> Json:
    for step in path:
        if isinstance(node, dict):
            node = node.get(step)
        elif isinstance(node, list) and isinstance(step, int) and step < len(node):
            node = node[step]
        else:
            return None
    return node


def replace_at(node: _Node, values: Mapping[Path, Json]) -> _Node:
    """Returns a copy with each path set to its value, sharing the unchanged parts with `node`.

    The parent of each path must exist.
    """
    if () in values:
        return cast(_Node, values[()])
    if not values:
        return node
    by_step: dict[Any, dict[Path, Json]] = {}
    for path, value in values.items():
        by_step.setdefault(path[0], {})[path[1:]] = value
    copy = cast(Json, node).copy()
    for step, below in by_step.items():
        copy[step] = replace_at(get_at(node, (step,)), below)
    return cast(_Node, copy)


def children(node: Json) -> Iterable[tuple[Any, Json]]:
    if isinstance(node, dict):
        return node.items()
    return enumerate(node) if isinstance(node, list) else ()


def json_copy(
    node: object, number: Callable[[Any], Json] = lambda value: value, depth: int = 0
) -> Json:
    """Deep-copies a value as plain JSON, passing each int and float through `number`.

    Unlike with `deepcopy`, a list or map that appears twice becomes two separate copies.
    """
    if node is None or isinstance(node, bool):
        return node
    if isinstance(node, str):
        return str.__str__(node)  # str(node) would give an enum's name in place of its value
    if isinstance(node, int | float):
        return number(int(node) if isinstance(node, int) else node)
    if depth >= MAX_DEPTH:
        raise NotJsonError(f"is nested deeper than the limit of {MAX_DEPTH} levels")
    if isinstance(node, list | tuple):
        return [json_copy(item, number, depth + 1) for item in node]
    if not isinstance(node, dict):
        raise NotJsonError(
            f"holds a value of type {type(node).__name__}, which is not JSON; "
            "use dicts, lists, strings, numbers, booleans and None"
        )
    if not all(isinstance(key, str) for key in node):
        raise NotJsonError("holds a key that is not a string")
    return {str.__str__(key): json_copy(value, number, depth + 1) for key, value in node.items()}


def is_too_deep(value: Json) -> bool:
    """Whether a value is nested deeper than MAX_DEPTH. The check itself does not recurse."""
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(MAX_DEPTH):
        if not level:
            return False
        level = [
            child
            for node in level
            for child in (node.values() if isinstance(node, dict) else node)
            if type(child) is dict or type(child) is list
        ]
    return bool(level)


def scalars(node: Json, path: Path = ()) -> Iterator[tuple[Path, Json]]:
    """Yields the path and value of every scalar below a node, except nulls."""
    if isinstance(node, dict | list):
        for step, child in children(node):
            yield from scalars(child, (*path, step))
    elif node is not None:
        yield path, node


def by_names(obj: Object, path: Path) -> Path:
    """Returns the path with each list index replaced by the item's `name`, or else by "None"."""
    return tuple(
        step if isinstance(step, str) else str(as_map(get_at(obj, path[: at + 1])).get("name"))
        for at, step in enumerate(path)
    )


def same_field(path: Path, obj: Object, other: Object) -> Path | None:
    """Translates a path from `obj` to `other`, matching list items by name. None if no match."""
    found: Path = ()
    for at, step in enumerate(path):
        if isinstance(step, int) and (name := as_map(get_at(obj, path[: at + 1])).get("name")):
            names = [as_map(item).get("name") for item in as_list(get_at(other, found))]
            if name not in names:
                return None
            step = names.index(name)
        found += (step,)
    return found


def format_path(path: Path) -> str:
    """Formats a path as `spec.containers[0].image`, or `data["tls.key"]` for an unusual key."""
    return "".join(map(format_step, path)).removeprefix(".")


def format_step(step: str | int) -> str:
    if isinstance(step, str) and _PLAIN_KEY.fullmatch(step):
        return f".{step}"
    return f"[{json.dumps(step, ensure_ascii=False)}]"
