"""What is sensitive in one object. Its record, its masked copy and its values follow from that."""

import re
from collections.abc import Collection
from itertools import repeat

from kubectl_safeapply.merge.pointers import Pointer, annotated_pointers, matches
from kubectl_safeapply.merge.schema import LazySchema, no_schema
from kubectl_safeapply.objects import (
    RECORD,
    Json,
    Object,
    Path,
    annotations,
    get_at,
    holds_values,
    is_secret,
    with_annotation,
)
from kubectl_safeapply.secrecy.finding.decrypted import Decrypted
from kubectl_safeapply.secrecy.finding.detectors import Fields, Sensitive, for_the_record, spellings
from kubectl_safeapply.secrecy.finding.guesses.fields import Walk
from kubectl_safeapply.secrecy.finding.knowledge import Knowledge
from kubectl_safeapply.secrecy.finding.named_fields import PUBLIC, SENSITIVE
from kubectl_safeapply.secrecy.finding.positions import (
    has_position,
    lasting_pointer,
    without_positions,
)
from kubectl_safeapply.secrecy.finding.remembered import (
    guesses_of,
    memories_of,
    memory_of,
    stripped,
)
from kubectl_safeapply.secrecy.finding.search import (
    Clues,
    copies_in,
    credentials_in,
    named_values,
    parts_of,
    with_clues,
)
from kubectl_safeapply.secrecy.finding.stored_manifests import (
    may_hold_values,
    stored_manifest,
    with_type,
)
from kubectl_safeapply.secrecy.records.record import (
    PLACEHOLDER,
    as_recorded,
    is_stripped,
    read_record,
    without_envelope,
)

_RECORD_PATH = ("metadata", "annotations", RECORD)
_STORED_MANIFEST = Sensitive("stored-manifest")
_VARIABLES = r"(?:\$\([\w.-]+\))+"
_NO_CLUES = Clues()
# A manifest that began as an export has copies of its own. Any below those are hidden unread.
_DEEPEST = 2


