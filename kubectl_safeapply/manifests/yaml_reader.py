"""Reads YAML in kubectl's dialect, by building values from libyaml's events.

PyYAML's own loaders read another dialect, are several times slower, quote the file in their errors
and recurse without a limit.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import yaml
from yaml import (
    AliasEvent,
    MappingEndEvent,
    MappingStartEvent,
    ScalarEvent,
    SequenceEndEvent,
    SequenceStartEvent,
)

from kubectl_safeapply.kube.paths import MAX_DEPTH, Json, Object, json_copy
from kubectl_safeapply.manifests import limits, yaml_scalars
from kubectl_safeapply.manifests.documents import (
    BadNode,
    Document,
    Lines,
    Refusal,
    Warn,
    repeated_key_warning,
)
from kubectl_safeapply.manifests.yaml_errors import explain

_HEADER = ("apiVersion", "kind", "metadata")


def read_yaml(text: str, source: str, warn: Warn) -> list[Document]:
    """Returns the documents that are not empty."""
    text = _as_one_stream(text)
    try:
        return list(_Reader(text, source, warn).documents())
    except yaml.YAMLError as error:
        refusal = explain(error, text, source)
    except UnicodeDecodeError:
        # libyaml does not check that the %-escapes in a tag are valid UTF-8.
        refusal = Refusal(source, "a value starts with !, as a YAML tag does; put it in quotes")
    # Raised outside the handler, so that libyaml's error, which can quote values, is not chained.
    raise refusal


def _as_one_stream(text: str) -> str:
    """Rewrites the text so that libyaml splits it into the same documents as kubectl does."""
    text = text.replace("\n\ufeff", "\n").replace("\n---#", "\n--- #")
    if text.startswith("---#"):
        text = "--- " + text[3:]
    return text if text.endswith("\n") else text + "\n"


class _Reader:
    def __init__(self, text: str, source: str, warn: Warn) -> None:
        self._parser: Any = yaml.CBaseLoader(text)
        self._source = source
        self._warn = warn
        self._aliases = _Aliases(len(text))
        # Caches of unquoted scalars, keyed by text, because manifests repeat most keys and values.
        self._keys: dict[str, str] = {}
        self._values: dict[str, Json] = {}
        self._empty_anchors: dict[str, Any] = {}
        self._repeated_lines: list[int] = []

    def documents(self) -> Iterator[Document]:
        parser = self._parser
        parser.get_event()
        while isinstance(parser.get_event(), yaml.DocumentStartEvent):
            first = parser.get_event()
            value = self._node(first, 0)
            parser.get_event()
            for event in self._empty_anchors.values():
                raise self._refusal(
                    event,
                    "a value that starts with & is read as an anchor and would be lost; "
                    "put it in quotes",
                )
            if self._aliases.end_document():
                value = json_copy(value)
            if value is not None:
                yield Document(value, first.start_mark.line + 1)
        # Warn only at the end, so that a file with an error gets no warnings as well.
        for line in self._repeated_lines:
            self._warn(repeated_key_warning(self._source, line))

    def _node(self, event: Any, depth: int) -> Json:
        kind = type(event)
        if kind is MappingStartEvent or kind is SequenceStartEvent:
            if depth >= MAX_DEPTH:
                raise self._refusal(event, limits.TOO_DEEP)
            collection: Any = {} if kind is MappingStartEvent else []
            if event.anchor:
                self._aliases.begin(event.anchor, collection)
            if kind is MappingStartEvent:
                self._fill_map(collection, depth + 1)
            else:
                self._fill_list(collection, depth + 1)
            if event.anchor:
                self._aliases.finish(collection)
            return collection
        try:
            if kind is AliasEvent:
                self._empty_anchors.pop(event.anchor, None)
                return self._aliases.follow(event.anchor, depth)
            return self._scalar(event)
        except BadNode as error:
            raise self._refusal(event, str(error)) from None

    def _scalar(self, event: Any) -> Json:
        text = event.value
        if event.tag:
            value = yaml_scalars.tagged_value(event.tag, text)
        elif event.style:
            value = text
        else:
            value = self._values[text] = yaml_scalars.plain_value(text)
        if event.anchor:
            self._aliases.define(event.anchor, value)
            if value is None and not text:
                self._empty_anchors[event.anchor] = event
        return value

    def _fill_list(self, items: list[Json], depth: int) -> None:
        next_event = self._parser.get_event
        while type(event := next_event()) is not SequenceEndEvent:
            items.append(self._node(event, depth))

    def _fill_map(self, mapping: Object, depth: int) -> None:
        """Reads a map's entries. This is the hot loop, so it looks up cached scalars inline."""
        next_event, keys, values = self._parser.get_event, self._keys, self._values
        # Keys that only `<<` has set. Setting such a key again does not count as a duplicate.
        inherited: set[str] = set()
        repeated: dict[str, Any] = {}
        while type(event := next_event()) is not MappingEndEvent:
            key = keys.get(event.value) if _is_bare(event) else None
            if key is None and (key := self._key(event, depth)) is None:
                inherited |= self._merge(mapping, next_event(), depth)
                continue
            if key in mapping:
                if key in inherited:
                    inherited.remove(key)
                else:
                    self._note_repeat(key, event, repeated, depth)
            event = next_event()
            if _is_bare(event) and event.value in values:
                mapping[key] = values[event.value]
            else:
                mapping[key] = self._node(event, depth)

    def _key(self, event: Any, depth: int) -> str | None:
        """Returns a map's key as text, or None for the merge key `<<`."""
        try:
            if _is_bare(event):
                if event.value == yaml_scalars.MERGE_KEY:
                    return None
                key = self._keys[event.value] = yaml_scalars.plain_key(event.value)
                return key
            if type(event) is ScalarEvent and event.tag == yaml_scalars.STANDARD_TAG + "merge":
                return None
            return yaml_scalars.key_text(self._node(event, depth))
        except BadNode as error:
            raise self._refusal(event, str(error)) from None

    def _merge(self, mapping: Object, event: Any, depth: int) -> set[str]:
        """Applies `<<` and returns the new keys. As in kubectl, `<<` overwrites keys above it."""
        value = self._node(event, depth)
        added: set[str] = set()
        for other in reversed(value) if isinstance(value, list) else [value]:
            if not isinstance(other, dict):
                raise self._refusal(event, "<< must be followed by a map or a list of maps")
            added.update(key for key in other if key not in mapping)
            mapping.update(other)
        return added

    def _note_repeat(self, key: str, event: Any, repeated: dict[str, Any], depth: int) -> None:
        repeated.setdefault(key, event)
        self._repeated_lines.append(event.start_mark.line + 1)
        # Helm charts often repeat a key, so that is only a warning. But if `metadata` repeats along
        # with `kind` or `apiVersion`, two objects have run together, so refuse the file.
        if "metadata" in repeated and ("kind" in repeated or "apiVersion" in repeated):
            separator = "a line with ---" if depth == 1 else "a dash"
            raise self._refusal(
                next(repeated[name] for name in repeated if name in _HEADER),
                f"a second object starts here and would replace the first; put {separator} "
                "before it",
            )

    def _refusal(self, event: Any, why: str) -> Refusal:
        mark = event.start_mark
        return Refusal(f"{self._source}:{mark.line + 1}:{mark.column + 1}", why)


