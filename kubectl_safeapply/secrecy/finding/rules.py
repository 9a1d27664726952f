"""The user's rules, which add our annotations to manifests that the user cannot edit."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from kubectl_safeapply.merge.create_only import CREATE_ONLY
from kubectl_safeapply.merge.pointers import Pointer, format_pointer
from kubectl_safeapply.objects import Object, annotations, as_map, metadata, with_annotation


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

    def applied_to(self, obj: Object) -> Object:
        if not isinstance(metadata(obj).get("annotations") or {}, dict):
            return obj  # the input checks name that fault
        for annotation, pointers in self.pointers.items():
            obj = _with_pointers(obj, annotation, pointers)
        for annotation, text in self.settings.items():
            obj = with_annotation(obj, annotation, text)
        return obj


class OwnFormats(NamedTuple):
    """The `credentials` of the user's rules file."""

    names: Sequence[str] = ()  # globs
    patterns: Sequence[Callable[[str], Iterable[tuple[int, int]]]] = ()


class Rules(NamedTuple):
    """The content of a rules file."""

    entries: Sequence[Rule] = ()
    recipients: Sequence[str] = ()
    credentials: OwnFormats = OwnFormats()


def _with_pointers(obj: Object, annotation: str, pointers: Sequence[Pointer]) -> Object:
    present = annotations(obj).get(annotation) or ""
    if not isinstance(present, str):
        return obj
    listed = [text.strip() for text in present.replace("\n", ",").split(",")]
    texts = dict.fromkeys([*filter(None, listed), *map(format_pointer, pointers)])
    # An empty `create-only` says something: it lifts what earlier applies asked for.
    is_idle = not pointers and annotation != CREATE_ONLY
    return obj if is_idle else with_annotation(obj, annotation, ",".join(texts))
