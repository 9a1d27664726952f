"""The user's rules, which add our annotations to manifests that the user cannot edit."""

from collections.abc import Callable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from kubectl_safeapply.merge.create_only import CREATE_ONLY
from kubectl_safeapply.merge.pointers import Pointer, format_pointer, matches
from kubectl_safeapply.merge.secret_data import fold_string_data
from kubectl_safeapply.objects import Object, annotations, as_map, metadata, with_annotation
from kubectl_safeapply.secrecy.finding.named_fields import SENSITIVE
from kubectl_safeapply.secrecy.records.record import read_record


class Match(NamedTuple):
    """Globs, all of which must hold."""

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
    place: str  # its file and line
    match: Match
    pointers: Mapping[str, Sequence[Pointer]]  # by the annotation that they are added to
    settings: Mapping[str, str]  # annotations that are set outright


class Rules:
    """They note what they were used for, as a mistyped rule must not pass without a word."""

    def __init__(self, rules: Sequence[Rule] = (), recipients: Sequence[str] = ()) -> None:
        self.recipients = recipients
        self._rules = rules
        self._matched: set[int] = set()
        self._found: set[tuple[int, Pointer]] = set()

    def annotated(self, obj: Object) -> Object:
        annotated = obj
        for number, rule in enumerate(self._rules):
            if rule.match.holds_for(obj):
                self._note_use(number, obj)
                for annotation, pointers in rule.pointers.items():
                    annotated = _with_pointers(annotated, annotation, pointers)
                for annotation, text in rule.settings.items():
                    annotated = _with_setting(annotated, annotation, text)
        return annotated

    def warn_of_idle(self, warn: Callable[[str], None]) -> None:
        for number, rule in enumerate(self._rules):
            if number not in self._matched:
                warn(f"{rule.place}: the rule matches no object")
                continue
            for pointer in rule.pointers.get(SENSITIVE, ()):
                if (number, pointer) not in self._found:
                    field = format_pointer(pointer)
                    warn(f"{rule.place}: the sensitive field {field} matches nothing")

    def _note_use(self, number: int, obj: Object) -> None:
        self._matched.add(number)
        pointers = self._rules[number].pointers.get(SENSITIVE, ())
        versions = (obj, fold_string_data(obj), read_record(obj)) if pointers else ()
        for pointer in pointers:
            if any(any(matches(version, [pointer])) for version in versions):
                self._found.add((number, pointer))


def _can_be_annotated(obj: Object) -> bool:
    """A fault in the manifest's own annotations is left for the input checks to name."""
    return isinstance(metadata(obj).get("annotations") or {}, dict)


def _with_setting(obj: Object, annotation: str, text: str) -> Object:
    return with_annotation(obj, annotation, text) if _can_be_annotated(obj) else obj


def _with_pointers(obj: Object, annotation: str, pointers: Sequence[Pointer]) -> Object:
    present = annotations(obj).get(annotation) or ""
    if not isinstance(present, str) or not _can_be_annotated(obj):
        return obj
    listed = [text.strip() for text in present.replace("\n", ",").split(",")]
    texts = dict.fromkeys([*filter(None, listed), *map(format_pointer, pointers)])
    # An empty `create-only` says something: it lifts what earlier applies asked for.
    is_idle = not pointers and annotation != CREATE_ONLY
    return obj if is_idle else with_annotation(obj, annotation, ",".join(texts))
