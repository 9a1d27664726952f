"""The one owner of "what is sensitive". Every command asks it, and none applies a rule itself."""

from collections.abc import Iterable, Sequence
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
    with_annotation,
)
from kubectl_safeapply.secrecy.messages import spellings
from kubectl_safeapply.secrecy.named_fields import SENSITIVE, SensitiveField
from kubectl_safeapply.secrecy.positions import has_position, lasting_pointer, without_positions
from kubectl_safeapply.secrecy.record import (
    PLACEHOLDER,
    as_recorded,
    is_stripped,
    read_record,
    strip,
    without_envelope,
)
from kubectl_safeapply.secrecy.sensitive import Rule, find_sensitive
from kubectl_safeapply.secrecy.stored_manifests import may_hold_values, stored_manifest, with_type


class Sensitivity(NamedTuple):
    """What a run was told. It gives the mask of any object."""

    fields: Sequence[SensitiveField] = ()

    def of_manifest(
        self, obj: Object, schema: LazySchema = no_schema, aliases: Sequence[str] = ()
    ) -> "Mask":
        pointers = annotated_pointers(obj, SENSITIVE) + self.flagged(obj, aliases)
        # An export's record is dropped, but it still tells what is sensitive.
        mask = Mask(pointers, [read_record(obj)], schema, self)
        if any(has_position(pointer, obj) for pointer in pointers):
            # The positions are the manifest's. In the live object, the items may be elsewhere.
            return mask._replace(records=[*mask.records, mask.stripped(as_recorded(obj))])
        return mask

    def of_live(
        self, obj: Object, schema: LazySchema = no_schema, aliases: Sequence[str] = ()
    ) -> "Mask":
        return Mask((), (), schema, self).including(obj, self.flagged(obj, aliases))

    def flagged(self, obj: Object, aliases: Sequence[str] = ()) -> list[Pointer]:
        return [field.pointer for field in self.fields if field.names_kind_of(obj, aliases)]


@holds_values
class Mask(NamedTuple):
    """All that is known about where one object's sensitive values are, in any version of it."""

    pointers: Sequence[Pointer] = ()
    records: Sequence[Object | None] = ()  # whatever these redact is sensitive
    schema: LazySchema = no_schema
    sensitivity: Sensitivity = Sensitivity()  # for copies of other objects in its annotations

    def including(self, live: Object | None, flagged: Sequence[Pointer] = ()) -> "Mask":
        """With what a live object remembers, so that a forgotten flag leaks nothing."""
        live = live or {}
        record, added = read_record(live), [*annotated_pointers(live, SENSITIVE), *flagged]
        if record is None:
            added = without_positions([each for each in added if each not in self.pointers], live)
        else:
            # Positions are those of the recorded manifest, from which the items can be followed.
            # A stripped record shows which they were; for kubectl's, ours are the best guess.
            meant = added if is_stripped(record) else [*added, *self.pointers]
            if positions := [each for each in meant if has_position(each, record)]:
                record = Mask(positions, schema=self.schema).stripped(without_envelope(record))
        return self._replace(
            pointers=[*self.pointers, *added],
            records=[*self.records, record] if record and is_stripped(record) else self.records,
        )

    def fields(self, obj: Object) -> dict[Path, Rule]:
        """Sensitive fields, and whole annotations that hold a manifest with some."""
        own = self._replace(
            pointers=[*self.pointers, *annotated_pointers(obj, SENSITIVE)],
            records=[*self.records, read_record(obj)],
        )
        bare = with_annotation(obj, RECORD, None) if RECORD in annotations(obj) else obj
        found = find_sensitive(bare, own.pointers, own.records, self.schema)
        for name in own.leaks(obj):
            found["metadata", "annotations", name] = "stored-manifest"
        return found

    def stripped(self, recorded: Object) -> Object:
        return strip(recorded, self.fields(recorded))

    def leaks(self, obj: Object) -> dict[str, dict[Path, Rule]]:
        """By annotation, the values that it shows. None are listed for one that can't be read."""
        found: dict[str, dict[Path, Rule]] = {}
        for name, text in annotations(obj).items():
            copy = (name == RECORD and read_record(obj)) or stored_manifest(text)
            if copy is None:
                if text and may_hold_values(name, str(text), obj, is_named=bool(self.pointers)):
                    found[name] = {}
            elif shown := self.shown_in_copy(copy, obj):
                found[name] = shown
        return found

    def shown_in_copy(self, copy: Object, host: Object) -> dict[Path, Rule]:
        """The values in a manifest that was found in an annotation of `host`."""
        found = self._shown(copy, host)
        # A manifest that began as an export carries other tools' copies in its own annotations.
        for name, text in annotations(copy).items():
            if (inner := stored_manifest(text)) and self._shown(inner, host):
                found["metadata", "annotations", name] = "stored-manifest"
        return found

    def _shown(self, copy: Object, host: Object) -> dict[Path, Rule]:
        copy = with_type(copy, host)
        named = [*annotated_pointers(copy, SENSITIVE), *annotated_pointers(host, SENSITIVE)]
        if copy["kind"] == host.get("kind"):
            found = find_sensitive(copy, [*named, *self.pointers], self.records, self.schema)
        else:
            found = find_sensitive(copy, named + self.sensitivity.flagged(copy))
        return {path: rule for path, rule in found.items() if get_at(copy, path) != PLACEHOLDER}

    def lasting_pointers(self, manifest: Object) -> set[Pointer]:
        """Pointers that find all that is named in the manifest, even after its items have moved."""
        positions = [pointer for pointer in self.pointers if has_position(pointer, manifest)]
        lasting = {pointer for pointer in self.pointers if pointer not in positions}
        if not any(self.records):
            return lasting
        sensitive = self.fields(manifest)
        lasting |= {
            lasting_pointer(manifest, at, sensitive) for at, _ in matches(manifest, positions)
        }
        bare = with_annotation(manifest, SENSITIVE, None)
        inherited = sensitive.keys() - Mask(list(lasting), schema=self.schema).fields(bare)
        return lasting | {lasting_pointer(manifest, path, sensitive) for path in inherited}

    def values(self, versions: Iterable[Object | None]) -> list[str]:
        """Each sensitive value of these versions of the object, in each of its spellings."""
        return [
            spelling
            for obj in filter(None, versions)
            for path in self.fields(obj)
            for spelling in spellings(get_at(obj, path))
        ]
