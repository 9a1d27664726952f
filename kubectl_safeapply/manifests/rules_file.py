"""Reads the `--rules` file. Any mistake in it is an error, because a skipped rule could leak."""

import os
import re
from collections.abc import Callable, Collection, Iterable
from difflib import get_close_matches
from functools import partial

from kubectl_safeapply.errors import InputError, printable
from kubectl_safeapply.kube.annotations import (
    CREATE_ONLY,
    KEEP,
    MAY_MOVE,
    PUBLIC,
    READY_WHEN,
    RECREATE,
    SENSITIVE,
    WAVE,
    why_value_is_invalid,
)
from kubectl_safeapply.kube.paths import Json, Object, Path, format_path
from kubectl_safeapply.kube.pointers import Pointer, parse_pointer
from kubectl_safeapply.manifests import files
from kubectl_safeapply.manifests.documents import Document, Refusal, Warn
from kubectl_safeapply.manifests.parsed_file import ParsedFile, decode
from kubectl_safeapply.predict.validation import compile_re2, looks_like_a_field_name
from kubectl_safeapply.secrecy.detect.knowledge import Match, Rule, Rules
from kubectl_safeapply.secrecy.record.keys import parse_recipients
from kubectl_safeapply.secrecy.rules.hits import OwnFormats

_ANNOTATIONS = {"sensitive": SENSITIVE, "public": PUBLIC, "create-only": CREATE_ONLY}
_SETTINGS = {
    "wave": WAVE,
    "recreate": RECREATE,
    "keep": KEEP,
    "ready-when": READY_WHEN,
    "move-to-secret": MAY_MOVE,
}
_IN_CURLY_QUOTES = "^[\u2018-\u201f\u00ab]|[\u2018-\u201f\u00bb]$"
_EFFECTS = (*_ANNOTATIONS, *_SETTINGS)


def load_rules(filename: str | None, warn: Warn) -> Rules:
    """Reads the file that `--rules` or SAFEAPPLY_RULES names. There is no default file."""
    if filename == "":
        raise InputError("--rules has an empty file name; check for an unset variable")
    if not (filename := filename or os.environ.get("SAFEAPPLY_RULES")):
        return Rules()
    source = printable(filename)
    return parse_rules(decode(files.read_file(filename), source), source, warn)


def parse_rules(text: str, source: str, warn: Warn) -> Rules:
    def fail_on_warning(message: str) -> None:
        raise InputError(message)

    file = ParsedFile(text, source, fail_on_warning)
    reader = _Reader(file)
    for document in file.documents:
        reader.read(document)
    if not reader.rules and not reader.recipients and not any(reader.credentials):
        warn(f"{source} holds no rules")
    return Rules(reader.rules, reader.recipients, reader.credentials)


