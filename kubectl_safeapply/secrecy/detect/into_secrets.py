"""Values that a user moves by hand from an object into a Secret. No rule may know them."""

import re
from collections.abc import Iterable, Iterator

from kubectl_safeapply.kube.encodings import fold_string_data, text_of_base64
from kubectl_safeapply.kube.kinds import CRD
from kubectl_safeapply.kube.moved import holds_a_config_map
from kubectl_safeapply.kube.objects import ObjectRef, data_of, holds_values, is_secret
from kubectl_safeapply.kube.paths import Object, Path, by_names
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
        self._has_values = any(new for _, new in pairs)
        self._long = KnownValues({value for _, new in pairs for value in new})
        # A short value turns up by chance, so it counts only in the run in which it is new.
        self._short = {v for old, new in pairs for v in new - old if len(v) < SHORTEST_COPY}

    def leaving(self, old: Object, new: Object, found: Fields) -> Fields:
        """`found`, and the places in an object's old version whose values its new one lacks."""
        if not (in_old := list(self._places_in(old, found))):
            return found
        kept = {(by_names(new, path), value) for path, value, _ in self._places_in(new, {})}
        hits: dict[Path, list[Hit]] = {}
        for path, value, start in in_old:
            if (by_names(old, path), value) not in kept:
                hits.setdefault(path, []).append(("copy", start, start + len(value)))
        more = {path: found_from(each, found.get(path)) for path, each in hits.items()}
        return found | {path: each for path, each in more.items() if each}

    def _places_in(self, obj: Object, found: Fields) -> Iterator[tuple[Path, str, int]]:
        # A CRD is large, and holds no settings.
        is_searched = self._has_values and ObjectRef.of(obj).group_kind != CRD
        for path, text in texts_beside(obj, found, shortest=1) if is_searched else ():
            yield from ((path, value, start) for value, start in self._occurrences(text))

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
