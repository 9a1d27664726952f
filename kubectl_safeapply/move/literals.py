"""Moves the credentials in a container's `env`, `args` and `command` to a Secret, and back.

The kubelet expands `$(VAR)` and `$$` in those fields, but not in a Secret's values.
"""

import json
import re
from collections.abc import Callable, Container, Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import NamedTuple

from kubectl_safeapply.kube.moved import ADDED_PREFIX
from kubectl_safeapply.kube.objects import holds_values
from kubectl_safeapply.kube.paths import (
    Json,
    Object,
    Path,
    as_list,
    as_map,
    get_at,
    scalars,
    without,
)
from kubectl_safeapply.secrecy.rules.hits import Fields

# An escaped dollar, a reference, or one character.
_TOKEN = r"(?s)\$\$|\$\(([^)]*)\)|."
_KEY = r"[-._a-zA-Z0-9]+"
_ARGV = ("command", "args")
_PROBES = ("livenessProbe", "readinessProbe", "startupProbe")


@holds_values
class Piece(NamedTuple):
    """A part of a string: plain text, a credential, or `$(VAR)` references."""

    text: str  # with `$$` unescaped to `$`; a reference stays as `$(VAR)`
    is_reference: bool
    is_credential: bool


def pieces_of(text: str, spans: Sequence[tuple[int, int]], defined: re.Pattern[str]) -> list[Piece]:
    """Splits the text at its `$(VAR)` references and at the credentials that `spans` locate.

    A `$(VAR)` whose name doesn't match `defined` is plain text, as the kubelet won't expand it.
    """
    sensitive = {at for start, end in spans for at in range(start, end)}

    def tokens() -> Iterator[Piece]:
        for token in re.finditer(_TOKEN, text):
            name = token[1]
            if name is not None and defined.fullmatch(name):
                yield Piece(token[0], is_reference=True, is_credential=False)
            elif token[0] == "$$":
                yield Piece("$", False, not sensitive.isdisjoint(range(*token.span())))
            else:
                yield from (Piece(text[at], False, at in sensitive) for at in range(*token.span()))

    runs = groupby(tokens(), key=lambda piece: piece[1:])
    return [Piece("".join(piece.text for piece in run), *flags) for flags, run in runs]


def _variable_name_pattern(container: Object) -> re.Pattern[str]:
    """Returns a pattern for the names of all variables that the container may have."""
    # `envFrom` and Services define variables that we can't see, so any valid key may be one.
    names = [as_map(each).get("name") for each in as_list(container.get("env"))]
    prefixes = [as_map(each).get("prefix") or "" for each in as_list(container.get("envFrom"))]
    odd = [re.escape(str(name)) for name in names if not re.fullmatch(_KEY, str(name))]
    return re.compile("|".join([*odd, *(re.escape(str(each)) + _KEY for each in {"", *prefixes})]))


def escaped(literal: str) -> str:
    """Escapes dollars so that the kubelet leaves the text as is, even with a `$(VAR)` appended."""
    return re.sub(r"\$(?=[$(]|\Z)", "$$", literal)


def reason_to_stay(container: Object, path: Path) -> str | None:
    """Returns why the container's field at `path` can't come from a Secret, or None if it can."""
    is_variable = path[:1] == ("env",) and path[2:] == ("value",)
    if not is_variable and (len(path) != 2 or path[0] not in _ARGV):
        return "the kubelet expands no variable from a Secret there"
    if not isinstance(get_at(container, path), str):
        return "it is not text"
    probes = json.dumps([get_at(container, (probe, "exec")) for probe in _PROBES])
    if is_variable and f"$({get_at(container, (*path[:2], 'name'))})" in probes:
        return "a probe's command names the variable, and gets only literal values"
    return None