class _Reader:
    def __init__(self, file: ParsedFile) -> None:
        self.rules: list[Rule] = []
        self.recipients: list[str] = []
        self.credentials = OwnFormats()
        self._file = file

    def read(self, document: Document) -> None:
        self._locate = partial(self._file.where, document)
        top = self._map(document.value, (), ["rules", "recipients", "credentials"])
        listed = top.get("rules")
        if not isinstance(listed, list | None):
            raise self._fault(("rules",), "must be a list, in which each rule starts with `match:`")
        self.rules += [self._rule(rule, ("rules", at)) for at, rule in enumerate(listed or ())]
        if "recipients" in top:
            path = ("recipients",)
            texts = self._texts(top["recipients"], path)
            self.recipients += parse_recipients(texts, f"{self._locate(path)}: the list")
        if "credentials" in top:
            self._add_credentials(top["credentials"], ("credentials",))

    def _add_credentials(self, value: Json, path: Path) -> None:
        given = self._map(value, path, OwnFormats._fields)
        names, patterns = (
            self._texts(given.get(key, []), (*path, key)) for key in ("names", "patterns")
        )
        if any(re.search(r"[\s,]", name) for name in names):
            why = "has a space or a comma in a name; list the names, as in [A, B]"
            raise self._fault((*path, "names"), why)
        finders = [self._finder(text, (*path, "patterns", at)) for at, text in enumerate(patterns)]
        old = self.credentials
        self.credentials = OwnFormats([*old.names, *names], [*old.patterns, *finders])

    def _finder(self, pattern: str, path: Path) -> Callable[[str], Iterable[tuple[int, int]]]:
        if (compiled := compile_re2(pattern)) is None:
            raise self._fault(path, "is not a regular expression in RE2's syntax")
        if compiled.fullmatch(""):
            raise self._fault(path, "matches an empty text; use + in place of *")
        return lambda text: (match.span() for match in compiled.finditer(text))

    def _rule(self, value: Json, path: Path) -> Rule:
        rule = self._map(value, path, ["match", *_EFFECTS])
        if rule.get("match") is None:
            raise self._fault(path, "has no match; write `match: {}` for every object")
        if len(rule) == 1:
            raise self._fault(path, f"does nothing; give it one of {_listed(_EFFECTS)}")
        pointers = {
            annotation: self._pointers(rule[key], (*path, key))
            for key, annotation in _ANNOTATIONS.items()
            if key in rule
        }
        settings = {
            annotation: self._setting(annotation, rule[key], (*path, key))
            for key, annotation in _SETTINGS.items()
            if key in rule
        }
        match = self._match(rule["match"], (*path, "match"))
        return Rule(self._locate(path), match, pointers, settings)

    def _setting(self, annotation: str, value: Json, path: Path) -> str:
        if annotation == READY_WHEN:
            text = ",".join(self._texts(value, path)).strip()
        else:
            text = str(value).strip().lower()
        if fault := why_value_is_invalid(annotation, text):
            raise self._fault(path, fault)
        return text

    def _match(self, value: Json, path: Path) -> Match:
        globs: Object = {}
        for key, glob in self._map(value, path, Match._fields).items():
            at = (*path, key)
            if key in ("labels", "annotations"):
                globs[key] = {
                    self._text(k, at): self._text(v, (*at, k))
                    for k, v in self._map(glob, at).items()
                }
            else:
                globs[key] = self._text(glob, at)
        return Match(**globs)

    def _pointers(self, value: Json, path: Path) -> list[Pointer]:
        texts = [text.replace("\n", ",") for text in self._texts(value, path)]
        origin = f"{self._locate(path)}: {format_path(path)}"
        parts = (part.strip() for text in texts for part in text.split(","))
        return [parse_pointer(part, origin) for part in parts if part]

    def _texts(self, value: Json, path: Path) -> list[str]:
        return [self._text(item, path) for item in (value if isinstance(value, list) else [value])]

    def _text(self, value: Json, path: Path) -> str:
        if not isinstance(value, str):
            hint = "" if isinstance(value, dict | list | None) else "; put it in quotes"
            raise self._fault(path, f"must be text{hint}")
        if re.search(_IN_CURLY_QUOTES, value):
            raise self._fault(path, "has curly quotes, which YAML takes as text; use straight ones")
        return value

    def _map(self, value: Json, path: Path, keys: Collection[str] | None = None) -> Object:
        if not isinstance(value, dict):
            raise self._fault(path, f"must be a map{f' of {_listed(keys)}' if keys else ''}")
        for key in value:
            if keys and key not in keys:
                # If the user named the wrong file, a key could be a secret value.
                is_safe = looks_like_a_field_name(key)
                name = f"the unknown key {key}" if is_safe else "an unknown key"
                close = get_close_matches(key, keys, n=1)
                advice = f"did you mean {close[0]}?" if close else f"it takes {_listed(keys)}"
                raise Refusal(self._locate((*path, key)), f"{_name(path)} has {name}; {advice}")
        return value

    def _fault(self, path: Path, why: str) -> Refusal:
        return Refusal(self._locate(path), f"{_name(path)} {why}")


def _name(path: Path) -> str:
    return format_path(path) or "the rules file"


def _listed(keys: Collection[str]) -> str:
    return ", ".join(keys)
