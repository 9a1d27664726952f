"""A *target* is one object of the input, with what the run knows about it before planning."""

import copy
from collections.abc import Callable, Collection, Sequence
from functools import cached_property
from operator import is_not
from typing import Any

from kubectl_safeapply.errors import ObjectError
from kubectl_safeapply.kube.annotations import RECORD
from kubectl_safeapply.kube.encodings import fold_string_data
from kubectl_safeapply.kube.hooks import reason_to_skip
from kubectl_safeapply.kube.objects import (
    ObjectRef,
    annotations,
    with_annotation,
    with_metadata,
    without_server_metadata,
)
from kubectl_safeapply.kube.paths import Object, Path, as_map, without, without_path
from kubectl_safeapply.kube.pointers import Pointer
from kubectl_safeapply.kube.resources import Address
from kubectl_safeapply.kube.schemas import Schema
from kubectl_safeapply.manifests.manifest import Manifest
from kubectl_safeapply.merge.comparison import matches_without_schema
from kubectl_safeapply.merge.create_only import create_only_pointers, with_live_values
from kubectl_safeapply.merge.normal_forms import without_nulls
from kubectl_safeapply.merge.ownership import raw_entries
from kubectl_safeapply.merge.special_fields import as_declared
from kubectl_safeapply.plan.kinds import Kind
from kubectl_safeapply.plan.whole_input import WholeInput
from kubectl_safeapply.predict.validation import Problem
from kubectl_safeapply.secrecy.detect.copies import KnownValues
from kubectl_safeapply.secrecy.detect.findings import Findings
from kubectl_safeapply.secrecy.detect.input_checks import masked_over_live, placeholder_problems
from kubectl_safeapply.secrecy.detect.knowledge import Knowledge
from kubectl_safeapply.secrecy.record.format import (
    PLACEHOLDER,
    as_recorded,
    encode_record,
    record_text,
)

_MOST_PROBLEMS = 5


class ManifestError(ObjectError):
    """A fault in one manifest. Messages use `path`, the faulty field, to find the line number."""

    def __init__(self, text: str, path: Path = ()) -> None:
        super().__init__(text)
        self.path = path

    @classmethod
    def of(cls, problems: Sequence[Problem], *, lead: str = "") -> "ManifestError":
        text = "; ".join(dict.fromkeys(map(str, problems[:_MOST_PROBLEMS])))
        return cls(f"{lead}: {text}" if lead else text, problems[0].path)


