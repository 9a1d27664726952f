"""Parses a file into documents, and finds the line of a field for messages."""

import json
import re
from collections.abc import Callable, Iterator
from functools import cached_property, partial

from kubectl_safeapply.kube.paths import Json, Path
from kubectl_safeapply.manifests import limits
from kubectl_safeapply.manifests.documents import Document, Lines, Refusal, Warn, place_of
from kubectl_safeapply.manifests.json_reader import NotJson, json_lines, read_json
from kubectl_safeapply.manifests.manifest import Manifest, Unpack
from kubectl_safeapply.manifests.yaml_reader import read_yaml, yaml_lines

_MAX_VALUE_LINES = 50_000  # how many lines below a key `_find_text` searches
_STARTS_WITH_BRACE = re.compile(r"\s*(?:\[\s*)?\{")
_STARTS_AS_JSON = re.compile(r'\s*(?:\[\s*)?\{\s*"')


def decode(content: bytes | bytearray, source: str) -> str:
    try:
        return content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        before = error.object[: error.start].decode(error.encoding, errors="replace")
    place = place_of(source, before, len(before))
    raise Refusal(place, "invalid UTF-8 or UTF-16 text; save the file as UTF-8")


class ParsedFile:
    def __init__(self, text: str, source: str, warn: Warn) -> None:
        self.text = text
        self.source = source
        self.is_json, self.documents = _parse(text, source, warn)

    def where(self, document: Document, path: Path) -> str:
        line = document.line
        if path and (lines := self._lines.get(id(document))):
            line = lines.nearest(path)
        return f"{self.source}:{line}"

    def manifests(self, value: Json, document: Document, unpack: Unpack) -> Iterator[Manifest]:
        """Yields the objects in `value`, with the line numbers of `document`."""
        for manifest in unpack(value, partial(self.where, document)):
            manifest.is_yaml, manifest.find_text = not self.is_json, self._find_text
            manifest.is_blank_at = partial(self._is_blank_at, document)
            yield manifest

    def all_manifests(self, unpack: Unpack) -> Iterator[Manifest]:
        for document in self.documents:
            yield from self.manifests(document.value, document, unpack)

    def _find_text(self, key: str, wanted: str, earlier: int) -> str | None:
        """Returns the file:line of the text `wanted` inside a value, or None.

        `key` is the file:line of the value's key. The first `earlier` matches are skipped.
        """
        first, lines = int(key.rpartition(":")[2]), self._text_lines
        for number in range(first, min(first + _MAX_VALUE_LINES, len(lines) + 1)):
            line = lines[number - 1]
            # Skip the key, which may contain the wanted text too.
            text = line.partition(":")[2] if number == first else line
            if (earlier := earlier - text.count(wanted)) < 0:
                return f"{self.source}:{number}"
        return None

    @cached_property
    def _text_lines(self) -> list[str]:
        return self.text.split("\n")

    def _is_blank_at(self, document: Document, path: Path) -> bool:
        return self._lines[id(document)].is_blank_at(path)

    @cached_property
    def _lines(self) -> dict[int, Lines]:
        """Each document's line numbers, keyed by `id(document)`. This parses the text again."""
        lines = json_lines(self.text) if self.is_json else yaml_lines(self.text)
        collections = [each for each in self.documents if isinstance(each.value, dict | list)]
        return dict(zip(map(id, collections), lines, strict=True))


def _parse(text: str, source: str, warn: Warn) -> tuple[bool, list[Document]]:
    """Returns whether the text is JSON, and its documents. Like kubectl, it falls back to YAML."""
    json_refusal = None
    if _STARTS_WITH_BRACE.match(text):
        try:
            return True, read_json(text, source, warn)
        except NotJson as refusal:
            json_refusal = Refusal(refusal.place, refusal.why)
    try:
        return False, read_yaml(text, source, warn)
    except Refusal:
        if json_refusal is None or not _STARTS_AS_JSON.match(text) or "\n---" in text:
            raise
    raise json_refusal


Fetch = Callable[[], bytes | bytearray]


def parse_source(source: str, fetch: Fetch, warn: Warn) -> ParsedFile:
    try:
        return ParsedFile(decode(fetch(), source), source, warn)
    except MemoryError:
        pass
    # Raise outside the handler, or the chained traceback would keep the oversized data in memory.
    raise Refusal(source, limits.OUT_OF_MEMORY)
