"""Finds the credentials that a manifest leaves empty, as an unset variable does.

That can be a whole value, as in `password: ""`, or a part of one, as in `postgres://app:@db`. Lines
and list items can move, and some may have been empty all along. So nothing is matched by position.
Instead, we count the look-alikes of a credential's *setting*, such as each `password=` in a file.
The credential was emptied if fewer of them have a value than before, and more are empty.
`blanked_lines` has a second test, for credentials whose setting can't be told.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import NamedTuple

from kubectl_safeapply.kube.encodings import go_json
from kubectl_safeapply.kube.objects import holds_values
from kubectl_safeapply.kube.paths import Json, Object, Path, as_list, as_map, get_at, without
from kubectl_safeapply.plan.blanked_lines import blanked_line, is_lost
from kubectl_safeapply.secrecy.rules.hits import Span, end_of_match
from kubectl_safeapply.secrecy.rules.names import hint_of
from kubectl_safeapply.secrecy.rules.values import stands_out

# An unset variable can leave quotes, a comment, or a language's word for a missing value. All of
# these count as no text.
_NOTHING = r"""\\?["']|[ \t]# .*|\b(?:null|None|undefined)\b|<no value>|%!s\(<nil>\)|<nil>"""
# These are values, though without quotes they would look like syntax: the first character of a
# quoted password such as `",x7Kd"`, and a list that was emptied on purpose.
_SOMETHING = r"""(?<=[:=,( ]["'])[^\w\s"'<%](?=[^\s"']{3})|\[\]"""
_NEW_LINE, _INDENTED_LINE = "\n", "\n>"
_CONTEXT = 200  # the number of characters around a credential that may name it
_MOST_TOKENS = 12  # in a name; each length of name takes an index of its own
_UP_TO_A_VALUE = r"[^\n:=]{0,200}[:=]"
_PEM_START, _PEM_END = r"-----BEGIN [A-Z0-9 ]+-----(?:\s|\\[rn])*\Z", r"[^-]*-----END [A-Z0-9 ]+-+"

# A path with each list index replaced by `(name,)`, the item's `name` field. Items without a name
# all get the same place, so one place can match several paths.
_Place = tuple[str | tuple[str], ...]
_Index = dict[tuple[str, ...], list[tuple[Path, str]]]


@holds_values
class _Setting(NamedTuple):
    """Where a credential is, in a form that survives edits around it."""

    place: _Place
    neighbours: str = ""  # if set, only an item with these neighbours counts; see `_neighbours`
    name: tuple[str, ...] = ()  # the tokens before the credential, such as `password` and `=`
    following: str = ""  # the token after the credential


@holds_values
class Losses(NamedTuple):
    gone: list[Path]  # the old object's fields that lose a credential and get no new one
    # The manifest's fields that are empty in place of those credentials. Each has the number of the
    # line inside its text, if that is known, or else 0.
    empty: dict[Path, int]


def find_losses(
    credentials: dict[Path, list[Span]],
    old: Object,
    after: Object,
    manifest: Object,
    is_blank: Callable[[Path], bool],
) -> Losses:
    """Returns the credentials of `old` that are lost in `after`, the result of applying `manifest`.

    `credentials` maps each changed sensitive field of `old` to the spans of the credentials in it.
    """
    before, now, given = _Version(old), _Version(after), _Version(manifest, is_blank)
    losses, explained = Losses([], {}), set[Path]()
    # For each place, the values that must not be lost. For each setting, its field and its value.
    values: dict[_Place, list[str]] = defaultdict(list)
    settings: dict[_Setting, tuple[Path, str]] = {}
    for path, spans in credentials.items():
        text, place = str(get_at(old, path)), _place_of(old, path)
        values[place] += (text[_start_of_word(text, start) : end] for start, end in spans)
        settings |= {each: (path, value) for each, value in _settings(old, path, spans)}
    for place, inside in values.items():
        line = blanked_line(before.text_at(place), given.text_at(place), inside)
        if line is not None:
            losses.empty.update(given.field_with(line, place))
    for setting, (path, value) in settings.items():
        (filled, were_empty), place = before.count(setting), setting.place
        if now.count(setting)[0] >= max(filled, 1):
            continue
        losses.gone.append(path)
        parents = (at for end in range(1, len(place)) for at in _paths_at(place[:end], manifest))
        losses.empty.update(dict.fromkeys(filter(is_blank, parents), 0))
        if len(empty := given.count(setting)[1]) > len(were_empty):
            field = next((at for at in empty if at not in were_empty), empty[0])
            if path not in explained and is_lost(value, before.text_at(place), now.text_at(place)):
                explained.add(path)
                losses.empty.setdefault(field, 0)
    return losses


def without_filler(text: str) -> str:
    """Removes what an unset variable can leave in place of a value, such as `""` or `null`."""
    return re.sub(_NOTHING, "", text)


def _start_of_word(text: str, start: int) -> int:
    """Moves `start` back over a credential's readable prefix, such as `ghp_` or `$2y$`."""
    before = text[max(0, start - _CONTEXT) : start]
    return start - end_of_match(r"[\w$-]*", before[::-1], 0)


def _place_of(obj: Object, path: Path) -> _Place:
    return tuple(
        step if isinstance(step, str) else _name_of(get_at(obj, path[: at + 1]))
        for at, step in enumerate(path)
    )


def _settings(obj: Object, path: Path, spans: list[Span]) -> Iterator[tuple[_Setting, str]]:
    """Yields several settings for each credential in a field, each with that credential."""
    text, place = str(get_at(obj, path)), _place_of(obj, path)
    is_binary = "\0" in text
    parts = [span for span in spans if span != (0, len(text)) and not is_binary]
    yield _Setting(place, _neighbours(obj, path)), text
    # Also match by place alone, unless the credential is a whole list item, as in `args`. Only the
    # flag before such an item tells it from the other items.
    if not isinstance(path[-1], int) or parts:
        yield _Setting(place), text
    for part in parts:
        for start, end in set(_possible_variables(text, *part)):
            before = _tokens(text[max(0, start - _CONTEXT) : start].rstrip())[:-1]
            following = _tokens(f"_\t{text[end : end + _CONTEXT]}")[2]
            for first in _starts_of_names(before, following):
                *name, after = _unindented([*before[first:][-_MOST_TOKENS:], following])
                yield _Setting(place, "", tuple(name), after), text[slice(*part)]


def _possible_variables(text: str, start: int, end: int) -> Iterator[Span]:
    """Yields each span that a template variable may have filled in to produce a credential."""
    yield start, end
    yield max(start, text.rfind("/", start, end) + 1), end  # the last step of a webhook's URL
    pem = re.compile(_PEM_START).search(text, max(0, start - _CONTEXT), start)
    if pem and (last_line := re.compile(_PEM_END).match(text, end)):
        yield pem.start(), last_line.end()
    # The line's whole value, such as a URL with a password, or a hash with its readable prefix.
    if name := re.compile(_UP_TO_A_VALUE).match(text, text.rfind("\n", 0, start) + 1, start):
        yield name.end(), end_of_match(r"[^\n]*", text, end)


def _starts_of_names(before: list[str], following: str) -> list[int]:
    """Returns the indexes in `before`, the tokens before a credential, where its name may start."""
    words = [at for at, token in enumerate(before) if re.search(r"\w", token)]
    breaks = [at for at, token in enumerate(before) if token in (_NEW_LINE, _INDENTED_LINE)]
    if following == "@":  # in `user:password@`, match only the `:`, as `user` may be empty too
        return [len(before) - 1]
    is_in_a_list_of_keys = stands_out(before[-1]) and not hint_of(before[-1])
    if not words or is_in_a_list_of_keys:
        return []
    # The short name is the last word, with its line break if it starts a line, so that `password:`
    # doesn't match the same word in a comment. The long name starts at the line above, such as
    # `[db]`, to tell this `password:` from another one that the same edit fills in.
    return [words[-1] - (words[-1] - 1 in breaks), *breaks[-2:-1]]


def _unindented(tokens: list[str]) -> list[str]:
    return [_NEW_LINE if each == _INDENTED_LINE else each for each in tokens]


def _tokens(text: str) -> list[str]:
    """Splits a text into words, punctuation and line breaks, with a line break at each end."""
    tokens, indent = [], 0
    for line in without_filler(re.sub(_SOMETHING, "_", text)).split("\n"):
        if found := re.findall(r"[\w.-]+|</|\S", line):
            above, indent = indent, len(line) - len(line.lstrip(" \t-"))
            tokens += [_INDENTED_LINE if indent > above else _NEW_LINE, *found]
    return [*(tokens or [_NEW_LINE]), _NEW_LINE]


@holds_values
class _Version:
    """One version of an object, in which to count settings."""

    def __init__(self, obj: Object, is_blank: Callable[[Path], bool] = lambda _: False) -> None:
        self._obj, self._is_blank = obj, is_blank
        self._texts_at, self._index = cache(self._read_texts), cache(self._make_index)
        self._neighbours = cache(partial(_neighbours, obj))

    def text_at(self, place: _Place) -> str:
        return "\n".join(self._texts_at(place).values())

    def field_with(self, line: str, place: _Place) -> dict[Path, int]:
        """Maps a field that has this line to the line's number, or to 0 if that tells nothing."""
        for path, text in self._texts_at(place).items():
            if line in (lines := text.splitlines()):
                is_clear = len(lines) > 1 and lines.count(line) == 1
                return {path: lines.index(line) + 1 if is_clear else 0}
        return {}

    def count(self, setting: _Setting) -> tuple[int, list[Path]]:
        """Returns the number of the setting's filled occurrences, and each empty one's field."""
        if not setting.name:
            texts = self._texts_at(setting.place)
            paths = [at for at in texts if setting.neighbours in ("", self._neighbours(at))]
            empty = [at for at in paths if not without_filler(texts[at]).strip()]
            return len(paths) - len(empty), empty
        found = self._index(setting.place, len(setting.name))[setting.name]
        # An occurrence is empty if the token that followed the credential now follows the name.
        # That token is never `_INDENTED_LINE`, so a key with an indented block below is not empty.
        empty = [at for at, following in found if following == setting.following]
        return len(found) - len(empty), empty

    def _read_texts(self, place: _Place) -> dict[Path, str]:
        texts = {}
        for path in _paths_at(place, self._obj):
            parent, value = get_at(self._obj, path[:-1]), get_at(self._obj, path)
            # An absent field still counts as empty in an `env` item that has only a name, and where
            # the source file has it blank, since kustomize can drop a blank field altogether.
            is_set = isinstance(parent, list) or path[-1] in as_map(parent)
            is_set = is_set or path[-3:-2] == ("env",) or self._is_blank(path)
            if is_set and not as_map(parent).get("valueFrom"):
                texts[path] = "" if value is None else str(value)
        return texts

    def _make_index(self, place: _Place, size: int) -> _Index:
        """Maps each sequence of `size` tokens at `place` to its (field, next token) pairs."""
        index = defaultdict(list)
        for path, text in self._texts_at(place).items():
            tokens = _tokens(text)
            plain = _unindented(tokens)
            for at in range(len(tokens) - size):
                index[tuple(plain[at : at + size])].append((path, tokens[at + size]))
        return index


def _neighbours(obj: Object, path: Path) -> str:
    """Returns what identifies a list's item: the flag before it, or the item's other fields."""
    parent, last = get_at(obj, path[:-1]), path[-1]
    if isinstance(last, int):
        return str(parent[last - 1]) if last and str(parent[last - 1]).startswith("-") else ""
    is_in_an_item = len(path) > 1 and isinstance(path[-2], int)
    return go_json(without(as_map(parent), [last])) if is_in_an_item else ""


def _paths_at(place: _Place, obj: Object) -> list[Path]:
    paths: list[Path] = [()]
    for step in place:
        if isinstance(step, str):
            paths = [(*path, step) for path in paths]
        else:
            paths = [
                (*path, index)
                for path in paths
                for index, item in enumerate(as_list(get_at(obj, path)))
                if _name_of(item) == step
            ]
    return paths


def _name_of(item: Json) -> tuple[str]:
    return (str(as_map(item).get("name")),)
