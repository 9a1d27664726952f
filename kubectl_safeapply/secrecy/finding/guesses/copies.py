"""Further copies of a credential, as in a script that repeats a password, or in another object."""

import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence

from kubectl_safeapply.objects import Json, Object, Path, children, labels, metadata
from kubectl_safeapply.secrecy.finding.detectors import Sensitive
from kubectl_safeapply.secrecy.finding.guesses.fields import SHORTEST_COPY, skipped_in
from kubectl_safeapply.secrecy.finding.guesses.patterns import compiled
from kubectl_safeapply.secrecy.finding.guesses.text_rule import Hit, found_from
from kubectl_safeapply.secrecy.finding.guesses.values import is_harmless
from kubectl_safeapply.secrecy.records.record import PLACEHOLDER

_LONGEST_WORD = 15
_NAMES = frozenset({"apiVersion", "kind", "name", "namespace", "image", "selector"})
# Each value that is present costs a pass over the object. With more, its texts are hidden whole.
_MOST_VALUES = 500
# Wherever a value stands, one of its pieces begins at a multiple of the stride.
_PIECE, _STRIDE = 6, 3
_FEW = 50  # for which a plain search is quicker
# A user, a host, an address, a version or a sentence. A long run of hex digits is none of these.
_ORDINARY = r"(?!.*[0-9a-f]{16})(?:[a-z0-9._:/@,=-]+|[A-Z_]+|(?:[A-Z]?[a-z]+)+)|(?s:.*\s.*)"


class KnownValues:
    """Values to be found again in any text, in a time that does not grow with their number.

    Any thread may use it. What is added is read only when there is a text to search.
    """

    def __init__(self, values: Iterable[str] = ()) -> None:
        self._values: set[str] = set()
        self._by_piece: dict[str, list[str]] = {}
        self._unread = [values]
        self._lock = threading.RLock()
        self.additions = 0

    def add(self, values: Iterable[str]) -> None:
        with self._lock:
            self._unread.append(values)
            self.additions += 1

    def _read(self) -> None:
        with self._lock:
            for value in (value for values in self._unread for value in values):
                if len(value) >= SHORTEST_COPY and value not in self._values:
                    # The middle, as many values share their beginnings and their ends.
                    start = (len(value) - SHORTEST_COPY) // 2
                    for at in range(start, start + _STRIDE):
                        self._by_piece.setdefault(value[at : at + _PIECE], []).append(value)
                    self._values.add(value)
            self._unread.clear()

    def present_in(self, texts: Sequence[str]) -> set[str]:
        if texts and self._unread:
            self._read()
        if not self._values or not texts:
            return set()
        text = "\0".join(texts)
        if len(self._values) < _FEW:
            return {value for value in list(self._values) if value in text}
        pieces = {text[at : at + _PIECE] for at in range(0, len(text), _STRIDE)}
        candidates = {value for piece in pieces for value in self._by_piece.get(piece, ())}
        if len(candidates) > _MOST_VALUES and len(candidates) * len(text) > 10**9:
            return candidates
        return {value for value in candidates if value in text}


def texts_beside(obj: Object, found: Mapping[Path, Sensitive]) -> Iterator[tuple[Path, str]]:
    """The strings that could show a copy."""
    skipped = _NAMES | skipped_in(obj)

    def walk(node: Json, path: Path) -> Iterator[tuple[Path, str]]:
        for step, child in children(node):
            if step in skipped:
                continue
            if type(child) is not str:
                yield from walk(child, (*path, step))
            elif len(child) >= SHORTEST_COPY:
                known = found.get((*path, step))
                if known is None or known.spans:
                    yield (*path, step), child

    return walk(obj, ())


def find_copies(
    obj: Object, values: Iterable[str], found: Mapping[Path, Sensitive]
) -> Iterator[tuple[Path, Sensitive]]:
    distinctive = [value for value in values if is_distinctive(value, obj)]
    wanted = KnownValues(distinctive)
    for path, text in texts_beside(obj, found) if distinctive else ():
        present = wanted.present_in([text])
        if len(present) > _MOST_VALUES:
            yield path, Sensitive("dense")
        elif present:
            hits = (hit for value in present for hit in _occurrences(value, text))
            yield path, found_from(hits, found.get(path)) or Sensitive("copy")


def _occurrences(value: str, text: str) -> Iterator[Hit]:
    start = text.find(value)
    while start >= 0:
        yield "copy", start, start + len(value)
        start = text.find(value, start + len(value))


def is_distinctive(value: str, obj: Object) -> bool:
    """Whether a credential is unlike a word, and unlike the name and the labels of an object."""
    is_word = value.isalpha() and value[1:].islower() and len(value) <= _LONGEST_WORD
    if len(value) < SHORTEST_COPY or is_word or PLACEHOLDER in value or is_harmless(value):
        return False
    names = [metadata(obj).get("name"), metadata(obj).get("namespace"), *labels(obj).values()]
    return not any(value in str(name) for name in names)


def is_ordinary(value: str) -> bool:
    """Whether a Secret's value could be a user name or the like, which other objects may show."""
    return bool(compiled(_ORDINARY).fullmatch(value[:200]))
