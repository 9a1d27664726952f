"""Hides the old value in a diff when a user moves it into a Secret, even if no rule detects it."""

import re
from collections.abc import Iterable, Iterator

from kubectl_safeapply.kube.encodings import fold_string_data, text_of_base64
from kubectl_safeapply.kube.kinds import CRD
from kubectl_safeapply.kube.moved import is_moved_config_map
from kubectl_safeapply.kube.objects import data_of, holds_values, is_secret, kind_of
from kubectl_safeapply.kube.paths import Object, Path, by_names
from kubectl_safeapply.secrecy.detect.copies import KnownValues, TooManyCopiesError, texts_to_search
from kubectl_safeapply.secrecy.rules.fields import SHORTEST_COPY
from kubectl_safeapply.secrecy.rules.hits import Fields, Hit, found_from

# A `key = value` or `key: value` line of a config file in a Secret.
_SETTING = r"""(?m)^[^\n:=]{1,200}[:=][ \t]*(["']?)(\S.*?)\1[,;]?[ \t\r]*$"""
# A short value counts as a copy only if it equals a whole match of one of these patterns: a word,
# the text between blanks, quotes or `=`, or a line.
_WORDS = (r"[\w.-]+", r"""[^\s="']+""", r"\S(?:.*\S)?")


@holds_values
class SecretValues:
    """The values that the run's Secrets will hold. `changes` pairs live objects with manifests."""

    def __init__(self, changes: Iterable[tuple[Object | None, Object]]) -> None:
        pairs = [(_values_of(old or {}), _values_of(new)) for old, new in changes]
        self._has_values = any(new for _, new in pairs)
        self._long = KnownValues({value for _, new in pairs for value in new})
        # A short value often matches by chance, so it counts only if this run adds it to a Secret.
        self._short = {v for old, new in pairs for v in new - old if len(v) < SHORTEST_COPY}

    def with_moved_values(self, old: Object, new: Object, found: Fields) -> Fields:
        """Returns `found`, the sensitive fields of `old`, plus the values that moved to a Secret.

        A value has moved if a Secret holds it, and a field has it in `old` but not in `new`.
        """
        # A CRD is large, and holds no settings.
        if not self._has_values or kind_of(old) == CRD:
            return found
        new_texts: dict[Path, list[str]] = {}
        for path, text in texts_to_search(new, {}, shortest=1):
            new_texts.setdefault(by_names(new, path), []).append(text)
        more = {}
        for path, text in texts_to_search(old, found, shortest=1):
            successors = new_texts.get(by_names(old, path), [])
            if text not in successors and (in_old := list(self._occurrences(text))):
                kept = {value for each in successors for value, _ in self._occurrences(each)}
                hits: list[Hit] = [("copy", at, at + len(v)) for v, at in in_old if v not in kept]
                if hits and (hidden := found_from(hits, found.get(path))):
                    more[path] = hidden
        return found | more

    def _occurrences(self, text: str) -> Iterator[tuple[str, int]]:
        try:
            yield from self._long.occurrences(text)
        except TooManyCopiesError:
            yield text, 0
        for pattern in _WORDS if self._short else ():
            words = re.finditer(pattern, text)
            yield from ((each[0], each.start()) for each in words if each[0] in self._short)


def _values_of(obj: Object) -> set[str]:
    """Returns a Secret's values, in base64 and decoded, and the `x` of each `key = x` in them."""
    # Skip a Secret made from a ConfigMap: it also has harmless values, which a diff should show.
    is_users_secret = is_secret(obj) and not is_moved_config_map(obj)
    data = data_of(fold_string_data(obj)) if is_users_secret else {}
    encoded = {str(value) for value in data.values() if value}
    texts = {text_of_base64(value).strip() for value in encoded}
    settings = {each[2] for text in texts for each in re.finditer(_SETTING, text)}
    return encoded | texts | settings
