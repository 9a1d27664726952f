"""An object's sensitive values: the certain ones, the guessed ones, and their copies."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from kubectl_safeapply.kube.annotations import PUBLIC
from kubectl_safeapply.kube.encodings import encode_base64, text_of_base64
from kubectl_safeapply.kube.objects import holds_values
from kubectl_safeapply.kube.paths import Object, Path, get_at
from kubectl_safeapply.kube.pointers import Pointer, annotated_pointers, paths_below
from kubectl_safeapply.kube.schemas import LazySchema, Schema, no_schema
from kubectl_safeapply.kube.workloads import CONTAINERS
from kubectl_safeapply.secrecy.detect.copies import (
    KnownValues,
    find_copies,
    is_a_name,
    is_distinctive,
    is_ordinary,
    name_of,
    texts_beside,
)
from kubectl_safeapply.secrecy.detect.remembered import Decrypted, Memory
from kubectl_safeapply.secrecy.rules.fields import OF_A_SECRET, Walk
from kubectl_safeapply.secrecy.rules.guesser import Guesser
from kubectl_safeapply.secrecy.rules.hits import Fields, Sensitive
from kubectl_safeapply.secrecy.rules.names import Hint, strongest_hint_in, words_of
from kubectl_safeapply.secrecy.rules.values import is_harmless, is_only_words

_IDENTITY = {("apiVersion",), ("kind",), ("metadata", "name"), ("metadata", "namespace")}
_ADDRESSES = frozenset({"BUCKET", "HOST", "HOSTNAME", "NAME", "USER", "USERNAME"})
_NAMED, _REMEMBERED, _COPY = Sensitive("named"), Sensitive("record"), Sensitive("copy")


@holds_values
class Clues(NamedTuple):
    """What is known of one object beyond its content. They hold for any version of it."""

    pointers: Sequence[Pointer] = ()  # the fields that the user names
    public: Sequence[Pointer] = ()
    memories: Sequence[Memory] = ()
    values: frozenset[str] = frozenset()  # of named fields, which a manifest may have moved
    unexplained: Sequence[Memory] = ()  # what an earlier run guessed, and this one can't
    heeds_public: bool = True  # an audit counts what `public` accepts
    decrypted: Decrypted | None = None
    schema: LazySchema = no_schema
    known: KnownValues = KnownValues()  # the credentials of the whole run
    depth: int = 0  # in how many annotations the object is wrapped, as a copy in a copy


def with_clues(obj: Object, walk: Walk, clues: Clues) -> Fields:
    """All sensitive fields, given the walk over the object."""
    found = _unless_public(walk.found, obj, clues)
    found |= {
        at: each for at, each in _named(obj, clues).items() if found.get(at) is not OF_A_SECRET
    }
    values = clues.known.present_in(walk.texts) if walk.texts else set()
    if walk.texts and (found or clues.values):
        values |= KnownValues(chain(clues.values, parts_of(obj, found))).present_in(walk.texts)
    if values:
        found |= copies_in(obj, found, values, clues)
    if clues.unexplained:
        paths = (at for memory in clues.unexplained for at in memory.paths_in(obj))
        texts = {at: str(get_at(obj, at)) for at in paths}
        kept = {
            at: _COPY
            for at, text in texts.items()
            if not is_harmless(text) and not is_a_name(obj, at, text)
        }
        certain = {at: each for at, each in found.items() if not each.is_guess}
        found |= _unless_public(kept, obj, clues) | certain
    for path, each in found.items():
        # The server shows such a value in managedFields, so the record gives nothing more away.
        if each.is_guess and _must_stay_readable(path, clues.schema):
            found[path] = each._replace(is_for_output_only=True)
    return found


def named_values(obj: Object, clues: Clues) -> set[str]:
    """The named fields' values that are distinctive enough to be known again in another field."""
    values = (get_at(obj, path) for path in _named(obj, clues))
    return {value for value in values if isinstance(value, str) and is_distinctive(value, obj)}


