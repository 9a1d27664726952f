"""Taking the credentials out of one container's `env`, `args` and `command`, and putting them back.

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


@holds_values
class Piece(NamedTuple):
    text: str  # as the container gets it or, for a reference, as it is written
    is_reference: bool
    is_credential: bool


def pieces_of(text: str, spans: Sequence[tuple[int, int]], defined: re.Pattern[str]) -> list[Piece]:
    """The text, cut where references and credentials begin and end.

    The kubelet leaves a reference to an unknown variable as it is, so that counts as text.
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
    return [Piece("".join(piece.text for piece in run), *sort) for sort, run in runs]


def _may_be_defined(container: Object) -> re.Pattern[str]:
    """`envFrom` and Services define variables that we can't see, so any key may be one."""
    names = [as_map(each).get("name") for each in as_list(container.get("env"))]
    prefixes = [as_map(each).get("prefix") or "" for each in as_list(container.get("envFrom"))]
    odd = [re.escape(str(name)) for name in names if not re.fullmatch(_KEY, str(name))]
    return re.compile("|".join([*odd, *(re.escape(str(each)) + _KEY for each in {"", *prefixes})]))


def escaped(literal: str) -> str:
    """What to write so that the container gets this text, also if a reference follows it."""
    return re.sub(r"\$(?=[$(]|\Z)", "$$", literal)


_WORDS = ("command", "args")
_PROBES = ("livenessProbe", "readinessProbe", "startupProbe")


def reason_to_stay(container: Object, path: Path) -> str | None:
    """Why the credential at a path in the container can't come from a Secret, if it can't."""
    is_variable = path[:1] == ("env",) and path[2:] == ("value",)
    if not is_variable and (len(path) != 2 or path[0] not in _WORDS):
        return "the kubelet expands no variable from a Secret there"
    if not isinstance(get_at(container, path), str):
        return "it is not text"
    probes = json.dumps([get_at(container, (probe, "exec")) for probe in _PROBES])
    if is_variable and f"$({get_at(container, (*path[:2], 'name'))})" in probes:
        return "a probe's command names the variable, and gets only literal values"
    return None


@holds_values
class Literals:
    """Rewrites one container, and adds to `data` what it then reads from the Secret."""

    def __init__(self, container: Object, secret_name: str, data: dict[str, str]) -> None:
        self._container, self._secret_name, self._data = container, secret_name, data
        self._written = json.dumps(container)  # a new variable's name must not be in it
        self._defined = _may_be_defined(container)
        self._env: list[Json] = []

    def rewritten(self, found: Fields) -> Object:
        """`found` is by paths in the container, for each of which there is no `reason_to_stay`."""
        container = self._container
        for index, variable in enumerate(as_list(container.get("env"))):
            if ("env", index, "value") in found:
                variable = self._variable(variable, found[("env", index, "value")].spans)
            self._env.append(variable)
        changed: Object = {}
        for field in _WORDS:
            words = list(as_list(container.get(field)))
            for index, word in enumerate(words):
                if each := found.get((field, index)):
                    before = (
                        str(words[index - 1]) if index and (field, index - 1) not in found else ""
                    )
                    words[index] = self._joined(self._pieces(word, each.spans), before, "")
                    changed[field] = words
        return container | changed | {"env": self._env}

    def _variable(self, variable: Object, spans: tuple[tuple[int, int], ...]) -> Object:
        name, pieces = str(variable.get("name")), self._pieces(variable["value"], spans)
        if len(pieces) == 1 and pieces[0].is_credential:
            # The null also removes a value that no record tells of.
            return variable | {"value": None, "valueFrom": self._stored(name, pieces[0].text)}
        return variable | {"value": self._joined(pieces, "", name)}

    def _pieces(self, text: str, spans: tuple[tuple[int, int], ...]) -> list[Piece]:
        return pieces_of(text, spans or [(0, len(text))], self._defined)

    def _joined(self, pieces: list[Piece], before: str, label: str) -> str:
        """The text with a variable for each credential, which is defined ahead of its use."""
        text = ""
        for piece in pieces:
            if piece.is_credential:
                name = self._new_variable(label or _last_word(before))
                self._env.append({"name": name, "valueFrom": self._stored(name, piece.text)})
                text += f"$({name})"
            else:
                text += piece.text if piece.is_reference else escaped(piece.text)
                before = piece.text
        return text

    def _new_variable(self, label: str) -> str:
        """It is named after what stands before it, so that it keeps its name when others come."""
        name = _unused(ADDED_PREFIX + re.sub(r"[^A-Z0-9]+", "_", label.upper()), self._written, "_")
        self._written += f" {name}"
        return name

    def _stored(self, variable: str, value: str) -> Object:
        readable = re.sub(r"[^-._a-zA-Z0-9]", "_", f"{self._container.get('name')}.{variable}")
        key = _unused(readable[:240], self._data, "-")
        self._data[key] = value
        return {"secretKeyRef": {"name": self._secret_name, "key": key}}


def restored(container: Object, value_of: Callable[[Json], str | None], manifest: Object) -> Object:
    """A live container with its literals. `value_of` gives that of a `secretKeyRef` of the move's.

    A dollar can be written in two ways, so each text is spelt as the manifest spells it.
    """
    meaning = partial(pieces_of, spans=(), defined=_may_be_defined(container))
    texts = (text for _, text in scalars(manifest) if "$" in str(text))
    spellings = {tuple(meaning(text)): text for text in texts}
    # The release before the numbered Secrets counted a Job's changes in a variable.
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
    words = {field: list(map(literal, container[field])) for field in _WORDS if field in container}
    return without(container, ["env"]) | words | ({"env": env} if env else {})


def moved_before(container: Object, old: Object, is_ours: Callable[[Json], bool]) -> list[Path]:
    """The fields of a container that an earlier version gets wholly from a Secret of the move's."""
    env = list(map(as_map, as_list(old.get("env"))))
    ours = {e.get("name") for e in env if is_ours(get_at(e, ("valueFrom", "secretKeyRef")))}
    paths: list[Path] = [
        ("env", index, "value")
        for index, each in enumerate(map(as_map, as_list(container.get("env"))))
        if each.get("name") in ours and not each.get("valueFrom")
    ]
    for field in _WORDS:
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
