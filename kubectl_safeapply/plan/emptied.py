"""Finds the credentials that a manifest leaves empty, as an unset variable does.

That can be a whole value, as in `password: ""`, or a part of one, as in `postgres://app:@db`.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import NamedTuple

from kubectl_safeapply.kube.objects import holds_values
from kubectl_safeapply.kube.paths import Json, Object, Path, as_list, as_map, get_at
from kubectl_safeapply.secrecy.rules.hits import Fields

_NO_TEXT = r"\A\s*\Z"
_EMPTY_QUOTES = """(?:""|'')?"""
_LONGEST_NAME = 40

# A path with each list index replaced by `(name,)`. All of a list's nameless items share one place.
_Place = tuple[str | tuple[str], ...]


@holds_values
class Lost(NamedTuple):
    """A credential that the new version of an object no longer has in the same place."""

    path: Path  # in the old version
    place: _Place
    gap: str  # a pattern for the text around the credential, with nothing in between


def lost_credentials(old: Object, found: Iterable[Fields], new: Object) -> Iterator[Lost]:
    """Yields those of the credentials `found` in `old` that `new` has dropped or changed."""

    @cache
    def new_text_at(place: _Place) -> str:
        return "\0".join(str(get_at(new, at) or "") for at in _paths_at(place, new))

    for path, each in (field for fields in found for field in fields.items()):
        if "metadata" in path or path[0] == "status" or get_at(new, path) == get_at(old, path):
            continue
        text, place = str(get_at(old, path)), _place_of(old, path)
        for start, end in each.spans_in(text):
            if text[start:end].strip() not in new_text_at(place):
                before = text[max(0, start - _LONGEST_NAME) : start].rpartition("\n")[2]
                yield Lost(path, place, _gap_between(before, text[end : end + 1]))


def empty_fields(
    lost: Iterable[Lost], old: Object, manifest: Object, is_blank: Callable[[Path], bool]
) -> Iterator[Path]:
    """Yields the fields of the manifest that are empty where `old` had a `lost` credential."""
    for place, gap in dict.fromkeys((each.place, each.gap) for each in lost):
        parents = (at for end in range(1, len(place)) for at in _paths_at(place[:end], manifest))
        yield from filter(is_blank, parents)
        # Lines and list items can move, and some may have been empty all along. So count them.
        before, now = _gaps(old, place, gap, lambda _: False), _gaps(manifest, place, gap, is_blank)
        if len(now) > len(before):
            yield next((at for at in now if at not in before), now[0])


def _gap_between(before: str, following: str) -> str:
    """Returns a pattern for a value that is empty, or has nothing after its name such as `pw=`."""
    # In a URL the user's name precedes the password, and may be empty too.
    name = re.search(r":\Z" if following == "@" else r"\w+\W*\Z", before)
    if not name:
        return _NO_TEXT
    if following in ("", "\r", "\n"):
        return rf"{_NO_TEXT}|(?m:{re.escape(name[0].rstrip())}[ \t]*{_EMPTY_QUOTES}[ \t\r]*$)"
    return f"{_NO_TEXT}|{re.escape(name[0])}{_EMPTY_QUOTES}{re.escape(following)}"


def _gaps(obj: Object, place: _Place, gap: str, is_blank: Callable[[Path], bool]) -> list[Path]:
    """Returns the path of a field at `place` once for each match of the pattern `gap` in it."""
    paths: list[Path] = []
    for path in _paths_at(place, obj):
        parent = get_at(obj, path[:-1])
        value = get_at(parent, path[-1:])
        # A variable with only a name is empty. kustomize can drop a blank field altogether.
        is_set = isinstance(parent, list) or path[-1] in as_map(parent) or path[-3:-2] == ("env",)
        if (is_set or is_blank(path)) and not as_map(parent).get("valueFrom"):
            paths += [path] * len(re.findall(gap, "" if value is None else str(value)))
    return paths


def _place_of(obj: Object, path: Path) -> _Place:
    return tuple(
        step if isinstance(step, str) else _name_of(get_at(obj, path[: at + 1]))
        for at, step in enumerate(path)
    )


def _paths_at(place: _Place, obj: Object) -> list[Path]:
    paths: list[Path] = [()]
    for step in place:
        if isinstance(step, str):
            paths = [(*path, step) for path in paths]
        else:
            items = ((*at, index) for at in paths for index in range(len(as_list(get_at(obj, at)))))
            paths = [item for item in items if _name_of(get_at(obj, item)) == step]
    return paths


def _name_of(item: Json) -> tuple[str]:
    return (str(as_map(item).get("name")),)