@holds_values
class Literals:
    """Makes one container read its credentials from a Secret, and adds their values to `data`."""

    def __init__(self, container: Object, secret_name: str, data: dict[str, str]) -> None:
        self._container, self._secret_name, self._data = container, secret_name, data
        # A new variable's name must not appear anywhere in this text, or it might clash.
        self._written = json.dumps(container)
        self._defined = _variable_name_pattern(container)
        self._env: list[Json] = []

    def rewritten(self, found: Fields) -> Object:
        """Returns the container without the `found` credentials. Paths are relative to it."""
        container = self._container
        for index, variable in enumerate(as_list(container.get("env"))):
            if ("env", index, "value") in found:
                variable = self._variable(variable, found[("env", index, "value")].spans)
            self._env.append(variable)
        changed: Object = {}
        for field in _ARGV:
            words = list(as_list(container.get(field)))
            for index, word in enumerate(words):
                if each := found.get((field, index)):
                    follows_plain_word = index and (field, index - 1) not in found
                    before = str(words[index - 1]) if follows_plain_word else ""
                    words[index] = self._with_variables(self._pieces(word, each.spans), before, "")
                    changed[field] = words
        return container | changed | {"env": self._env}

    def _variable(self, variable: Object, spans: tuple[tuple[int, int], ...]) -> Object:
        name, pieces = str(variable.get("name")), self._pieces(variable["value"], spans)
        if len(pieces) == 1 and pieces[0].is_credential:
            # The null removes the live value even if the last-applied annotation lacks it.
            return variable | {"value": None, "valueFrom": self._store(name, pieces[0].text)}
        return variable | {"value": self._with_variables(pieces, "", name)}

    def _pieces(self, text: str, spans: tuple[tuple[int, int], ...]) -> list[Piece]:
        return pieces_of(text, spans or [(0, len(text))], self._defined)

    def _with_variables(self, pieces: list[Piece], before: str, label: str) -> str:
        """Joins the pieces with a `$(VAR)` for each credential, and adds each `VAR` to `env`."""
        text = ""
        for piece in pieces:
            if piece.is_credential:
                name = self._new_variable(label or _last_word(before))
                self._env.append({"name": name, "valueFrom": self._store(name, piece.text)})
                text += f"$({name})"
            else:
                text += piece.text if piece.is_reference else escaped(piece.text)
                before = piece.text
        return text

    def _new_variable(self, label: str) -> str:
        """Returns an unused variable name, made from `label` so that it is stable across edits."""
        name = _unused(ADDED_PREFIX + re.sub(r"[^A-Z0-9]+", "_", label.upper()), self._written, "_")
        self._written += f" {name}"
        return name

    def _store(self, variable: str, value: str) -> Object:
        readable = re.sub(r"[^-._a-zA-Z0-9]", "_", f"{self._container.get('name')}.{variable}")
        key = _unused(readable[:240], self._data, "-")
        self._data[key] = value
        return {"secretKeyRef": {"name": self._secret_name, "key": key}}


def restored(container: Object, value_of: Callable[[Json], str | None], manifest: Object) -> Object:
    """Returns a live container with its moved values written back as literals.

    `value_of` returns the value of a `secretKeyRef`, or None if no move made that Secret. A dollar
    can be written as `$` or `$$`, so each restored text is spelled as it is in the manifest.
    """
    meaning = partial(pieces_of, spans=(), defined=_variable_name_pattern(container))
    texts = (text for _, text in scalars(manifest) if "$" in str(text))
    spellings = {tuple(meaning(text)): text for text in texts}
    # `added` maps the variables that a move added to their values. They are left out of `env`, and
    # so is `SAFEAPPLY_REVISION`, in which an old plugin release counted a Job's changes.
    added, env = {f"{ADDED_PREFIX}REVISION": ""}, list[Object]()

    def literal(text: str, *, was_moved: bool = False) -> str:
        whole = re.sub(rf"\$\$|\$\(({ADDED_PREFIX}\w*)\)", lambda at: added.get(at[1], at[0]), text)
        return spellings.get(tuple(meaning(whole)), whole) if was_moved or whole != text else text

    for each in as_list(container.get("env")):
        name, value = each["name"], value_of(get_at(each, ("valueFrom", "secretKeyRef")))
        text = each.get("value") if value is None else escaped(value)
        if value is not None and name.startswith(ADDED_PREFIX):
            added[name] = text
        elif name not in added:
            text = text and literal(text, was_moved=value is not None)
            env.append(each if text is None else {"name": name, "value": text})
    words = {field: list(map(literal, container[field])) for field in _ARGV if field in container}
    return without(container, ["env"]) | words | ({"env": env} if env else {})


def moved_before(container: Object, old: Object, is_ours: Callable[[Json], bool]) -> list[Path]:
    """Returns the container's fields whose whole value came from a move's Secret in `old`.

    `old` is a previous version of the container. `is_ours` tells if a move made a `secretKeyRef`.
    """
    env = list(map(as_map, as_list(old.get("env"))))
    ours = {e.get("name") for e in env if is_ours(get_at(e, ("valueFrom", "secretKeyRef")))}
    paths: list[Path] = [
        ("env", index, "value")
        for index, each in enumerate(map(as_map, as_list(container.get("env"))))
        if each.get("name") in ours and not each.get("valueFrom")
    ]
    for field in _ARGV:
        words, earlier = as_list(container.get(field)), as_list(old.get(field))
        for index, word in enumerate(map(str, earlier) if len(words) == len(earlier) else ()):
            if word[2:-1] in ours and word.startswith(f"$({ADDED_PREFIX}") and word != words[index]:
                paths.append((field, index))
    return paths


def _last_word(text: str) -> str:
    return str((re.findall(r"[A-Za-z][\w.-]{0,40}", text[-200:]) or ["ARGUMENT"])[-1])


def _unused(name: str, taken: Container[str], separator: str) -> str:
    number, candidate = 1, name
    while candidate in taken:
        number += 1
        candidate = f"{name}{separator}{number}"
    return candidate
