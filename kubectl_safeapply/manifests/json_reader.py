"""Reads JSON documents and streams of them, and rounds numbers as kubectl does."""

import json
import re
from collections.abc import Callable, Iterator
from typing import NoReturn

from kubectl_safeapply.kube.paths import Json, Object, is_too_deep
from kubectl_safeapply.manifests import limits
from kubectl_safeapply.manifests.documents import (
    BadNode,
    Document,
    Lines,
    Refusal,
    Warn,
    place_of,
    repeated_key_warning,
)
from kubectl_safeapply.manifests.yaml_scalars import go_number

_BETWEEN_DOCUMENTS = r"(?m)[ \t\r\n\ufeff]*(?:^---[ \t\r\n]+)?"
_SURROGATE = "[\ud800-\udfff]"
_SURROGATE_ESCAPE = r"\\u[dD][89a-fA-F]"
_TOKEN = r'"[^"\\]*(?:\\.[^"\\]*)*"|[][{}]|\w[-+.\w]*'

LONE_SURROGATE = "a string holds half of a surrogate pair, which is no character; fix its escape"
OUT_OF_RANGE = "a number is too large for a 64-bit float; put it in quotes"

_COMMENT = "JSON has no comments; remove this one"
_EXPLANATIONS = {
    "Expecting ','": "a comma or a closing bracket is missing, or a quote is not escaped",
    "Expecting ':'": "a colon is missing after a key",
    "Expecting property": "a key in double quotes must come here",
    "Illegal trailing comma": "a comma comes before a closing bracket; remove it",
    "Unterminated string": "a quote opens here and is never closed",
    "Invalid control": "a string holds a line break or a control character; close it or escape it",
    "Invalid \\": "a backslash starts no valid escape; double it",
}


class NotJson(Refusal):
    """The text is not JSON. It may still be YAML, whose maps can start with a brace too."""


def read_json(text: str, source: str, warn: Warn) -> list[Document]:
    repeats_keys = False

    def mapping(pairs: list[tuple[str, Json]]) -> Object:
        nonlocal repeats_keys
        built = dict(pairs)
        if len(built) < len(pairs):
            # The later depth check won't see values that a repeated key replaced. Check them now.
            _check_depth([value for key, value in pairs if value is not built[key]])
            repeats_keys = True
        return built

    def constant(_name: str) -> NoReturn:
        raise json.JSONDecodeError("Expecting value", text, start)

    decoder = json.JSONDecoder(
        object_pairs_hook=mapping, parse_int=_integer, parse_float=_float, parse_constant=constant
    )
    documents = []
    line, previous, end = 1, 0, 0
    while (start := _next_document(text, end)) < len(text):
        line += text.count("\n", previous, start)
        previous = start
        try:
            value, end = decoder.raw_decode(text, start)
            _check_depth(value)
            if re.compile(_SURROGATE_ESCAPE).search(text, start, end):
                check_characters(json.dumps(value, ensure_ascii=False))
        except json.JSONDecodeError as error:
            is_comment = text.startswith(("//", "/*"), error.pos)
            why = f"invalid JSON: {_COMMENT if is_comment else _explain(error.msg)}"
            raise NotJson(place_of(source, text, error.pos), why) from None
        except RecursionError:
            raise Refusal(f"{source}:{line}", limits.TOO_DEEP) from None
        except BadNode as error:
            raise Refusal(f"{source}:{line}", str(error)) from None
        if value is not None:
            documents.append(Document(value, line))
    if repeats_keys:
        json_lines(text, lambda line: warn(repeated_key_warning(source, line)))
    return documents


def check_characters(text: str) -> None:
    if re.search(_SURROGATE, text):
        raise BadNode(LONE_SURROGATE)


def _next_document(text: str, offset: int) -> int:
    while (gap := re.compile(_BETWEEN_DOCUMENTS).match(text, offset)) and gap.end() > offset:
        offset = gap.end()
    return offset


def _integer(digits: str) -> int | float:
    # Read over 20 digits as a float: they never fit into 64 bits, and int() takes quadratic time.
    return go_number(int(digits)) if len(digits) <= 20 else _float(digits)


def _float(digits: str) -> int | float:
    try:
        return go_number(float(digits))
    except OverflowError:
        raise BadNode(OUT_OF_RANGE) from None


def _check_depth(value: Json) -> None:
    if is_too_deep(value):
        raise BadNode(limits.TOO_DEEP)


def _explain(problem: str) -> str:
    matching = (why for start, why in _EXPLANATIONS.items() if problem.startswith(start))
    return next(matching, "a value is missing or misspelt, or the text ends early")


def json_lines(text: str, repeated: Callable[[int], None] | None = None) -> list[Lines]:
    """Returns the line numbers of each document that is a map or list. `text` must be valid JSON.

    `repeated` is called with the line of each duplicate key.
    """
    tokens = _tokens(text)

    def lines_of(token: str, line: int) -> Lines:
        below: dict[str | int, Lines] = {}
        if token in ("[", "{"):
            for first, first_line in tokens:
                if first in ("]", "}"):
                    break
                step = len(below) if token == "[" else json.loads(first)
                if repeated and step in below:
                    repeated(first_line)
                value = first if token == "[" else next(tokens)[0]
                below[step] = lines_of(value, first_line)
        return Lines(line, below)

    return [lines_of(token, line) for token, line in tokens if token in ("[", "{")]


def _tokens(text: str) -> Iterator[tuple[str, int]]:
    line, previous = 1, 0
    for match in re.finditer(_TOKEN, text):
        line += text.count("\n", previous, match.start())
        previous = match.start()
        yield match.group(), line