@holds_values
class Findings:
    """The findings for one version of an object. It is searched once, when that is first needed."""

    def __init__(
        self, obj: Object, knowledge: Knowledge | None = None, clues: Clues = _NO_CLUES
    ) -> None:
        self.obj = obj
        self.knowledge = knowledge or Knowledge()
        self.clues = clues
        # By the id of each version that was searched. All findings of one object share this.
        self._walks: dict[int, tuple[Object, Walk]] = {}
        self._fields: Fields = {}
        self._values_known: int | None = None  # the run's additions when `_fields` was made
        self._stored: dict[str, Fields | None] = {}

    @classmethod
    def of_manifest(
        cls,
        obj: Object,
        knowledge: Knowledge,
        schema: LazySchema = no_schema,
        decrypted: Collection[Path] | None = None,
    ) -> "Findings":
        """The findings for a manifest with the rules' annotations. sops opened `decrypted`."""
        pointers = annotated_pointers(obj, SENSITIVE) + knowledge.flagged(obj)
        # An export's record is dropped, but it still tells what is sensitive.
        records = [read_record(obj)]
        if any(has_position(pointer, obj) for pointer in pointers):
            # The positions are the manifest's. In the live object, the items may be elsewhere.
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
        clues = Clues(public=annotated_pointers(annotated, PUBLIC), schema=schema)
        clues = clues._replace(heeds_public=heeds_public)
        return cls(obj, knowledge, clues).knowing(annotated, knowledge.flagged(obj))

    def of(self, version: Object) -> "Findings":
        """The findings for another version of the object, by the same clues."""
        return self if version is self.obj else self._derived(version, self.clues)

    def _derived(self, obj: Object, clues: Clues) -> "Findings":
        derived = Findings(obj, self.knowledge, clues)
        derived._walks = self._walks
        return derived

    def teach_the_run(self) -> None:
        """Makes the object's credentials known, so that they are hidden in all other objects."""
        if self.fields:
            self.knowledge.values.add(credentials_in(self.obj, self.fields, self.knowledge.guesser))

    def forget_other_versions(self) -> None:
        """Frees the memory that the searches of other versions hold."""
        self._walks.clear()

    def knowing(self, live: Object | None, flagged: Collection[Pointer] = ()) -> "Findings":
        """These findings with a live object's clues, so that a forgotten flag leaks nothing."""
        live, clues = live or {}, self.clues
        own, record = set(clues.pointers), read_record(live)
        added = [*annotated_pointers(live, SENSITIVE), *flagged]
        if record is None:
            added = without_positions([each for each in added if each not in own], live)
        else:
            # Positions are those of the recorded manifest, from which the items can be followed.
            # A stripped record shows which they were; for kubectl's, ours are the best guess.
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
        if guesses := guesses_of(read_record(live)):
            # A copy from another object is known only to a run that has that object too.
            found = self._derived(live, clues).fields
            unexplained = [at for at in guesses[0].paths_in(live) if at not in found]
            clues = clues._replace(unexplained=[*clues.unexplained, *memory_of(live, unexplained)])
        is_wiser = clues.pointers or clues.memories or clues.unexplained
        return self._derived(self.obj, clues) if is_wiser else self

    @property
    def fields(self) -> Fields:
        """All that output hides outside the object's record."""
        obj, known = self.obj, self.knowledge.values
        if self._values_known != (count := known.additions):
            bare = with_annotation(obj, RECORD, None) if RECORD in annotations(obj) else obj
            if id(obj) not in self._walks:
                self._walks[id(obj)] = obj, self.knowledge.guesser.walk(bare)
            walk = self._walks[id(obj)][1]
            if self._values_known is None or known.present_in(walk.texts):
                self._fields = self._with_clues(bare, walk)
            self._values_known = count
        return self._fields

    def _with_clues(self, bare: Object, walk: Walk) -> Fields:
        clues = self.clues._replace(
            pointers=[*self.clues.pointers, *annotated_pointers(self.obj, SENSITIVE)],
            memories=[*self.clues.memories, *memories_of(read_record(self.obj))],
        )
        found = with_clues(bare, walk, clues, self.knowledge.values)
        self._stored.clear()
        for name, text in annotations(bare).items():
            path, shown = ("metadata", "annotations", name), self.shown_by(name)
            if shown is not None and not self._is_hidden_in_place(shown, text, found.get(path)):
                found[path] = _STORED_MANIFEST
        return found

    @property
    def sensitive(self) -> Fields:
        """`fields`, and a record that shows values, with the copies of those in the object."""
        if RECORD not in annotations(self.obj) or (shown := self.shown_by(RECORD)) is None:
            return self.fields
        return self.with_copies_of(read_record(self.obj), shown) | {_RECORD_PATH: _STORED_MANIFEST}

    def with_copies_of(self, version: Object | None, hidden: Fields) -> Fields:
        """`fields`, and the places that repeat what is `hidden` in another version."""
        values = parts_of(version, hidden) if version else ()
        return self.fields | copies_in(self.obj, self.fields, values, self.clues)

    def as_record(self) -> Object:
        """The object itself as a stripped record."""
        return stripped(self.obj, self.fields)

    def stripped_record(self) -> Object:
        """The record that the object has, without the values that it shows and any envelope."""
        return stripped(without_envelope(read_record(self.obj) or {}), self.shown_by(RECORD) or {})

    def values(self, *versions: Object | None) -> list[str]:
        """Each sensitive value of this and other versions of the object, in each spelling."""
        return [
            spelling
            for each in (self, *map(self.of, filter(None, versions)))
            for path, found in each.sensitive.items()
            for part in found.parts_of(get_at(each.obj, path))
            for spelling in spellings(part)
        ]

    def exposed(self) -> Fields:
        """The sensitive fields that hold a value: no placeholder, checksum or reference."""
        return {
            at: each
            for at, each in _readable(self.obj, self.fields).items()
            if each.detector != "checksum" and not only_refers(at, get_at(self.obj, at))
        }

    def leaks(self) -> dict[str, Fields]:
        """By annotation, the values that it shows: at `()` if it holds no manifest.

        None are listed for one that should hold a manifest, and can't be read.
        """
        leaks: dict[str, Fields] = {}
        has_others = bool(annotations(self.obj).keys() - {RECORD})
        direct = for_the_record(_readable(self.obj, self.sensitive)) if has_others else {}
        for name in annotations(self.obj):
            shown, found = self.shown_by(name), direct.get(("metadata", "annotations", name))
            if shown is not None and (for_the_record(shown) or not shown):
                leaks[name] = for_the_record(shown)
            elif found and found is not _STORED_MANIFEST:
                leaks[name] = {(): found}
        return leaks

    def shown_by(self, annotation: str) -> Fields | None:
        """The values in the manifest that an annotation holds, or None if it shows none.

        They are empty if it can't be read as a manifest, but may well hold values.
        """
        if annotation not in self._stored:
            text, is_named = annotations(self.obj)[annotation], bool(self.clues.pointers)
            shown: Fields | None = None
            if copy := stored_copy(self.obj, annotation):
                shown = {} if self.clues.depth > _DEEPEST else self._shown_in(copy) or None
            elif text and may_hold_values(annotation, str(text), self.obj, is_named=is_named):
                shown = {}
            self._stored[annotation] = shown
        return self._stored[annotation]

    def _shown_in(self, copy: Object) -> Fields:
        """The values in a manifest that was found in an annotation of this object."""
        copy, clues = with_type(copy, self.obj), self.clues
        named = annotated_pointers(self.obj, SENSITIVE)
        if copy["kind"] == self.obj.get("kind"):
            clues = clues._replace(
                pointers=[*named, *clues.pointers],
                public=[*clues.public, *annotated_pointers(self.obj, PUBLIC)],
                memories=[*clues.memories, *memories_of(read_record(self.obj))],
            )
        else:
            annotated = self.knowledge.annotated(copy)
            named += annotated_pointers(annotated, SENSITIVE) + self.knowledge.flagged(copy)
            clues = Clues(named, annotated_pointers(annotated, PUBLIC))
        clues = clues._replace(depth=self.clues.depth + 1)
        return _readable(copy, Findings(copy, self.knowledge, clues).sensitive)

    def _is_hidden_in_place(self, shown: Fields, text: str, in_text: Sensitive | None) -> bool:
        """Whether hiding the guesses in the text is enough, as for a setting in JSON."""
        if not shown or not in_text or not all(each.is_guess for each in shown.values()):
            return False
        masked = stored_manifest(in_text.replaced_in(text, repeat(PLACEHOLDER)))
        return not in_text.spans or (masked is not None and not self._shown_in(masked))

    def lasting_pointers(self) -> set[Pointer]:
        """Pointers that find all that is named in a manifest, even after its items have moved."""
        obj, clues = self.obj, self.clues
        positions = [pointer for pointer in clues.pointers if has_position(pointer, obj)]
        lasting = set(clues.pointers) - set(positions)
        if not clues.memories and not clues.values:
            return lasting
        sensitive = for_the_record(self.fields)
        lasting |= {lasting_pointer(obj, at, sensitive) for at, _ in matches(obj, positions)}
        by_lasting = Clues(list(lasting), schema=clues.schema)
        covered = Findings(with_annotation(obj, SENSITIVE, None), clues=by_lasting).fields
        inherited = _certain(sensitive) - _certain(covered)
        return lasting | {lasting_pointer(obj, path, sensitive) for path in inherited}


def only_refers(path: Path, value: Json) -> bool:
    """Whether a container's field merely says where the kubelet is to take a value from."""
    is_expanded = not {"env", "args", "command"}.isdisjoint(path)
    return is_expanded and ("valueFrom" in path or bool(re.fullmatch(_VARIABLES, str(value))))


def stored_copy(obj: Object, annotation: str) -> Object | None:
    """The manifest that an annotation holds, if it holds one."""
    own = annotation == RECORD and read_record(obj)
    return own or stored_manifest(annotations(obj)[annotation])


def _certain(found: Fields) -> set[Path]:
    return {path for path, each in found.items() if not each.is_guess}


def _readable(obj: Object, found: Fields) -> Fields:
    """The fields that the placeholder has not replaced already."""
    return {
        path: each
        for path, each in found.items()
        if any(part != PLACEHOLDER for part in each.parts_of(get_at(obj, path)))
    }
