"""Masks a diff. A changed value becomes `<redacted> (before)` and `<redacted> (after)`."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from typing import NamedTuple

from kubectl_safeapply.kube.objects import holds_values
from kubectl_safeapply.kube.paths import (
    Json,
    Object,
    Path,
    as_list,
    as_map,
    by_names,
    get_at,
    replace_at,
)
from kubectl_safeapply.kube.schemas import UNKNOWN
from kubectl_safeapply.merge.comparison import same
from kubectl_safeapply.merge.lists import counterparts
from kubectl_safeapply.secrecy.detect.search import certain_paths
from kubectl_safeapply.secrecy.record.format import AFTER, BEFORE, PLACEHOLDER
from kubectl_safeapply.secrecy.rules.hits import Fields, Sensitive

_LONGEST_LABEL = 60

_Twins = dict[Path, Path | None]


def marked_sides(old: Object, new: Object, in_old: Fields, in_new: Fields) -> tuple[Object, Object]:
    """Returns `old` and `new` with their sensitive fields, `in_old` and `in_new`, masked."""
    old_twins = _twins(old, new, certain_paths(in_old))
    new_twins = _twins(new, old, certain_paths(in_new))
    # A field that is certain to be sensitive on one side is hidden on both.
    old_twins |= {twin: path for path, twin in new_twins.items() if twin}
    new_twins |= {twin: path for path, twin in old_twins.items() if twin}
    old_guesses, new_guesses = _Guesses(old, in_old, old_twins), _Guesses(new, in_new, new_twins)
    old_marks = _marked(old, new, old_twins, BEFORE) | old_guesses.marked(new_guesses, BEFORE)
    new_marks = _marked(new, old, new_twins, AFTER) | new_guesses.marked(old_guesses, AFTER)
    return replace_at(old, old_marks), replace_at(new, new_marks)


def _marked(obj: Object, other: Object, twins: _Twins, if_changed: str) -> dict[Path, str]:
    """Maps each field in `twins` to PLACEHOLDER, or to `if_changed` if it differs in `other`."""
    marks = dict.fromkeys(twins, PLACEHOLDER)
    for path, twin in twins.items():
        if twin and not same(get_at(obj, path), get_at(other, twin)):
            marks[path] = if_changed
    return marks


def _twins(obj: Json, other: Json, paths: Collection[Path]) -> _Twins:
    """Maps each path to its twin: the same field's path in `other`, even if list items have moved.

    The twin is None if `other` lacks the field.
    """
    ancestors = {path[:length] for path in paths for length in range(len(path))}
    twins: _Twins = dict.fromkeys(paths)

    def walk(node: Json, twin: Json, path: Path, twin_path: Path) -> None:
        if path in paths and twin is not None:
            twins[path] = twin_path
        elif path in ancestors and isinstance(node, dict):
            for key, child in node.items():
                walk(child, as_map(twin).get(key), (*path, key), (*twin_path, key))
        elif path in ancestors:
            for index, found in enumerate(counterparts(node, as_list(twin), UNKNOWN)):
                if found is not None:
                    walk(node[index], twin[found], (*path, index), (*twin_path, found))

    walk(obj, other, (), ())
    return twins


@holds_values
class _Part(NamedTuple):
    """One credential in a string."""

    path: Path
    number: int
    value: Json


class _Guesses:
    """The credentials that the rules have guessed on one side of a diff."""

    def __init__(self, obj: Object, found: Fields, skipped: Collection[Path]) -> None:
        self._obj = obj
        self._found = {path: each for path, each in found.items() if path not in skipped}
        # Match credentials by field and label (the word before them), because lines can move.
        self._by_label: dict[tuple[Path, str], list[_Part]] = defaultdict(list)
        for path, each in self._found.items():
            text, place = get_at(obj, path), by_names(obj, path)
            labelled = zip(_labels(text, each), each.parts_of(text), strict=True)
            for number, (label, value) in enumerate(labelled):
                self._by_label[place, label].append(_Part(path, number, value))

    def marked(self, other: "_Guesses", if_changed: str) -> dict[Path, str]:
        """Returns each field's masked text. A part that differs in `other` becomes `if_changed`."""
        marks = {path: [PLACEHOLDER] * (len(each.spans) or 1) for path, each in self._found.items()}
        for label, parts in self._by_label.items():
            for part in _changed(parts, other._by_label.get(label, [])):
                marks[part.path][part.number] = if_changed
        return {
            path: each.replaced_in(get_at(self._obj, path), marks[path])
            for path, each in self._found.items()
        }


def _labels(text: Json, found: Sensitive) -> Iterator[str]:
    """Yields the letters of the word before each hidden part, such as `password`."""
    previous_end = 0
    for start, end in found.spans:
        before = text[max(previous_end, start - _LONGEST_LABEL) : start]
        # Use only the last word, so a password keeps its label if a user name before it changes.
        yield "".join(filter(str.isalpha, (before.replace(",", " ").split() or [""])[-1]))
        previous_end = end
    if not found.spans:
        yield ""


def _changed(parts: list[_Part], others: list[_Part]) -> Iterator[_Part]:
    if len(parts) == len(others):
        yield from (a for a, b in zip(parts, others, strict=True) if not same(a.value, b.value))
    elif others:
        spare = Counter(repr(part.value) for part in others)
        unmatched = []
        for part in parts:
            spare[repr(part.value)] -= 1
            if spare[repr(part.value)] < 0:
                unmatched.append(part)
        # If every part in `others` has a match, the `unmatched` parts were added, not changed.
        yield from unmatched if any(count > 0 for count in spare.values()) else ()
