"""Parses YAML or JSON that is embedded in a string, and keeps each scalar's position.

Parsing is lenient: template expressions are blanked, and everything before a syntax error is kept.
In a text that is not YAML as a whole, such as a script, `fragments` finds the parts that are.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import yaml

from kubectl_safeapply.kube.objects import holds_values
from kubectl_safeapply.kube.paths import MAX_DEPTH, Json, Path, get_at
from kubectl_safeapply.secrecy.rules.hits import Hit, Sensitive, Span, compiled, end_of_match
from kubectl_safeapply.secrecy.rules.references import is_reference

# Searching this many nodes takes about half a second. An alias counts as all the nodes it repeats.
_MOST_NODES = 60_000
# libyaml refuses control characters and JSON's surrogate pairs.
_UNREADABLE = r"[^\t\n\r -~]|(?<=\\u)[dD]"
_TEMPLATE = r"(?m)^[ \t]*(?:\{\{[^\n]*\}\}|\{%[^\n]*%\})[ \t]*$|(\{\{(?!\{)[^\n{}]{0,200}\}\})"
_VALUE_KEY = r"""(?x) ["']?\b
    (?: value | default | exact | plain | inline_?[sS]tring | \w{0,20}[hH]eaderValue\d*
      | (?P<parent>secure\w{1,20}|\w{0,20}[pP]asswords) ) ["']?:
"""
_TAGS_OF_REFERENCES = ("!secret", "!env_var", "!include")
_MOST_FRAGMENTS = 5000
_BEFORE_SCALAR_TEXT = r"(?:[&!]\S*\s+)*(?:[|>][^\n]*\n|[\"'])?"
# For each YAML quote style, matches one non-blank character (`a`, `\"`, `''`) in group 1.
# Escaped white space such as `\n` also matches, but leaves group 1 unset.
_CHARACTERS = {
    '"': r"(?s)\\(?:[ntrfv\s]|(?:u00|x)(?:0[9a-dA-D]|20))|(\\(?:x..|u.{4}|U.{8}|.)|\S)",
    "'": r"(''|\S)",
}


class TooLargeError(Exception):
    """The text is nested too deeply, or has too many nodes to be searched in time."""


class _Place(NamedTuple):
    start: int
    end: int
    style: str


@holds_values
class Documents:
    """The YAML or JSON documents in a text, parsed into `roots`.

    `is_whole` is false after a syntax error, a duplicate key, or a document that is only a string.
    """

    def __init__(self, text: str) -> None:
        self._text = compiled(_TEMPLATE).sub(_blanked, _readable(text))
        self._places: dict[tuple[int, str | int], _Place] = {}  # by id(parent), and key or index
        self._anchors: dict[str, tuple[Json, _Place | None, int, int]] = {}
        self._nodes = self._deepest = 0
        self.roots: list[Json] = []
        self.is_whole = True
        self._events: Iterator[Any] = yaml.parse(self._text, Loader=yaml.CBaseLoader)
        try:
            for event in self._events:
                if isinstance(event, yaml.NodeEvent):
                    self._add(self.roots, len(self.roots), event, 0)
        except (yaml.YAMLError, UnicodeDecodeError):
            self.is_whole = False
        # A document that is only a string is dropped, because the text rules have searched it.
        self.is_whole &= not any(isinstance(root, str) and root for root in self.roots)
        self.roots[:] = [None if isinstance(root, str) else root for root in self.roots]

    def hits(self, path: Path, found: Sensitive) -> Iterator[Hit]:
        """Maps `found`, the sensitive parts of the scalar at `path`, to positions in the text."""
        value = get_at(self.roots, path)
        start, end, style = self._places[id(get_at(self.roots, path[:-1])), path[-1]]
        opening = compiled(_BEFORE_SCALAR_TEXT).match(self._text, start, end)
        start, end = opening.end() if opening else start, end - (style in ("'", '"'))
        raw = self._text[start:end]
        if raw == value and found.spans:
            yield from ((found.detector, start + a, start + b) for a, b in found.spans)
            return
        # Quoting and indentation change white space and escapes, but not the order of the rest.
        # So find the value's parts in the raw text by counting non-blank characters.
        written = compiled(_CHARACTERS.get(style, r"(\S)")).finditer(raw) if found.spans else ()
        spans = [each.span(1) for each in written if each[1]]
        if not found.spans or len(spans) != _count_non_blank(value):  # then hide the whole scalar
            yield found.detector, start + len(raw) - len(raw.lstrip()), start + len(raw.rstrip())
            return
        seen = position = 0
        for first, last in found.spans:
            seen += _count_non_blank(value[position:first])
            if count := _count_non_blank(value[first:last]):
                yield found.detector, start + spans[seen][0], start + spans[seen + count - 1][1]
            seen, position = seen + count, last

    def _add(self, parent: Any, step: str | int, event: Any, depth: int) -> None:
        """Adds the node that `event` starts to `parent`, at the key or index `step`."""
        nodes_before, deepest_before, place = self._nodes, self._deepest, None
        kind, size, height = type(event), 1, 0
        value: Json = {} if kind is yaml.MappingStartEvent else []
        if kind is yaml.AliasEvent:
            value, place, size, height = self._anchors.get(event.anchor, (None, None, 1, 0))
        elif kind is yaml.ScalarEvent:
            value = "" if event.tag in _TAGS_OF_REFERENCES else event.value
            place = _Place(event.start_mark.index, event.end_mark.index, event.style)
            size += len(value) // 100
        self._nodes, self._deepest = self._nodes + size, depth + height
        if self._nodes > _MOST_NODES or self._deepest >= MAX_DEPTH // 2:
            raise TooLargeError
        if isinstance(parent, list):
            parent.append(value)
        else:
            parent[step] = value
        if place:
            self._places[id(parent), step] = place
        if isinstance(event, yaml.CollectionStartEvent):
            self._add_children(value, depth + 1)
        if event.anchor and kind is not yaml.AliasEvent:
            measures = self._nodes - nodes_before, self._deepest - depth
            self._anchors[event.anchor] = (value, place, *measures)
        self._deepest = max(self._deepest, deepest_before)

    def _add_children(self, collection: Any, depth: int) -> None:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            if isinstance(collection, list):
                self._add(collection, len(collection), event, depth)
                continue
            key = event.value if type(event) is yaml.ScalarEvent else None
            if key is None:
                raise yaml.YAMLError  # no config file has a map or a list as a key
            self.is_whole &= key not in collection
            # A key with a space, as in `if token:`, is script code. Rename it, so no rule matches.
            step = f"{event.start_mark.index}" if " " in key else key
            step += f"-{event.start_mark.index}" if step in collection else ""
            self._add(collection, step, next(self._events), depth)


def _readable(text: str) -> str:
    """Replaces the characters that libyaml may refuse, and keeps the text's length."""
    return compiled(_UNREADABLE).sub("0", text.replace("\ufeff", "\n", 1))


def _blanked(expression: Any) -> str:
    """Returns same-length filler for a template expression: spaces if it is a line, else a word."""
    size = len(expression[0])
    if not expression[1]:
        return " " * size
    return ("$" if is_reference(expression[1]) else "x") + "X" * (size - 1)


def _count_non_blank(text: str) -> int:
    return len("".join(text.split()))


def fragments(text: str) -> Iterator[Span]:
    """Yields the parts of a text that are worth parsing as YAML, though the whole text is not.

    Each is a map with a key such as `value`, or a map of credentials such as `secureJsonData`.
    """
    end = 0
    for number, key in enumerate(compiled(_VALUE_KEY).finditer(text)):
        if number > _MOST_FRAGMENTS:
            raise TooLargeError
        if key.start() < end:
            continue
        start = max(text.rfind("\n", end, key.start()) + 1, end)
        if (brace := text.find("{", start, key.start())) >= 0:
            end = end_of_match(r"[^\n]*", text, brace)
            yield brace, text.rfind("}", brace, end) + 1 or end
            continue
        column, floor = key.start() - start, end
        # The `name:` for this `value:` may be above. Go up to the list item's dash or parent key.
        while not key["parent"] and start > floor and text[start : start + column].isspace():
            start = max(text.rfind("\n", floor, start - 1) + 1, floor)
        indent = min(max(column, 1), 80)
        end = end_of_match(rf"[^\n]*(?:\n {{{indent}}}[^\n]*)*", text, key.end())
        yield start, end
