"""A pointer such as `/env/0/value` names another field once the items of its list have moved."""

from collections.abc import Collection, Sequence

from kubectl_safeapply.merge.pointers import Pointer, by_name, matches
from kubectl_safeapply.objects import Object, Path, get_at


def has_position(pointer: Pointer, obj: Object) -> bool:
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
