"""Finds the values of Secret manifests in a text that doesn't parse as YAML, such as a script."""

import re
from collections.abc import Iterator

from kubectl_safeapply.secrecy.rules import extent
from kubectl_safeapply.secrecy.rules.hits import Hit, Span, compiled, end_of_match
from kubectl_safeapply.secrecy.rules.references import is_a_template

# A key in YAML, in block or flow style, or in JSON, whose quotes may be escaped.
_KEY = (
    r"""(?m)(?:(?P<indent>^[ \t-]{0,80})|(?:[{,]|\\n)[ \t]{0,80})\\?["']?(?P<key>%s)\\?["']? *:"""
)
# `kind: Secret` directly followed by `name` or `namespace` only refers to a Secret.
_KIND = _KEY % "kind" + r"""\s*\\?["']?Secret(?:List)?\b(?![\\"',\s]{1,99}name(?:space)?\b)"""
_DATA = _KEY % "data|stringData" + r"[ \t]*"
_DOCUMENT = r"(?s).+?(?:\n[ \t]{0,80}(?:---|EOF)(?=\s)|\Z)"
_FLOW_MAP = r"""\{(?:"(?:[^"\\]|\\.)*"|'[^']*'|\{[^{}]*\}|[^{}"'])*(?P<end>\})?"""
_KEY_OF_AN_ENTRY = r"""\s*(?:#.*|\\?["']?[\w.$(){}-]+\\?["']?:(?![^\s"'\\])[ \t]*(?:[|>]-?)?)"""
_IN_A_COMMENT = r"(?m)^[ \t]*#[ \t]*[\w.-]+: +(\S[^\r\n]*)"
_VARIABLE = r"\$(?:[a-z_]+|[A-Z_]+|[a-z]+(?:[A-Z][a-z]{2,})+)\d?"


def find_secret_manifests(text: str, *, only_in_comments: bool) -> Iterator[Hit]:
    """Finds each Secret's `data` and `stringData` map, unless all of its values are variables.

    Also finds the values of entries that are commented out; with `only_in_comments`, only those.
    """
    position = 0
    for document in compiled(_DOCUMENT).finditer(text) if "Secret" in text else ():
        columns = set(map(_column, compiled(_KIND).finditer(text, *document.span())))
        position = max(position, document.start())
        while columns and (data := compiled(_DATA).search(text, position, document.end())):
            position = data.end()
            if _column(data) in (None, *columns) or None in columns:
                (start, position), entries = _map_after(text, data)
                comments = compiled(_IN_A_COMMENT).finditer(text, data.end(), position)
                yield from (("manifest", *each.span(1)) for each in comments)
                if not only_in_comments and any(map(_has_a_literal_value, entries)):
                    yield "manifest", start, position


def _column(key: re.Match[str]) -> int | None:
    """Returns the key's indentation, or None if the key does not start its line."""
    return None if key["indent"] is None else len(key["indent"])


def _map_after(text: str, key: re.Match[str]) -> tuple[Span, list[str]]:
    """Returns the span and entries of the map after `key`. If a `{` is never closed, the span runs
    to the end of the text."""
    start, line_end = key.end(), end_of_match(r"[^\r\n]*", text, key.end())
    flow = compiled(_FLOW_MAP).match(text, start)
    if flow and not text.startswith("{{", start):
        end = flow.end() if flow["end"] else len(text.rstrip())
        return (start, end), text[start + 1 : end - 1].split(",")
    block = extent.indented_block(text, extent.column_of(text, key.start("key")), line_end)
    if start < line_end and text[start] != "#":
        end = extent.placeholder_end(text, start) or (block[1] if block else line_end)
        return (start, end), [text[start:end]]
    start, end = block or (line_end, line_end)
    indent = extent.column_of(text, start)
    return (start, end), re.split(rf"\n(?=[ \t]{{0,{indent}}}\S)", text[start:end])


def _has_a_literal_value(entry: str) -> bool:
    value = entry[end_of_match(_KEY_OF_AN_ENTRY, entry, 0) :].strip(" \t\r\n\\\"'")
    return bool(value) and not is_a_template(value) and not compiled(_VARIABLE).fullmatch(value)
