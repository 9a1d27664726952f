"""A file's bytes as documents, and the way back from a field to its line."""

import json
import re
from functools import cached_property

from kubectl_safeapply.manifests.document import Document, Lines, Warn
from kubectl_safeapply.manifests.json_reader import NotJson, json_lines, read_json
from kubectl_safeapply.manifests.refusal import Refusal, place_of
from kubectl_safeapply.manifests.yaml_reader import read_yaml, yaml_lines
from kubectl_safeapply.objects import Path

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

    def is_blank_at(self, document: Document, path: Path) -> bool | None:
        return self._lines[id(document)].is_blank_at(path)

    @cached_property
    def _lines(self) -> dict[int, Lines]:
        """By each document's id. Only a message needs them, so they cost a second pass."""
        lines = json_lines(self.text) if self.is_json else yaml_lines(self.text)
        collections = [each for each in self.documents if isinstance(each.value, dict | list)]
        return dict(zip(map(id, collections), lines, strict=True))


def _parse(text: str, source: str, warn: Warn) -> tuple[bool, list[Document]]:
    """As kubectl does: JSON if it starts like JSON, and YAML if it doesn't or that fails."""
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
