"""Masking a text that is no manifest, such as a log or the output of `kubectl describe`."""

import re
from collections.abc import Iterator
from typing import NewType

from kubectl_safeapply.objects import as_list
from kubectl_safeapply.secrecy.finding.findings import Findings
from kubectl_safeapply.secrecy.finding.guesses.guesser import DENSE
from kubectl_safeapply.secrecy.finding.knowledge import Knowledge
from kubectl_safeapply.secrecy.showing.masking import mask_object

MaskedText = NewType("MaskedText", str)

_LONGEST = 2**17
# A colour between a name and its value would keep the two apart.
_COLOUR = r"\x1b\[[0-9;]*[mK]"
# A line break that is not inside an indented block, a continued line, or base64.
_BETWEEN_ENTRIES = r"(?<![\\\r])\r?\n(?![\s#-]|[A-Za-z0-9+/=]+\r?\n)"


def mask_texts(texts: list[str], knowledge: Knowledge) -> MaskedText:
    """Masks the texts and joins them. A credential of one is hidden in all."""
    plain = (re.sub(_COLOUR, "", text) for text in texts)
    parts = [part for text in plain for part in _searchable_parts(text, knowledge)]
    return MaskedText("".join(as_list(mask_object(Findings({"": parts}, knowledge))[""])))


def _searchable_parts(text: str, knowledge: Knowledge) -> Iterator[str]:
    """Cuts a text in halves until each can be searched in time, or it would be hidden whole."""
    cut = None
    if len(text) > _LONGEST or knowledge.guesser.in_text(text) is DENSE:
        # A Secret's data must stay with its kind.
        pattern = r"\n(?=---)" if re.search(r"kind\W+Secret", text) else _BETWEEN_ENTRIES
        cut = re.compile(pattern).search(text, len(text) // 2)
    if cut and cut.end() < len(text):
        yield from _searchable_parts(text[: cut.end()], knowledge)
        yield from _searchable_parts(text[cut.end() :], knowledge)
    else:
        yield text
