"""Finds copies: other places where a known credential appears, such as a script that repeats it."""

import re
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence

from kubectl_safeapply.kube.objects import labels, metadata
from kubectl_safeapply.kube.paths import Json, Object, Path, children, get_at
from kubectl_safeapply.secrecy.record.format import PLACEHOLDER
from kubectl_safeapply.secrecy.rules.fields import KEYS_OF_NAMES, SHORTEST_COPY, skipped_in
from kubectl_safeapply.secrecy.rules.hits import Hit, Sensitive, compiled, found_from
from kubectl_safeapply.secrecy.rules.names import Hint, hint_of, words_of
from kubectl_safeapply.secrecy.rules.references import may_name_a_key
from kubectl_safeapply.secrecy.rules.values import is_harmless

_LONGEST_WORD = 15
_REFERENCE_KEYS = frozenset({"secretName", "existingSecret", "mountPath", "subPath"})
# The index holds `_STRIDE` substrings ("pieces") of each value, each `_PIECE` long, that start at
# consecutive positions. So looking up every `_STRIDE`th position of a text finds every copy.
_PIECE, _STRIDE = 6, 3
_NO_BLANKS = re.compile(rf"\S{{{SHORTEST_COPY}}}")
_FEW = 50  # With fewer values than this, a plain search for each is quicker.
_LONG = 2000
# After this many comparisons the search gives up, to bound its time, and the whole text is hidden.
_MOST_EFFORT = 2_000_000
# Matches an ordinary word or number, such as each of `db`, `prod2` and `EU` in `db-prod2.EU`.
_ORDINARY = r"(?:[A-Z]?[a-z]{1,20}(?:[A-Z][a-z]{2,})*|[A-Z]{1,15})?\d{0,5}[a-z]?"


class TooManyCopiesError(Exception):
    pass


class Assumed(str):
    """A field's whole text, treated as a credential only because an earlier run hid the field."""


class KnownValues:
    """An immutable, thread-safe set of credentials, indexed to search a text for all at once.

    `values` is not read until the first search, so a run that has only Secrets builds no index.
    Values shorter than `SHORTEST_COPY` are ignored.
    """

    def __init__(self, values: Iterable[str] = ()) -> None:
        self._values: set[str] = set()
        self._by_piece: dict[str, list[tuple[str, int]]] = {}  # piece -> [(value, offset in it)]
        self._blank_in_pieces: set[str] = set()  # the values whose pieces may have a blank
        self._unread: Iterable[str] | None = values
        self._lock = threading.Lock()

    def _build_index(self) -> None:
        with self._lock:
            if self._unread is None:
                return
            self._values = {value for value in self._unread if len(value) >= SHORTEST_COPY}
            for value in self._values if len(self._values) >= _FEW else ():
                # Prefer pieces from the middle, because many values share a prefix or suffix.
                # Avoid blanks, because `_places_to_try` looks for pieces in a text's single words.
                start = (len(value) - SHORTEST_COPY) // 2
                if solid := _NO_BLANKS.search(value, start) or _NO_BLANKS.search(value):
                    start = solid.start()
                else:
                    self._blank_in_pieces.add(value)
                for at in range(start, start + _STRIDE):
                    self._by_piece.setdefault(value[at : at + _PIECE], []).append((value, at))
            self._unread = None

    def joined(self, other: "KnownValues") -> "KnownValues":
        """Returns the union of both sets, or `self` if `other` adds nothing."""
        self._build_index()
        other._build_index()
        return self if other._values <= self._values else KnownValues(self._values | other._values)

    def present_in(self, texts: Sequence[str]) -> set[str]:
        """Returns the values that occur in the texts, or all values if the search is too costly."""
        try:
            return {value for value, _ in self.occurrences("\0".join(texts))} if texts else set()
        except TooManyCopiesError:
            return set(self._values)

    def only_assumes(self, text: str) -> bool:
        """Whether the text is in the set as an `Assumed` value, not as a detected credential."""
        return any(type(each) is Assumed and each == text for each in self.present_in([text]))

    def occurrences(self, text: str) -> Iterator[tuple[str, int]]:
        """Yields (value, position) for each copy in the text. May raise TooManyCopiesError."""
        if not text:
            return
        if self._unread is not None:
            self._build_index()
        for effort, (value, start) in enumerate(self._places_to_try(text)):
            if effort >= _MOST_EFFORT:
                raise TooManyCopiesError
            if start >= 0 and text.startswith(value, start):
                yield value, start

    def _places_to_try(self, text: str) -> Iterator[tuple[str, int]]:
        """Yields values with positions where they may start. No real occurrence is left out."""
        likely = self._values
        if len(likely) >= _FEW and len(text) > _LONG:
            # Search the text's distinct words first. That is quicker, and rules out most values.
            words = " ".join(set(text.split()))
            pieces = {words[at : at + _PIECE] for at in range(0, len(words), _STRIDE)}
            found = (self._by_piece[piece] for piece in pieces & self._by_piece.keys())
            likely = self._blank_in_pieces | {value for each in found for value, _ in each}
        if len(likely) < _FEW:
            for value in likely:
                start = -1
                while (start := text.find(value, start + 1)) >= 0:
                    yield value, start
            return
        by_piece = self._by_piece
        for at in [at for at in range(0, len(text), _STRIDE) if text[at : at + _PIECE] in by_piece]:
            yield from ((value, at - offset) for value, offset in by_piece[text[at : at + _PIECE]])


