"""The user's `--sensitive` flags and rules file, and warnings for entries that match nothing."""

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from kubectl_safeapply.errors import InputError
from kubectl_safeapply.kube.annotations import CREATE_ONLY, SENSITIVE, listed_parts
from kubectl_safeapply.kube.encodings import fold_string_data
from kubectl_safeapply.kube.objects import (
    ObjectRef,
    annotations,
    is_secret,
    metadata,
    with_annotation,
)
from kubectl_safeapply.kube.paths import Object, as_map
from kubectl_safeapply.kube.pointers import (
    Pointer,
    format_pointer,
    matches,
    parse_pointer,
    paths_by_pointer,
)
from kubectl_safeapply.secrecy.record.format import read_record
from kubectl_safeapply.secrecy.rules.guesser import BUILT_IN, Guesser
from kubectl_safeapply.secrecy.rules.hits import OwnFormats


class SensitiveField(NamedTuple):
    """One `--sensitive KIND:POINTER`."""

    kind: str
    pointer: Pointer


def names_kind(typed: str, obj: Object, aliases: Iterable[str] = ()) -> bool:
    """Whether `typed`, such as `deployments.apps`, is the object's kind or one of its `aliases`."""
    name, _, qualifier = typed.partition(".")
    kind = str(obj.get("kind", "")).lower()
    group, _, version = str(obj.get("apiVersion", "")).rpartition("/")
    names = (kind, f"{kind}s", f"{kind}es", f"{kind[:-1]}ies", *aliases)
    return name in names and qualifier in ("", group, f"{version}.{group}")


def parse_fields(texts: Iterable[str]) -> list[SensitiveField]:
    """Parses texts of the form KIND:POINTER. More pointers may follow after commas."""
    fields = []
    for text in texts:
        kind = ""
        for part in map(str.strip, text.split(",")):
            if not part.startswith("/"):
                kind, _, part = map(str.strip, part.partition(":"))
            if not kind or "/" in kind:
                raise InputError("--sensitive takes KIND:POINTER, such as ConfigMap:/data/password")
            fields.append(SensitiveField(kind.lower(), parse_pointer(part, "--sensitive")))
    return fields


class Match(NamedTuple):
    """The globs that select the objects for a rule. An object must match all of them."""

    kind: str = "*"
    name: str = "*"
    namespace: str = "*"
    labels: Mapping[str, str] = {}
    annotations: Mapping[str, str] = {}

    def holds_for(self, obj: Object) -> bool:
        meta = metadata(obj)
        return (
            fnmatchcase(str(obj.get("kind", "")).lower(), self.kind.lower())
            and fnmatchcase(str(meta.get("name", "")), self.name)
            and fnmatchcase(str(meta.get("namespace") or ""), self.namespace)
            and _has_all(as_map(meta.get("labels")), self.labels)
            and _has_all(annotations(obj), self.annotations)
        )


def _has_all(entries: Object, wanted: Mapping[str, str]) -> bool:
    return all(
        any(fnmatchcase(name, key) and fnmatchcase(str(entries[name]), value) for name in entries)
        for key, value in wanted.items()
    )


class Rule(NamedTuple):
    """One entry of a rules file. It adds the plugin's annotations to the objects that match."""

    place: str  # the file and line of the entry
    match: Match
    pointers: Mapping[str, Sequence[Pointer]]  # pointers to add, by annotation name
    settings: Mapping[str, str]  # annotations to set, replacing any existing value

    def applied_to(self, obj: Object) -> Object:
        if not isinstance(metadata(obj).get("annotations") or {}, dict):
            return obj  # the input checks report malformed annotations
        for annotation, pointers in self.pointers.items():
            obj = _with_pointers(obj, annotation, pointers)
        for annotation, text in self.settings.items():
            obj = with_annotation(obj, annotation, text)
        return obj


class Rules(NamedTuple):
    entries: Sequence[Rule] = ()
    recipients: Sequence[str] = ()
    credentials: OwnFormats = OwnFormats()


def _with_pointers(obj: Object, annotation: str, pointers: Sequence[Pointer]) -> Object:
    present = annotations(obj).get(annotation) or ""
    if not isinstance(present, str):
        return obj
    texts = dict.fromkeys([*listed_parts(present), *map(format_pointer, pointers)])
    # Set `create-only` even with no pointers: an empty value cancels the list of earlier applies.
    is_idle = not pointers and annotation != CREATE_ONLY
    return obj if is_idle else with_annotation(obj, annotation, ",".join(texts))


