"""Searches one object for sensitive fields, by combining the rules' guesses with its `Clues`."""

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
    texts_to_search,
)
from kubectl_safeapply.secrecy.detect.remembered import Decrypted, Memory
from kubectl_safeapply.secrecy.record.format import PLACEHOLDER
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
    """What a search knows about an object, apart from the content of the version being searched."""

    pointers: Sequence[Pointer] = ()  # the "named" fields, which the user has marked sensitive
    public: Sequence[Pointer] = ()  # the fields in which the user has turned guesses off
    memories: Sequence[Memory] = ()  # the fields named in an earlier apply, or decrypted by sops
    values: frozenset[str] = frozenset()  # the named fields' values, to hide in other fields too
    unexplained: Sequence[Memory] = ()  # fields guessed by an earlier run, but not by this one
    heeds_public: bool = True  # False in an audit, which also counts the `public` fields
    decrypted: Decrypted | None = None
    schema: LazySchema = no_schema
    known: KnownValues = KnownValues()  # the credentials of the whole run
    depth: int = 0  # 1 for a manifest stored in an annotation, 2 for one nested in that, and so on


def sensitive_fields(obj: Object, walk: Walk, clues: Clues) -> Fields:
    """Returns the fields that `walk` found or `clues` marks, and those that repeat a secret."""
    found = _unless_public(walk.found, obj, clues)
    named = _named(obj, clues)
    found |= {at: each for at, each in named.items() if found.get(at) is not OF_A_SECRET}
    values = clues.known.present_in(walk.texts)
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
        # If a guess is a merge key or the object's name, hide it in output only. The merge needs it
        # in the record, and managedFields shows a merge key anyway.
        if each.is_guess and _must_stay_readable(path, clues.schema):
            found[path] = each._replace(is_for_output_only=True)
    return found


def named_values(obj: Object, clues: Clues) -> set[str]:
    """Returns the values of fields marked sensitive, if unusual enough to recognize elsewhere."""
    values = (get_at(obj, path) for path in _named(obj, clues))
    return {value for value in values if isinstance(value, str) and is_distinctive(value, obj)}


def _named(obj: Object, clues: Clues) -> Fields:
    named = {path: _REMEMBERED for memory in clues.memories for path in memory.paths_in(obj)}
    if clues.values:
        named |= {at: _REMEMBERED for at, text in texts_to_search(obj, {}) if text in clues.values}
    if clues.pointers:
        named |= dict.fromkeys(paths_below(obj, clues.pointers), _NAMED)
    return {at: each for at, each in named.items() if not _must_stay_readable(at, clues.schema)}


def parts_of(obj: Object, found: Fields) -> Iterator[str]:
    """Yields the sensitive values to find copies of. A Secret's `data` is also yielded decoded."""
    for path, each in found.items():
        for part in _parts_to_search_for(obj, path, each):
            yield part.strip()
            if each is OF_A_SECRET and path[-2:-1] == ("data",):
                yield text_of_base64(part).strip()


def _parts_to_search_for(obj: Object, path: Path, found: Sensitive) -> Iterator[str]:
    """Yields the sensitive parts of a field whose copies are worth finding. Skips checksums."""
    text = str(get_at(obj, path))
    for start, end in found.spans_in(text) if found.detector != "checksum" else ():
        # Skip plain words under a name like `key` or `secret`, which need not mean a credential.
        if found.is_guess and is_only_words(text[start:end]):
            name = text[max(0, start - 40) : start].rpartition("\n")[2] or name_of(obj, path)
            if Hint.NONE < strongest_hint_in(name) < Hint.SURE:
                continue
        yield text[start:end]


def credentials_in(
    obj: Object, found: Fields, guesser: Guesser, *, are_copies: bool
) -> Iterator[str]:
    """Yields the values to hide in other objects too. A Secret's user names and hosts are left out.

    With `are_copies`, reads only the fields hidden for repeating a value; without it, only others.
    """
    for path, each in found.items():
        is_no_credential = each.is_for_output_only or each.detector in ("dense", "stored-manifest")
        if is_no_credential or (each.detector == "copy") != are_copies:
            continue
        for part in _parts_to_search_for(obj, path, each):
            is_encoded = each is OF_A_SECRET and path[-2:-1] == ("data",)
            value = (text_of_base64(part) if is_encoded else part).strip()
            is_named = each.is_guess or guesser.hint_of(str(path[-1])) >= Hint.POSSIBLE
            if is_named or not (is_ordinary(value) or _names_a_user_or_host(str(path[-1]))):
                yield value
                if each is OF_A_SECRET:
                    yield encode_base64(value)
            if not each.is_guess and (inside := guesser.in_text(value)):
                yield from inside.parts_of(value)


def _names_a_user_or_host(key: str) -> bool:
    return not _ADDRESSES.isdisjoint(words_of(key)[-1:])


def copies_in(obj: Object, found: Fields, values: Iterable[str], clues: Clues) -> Fields:
    return _unless_public(dict(find_copies(obj, values, found)), obj, clues)


def certain_paths(found: Fields) -> set[Path]:
    return {path for path, each in found.items() if not each.is_guess}


def unredacted(obj: Object, found: Fields) -> Fields:
    """Returns the found fields whose values are not already replaced by the placeholder."""
    return {
        path: each
        for path, each in found.items()
        if any(part != PLACEHOLDER for part in each.parts_of(get_at(obj, path)))
    }


def _unless_public(found: Fields, obj: Object, clues: Clues) -> Fields:
    """Returns `found` without the guesses in fields that the user has declared public."""
    public = [*clues.public, *annotated_pointers(obj, PUBLIC)] if found else []
    shown = paths_below(obj, public) if public and clues.heeds_public else ()
    return {at: each for at, each in found.items() if at not in shown or not each.is_guess}


def _must_stay_readable(path: Path, schema: LazySchema) -> bool:
    """Whether a field identifies the object or a list item, or is one of our own annotations."""
    is_annotation = path[:-1] == ("metadata", "annotations")
    if path in _IDENTITY or (is_annotation and str(path[-1]).startswith("kubectl-safeapply/")):
        return True
    if _is_in_a_container(path):
        return False  # never a merge key, so avoid downloading the schema
    return any(
        isinstance(step, int) and _identifies_an_item(path, at, schema())
        for at, step in enumerate(path)
    )


def _is_in_a_container(path: Path) -> bool:
    """Whether a path is a container's `env` value or argument, which is never a merge key."""
    if path[-3:-2] == ("env",) and path[-1] == "value":
        return True
    return len(path) > 3 and path[-2] in ("args", "command") and path[-4] in CONTAINERS


def _identifies_an_item(path: Path, at: int, schema: Schema) -> bool:
    """Whether the path is a merge key of the list at `path[:at]`, or that list merges as a set."""
    keys, rest = schema.at(path[:at]).list_keys, path[at + 1 :]
    return keys == () or (len(rest) == 1 and rest[0] in (keys or ()))
