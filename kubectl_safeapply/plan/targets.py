"""Turns manifests into validated targets. A fault found here stops the run before any write."""

import copy
from collections.abc import Callable, Collection, Iterator, Sequence
from operator import is_not

from kubectl_safeapply.errors import InputError, ObjectError
from kubectl_safeapply.kube.annotations import RECORD, RESTART_PENDING, SENSITIVE, SHOWN_KEYS
from kubectl_safeapply.kube.encodings import fold_string_data
from kubectl_safeapply.kube.hooks import reason_to_skip
from kubectl_safeapply.kube.kinds import DATA_KINDS
from kubectl_safeapply.kube.objects import (
    ObjectRef,
    annotations,
    is_secret,
    metadata,
    span_namespaces,
    with_annotation,
    with_metadata,
    without_server_metadata,
)
from kubectl_safeapply.kube.paths import Object, Path, as_map, without, without_path
from kubectl_safeapply.kube.pointers import (
    Pointer,
    annotated_pointers,
    format_pointer,
    paths_by_pointer,
)
from kubectl_safeapply.kube.resources import Address
from kubectl_safeapply.kube.schemas import Schema
from kubectl_safeapply.manifests.manifest import Manifest
from kubectl_safeapply.merge.comparison import matches_without_schema
from kubectl_safeapply.merge.create_only import create_only_pointers, with_live_values
from kubectl_safeapply.merge.normal_forms import without_nulls
from kubectl_safeapply.merge.ownership import raw_entries
from kubectl_safeapply.merge.special_fields import as_declared
from kubectl_safeapply.parallel import in_background
from kubectl_safeapply.plan.kinds import Kind, Kinds
from kubectl_safeapply.predict.validation import Problem
from kubectl_safeapply.secrecy.detect.copies import KnownValues
from kubectl_safeapply.secrecy.detect.findings import Findings
from kubectl_safeapply.secrecy.detect.input_checks import (
    POINTER_ANNOTATIONS,
    input_problems,
    masked_over_live,
    placeholder_problems,
)
from kubectl_safeapply.secrecy.detect.knowledge import Knowledge
from kubectl_safeapply.secrecy.record.format import (
    PLACEHOLDER,
    as_recorded,
    encode_record,
    record_text,
)
from kubectl_safeapply.secrecy.rules.hits import for_the_record

_MOST_PROBLEMS = 5