def _is_bare(event: Any) -> bool:
    """Whether the event is a scalar with no quotes, tag or anchor."""
    return type(event) is ScalarEvent and not (event.style or event.tag or event.anchor)


class _Size(NamedTuple):
    nodes: int
    characters: int
    depth: int


class _Aliases:
    """Tracks the current document's anchors, and limits how far aliases expand the file.

    An alias's value is only measured here, and is copied when the document ends. So a document
    that would expand to billions of nodes is refused before they are allocated.
    """

    def __init__(self, file_length: int) -> None:
        self._anchors: dict[str, Json] = {}
        self._unfinished: set[int] = set()
        # Keyed by `id()`. Each entry keeps its node alive, so that Python can't reuse the id.
        self._sizes: dict[int, tuple[Json, _Size]] = {}
        self._nodes_in_document = 0
        # Limit the whole file too, or many small documents could each expand to the node limit.
        self._nodes_left = limits.MAX_ALIASED_NODES + file_length
        self._characters_left = limits.MAX_BYTES

    def define(self, anchor: str, value: Json) -> None:
        self._anchors[anchor] = value

    def begin(self, anchor: str, collection: Json) -> None:
        self._anchors[anchor] = collection
        self._unfinished.add(id(collection))

    def finish(self, collection: Json) -> None:
        self._unfinished.discard(id(collection))

    def follow(self, anchor: str, depth: int) -> Json:
        if anchor not in self._anchors:
            raise BadNode(
                "a value that starts with * is read as an alias, and this document has no such "
                "anchor; put the value in quotes"
            )
        value = self._anchors[anchor]
        if id(value) in self._unfinished:
            raise BadNode("an alias is inside the value that it refers to; remove it")
        size = self._measure(value)
        self._nodes_in_document += size.nodes
        self._nodes_left -= size.nodes
        self._characters_left -= size.characters
        if depth + size.depth > MAX_DEPTH:
            raise BadNode(limits.TOO_DEEP)
        if self._nodes_in_document > limits.MAX_ALIASED_NODES or self._nodes_left < 0:
            raise BadNode(limits.TOO_MANY_NODES)
        if self._characters_left < 0:
            raise BadNode(limits.TOO_MUCH_TEXT)
        return value

    def end_document(self) -> bool:
        """Forgets the anchors. Returns whether an alias referred to a map or a list."""
        shares = bool(self._sizes)
        self._anchors.clear()
        self._sizes.clear()
        self._nodes_in_document = 0
        return shares

    def _measure(self, node: Json) -> _Size:
        if not isinstance(node, dict | list):
            return _Size(1, len(node) if isinstance(node, str) else 0, 0)
        if id(node) not in self._sizes:
            is_map = isinstance(node, dict)
            nodes, characters, depth = 1, sum(map(len, node)) if is_map else 0, 0
            for child in node.values() if isinstance(node, dict) else node:
                size = self._measure(child)
                nodes += size.nodes
                characters += size.characters
                depth = max(depth, size.depth)
            self._sizes[id(node)] = node, _Size(nodes, characters, depth + 1)
        return self._sizes[id(node)][1]


def yaml_lines(text: str) -> list[Lines]:
    """Returns the line numbers of each map or list document. `text` must be valid YAML."""
    parser: Any = yaml.CBaseLoader(_as_one_stream(text))

    def lines_of(event: Any, line: int) -> Lines:
        below: dict[str | int, Lines] = {}
        if type(event) is SequenceStartEvent:
            while type(item := parser.get_event()) is not SequenceEndEvent:
                below[len(below)] = lines_of(item, item.start_mark.line + 1)
        elif type(event) is MappingStartEvent:
            while type(key := parser.get_event()) is not MappingEndEvent:
                field = lines_of(parser.get_event(), key.start_mark.line + 1)
                if type(key) is ScalarEvent:
                    below[yaml_scalars.plain_key(key.value) if _is_bare(key) else key.value] = field
        is_empty = type(event) is ScalarEvent and not event.value
        return Lines(line, below, is_empty and (_is_bare(event) or event.style in ("|", ">")))

    documents = []
    while event := parser.get_event():
        if type(event) in (MappingStartEvent, SequenceStartEvent):
            documents.append(lines_of(event, event.start_mark.line + 1))
    return documents