class Target:
    """One object of the input: its manifest, plus its namespace, kind and sensitive fields."""

    def __init__(self, manifest: Manifest, body: Object, kind: Kind, knowledge: Knowledge) -> None:
        self.manifest = manifest
        self.body = body  # the manifest plus its namespace, ApplySet label and rules' annotations
        self.kind = kind
        self.ref = ObjectRef.of(body)
        self.name = str(self.ref)  # as messages call it
        self.recorded = as_recorded(body)
        # `findings` has the sensitive fields that the input alone shows. `manifest_findings` adds
        # those that the live object shows.
        in_body = Findings.of_manifest(body, knowledge, kind.schema, manifest.decrypted)
        self.findings = in_body.of(self.recorded)
        self.create_only = create_only_pointers(body)
        self.why_skipped = reason_to_skip(body)
        self.has_status_subresource = bool(kind.resource and "status" in kind.resource.subresources)
        self._cached: tuple[tuple[object, ...], bool] | None = None
        self.predecessor: Object | None = None  # see `with_predecessors`
        self.whole_input = WholeInput()  # `TargetMaker` sets the one that all targets share
        self.untouched_keys: Sequence[str] = ()
        self.as_written: Object | None = None  # the body before `moved_to` replaced it
        self._pinned: Sequence[Pointer] = ()  # create-only fields already set to their live values
        # A check that each plan runs on the live object. It returns an error message or None.
        self.premise: Callable[[Object | None], str | None] = lambda _live: None
        self.needs: Sequence[ObjectRef] = ()  # the target is not applied if one of these fails
        # The manifest as an update applies it, without the record or fields to be left alone.
        self.desired = self.writable(with_annotation(self.recorded, RECORD, None))

    def changed(self, **attributes: Any) -> "Target":
        target = copy.copy(self)
        vars(target).update(attributes)
        return target

    def annotated(self, added: Object) -> "Target":
        if not added:
            return self
        target = self.rewritten(
            with_metadata(self.body, annotations=annotations(self.body) | added)
        )
        target.create_only = [p for p in create_only_pointers(target.body) if p not in self._pinned]
        return target

    def with_live_values(self, pointers: list[Pointer], live: Object) -> "Target":
        """Returns a copy with the live values of these create-only fields written into its body."""
        if not pointers:
            return self
        target = self.rewritten(with_live_values(self.body, live, pointers, self.schema))
        target._pinned = pointers
        target.create_only = [each for each in self.create_only if each not in pointers]
        return target

    def with_premise(self, premise: Callable[[Object | None], str | None]) -> "Target":
        return self.changed(premise=premise)

    def with_named(self, paths: Collection[Path]) -> "Target":
        """Returns a copy in which these fields are sensitive too."""
        return self.changed(findings=self.findings.with_named(paths))

    def moved_to(self, body: Object) -> "Target":
        """Returns a copy with `body`, the manifest as `--move-to-secrets` has rewritten it.

        Applying the copy takes over the rewritten fields from any other field manager.
        """
        return self.rewritten(body).changed(as_written=self.body)

    def rewritten(self, body: Object) -> "Target":
        """Returns a copy with a new body. Fields that were marked sensitive stay sensitive."""
        target = self.changed(body=body, recorded=as_recorded(body))
        target.findings = self.findings.of(target.recorded)
        target.desired = target.writable(with_annotation(target.recorded, RECORD, None))
        return target

    def with_known(self, known: KnownValues) -> "Target":
        """Returns a copy that also hides the `known` credentials wherever the manifest has them."""
        return self.changed(findings=self.findings.with_known(known))

    def is_plainly_applied_as(self, live: Object) -> bool:
        """Whether the live object has the manifest's values, and the record that we would write.

        The answer is cached: in a run that changes nothing, this is called twice per object and is
        most of the work.
        """
        question = (self.desired, self.findings.fields, live)
        if not self._cached or any(map(is_not, question, self._cached[0])):
            text = record_text(live)
            is_held = text is not None and matches_without_schema(self.desired, live)
            self._cached = question, is_held and text == encode_record(self.findings.as_record())
        return self._cached[1]

    def live_findings(self, live: Object) -> Findings | None:
        """Returns `live`'s sensitive fields, or None if `self.findings` covers all its values."""
        writers = [entry for entry in raw_entries(live) if not entry.get("subresource")]
        if len(writers) == 1 and self.is_plainly_applied_as(live):
            return None
        return self.findings.with_clues_from(live).of(live)

    def without_keys(self, keys: Sequence[str]) -> "Target":
        """Returns a copy whose apply won't write these keys of `data`. The record keeps them."""
        target = self.changed(untouched_keys=keys)
        target.create_only = [*self.create_only, *(("data", key) for key in keys)]
        target.desired = target.writable(self.desired)
        return target

    def manifest_findings(self, live: Object | None, earlier: Findings | None = None) -> Findings:
        """Returns the manifest's sensitive fields, plus those that earlier applies hid on `live`.

        `earlier` is what this returned for the run's previous plan of the object. Those fields stay
        sensitive, because `live` may have lost its last-applied annotation in the meantime. If
        `live` exists, raises ManifestError where the manifest has `<redacted>` in place of a
        credential.
        """
        findings = (earlier or self.findings).of(self.recorded).with_clues_from(live)
        if live:
            problems = [
                *placeholder_problems(self.recorded, findings.fields),
                *masked_over_live(findings, findings.of(live)),
            ]
            if problems:
                raise ManifestError.of(problems)
        return findings

    @cached_property
    def address(self) -> Address:
        if self.kind.resource is None:
            raise ObjectError(self.kind.failure)
        return self.kind.resource.address(self.ref.namespace, self.ref.name)

    @property
    def schema(self) -> Schema:
        return self.kind.schema()

    @property
    def initial(self) -> Object:
        """The object to create. Unlike `desired`, it keeps the fields that controllers fill in."""
        return as_map(without_nulls(self._storable(with_annotation(self.recorded, RECORD, None))))

    def writable(self, obj: Object) -> Object:
        """Returns a manifest or record without the fields that an update must leave alone."""
        declared = as_declared(self._storable(obj), self.recorded)
        for key in self.untouched_keys:
            declared = without_path(declared, ("data", key))
        return declared

    def _storable(self, obj: Object) -> Object:
        if self.has_status_subresource:
            obj = without(obj, ["status"])
        return fold_string_data(without_server_metadata(obj), keep=PLACEHOLDER)

    def place(self, path: Path = ()) -> str:
        return f"{self.manifest.where(path)}: {self.name}"

    def message(self, text: str, path: Path = ()) -> str:
        return f"{self.place(path)}: {text}"