def texts_to_search(
    obj: Object, found: Mapping[Path, Sensitive], shortest: int = SHORTEST_COPY
) -> Iterator[tuple[Path, str]]:
    """Yields the strings to search for copies. Skips names, labels and what `found` hides whole."""
    skipped = KEYS_OF_NAMES | skipped_in(obj)

    def walk(node: Json, path: Path) -> Iterator[tuple[Path, str]]:
        for step, child in children(node):
            if step in skipped and path != ("data",):
                continue
            if type(child) is not str:
                yield from walk(child, (*path, step))
            elif len(child) >= shortest:
                known = found.get((*path, step))
                if known is None or known.spans:
                    yield (*path, step), child

    return walk(obj, ())


def find_copies(
    obj: Object, values: Iterable[str], found: Mapping[Path, Sensitive]
) -> Iterator[tuple[Path, Sensitive]]:
    """Yields each field that has a copy of one of `values`, with the parts of that field to hide.

    Those parts include the ones that `found`, the sensitive fields known so far, already hides.
    """
    distinctive = [value for value in values if is_distinctive(value, obj)]
    if not distinctive:
        return
    wanted = KnownValues(distinctive)
    for path, text in texts_to_search(obj, found):
        try:
            hits: list[Hit] = [
                ("copy", at, at + len(each))
                for each, at in wanted.occurrences(text)
                if not is_a_name(obj, path, each)
            ]
            if copies := found_from(hits, found.get(path)):
                yield path, copies
        except TooManyCopiesError:
            yield path, Sensitive("dense")


def is_a_name(obj: Object, path: Path, value: str) -> bool:
    """Whether `value` is ordinary words, in a field that names a Secret, a key or a file."""
    name = name_of(obj, path)
    last_word = "".join(words_of(name)[-1:])
    is_in_a_reference = may_name_a_key(path) or path[-3:-2] == ("items",)
    return is_ordinary(value) and (
        name in _REFERENCE_KEYS
        or (is_in_a_reference and last_word in ("KEY", "PATH", "NAME"))
        or (hint_of(name) == Hint.ABOUT and last_word == "NAME")
    )


def name_of(obj: Object, path: Path) -> str:
    """Returns a scalar's key, its `name` in a name/value pair, or in a list the item before it."""
    parent, last = get_at(obj, path[:-1]), path[-1]
    if isinstance(last, int):
        return str(parent[last - 1]) if last else ""
    return str(parent.get("name", last)) if last in ("value", "default") else last


def is_distinctive(value: str, obj: Object) -> bool:
    """Whether a value is unusual enough that its copies should be hidden.

    A short value, a plain word, or a part of `obj`'s name, namespace or labels is not.
    """
    is_word = value.isalpha() and value[1:].islower() and len(value) <= _LONGEST_WORD
    if len(value) < SHORTEST_COPY or is_word or PLACEHOLDER in value or is_harmless(value):
        return False
    names = [metadata(obj).get("name"), metadata(obj).get("namespace"), *labels(obj).values()]
    return not any(value in str(name) for name in names)


def is_ordinary(value: str) -> bool:
    """Whether a value has spaces or line breaks, or reads like a user name, host or version."""
    parts = compiled(r"[._:/@,=-]+").split(value[:200])
    return " " in value or "\n" in value or all(map(compiled(_ORDINARY).fullmatch, parts))
