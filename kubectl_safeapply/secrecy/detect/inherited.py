"""Finding what a record redacts in a later version of its object, whose list items may have moved.

Both are walked together, from the top. A map's children are paired by key, and a list's by name.
Items that can't be paired are compared as a group: each new one may stem from any of the old ones.
A new value in such a group is redacted unless the record shows that very value there.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from kubectl_safeapply.kube.objects import holds_values
from kubectl_safeapply.kube.paths import Json, Object, Path, as_map, children, scalars


@holds_values
class _Node(NamedTuple):
    path: Path
    value: Json


class _ItemName(NamedTuple):
    name: str | None  # None for a list item that has no name, or whose name is redacted


_NAMELESS = _ItemName(None)
_Groups = dict[str | _ItemName, list[_Node]]  # a map's children by key, and a list's by name


def inherited_paths(
    obj: Object, record: Object, wanted: set[Path], redacted: set[Path]
) -> Iterator[Path]:
    """The scalars that may stem from `wanted`, which are some of the record's `redacted` paths."""
    ancestors = {path[:length] for path in wanted for length in range(len(path) + 1)}

    def follow(new: list[_Node], old: list[_Node], *, is_env: bool = False) -> Iterator[Path]:
        if not any(node.path in ancestors for node in old):
            return
        is_one_list = len(new) == len(old) == 1 and isinstance(new[0].value, list)
        if is_one_list and _is_as_recorded(new[0].value, old[0], redacted):
            below = (path for path, _ in scalars(new[0].value))
            yield from (new[0].path + path for path in below if old[0].path + path in wanted)
            return
        if any(node.path in wanted for node in old):
            yield from _not_shown(new, [node.value for node in old if node.path not in redacted])
        new_groups, old_groups = _grouped_children(new, set()), _grouped_children(old, redacted)
        unpaired = new_groups.pop(_NAMELESS, [])
        for label, group in new_groups.items():
            if label in old_groups:
                yield from follow(group, old_groups[label], is_env=label == "env")
            elif isinstance(label, _ItemName):
                unpaired += group
        if unpaired:
            # Variables have nothing in common but their list, so a new one inherits nothing.
            items = [label for label in old_groups if isinstance(label, _ItemName)]
            origins = [_NAMELESS] if is_env else items
            yield from follow(unpaired, [node for label in origins for node in old_groups[label]])

    return follow([_Node((), obj)], [_Node((), record)])


def _is_as_recorded(value: Json, old: _Node, redacted: set[Path]) -> bool:
    """Whether nothing has moved or changed, apart from the values that the record redacts."""
    if old.path in redacted:
        return not isinstance(value, dict | list | None)
    if not isinstance(old.value, dict | list):
        return bool(value == old.value)
    if type(value) is not type(old.value) or len(value) != len(old.value):
        return False
    return as_map(value).keys() == as_map(old.value).keys() and all(
        _is_as_recorded(value[step], _Node((*old.path, step), child), redacted)
        for step, child in children(old.value)
    )


def _not_shown(new: list[_Node], shown: list[Json]) -> Iterator[Path]:
    """The scalars of the new nodes that the record's readable values don't account for."""
    # A password may equal the user name beside it, so a shown value accounts for only one new one.
    surplus = Counter(repr(value) for _, value in new if not isinstance(value, dict | list))
    surplus.subtract(repr(value) for value in shown if not isinstance(value, dict | list))
    shown_types = set(map(type, shown))
    for path, value in new:
        is_collection = isinstance(value, dict | list)
        if type(value) not in shown_types if is_collection else surplus[repr(value)] > 0:
            yield from (at for at, _ in scalars(value, path))


def _grouped_children(parents: list[_Node], redacted: set[Path]) -> _Groups:
    groups: _Groups = defaultdict(list)
    for path, parent in parents:
        for step, child in children(parent):
            name = as_map(child).get("name")
            is_named = isinstance(name, str) and (*path, step, "name") not in redacted
            label = step if isinstance(step, str) else _ItemName(name if is_named else None)
            groups[label].append(_Node((*path, step), child))
    return groups