class ManifestError(ObjectError):
    """A fault in one manifest. `path` is the faulty field, from which messages get the line."""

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
        # These findings come from the input alone. `manifest_findings` adds the live object's.
        in_body = Findings.of_manifest(body, knowledge, kind.schema, manifest.decrypted)
        self.findings = in_body.of(self.recorded)
        self.create_only = create_only_pointers(body)
        self.why_skipped = reason_to_skip(body)
        self.has_status_subresource = bool(kind.resource and "status" in kind.resource.subresources)
        self._cached: tuple[tuple[object, ...], bool] | None = None
        self.predecessor: Object | None = None  # see `with_predecessors`
        self.untouched_keys: Sequence[str] = ()
        self.as_written: Object | None = None  # the body before `moved_to` replaced it
        self._pinned: Sequence[Pointer] = ()  # create-only fields already set to their live values
        # Given the live object, returns why applying this target must fail, or None.
        self.premise: Callable[[Object | None], str | None] = lambda _live: None
        self.needs: Sequence[ObjectRef] = ()  # the target is not applied if one of these fails
        # The manifest as it is to be stored.
        self.desired = self.writable(with_annotation(self.recorded, RECORD, None))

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
        target = copy.copy(self)
        target.premise = premise
        return target

    def with_predecessor(self, predecessor: Object) -> "Target":
        target = copy.copy(self)
        target.predecessor = predecessor
        return target

    def skipped(self, why: str) -> "Target":
        target = copy.copy(self)
        target.why_skipped = why
        return target

    def with_named(self, paths: Collection[Path]) -> "Target":
        """Returns a copy in which these fields are sensitive too."""
        target = copy.copy(self)
        target.findings = self.findings.with_named(paths)
        return target

    def moved_to(self, body: Object) -> "Target":
        """Returns a copy with the move's `body`. Its apply takes replaced fields from any owner."""
        target = self.rewritten(body)
        target.as_written = self.body
        return target

    def rewritten(self, body: Object) -> "Target":
        """Returns a copy with a new body. Fields that were named as sensitive stay sensitive."""
        target = copy.copy(self)
        target.body, target.recorded = body, as_recorded(body)
        target.findings = self.findings.of(target.recorded)
        target.desired = target.writable(with_annotation(target.recorded, RECORD, None))
        return target

    def with_known(self, known: KnownValues) -> "Target":
        """Returns a copy that also hides the `known` credentials wherever the manifest has them."""
        target = copy.copy(self)
        target.findings = self.findings.with_known(known)
        return target

    def is_plainly_applied_as(self, live: Object) -> bool:
        """Whether the live object has the manifest's values, and the record that we would write.

        The answer is cached, because a run with no changes asks twice and does little else.
        """
        question = (self.desired, self.findings.fields, live)
        if not self._cached or any(map(is_not, question, self._cached[0])):
            text = record_text(live)
            is_held = text is not None and matches_without_schema(self.desired, live)
            self._cached = question, is_held and text == encode_record(self.findings.as_record())
        return self._cached[1]

    def live_findings(self, live: Object) -> Findings | None:
        """Returns `live`'s sensitive fields, or None if it can only hold the manifest's values."""
        writers = [entry for entry in raw_entries(live) if not entry.get("subresource")]
        if len(writers) == 1 and self.is_plainly_applied_as(live):
            return None
        return self.findings.with_clues_from(live).of(live)

    def without_keys(self, keys: Sequence[str]) -> "Target":
        """Returns a copy that leaves these keys of `data` alone, but still records them."""
        target = copy.copy(self)
        target.untouched_keys = keys
        target.create_only = [*self.create_only, *(("data", key) for key in keys)]
        target.desired = target.writable(self.desired)
        return target

    def manifest_findings(self, live: Object | None, earlier: Findings | None = None) -> Findings:
        """Returns the manifest's sensitive fields, plus those that earlier applies hid on `live`.

        `earlier` is the result from this run's last plan for the object, which is kept because
        `live` may have lost its last-applied annotation since. If `live` exists, raises
        ManifestError for a `<redacted>` placeholder where a credential belongs.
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

    @property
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


class TargetMaker:
    def __init__(
        self,
        kinds: Kinds,
        knowledge: Knowledge,
        warn: Callable[[str], None],
        labels: Object | None = None,
    ) -> None:
        self._kinds = kinds
        self._knowledge = knowledge
        self._warn = warn
        self._labels = labels
        self._with_namespace = False

    def make_all(
        self,
        manifests: Sequence[Manifest],
        meanwhile: Callable[[list[Target]], None] = lambda _: None,
    ) -> list[Target]:
        """Returns the validated targets. `meanwhile` runs beside the validation, in a thread."""
        self._kinds.look_up(manifest.body for manifest in manifests)
        self._with_namespace = span_namespaces(map(self._ref_of, manifests))
        made = list(map(self._unchecked, manifests))
        targets: dict[tuple[ObjectRef, str | None], Target] = {}
        for target in made:
            # A skipped Helm hook may have the name of an applied object, and is no duplicate of it.
            if earlier := targets.get((target.ref, target.why_skipped)):
                place = earlier.manifest.where()
                self._warn(target.message(f"is also given at {place}; the last one wins"))
            targets[target.ref, target.why_skipped] = target
        last = list(targets.values())
        with in_background(lambda: meanwhile(last)):
            for target in made:
                _checked(target)
        for target in last:
            own = annotated_pointers(target.manifest.body, SENSITIVE)
            if own := own + self._knowledge.flagged(target.recorded):
                self._knowledge.usage.note_misses(target.place, own, target.recorded)
            for text in _pointers_to_readable_fields(target):
                self._warn(target.message(text))
            for problem in _keys_without_values(target):
                self._warn(target.message(str(problem), problem.path))
        return last

    def _unchecked(self, manifest: Manifest) -> Target:
        kind = self._kinds.of(manifest.body)
        body = self._placed(manifest, kind)
        if self._labels:
            body = with_metadata(body, labels=as_map(metadata(body).get("labels")) | self._labels)
        if RESTART_PENDING in annotations(body):  # exported from a live object
            body = with_annotation(body, RESTART_PENDING, None)
        if SHOWN_KEYS in annotations(body):  # show no keys, because an export may have been edited
            body = with_annotation(body, SHOWN_KEYS, "")
        self._knowledge.learn_names(ObjectRef.of(body).group_kind, kind.names)
        body = self._knowledge.annotated(body)
        target = Target(manifest, body, kind, self._knowledge)
        target.name = target.ref.describe(with_namespace=self._with_namespace)
        return target

    def made_for(self, source: Target, body: Object) -> Target:
        """Returns a target for an object generated from `source`. The rules file is not applied."""
        if not self._kinds.knows(body):
            self._kinds.look_up([body])
        manifest = Manifest(body, source.manifest.where)
        manifest.is_blank_at = source.manifest.is_blank
        target = Target(manifest, body, self._kinds.of(body), self._knowledge)
        target.name = target.ref.describe(with_namespace=self._with_namespace)
        return target

    def looked_up_again(self, targets: Sequence[Target], known: KnownValues) -> list[Target]:
        """Looks up missing kinds again, and remakes the targets whose kind is now served."""
        self._kinds.look_up(target.recorded for target in targets if target.kind.is_missing)
        return [
            _checked(self._unchecked(target.manifest)).with_known(known)
            if target.kind.is_missing and self._kinds.of(target.recorded).resource
            else target
            for target in targets
        ]

    def _ref_of(self, manifest: Manifest) -> ObjectRef:
        return ObjectRef.of(self._placed(manifest, self._kinds.of(manifest.body)))

    def _placed(self, manifest: Manifest, kind: Kind) -> Object:
        body, session = manifest.body, self._kinds.session
        if kind.resource and not kind.resource.namespaced:
            return {**body, "metadata": without(metadata(body), ["namespace"])}
        namespace = metadata(body).get("namespace") or session.namespace
        if kind.resource and session.namespace_is_explicit and namespace != session.namespace:
            raise InputError(
                f"{manifest.where(('metadata', 'namespace'))}: {ObjectRef.of(body)}: the namespace "
                f'from the provided object "{namespace}" does not match the namespace '
                f'"{session.namespace}". Change the manifest or --namespace'
            )
        return with_metadata(body, namespace=namespace)


def _checked(target: Target) -> Target:
    """Returns the target, or raises InputError for a fault in its manifest."""
    if target.manifest.ciphertext:  # encrypted values can't be validated
        return target
    for annotation in POINTER_ANNOTATIONS:
        try:
            annotated_pointers(target.body, annotation, strict=True)
        except InputError as error:
            path = ("metadata", "annotations", annotation)
            raise InputError(target.message(str(error), path)) from None
    if problems := list(input_problems(target.manifest.body, target.findings.fields)):
        fault = ManifestError.of(problems)
        raise InputError(target.message(str(fault), fault.path))
    return target


def _pointers_to_readable_fields(target: Target) -> Iterator[str]:
    if (pointers := target.findings.clues.pointers) and not is_secret(target.recorded):
        hidden = for_the_record(target.findings.fields)
        for pointer, paths in paths_by_pointer(target.recorded, pointers).items():
            if not paths <= hidden.keys():
                yield f"{format_pointer(pointer)} covers names or merge keys, which stay readable"


def _keys_without_values(target: Target) -> Iterator[Problem]:
    """Yields keys such as `password:` with no value, which an unset variable leaves behind."""
    if target.ref.group_kind not in DATA_KINDS:
        return
    text = "has no value, so the key is left out; look for an unset variable"
    for section in ("data", "stringData", "binaryData"):
        for key, value in as_map(target.recorded.get(section)).items():
            if value is None:
                yield Problem(
                    (section, key),
                    text,
                    hides_key=target.manifest.key_may_be_a_value((section, key)),
                )