def _named(obj: Object, clues: Clues) -> Fields:
    named = {path: _REMEMBERED for memory in clues.memories for path in memory.paths_in(obj)}
    if clues.values:
        named |= {at: _REMEMBERED for at, text in texts_beside(obj, {}) if text in clues.values}
    if clues.pointers:
        named |= dict.fromkeys(paths_below(obj, clues.pointers), _NAMED)
    return {at: each for at, each in named.items() if not _must_stay_readable(at, clues.schema)}


def parts_of(obj: Object, found: Fields) -> Iterator[str]:
    """The values that were found, and for a Secret's `data` also what they decode to."""
    for path, each in found.items():
        for part in _sure_parts(obj, path, each):
            yield part.strip()
            if each is OF_A_SECRET and path[-2:-1] == ("data",):
                yield _decoded(part)


def _sure_parts(obj: Object, path: Path, found: Sensitive) -> Iterator[str]:
    """The parts whose copies are hidden too. Plain words under a doubtful name are a weak guess."""
    text = str(get_at(obj, path))
    for start, end in found.spans_in(text) if found.detector != "checksum" else ():
        if found.is_guess and is_only_words(text[start:end]):
            name = text[max(0, start - 40) : start].rpartition("\n")[2] or name_of(obj, path)
            if Hint.NONE < strongest_hint_in(name) < Hint.SURE:
                continue
        yield text[start:end]


def credentials_in(
    obj: Object, found: Fields, guesser: Guesser, *, are_copies: bool
) -> Iterator[str]:
    """The values to hide in other objects too, which a Secret's user names and hosts are not."""
    for path, each in found.items():
        is_no_credential = each.is_for_output_only or each.detector in ("dense", "stored-manifest")
        if is_no_credential or (each.detector == "copy") != are_copies:
            continue
        for part in _sure_parts(obj, path, each):
            value = (
                _decoded(part) if each is OF_A_SECRET and path[-2:-1] == ("data",) else part.strip()
            )
            is_named = each.is_guess or guesser.hint_of(str(path[-1])) >= Hint.POSSIBLE
            if is_named or not (is_ordinary(value) or _is_an_address(str(path[-1]))):
                yield value
                if each is OF_A_SECRET:
                    yield encode_base64(value)
            if not each.is_guess and (inside := guesser.in_text(value)):
                yield from inside.parts_of(value)


def _is_an_address(key: str) -> bool:
    return not _ADDRESSES.isdisjoint(words_of(key)[-1:])


def _decoded(text: str) -> str:
    return text_of_base64(text).strip()


def copies_in(obj: Object, found: Fields, values: Iterable[str], clues: Clues) -> Fields:
    return _unless_public(dict(find_copies(obj, values, found)), obj, clues)


def _unless_public(found: Fields, obj: Object, clues: Clues) -> Fields:
    public = [*clues.public, *annotated_pointers(obj, PUBLIC)] if found else []
    shown = paths_below(obj, public) if public and clues.heeds_public else ()
    return {at: each for at, each in found.items() if at not in shown or not each.is_guess}


def _must_stay_readable(path: Path, schema: LazySchema) -> bool:
    is_annotation = path[:-1] == ("metadata", "annotations")
    if path in _IDENTITY or (is_annotation and str(path[-1]).startswith("kubectl-safeapply/")):
        return True
    if _is_in_a_container(path):
        return False
    return any(
        isinstance(step, int) and _tells_items_apart(path, at, schema())
        for at, step in enumerate(path)
    )


def _is_in_a_container(path: Path) -> bool:
    """Whether it is a variable or an argument. Knowing those spares a download of the schema."""
    if path[-3:-2] == ("env",) and path[-1] == "value":
        return True
    return len(path) > 3 and path[-2] in ("args", "command") and path[-4] in CONTAINERS


def _tells_items_apart(path: Path, at: int, schema: Schema) -> bool:
    keys, rest = schema.at(path[:at]).list_keys, path[at + 1 :]
    return keys == () or (len(rest) == 1 and rest[0] in (keys or ()))