class Usage:
    """Tracks which flags, rules and pointers have matched. Any thread may use it."""

    def __init__(self, flags: Sequence[SensitiveField], rules: Sequence[Rule]) -> None:
        self._flags = flags
        self._rules = rules
        # A key is a flag, or a rule's index, that has matched an object. Its value is the set of
        # that flag's or rule's pointers that have matched a field.
        self._found: dict[SensitiveField | int, set[Pointer]] = {}
        self._misses: list[tuple[str, Pointer]] = []

    def note(self, source: SensitiveField | int, pointers: Sequence[Pointer], obj: Object) -> None:
        """Stores that `source` has matched `obj`, and which of its `pointers` match a field."""
        found = self._found.setdefault(source, set())
        for pointer in set(pointers) - found:
            versions = (obj, fold_string_data(obj), read_record(obj))
            if any(any(matches(version, [pointer])) for version in versions):
                found.add(pointer)

    def note_misses(
        self, place: Callable[[], str], pointers: Sequence[Pointer], obj: Object
    ) -> None:
        """Saves a warning for each pointer that matches nothing in `obj`, unless it is a Secret."""
        if pointers and not is_secret(obj):
            paths = paths_by_pointer(obj, pointers)
            self._misses += [(place(), each) for each in paths if not paths[each]]

    def warnings(self, *, is_about_records: bool = False) -> Iterator[str]:
        idle = list(self._misses)
        for flag in self._flags:
            if self._found.get(flag):
                continue
            if is_about_records:
                typed = f"{flag.kind}:{format_pointer(flag.pointer)}"
                yield f"--sensitive {typed} matches nothing in any record"
            elif flag not in self._found:
                yield f"--sensitive names the kind {flag.kind}, which the input lacks"
        for number, rule in enumerate(self._rules):
            if (found := self._found.get(number)) is None:
                yield f"{rule.place}: the rule matches no object"
            else:
                pointers = rule.pointers.get(SENSITIVE, ())
                idle += [(rule.place, pointer) for pointer in pointers if pointer not in found]
        for place, pointer in idle:
            yield f"{place}: the sensitive field {format_pointer(pointer)} matches nothing"


class Knowledge:
    """What the user has declared in `--sensitive` flags and in a rules file."""

    def __init__(self, flags: Sequence[SensitiveField] = (), rules: Rules | None = None) -> None:
        self.flags = flags
        self._rules = rules.entries if rules else ()
        self.usage = Usage(flags, self._rules)
        self.guesser = Guesser(rules.credentials) if rules and any(rules.credentials) else BUILT_IN
        self._names_of_kinds: dict[tuple[str, str], Sequence[str]] = {}

    def untracked(self) -> "Knowledge":
        """Returns a copy whose matches and misses don't affect the warnings of the original."""
        twin = copy.copy(self)
        twin.usage = Usage(self.flags, self._rules)
        return twin

    def learn_names(self, group_kind: tuple[str, str], names: Sequence[str]) -> None:
        """Stores a kind's names from discovery, so that a flag may use a short name like `cm`."""
        self._names_of_kinds[group_kind] = names

    def annotated(self, obj: Object) -> Object:
        """Returns the object with the annotations that the rules file gives it."""
        annotated = obj
        for number, rule in enumerate(self._rules):
            if rule.match.holds_for(obj):
                self.usage.note(number, rule.pointers.get(SENSITIVE, ()), obj)
                annotated = rule.applied_to(annotated)
        return annotated

    def flagged(self, obj: Object) -> list[Pointer]:
        """Returns the pointers of the `--sensitive` flags for the object's kind."""
        if not self.flags:
            return []
        names = self._names_of_kinds.get((ObjectRef.of(obj).group, str(obj.get("kind"))), ())
        flags = [flag for flag in self.flags if names_kind(flag.kind, obj, names)]
        for flag in flags:
            self.usage.note(flag, [flag.pointer], obj)
        return [flag.pointer for flag in flags]

    def warn_of_unmatched(
        self, warn: Callable[[str], None], *, is_about_records: bool = False
    ) -> None:
        for text in self.usage.warnings(is_about_records=is_about_records):
            warn(text)
