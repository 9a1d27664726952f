"""The one owner of "what is sensitive". Every command asks it, and none applies a rule itself."""

from collections.abc import Collection, Iterable, Sequence
from itertools import repeat
from typing import NamedTuple

from kubectl_safeapply.merge.pointers import Pointer, annotated_pointers, matches
from kubectl_safeapply.merge.schema import LazySchema, no_schema
from kubectl_safeapply.objects import (
    RECORD,
    Object,
    Path,
    annotations,
    get_at,
    holds_values,
    is_secret,
    with_annotation,
    with_metadata,
    without,
)
from kubectl_safeapply.secrecy.finding.detectors import Sensitive
from kubectl_safeapply.secrecy.finding.named_fields import PUBLIC, SENSITIVE, SensitiveField
from kubectl_safeapply.secrecy.finding.positions import (
    has_position,
    lasting_pointer,
    without_positions,
)
from kubectl_safeapply.secrecy.finding.remembered import as_seen_beside, strip_found
from kubectl_safeapply.secrecy.finding.rules import Rules
from kubectl_safeapply.secrecy.finding.search import (
    copies_in,
    find_sensitive,
    named_values,
    parts_of,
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
from kubectl_safeapply.secrecy.showing.messages import spellings


class Sensitivity(NamedTuple):
    """What a run was told. It gives the mask of any object."""

    fields: Sequence[SensitiveField] = ()
    rules: Rules = Rules()

    def of_manifest(
        self,
        obj: Object,
        schema: LazySchema = no_schema,
        aliases: Sequence[str] = (),
        decrypted: Collection[Path] = (),
    ) -> "Mask":
        """`obj` has the rules' annotations already. `decrypted`: the paths that sops opened."""
        pointers = annotated_pointers(obj, SENSITIVE) + self.flagged(obj, aliases)
        # An export's record is dropped, but it still tells what is sensitive.
        records = [read_record(obj)]
        if decrypted:
            records.append(strip_found(obj, dict.fromkeys(decrypted, Sensitive("sops"))))
        mask = Mask(pointers, records, schema, self, decrypted=decrypted)
        if any(has_position(pointer, obj) for pointer in pointers):
            # The positions are the manifest's. In the live object, the items may be elsewhere.
            return mask._replace(records=[*mask.records, mask.stripped(as_recorded(obj))])
        return mask

    def of_live(
        self, obj: Object, schema: LazySchema = no_schema, aliases: Sequence[str] = ()
    ) -> "Mask":
        annotated = self.rules.annotated(obj)
        mask = Mask((), (), schema, self, public=annotated_pointers(annotated, PUBLIC))
        return mask.including(annotated, self.flagged(obj, aliases))

    def flagged(self, obj: Object, aliases: Sequence[str] = ()) -> list[Pointer]:
        return [field.pointer for field in self.fields if field.names_kind_of(obj, aliases)]


@holds_values
class Mask(NamedTuple):
    """All that is known about where one object's sensitive values are, in any version of it."""

    pointers: Sequence[Pointer] = ()
    records: Sequence[Object | None] = ()  # whatever these redact is sensitive
    schema: LazySchema = no_schema
    sensitivity: Sensitivity = Sensitivity()  # for copies of other objects in its annotations
    known: Collection[str] = ()  # named values of the live object, which a manifest may have moved
    decrypted: Collection[Path] = ()
    public: Sequence[Pointer] = ()  # beside those that each version names itself

    def including(self, live: Object | None, flagged: Sequence[Pointer] = ()) -> "Mask":
        """With what a live object remembers, so that a forgotten flag leaks nothing."""
        live = live or {}
        record, added = read_record(live), [*annotated_pointers(live, SENSITIVE), *flagged]
        if record is None:
            own = set(self.pointers)
            added = without_positions([each for each in added if each not in own], live)
        else:
            # Positions are those of the recorded manifest, from which the items can be followed.
            # A stripped record shows which they were; for kubectl's, ours are the best guess.
            meant = added if is_stripped(record) else [*added, *self.pointers]
            if positions := [each for each in meant if has_position(each, record)]:
                record = Mask(positions, schema=self.schema).stripped(without_envelope(record))
        records = self.records
        if record and is_stripped(record):
            records = [*records, as_seen_beside(record, live)]
        mask = self._replace(pointers=[*self.pointers, *added], records=records)
        if is_secret(live) or not (mask.pointers or any(records)):
            return mask
        named = named_values(live, mask.pointers, records, self.schema)
        return mask._replace(known={*self.known, *named}) if named else mask

    def hidden(self, obj: Object, beside: Object | None = None) -> dict[Path, Sensitive]:
        """All that output hides: fields, and annotations that hold a manifest with some.

        `beside` is another version of the object, whose values this one may repeat.
        """
        own = self._replace(
            pointers=[*self.pointers, *annotated_pointers(obj, SENSITIVE)],
            records=[*self.records, read_record(obj)],
        )
        bare = with_annotation(obj, RECORD, None) if RECORD in annotations(obj) else obj
        found = own._find(bare, beside)
        for name, shown in own._in_stored_manifests(obj).items():
            path: Path = ("metadata", "annotations", name)
            if not own._is_hidden_in_place(shown, get_at(obj, path), found.get(path), obj):
                found[path] = Sensitive("stored-manifest")
        for path in self.decrypted:
            if path in found and found[path].detector == "record":
                found[path] = Sensitive("sops")
        return found

    def hidden_in_both(
        self, old: Object, new: Object
    ) -> tuple[dict[Path, Sensitive], dict[Path, Sensitive]]:
        """What is hidden in each of two versions, with copies of what is hidden in the other."""
        in_old, in_new = self.hidden(old), self.hidden(new)
        return (
            in_old | copies_in(old, in_old, parts_of(new, in_new), self.public),
            in_new | copies_in(new, in_new, parts_of(old, in_old), self.public),
        )

    def fields(self, obj: Object) -> dict[Path, Sensitive]:
        """What the record must not show."""
        return for_the_record(self.hidden(obj))

    def stripped(self, recorded: Object) -> Object:
        return strip_found(recorded, self.hidden(recorded))

    def leaks(self, obj: Object) -> dict[str, dict[Path, Sensitive]]:
        """By annotation, the values that it shows: at `()` if it holds no manifest.

        None are listed for one that should hold a manifest, and can't be read.
        """
        found = {
            name: shown
            for name, copy in self._in_stored_manifests(obj).items()
            if (shown := for_the_record(copy)) or not copy
        }
        others = without(annotations(obj), [RECORD, *found])
        if others:
            bare = with_metadata(without(obj, ["spec", "status"]), annotations=others)
            for path, each in _shown(bare, self._find(bare, beside=read_record(obj))).items():
                if path[:-1] == ("metadata", "annotations") and not each.is_for_output_only:
                    found[str(path[-1])] = {(): each}
        return found

    def _find(self, obj: Object, beside: Object | None = None) -> dict[Path, Sensitive]:
        found = find_sensitive(
            obj, self.pointers, self.records, self.schema, self.known, self.public
        )
        if beside:
            found |= copies_in(obj, found, parts_of(beside, self._find(beside)), self.public)
        return found

    def _is_hidden_in_place(
        self, shown: dict[Path, Sensitive], text: str, in_text: Sensitive | None, host: Object
    ) -> bool:
        """A setting in JSON is no manifest, and needs only its credentials hidden."""
        if not shown or not in_text or not all(each.is_guess for each in shown.values()):
            return False
        masked = stored_manifest(in_text.replaced_in(text, repeat(PLACEHOLDER)))
        return not in_text.spans or (masked is not None and not self.shown_in_copy(masked, host))

    def _in_stored_manifests(self, obj: Object) -> dict[str, dict[Path, Sensitive]]:
        found: dict[str, dict[Path, Sensitive]] = {}
        for name, text in annotations(obj).items():
            copy = (name == RECORD and read_record(obj)) or stored_manifest(text)
            if copy is None:
                if text and may_hold_values(name, str(text), obj, is_named=bool(self.pointers)):
                    found[name] = {}
            elif shown := self.shown_in_copy(copy, obj):
                found[name] = shown
        return found

    def shown_in_copy(self, copy: Object, host: Object) -> dict[Path, Sensitive]:
        """The values in a manifest that was found in an annotation of `host`."""
        found = self._shown(copy, host)
        # A manifest that began as an export carries other tools' copies in its own annotations.
        for name, text in annotations(copy).items():
            path = ("metadata", "annotations", name)
            inner = stored_manifest(text)
            shown = self._shown(inner, host) if inner else {}
            if shown and not self._is_hidden_in_place(shown, text, found.get(path), host):
                found[path] = Sensitive("stored-manifest")
        return found

    def _shown(self, copy: Object, host: Object) -> dict[Path, Sensitive]:
        copy = with_type(copy, host)
        named = [*annotated_pointers(copy, SENSITIVE), *annotated_pointers(host, SENSITIVE)]
        if copy["kind"] == host.get("kind"):
            public = [*self.public, *annotated_pointers(host, PUBLIC)]
            found = self._replace(pointers=[*named, *self.pointers], public=public)._find(copy)
        else:
            annotated = self.sensitivity.rules.annotated(copy)
            named += annotated_pointers(annotated, SENSITIVE) + self.sensitivity.flagged(copy)
            found = find_sensitive(copy, named, public=annotated_pointers(annotated, PUBLIC))
        return _shown(copy, found)

    def lasting_pointers(self, manifest: Object) -> set[Pointer]:
        """Pointers that find all that is named in the manifest, even after its items have moved."""
        positions = [pointer for pointer in self.pointers if has_position(pointer, manifest)]
        lasting = set(self.pointers) - set(positions)
        if not any(self.records) and not self.known:
            return lasting
        sensitive = self.fields(manifest)
        lasting |= {
            lasting_pointer(manifest, at, sensitive) for at, _ in matches(manifest, positions)
        }
        bare = with_annotation(manifest, SENSITIVE, None)
        evident = _certain(Mask(list(lasting), schema=self.schema).fields(bare))
        inherited = _certain(sensitive) - evident
        return lasting | {lasting_pointer(manifest, path, sensitive) for path in inherited}

    def values(self, versions: Iterable[Object | None]) -> list[str]:
        """Each sensitive value of these versions of the object, in each of its spellings."""
        return [
            spelling
            for obj in filter(None, versions)
            for path, found in self.hidden(obj).items()
            for part in found.parts_of(get_at(obj, path))
            for spelling in spellings(part)
        ]


def for_the_record(found: dict[Path, Sensitive]) -> dict[Path, Sensitive]:
    return {path: each for path, each in found.items() if not each.is_for_output_only}


def _certain(found: dict[Path, Sensitive]) -> set[Path]:
    return {path for path, each in found.items() if not each.is_guess}


def _shown(obj: Object, found: dict[Path, Sensitive]) -> dict[Path, Sensitive]:
    """Without what has been replaced already."""
    return {
        path: each
        for path, each in found.items()
        if any(part != PLACEHOLDER for part in each.parts_of(get_at(obj, path)))
    }
