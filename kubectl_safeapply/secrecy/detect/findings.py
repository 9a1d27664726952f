"""Says which fields of an object are sensitive. Stripping and masking both rely on this.

A *version* of an object is one of its states, such as the manifest, the live object or the result
of a merge. It has nothing to do with `apiVersion`.
"""

import re
from collections.abc import Collection
from itertools import repeat

from kubectl_safeapply.kube.annotations import PUBLIC, RECORD, SENSITIVE
from kubectl_safeapply.kube.objects import annotations, holds_values, is_secret, with_annotation
from kubectl_safeapply.kube.paths import Json, Object, Path, get_at
from kubectl_safeapply.kube.pointers import (
    Pointer,
    annotated_pointers,
    has_position,
    lasting_pointer,
    matches,
    without_positions,
)
from kubectl_safeapply.kube.schemas import LazySchema, no_schema
from kubectl_safeapply.secrecy.detect.copies import KnownValues
from kubectl_safeapply.secrecy.detect.knowledge import Knowledge
from kubectl_safeapply.secrecy.detect.remembered import (
    Decrypted,
    memories_of,
    memories_of_guesses,
    memory_of,
    stripped,
)
from kubectl_safeapply.secrecy.detect.search import (
    Clues,
    certain_paths,
    copies_in,
    named_values,
    parts_of,
    sensitive_fields,
    unredacted,
)
from kubectl_safeapply.secrecy.detect.stored_manifests import (
    may_hold_values,
    stored_manifest,
    with_type,
)
from kubectl_safeapply.secrecy.record.format import (
    PLACEHOLDER,
    as_recorded,
    is_stripped,
    read_record,
    without_envelope,
)
from kubectl_safeapply.secrecy.rules.fields import Walk
from kubectl_safeapply.secrecy.rules.guesser import Guesser
from kubectl_safeapply.secrecy.rules.hits import Fields, Sensitive, Span, for_the_record, spellings
from kubectl_safeapply.secrecy.rules.pieces import hits_in_pieces

_RECORD_PATH = ("metadata", "annotations", RECORD)
_STORED_MANIFEST = Sensitive("stored-manifest")
_VARIABLES = r"(?:\$\([\w.-]+\))+"
_NO_CLUES = Clues()
# A manifest stored in an annotation can itself store one. Deeper than this, hide it unsearched.
_DEEPEST = 2


@holds_values
class _Version:
    """Caches one version's parsed record and guesses (`Walk`), which no `Clues` can change."""

    def __init__(self, obj: Object) -> None:
        self.obj = obj
        self.record = read_record(obj)
        self.bare = with_annotation(obj, RECORD, None) if RECORD in annotations(obj) else obj
        self._walk: Walk | None = None

    def walk(self, guesser: Guesser) -> Walk:
        self._walk = self._walk or Walk(guesser, self.bare)
        return self._walk


