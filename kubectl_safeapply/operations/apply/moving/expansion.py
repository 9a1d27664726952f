"""The kubelet's `$(VAR)` and `$$`, which it expands in `env` values, `args` and `command`."""

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from kubectl_safeapply.objects import holds_values

# An escaped dollar, a reference, or one character.
_TOKEN = r"(?s)\$\$|\$\(([^)]*)\)|."
_VARIABLE = r"[-._a-zA-Z][-._a-zA-Z0-9]*"


@holds_values
class Piece(NamedTuple):
    text: str  # as the container gets it or, for a reference, as it is written
    is_reference: bool
    is_credential: bool


def pieces_of(text: str, spans: Sequence[tuple[int, int]], defined: Collection[str]) -> list[Piece]:
    """The text, cut where references and credentials begin and end.

    The kubelet leaves a reference to an unknown variable as it is. `envFrom` and Services define
    variables that we can't see, so all that could be one counts as one.
    """
    sensitive = {at for start, end in spans for at in range(start, end)}

    def tokens() -> Iterator[Piece]:
        for token in re.finditer(_TOKEN, text):
            name = token[1]
            if name is not None and (name in defined or re.fullmatch(_VARIABLE, name)):
                yield Piece(token[0], is_reference=True, is_credential=False)
            elif token[0] == "$$":
                yield Piece("$", False, not sensitive.isdisjoint(range(*token.span())))
            else:
                yield from (Piece(text[at], False, at in sensitive) for at in range(*token.span()))

    runs = groupby(tokens(), key=lambda piece: piece[1:])
    return [Piece("".join(piece.text for piece in run), *sort) for sort, run in runs]


def escaped(literal: str) -> str:
    """What to write so that the container gets this text, also if a reference follows it."""
    return re.sub(r"\$(?=[$(]|\Z)", "$$", literal)
