"""YAML anchors and aliases, kept within the limits.

An alias first shares its anchor's value and is only measured, so a document that would expand to
billions of nodes is refused before any of them is made.
"""

from typing import NamedTuple

from kubectl_safeapply.kube.paths import MAX_DEPTH, Json
from kubectl_safeapply.manifests import limits
from kubectl_safeapply.manifests.documents import BadNode


class _Size(NamedTuple):
    nodes: int
    characters: int
    depth: int


class Aliases:
    """The anchors of the document being read, and what aliases have added to its file."""

    def __init__(self, file_length: int) -> None:
        self._anchors: dict[str, Json] = {}
        self._unfinished: set[int] = set()
        # Each entry holds its node, so that the id is not given to another.
        self._sizes: dict[int, tuple[Json, _Size]] = {}
        self._nodes_in_document = 0
        # Without a budget for the file, many small documents could each go up to the limit.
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
        """Forgets the anchors. True if the document shares maps or lists between places."""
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