@holds_values
class Findings:
    """The sensitive fields of one version of an object, searched for once, on first use."""

    def __init__(
        self, obj: Object, knowledge: Knowledge | None = None, clues: Clues = _NO_CLUES
    ) -> None:
        self.obj = obj
        self.knowledge = knowledge or Knowledge()
        self.clues = clues
        # Both caches are keyed by the `id()` of a version of the object, such as the live one.
        # `_derived` passes `_versions` on to each Findings that it makes.
        self._versions: dict[int, _Version] = {}
        self._other_findings: dict[int, Findings] = {}
        self._fields: Fields | None = None
        self._stored: dict[str, Fields | None] = {}

    @classmethod
    def of_manifest(
        cls,
        obj: Object,
        knowledge: Knowledge,
        schema: LazySchema = no_schema,
        decrypted: Collection[Path] | None = None,
    ) -> "Findings":
        """Returns the findings for a manifest. `decrypted` lists the fields that sops decrypted."""
        pointers = annotated_pointers(obj, SENSITIVE) + knowledge.flagged(obj)
        # A manifest exported from a cluster has a record, which shows what was sensitive.
        records = [read_record(obj)]
        if any(has_position(pointer, obj) for pointer in pointers):
            # The `0` in `/env/0/value` may be another item in the live object. So strip the
            # manifest, and let a `Memory` of that record find the same item there.
            records.append(cls(as_recorded(obj), clues=Clues(pointers, schema=schema)).as_record())
        public = annotated_pointers(obj, PUBLIC)
        memories = [memory for record in records for memory in memories_of(record)]
        clues = Clues(pointers, public, memories, schema=schema)
        if decrypted is not None and not is_secret(obj):
            memories += memory_of(obj, decrypted)
            clues = clues._replace(decrypted=Decrypted(obj, decrypted))
        return cls(obj, knowledge, clues)

    @classmethod
    def of_live(
        cls,
        obj: Object,
        knowledge: Knowledge,
        schema: LazySchema = no_schema,
        *,
        heeds_public: bool = True,
    ) -> "Findings":
        annotated = knowledge.annotated(obj)
        public = annotated_pointers(annotated, PUBLIC)
        clues = Clues(public=public, heeds_public=heeds_public, schema=schema)
        return cls(obj, knowledge, clues).with_clues_from(annotated, knowledge.flagged(obj))

    def of(self, version: Object) -> "Findings":
        """Returns the findings for another version of the object, using the same clues."""
        if version is not self.obj and id(version) not in self._other_findings:
            self._other_findings[id(version)] = self._derived(version, self.clues)
        return self._other_findings.get(id(version), self)

    def with_known(self, known: KnownValues) -> "Findings":
        """Returns findings that also hide copies of `known`, the credentials of the whole run."""
        if known is self.clues.known:
            return self
        findings = self._derived(self.obj, self.clues._replace(known=known))
        # Skip a new search, unless the object has a copy of a known value, or one of its
        # annotations stores a manifest, in which such a copy could be encoded.
        holds_manifests = any(map(self.manifest_in, annotations(self.obj).keys() - {RECORD}))
        if not holds_manifests and not known.present_in(self._walk().texts):
            findings._fields = self._fields
        return findings

    def with_named(self, paths: Collection[Path]) -> "Findings":
        """Returns findings that also hide `paths`, in this and any other version of the object."""
        memories = [*self.clues.memories, *memory_of(self.obj, paths)]
        return self._derived(self.obj, self.clues._replace(memories=memories)) if paths else self

    def record_of(self, version: Object | None) -> Object | None:
        """Returns the version's record like `read_record`, but parses it only once per run."""
        return self._version(version).record if version else None

    def _version(self, obj: Object) -> _Version:
        if id(obj) not in self._versions:
            self._versions[id(obj)] = _Version(obj)
        return self._versions[id(obj)]

    def _walk(self) -> Walk:
        return self._version(self.obj).walk(self.knowledge.guesser)

    def _derived(self, obj: Object, clues: Clues) -> "Findings":
        derived = Findings(obj, self.knowledge, clues)
        derived._versions = self._versions
        return derived

    def with_clues_from(self, live: Object | None, flagged: Collection[Pointer] = ()) -> "Findings":
        """Returns findings that also hide `flagged`, and what earlier applies hid on `live`."""
        live, clues = live or {}, self.clues
        own, record = set(clues.pointers), self.record_of(live)
        added = [*annotated_pointers(live, SENSITIVE), *flagged]
        if record is None:
            added = without_positions([each for each in added if each not in own], live)
        else:
            # A list index, as in `/env/0/value`, refers to the recorded manifest, so redact that
            # item in the record. An unstripped record doesn't show which fields the user had marked
            # sensitive, so in that case also apply `own`, the pointers of this run.
            meant = added if is_stripped(record) else [*added, *own]
            if positions := [each for each in meant if has_position(each, record)]:
                by_position = Clues(positions, schema=clues.schema)
                record = Findings(without_envelope(record), clues=by_position).as_record()
        clues = clues._replace(
            pointers=[*clues.pointers, *(each for each in added if each not in own)],
            memories=[*clues.memories, *memories_of(record)],
        )
        if clues.decrypted and live:
            clues = clues._replace(memories=[*clues.memories, *clues.decrypted.dropped_from(live)])
        if (clues.pointers or clues.memories) and not is_secret(live):
            clues = clues._replace(values=clues.values | named_values(live, clues))
        if guesses := memories_of_guesses(self.record_of(live)):
            # Keep hiding the fields that an earlier run guessed, even if this run finds nothing in
            # them. They may repeat a credential from an object that is not part of this run.
            found = self._derived(live, clues).fields
            unexplained = [
                at
                for at in guesses[0].paths_in(live)
                if at not in found or clues.known.only_assumes(str(get_at(live, at)).strip())
            ]
            clues = clues._replace(unexplained=[*clues.unexplained, *memory_of(live, unexplained)])
        has_clues = clues.pointers or clues.memories or clues.unexplained
        return self._derived(self.obj, clues) if has_clues else self

    @property
    def fields(self) -> Fields:
        """The fields that output must hide, not counting the last-applied annotation."""
        if self._fields is None:
            self._fields = self._search(self._version(self.obj))
        return self._fields

    def _search(self, version: _Version) -> Fields:
        clues = self.clues._replace(
            pointers=[*self.clues.pointers, *annotated_pointers(self.obj, SENSITIVE)],
            memories=[*self.clues.memories, *memories_of(version.record)],
        )
        found = sensitive_fields(version.bare, self._walk(), clues)
        for name, text in annotations(version.bare).items():
            path, shown = ("metadata", "annotations", name), self.leaked_in(name)
            if shown is not None and not self._is_hidden_in_place(shown, text, found.get(path)):
                found[path] = _STORED_MANIFEST
        return found

    @property
    def sensitive(self) -> Fields:
        """`fields`, plus the record's annotation if it leaks values, plus copies of the values."""
        if RECORD not in annotations(self.obj) or (shown := self.leaked_in(RECORD)) is None:
            return self.fields
        with_copies = self.with_copies_of(self.record_of(self.obj), shown)
        return with_copies | {_RECORD_PATH: _STORED_MANIFEST}

    def with_copies_of(self, version: Object | None, hidden: Fields) -> Fields:
        """Returns `fields`, plus any field that repeats a value which is `hidden` in `version`."""
        values = parts_of(version, hidden) if version else ()
        return self.fields | copies_in(self.obj, self.fields, values, self.clues)

    def as_record(self) -> Object:
        """Returns the object with its sensitive values stripped, ready to be stored as a record."""
        return stripped(self.obj, self.fields)

    def stripped_record(self) -> Object:
        """Returns the object's existing record, without its sensitive values or an envelope."""
        record = without_envelope(self.record_of(self.obj) or {})
        return stripped(record, self.leaked_in(RECORD) or {})

    def values(self, *versions: Object | None) -> list[str]:
        """Returns the sensitive values of this and the given versions, plain and in base64."""
        return [
            spelling
            for each in (self, *map(self.of, filter(None, versions)))
            for path, found in each.sensitive.items()
            for part in found.parts_of(get_at(each.obj, path))
            for spelling in spellings(part)
        ]

    def exposed(self) -> Fields:
        """Returns the sensitive fields, except for placeholders, checksums and env references."""
        return {
            at: each
            for at, each in unredacted(self.obj, self.fields).items()
            if each.detector != "checksum" and not is_env_reference(at, get_at(self.obj, at))
        }

    def guesses_in(self, text: str) -> list[Span]:
        """Returns where the rules find credentials inside a text, whatever field it comes from."""
        return [hit[1:] for hit in hits_in_pieces(text, self.knowledge.guesser)]

    def leaks(self) -> dict[str, Fields]:
        """Returns, by annotation name, the sensitive fields that can be read in the annotation.

        Each path is within the manifest that the annotation stores. The path `()` means that the
        annotation's own text is sensitive. An entry `{}` means it can't be searched, but may leak.
        """
        leaks: dict[str, Fields] = {}
        has_others = bool(annotations(self.obj).keys() - {RECORD})
        direct = for_the_record(unredacted(self.obj, self.sensitive)) if has_others else {}
        for name in annotations(self.obj):
            shown, found = self.leaked_in(name), direct.get(("metadata", "annotations", name))
            if shown is not None and (for_the_record(shown) or not shown):
                leaks[name] = for_the_record(shown)
            elif found and found is not _STORED_MANIFEST:
                leaks[name] = {(): found}
        return leaks

    def leaked_in(self, annotation: str) -> Fields | None:
        """Returns the sensitive fields readable in the manifest that an annotation stores.

        None means there are none. `{}` means the annotation can't be searched, but may have some.
        """
        if annotation not in self._stored:
            text, is_named = annotations(self.obj)[annotation], bool(self.clues.pointers)
            shown: Fields | None = None
            if copy := self.manifest_in(annotation):
                shown = {} if self.clues.depth > _DEEPEST else self._shown_in(copy) or None
            elif text and may_hold_values(annotation, str(text), self.obj, is_named=is_named):
                shown = {}
            self._stored[annotation] = shown
        return self._stored[annotation]

    def manifest_in(self, annotation: str) -> Object | None:
        own = annotation == RECORD and self.record_of(self.obj)
        return own or stored_manifest(annotations(self.obj)[annotation])

    def _shown_in(self, copy: Object) -> Fields:
        """Returns the sensitive fields readable in `copy`, a manifest stored in an annotation."""
        copy, clues = with_type(copy, self.obj), self.clues
        named = annotated_pointers(self.obj, SENSITIVE)
        if copy["kind"] == self.obj.get("kind"):
            clues = clues._replace(
                pointers=[*named, *clues.pointers],
                public=[*clues.public, *annotated_pointers(self.obj, PUBLIC)],
                memories=[*clues.memories, *memories_of(self.record_of(self.obj))],
            )
        else:
            annotated = self.knowledge.annotated(copy)
            named += annotated_pointers(annotated, SENSITIVE) + self.knowledge.flagged(copy)
            clues = Clues(named, annotated_pointers(annotated, PUBLIC), known=clues.known)
        clues = clues._replace(depth=self.clues.depth + 1)
        return unredacted(copy, Findings(copy, self.knowledge, clues).sensitive)

    def _is_hidden_in_place(self, shown: Fields, text: str, in_text: Sensitive | None) -> bool:
        """Whether masking parts of an annotation is enough, so that it need not be hidden whole.

        `in_text` is what the rules found in the annotation's `text`. `shown` are the sensitive
        fields that can be read in the manifest which that text stores.
        """
        if not shown or not in_text or not all(each.is_guess for each in shown.values()):
            return False
        masked = stored_manifest(in_text.replaced_in(text, repeat(PLACEHOLDER)))
        return not in_text.spans or (masked is not None and not self._shown_in(masked))

    def lasting_pointers(self) -> set[Pointer]:
        """Returns pointers to the fields marked sensitive, now or earlier, or decrypted by sops.

        A list index becomes `*` or `[name=X]`, so that the pointer still works if items move.
        """
        obj, clues = self.obj, self.clues
        positions = [pointer for pointer in clues.pointers if has_position(pointer, obj)]
        lasting = set(clues.pointers) - set(positions)
        if not clues.memories and not clues.values:
            return lasting
        sensitive = for_the_record(self.fields)
        lasting |= {lasting_pointer(obj, at, sensitive) for at, _ in matches(obj, positions)}
        by_lasting = Clues(list(lasting), schema=clues.schema)
        covered = Findings(with_annotation(obj, SENSITIVE, None), clues=by_lasting).fields
        inherited = certain_paths(sensitive) - certain_paths(covered)
        return lasting | {lasting_pointer(obj, path, sensitive) for path in inherited}


def is_env_reference(path: Path, value: Json) -> bool:
    """Whether a container's field holds only a reference: `valueFrom` or `$(VARIABLE)`."""
    is_expanded = not {"env", "args", "command"}.isdisjoint(path)
    return is_expanded and ("valueFrom" in path or bool(re.fullmatch(_VARIABLES, str(value))))
