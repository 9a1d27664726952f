"""Further copies of a credential within its own object, as in a script that repeats a password."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice

from kubectl_safeapply.objects import Json, Object, Path, as_map, children, metadata
from kubectl_safeapply.secrecy.finding.detectors import Sensitive
from kubectl_safeapply.secrecy.finding.guesses.fields import NEVER_GUESSED
from kubectl_safeapply.secrecy.finding.guesses.text import Hit, found_from
from kubectl_safeapply.secrecy.finding.guesses.values import is_harmless
from kubectl_safeapply.secrecy.records.record import PLACEHOLDER

# Shorter values, and ordinary words, turn up by chance.
_SHORTEST, _LONGEST_WORD = 8, 15
# Each value costs a pass over the object.
_MOST_VALUES = 200
_NAMES = NEVER_GUESSED | {"apiVersion", "kind", "name", "namespace", "image", "selector"}


def texts_beside(
    node: Json, found: Mapping[Path, Sensitive], path: Path = ()
) -> Iterator[tuple[Path, str]]:
    """The strings that could show a copy."""
    for step, child in children(node):
        if step in _NAMES:
            continue
        if type(child) is not str:
            yield from texts_beside(child, found, (*path, step))
        elif len(child) >= _SHORTEST:
            known = found.get((*path, step))
            if known is None or known.spans:
                yield (*path, step), child


def find_copies(
    obj: Object,
    texts: list[tuple[Path, str]],
    values: Iterable[str],
    found: Mapping[Path, Sensitive],
) -> Iterator[tuple[Path, Sensitive]]:
    everything = "\0".join(text for _, text in texts)
    long_enough = (value for value in dict.fromkeys(values) if len(value) >= _SHORTEST)
    present = (value for value in islice(long_enough, _MOST_VALUES) if value in everything)
    wanted = [value for value in present if is_distinctive(value, obj)]
    for path, text in texts if wanted else ():
        hits = (hit for value in wanted for hit in _occurrences(value, text))
        if copies := found_from(hits, found.get(path)):
            yield path, copies


def _occurrences(value: str, text: str) -> Iterator[Hit]:
    start = text.find(value)
    while start >= 0:
        yield "copy", start, start + len(value)
        start = text.find(value, start + len(value))


def is_distinctive(value: str, obj: Object) -> bool:
    is_word = value.isalpha() and value[1:].islower() and len(value) <= _LONGEST_WORD
    if len(value) < _SHORTEST or is_word or PLACEHOLDER in value or is_harmless(value):
        return False
    # A value that is also the object's name or label is a user name or the like.
    meta = metadata(obj)
    names = [meta.get("name"), meta.get("namespace"), *as_map(meta.get("labels")).values()]
    return not any(value in str(name) for name in names)
