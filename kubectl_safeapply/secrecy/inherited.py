"""Carrying what a record redacts over to a later version of its object, whose items may have moved.

Where it cannot be told which item is which, a value is redacted unless the record shows it.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator

from kubectl_safeapply.objects import Json, Object, Path, as_map, children, scalars

_Place = tuple[Path, Json]


def inherited_paths(
    obj: Object, record: Object, redacted: set[Path], hidden: set[Path]
) -> Iterator[Path]:
    """The scalars that may stem from `redacted`, a part of the paths that the record has hidden."""
    ways = {path[:length] for path in redacted for length in range(len(path) + 1)}

    def follow(new: list[_Place], old: list[_Place], *, is_env: bool) -> Iterator[Path]:
        """Each of the new places may stem from any of the old ones."""
        if not any(at in ways for at, _ in old):
            return
        if len(new) == len(old) == 1 and isinstance(new[0][1], list):
            (path, items), (at, recorded) = new[0], old[0]
            if _is_unmoved(items, recorded, at, hidden):
                yield from (
                    (*path, *rest) for rest, _ in scalars(items) if (*at, *rest) in redacted
                )
                return
        if any(at in redacted for at, _ in old):
            yield from _unexplained(new, [node for at, node in old if at not in hidden])
        new_groups, old_groups = _by_label(new, set()), _by_label(old, hidden)
        strays = new_groups.pop(None, [])
        for label, group in new_groups.items():
            if label in old_groups:
                yield from follow(group, old_groups[label], is_env=label == "env")
            elif not isinstance(label, str):
                strays += group
        if strays:
            # Variables have nothing in common but their list, so a new one inherits nothing.
            labels = [None] if is_env else [key for key in old_groups if not isinstance(key, str)]
            origins = [place for label in labels for place in old_groups.get(label, [])]
            yield from follow(strays, origins, is_env=False)

    return follow([((), obj)], [((), record)], is_env=False)


def _is_unmoved(node: Json, old: Json, at: Path, hidden: set[Path]) -> bool:
    """Whether a node is as recorded, but for the values that the record hides."""
    if not isinstance(old, dict | list):
        return not isinstance(node, dict | list | None) if at in hidden else node == old
    if type(node) is not type(old) or len(node) != len(old):
        return False
    return as_map(node).keys() == as_map(old).keys() and all(
        _is_unmoved(node[step], child, (*at, step), hidden) for step, child in children(old)
    )


def _unexplained(new: list[_Place], shown: list[Json]) -> Iterator[Path]:
    """A password may equal the user name beside it, so a shown value explains only one new one."""
    surplus = Counter(repr(node) for _, node in new if not isinstance(node, dict | list))
    surplus.subtract(repr(node) for node in shown if not isinstance(node, dict | list))
    shown_types = set(map(type, shown))
    for path, node in new:
        is_collection = isinstance(node, dict | list)
        if type(node) not in shown_types if is_collection else surplus[repr(node)] > 0:
            yield from (at for at, _ in scalars(node, path))


def _by_label(places: list[_Place], hidden: set[Path]) -> dict[object, list[_Place]]:
    """The places' children: a map's by key, a list's by name, and nameless items under None."""
    groups: dict[object, list[_Place]] = defaultdict(list)
    for path, parent in places:
        for step, child in children(parent):
            name = as_map(child).get("name")
            is_named = isinstance(name, str) and (*path, step, "name") not in hidden
            label = step if isinstance(step, str) else ("name", name) if is_named else None
            groups[label].append(((*path, step), child))
    return groups
