"""Values that a user moves by hand from an object into a Secret. No rule may know them."""

import re
from collections.abc import Iterable, Iterator

from kubectl_safeapply.kube.encodings import fold_string_data, text_of_base64
from kubectl_safeapply.kube.moved import holds_a_config_map
from kubectl_safeapply.kube.objects import data_of, holds_values, is_secret
from kubectl_safeapply.kube.paths import Object, by_names
from kubectl_safeapply.secrecy.detect.copies import KnownValues, TooManyCopiesError, texts_beside
from kubectl_safeapply.secrecy.rules.fields import SHORTEST_COPY
from kubectl_safeapply.secrecy.rules.hits import Fields, Hit, found_from

_SETTING = r"""(?m)^[^\n:=]{1,200}[:=][ \t]*(["']?)(\S.*?)\1[,;]?[ \t\r]*$"""  # in a Secret's file
# The ways in which a short value can stand alone in a text.
_WORDS = (r"[\w.-]+", r"""[^\s="']+""", r"\S(?:.*\S)?")


@holds_values
class SecretValues:
    """What the run's Secrets hold. Each is given as it is live, and as it will be."""

    def __init__(self, changes: Iterable[tuple[Object | None, Object]]) -> None:
        pairs = [(_values_of(old or {}), _values_of(new)) for old, new in changes]
        self._long = KnownValues({value for _, new in pairs for value in new})
        # A short value turns up by chance, so it counts only in the run in which it is new.
        self._short = {v for old, new in pairs for v in new - old if len(v) < SHORTEST_COPY}

    def leaving(self, old: Object, new: Object, found: Fields) -> Fields:
        """`found`, and the places in an object's old version whose values its new one lacks."""
        found, kept = dict(found), {}
        for path, text in texts_beside(new, {}, shortest=1):
            kept[by_names(new, path)] = {value for value, _ in self._occurrences(text)}
        for path, text in texts_beside(old, found, shortest=1):
            hits: list[Hit] = [
                ("copy", start, start + len(value))
                for value, start in self._occurrences(text)
                if value not in kept.get(by_names(old, path), ())
            ]
            if each := found_from(hits, found.get(path)):
                found[path] = each
        return found

    def _occurrences(self, text: str) -> Iterator[tuple[str, int]]:
        try:
            yield from self._long.occurrences(text)
        except TooManyCopiesError:
            yield text, 0
        for pattern in _WORDS if self._short else ():
            words = re.finditer(pattern, text)
            yield from ((each[0], each.start()) for each in words if each[0] in self._short)


def _values_of(obj: Object) -> set[str]:
    # A moved ConfigMap's Secret is shown as that ConfigMap, with only its credentials hidden.
    is_by_hand = is_secret(obj) and not holds_a_config_map(obj)
    data = data_of(fold_string_data(obj)) if is_by_hand else {}
    encoded = {str(value) for value in data.values() if value}
    texts = {text_of_base64(value).strip() for value in encoded}
    settings = {each[2] for text in texts for each in re.finditer(_SETTING, text)}
    return encoded | texts | settings
