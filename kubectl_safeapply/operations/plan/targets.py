"""From manifests to checked targets. A fault found here stops the run before any write."""

import copy
from collections.abc import Callable, Iterator, Sequence

from kubectl_safeapply.cluster.resources import Address
from kubectl_safeapply.errors import InputError, ObjectError
from kubectl_safeapply.manifests.manifest import Manifest
from kubectl_safeapply.merge.built_in_kinds import as_declared
from kubectl_safeapply.merge.create_only import create_only_pointers
from kubectl_safeapply.merge.imitation.validation import Problem
from kubectl_safeapply.merge.nulls import without_nulls
from kubectl_safeapply.merge.pointers import annotated_pointers, format_pointer, paths_by_pointer
from kubectl_safeapply.merge.schema import Schema
from kubectl_safeapply.merge.secret_data import fold_string_data
from kubectl_safeapply.objects import (
    CONFIG_MAP,
    RECORD,
    RESTART_PENDING,
    SECRET,
    Object,
    ObjectRef,
    Path,
    annotations,
    as_map,
    is_secret,
    metadata,
    span_namespaces,
    with_annotation,
    with_metadata,
    without,
    without_path,
    without_server_metadata,
)
from kubectl_safeapply.operations.plan.helm_hooks import reason_to_skip
from kubectl_safeapply.operations.plan.kinds import Kind, Kinds
from kubectl_safeapply.secrecy.finding.findings import Mask, Sensitivity, for_the_record
from kubectl_safeapply.secrecy.finding.input_checks import (
    POINTER_ANNOTATIONS,
    input_problems,
    placeholder_problems,
)
from kubectl_safeapply.secrecy.finding.named_fields import SENSITIVE
from kubectl_safeapply.secrecy.finding.remembered import strip_found
from kubectl_safeapply.secrecy.records.record import PLACEHOLDER, as_recorded, encode_record

_MOST_PROBLEMS = 5


class ManifestError(ObjectError):
    """Faults in fields of one manifest. The first one's path gives the line."""

    def __init__(self, problems: Sequence[Problem]) -> None:
        super().__init__("; ".join(dict.fromkeys(map(str, problems[:_MOST_PROBLEMS]))))
        self.path = problems[0].path


class Target:
    """One object of the input, in its namespace."""

    def __init__(
        self, manifest: Manifest, body: Object, kind: Kind, sensitivity: Sensitivity
    ) -> None:
        self.manifest = manifest
        self.body = body  # with its namespace, its set's label and the rules' annotations
        self.kind = kind
        self.ref = ObjectRef.of(body)
        self.name = str(self.ref)  # as messages call it
        self.recorded = as_recorded(body)
        self.mask = sensitivity.of_manifest(body, kind.schema, kind.names, manifest.decrypted)
        self.create_only = create_only_pointers(body)
        self.why_skipped = reason_to_skip(body)
        self.has_status_subresource = bool(kind.resource and "status" in kind.resource.subresources)
        # As far as the input tells. The live object's record may add more.
        self.sensitive = self.mask.hidden(self.recorded)
        self._stripped = strip_found(self.recorded, self.sensitive)
        self.record_text = encode_record(self._stripped)
        self.left_keys: Sequence[str] = ()
        # The manifest as it is to be stored.
        self.desired = self.writable(with_annotation(self.recorded, RECORD, None))

    def annotated(self, added: Object) -> "Target":
        body = with_metadata(self.body, annotations=annotations(self.body) | added)
        target = Target(self.manifest, body, self.kind, self.mask.sensitivity)
        target.name = self.name
        return target

    def without_keys(self, keys: Sequence[str]) -> "Target":
        """A Secret whose record lists these keys, but whose writes leave them alone."""
        target = copy.copy(self)
        target.left_keys = keys
        target.create_only = [*self.create_only, *(("data", key) for key in keys)]
        target.desired = target.writable(self.desired)
        return target

    def record_under(self, mask: Mask) -> tuple[Object, str]:
        """The stripped record and its text, for a mask that includes the live object's."""
        sensitive = self.sensitive if mask == self.mask else mask.hidden(self.recorded)
        if sensitive == self.sensitive:
            return self._stripped, self.record_text
        if problems := list(placeholder_problems(self.recorded, sensitive)):
            raise ManifestError(problems)
        stripped = strip_found(self.recorded, sensitive)
        return stripped, encode_record(stripped)

    @property
    def address(self) -> Address:
        return self.kind.served().address(self.ref.namespace, self.ref.name)

    @property
    def schema(self) -> Schema:
        return self.kind.schema()

    @property
    def initial(self) -> Object:
        """The manifest as it is to be created, with the fields that controllers then take over."""
        return as_map(without_nulls(self._storable(with_annotation(self.recorded, RECORD, None))))

    def writable(self, obj: Object) -> Object:
        """The part of a manifest or a record that a write of the object is to change."""
        declared = as_declared(self._storable(obj), self.recorded)
        for key in self.left_keys:
            declared = without_path(declared, ("data", key))
        return declared

    def _storable(self, obj: Object) -> Object:
        if self.has_status_subresource:
            obj = without(obj, ["status"])
        return fold_string_data(without_server_metadata(obj), keep=PLACEHOLDER)

    def message(self, text: str, path: Path = ()) -> str:
        return f"{self.manifest.where(path)}: {self.name}: {text}"


class TargetMaker:
    def __init__(
        self,
        kinds: Kinds,
        sensitivity: Sensitivity,
        warn: Callable[[str], None],
        labels: Object | None = None,
    ) -> None:
        self._kinds = kinds
        self._sensitivity = sensitivity
        self._warn = warn
        self._labels = labels
        self._with_namespace = False

    def make_all(self, manifests: Sequence[Manifest]) -> list[Target]:
        self._kinds.look_up(manifest.body for manifest in manifests)
        self._with_namespace = span_namespaces(map(self._ref_of, manifests))
        targets: dict[tuple[ObjectRef, str | None], Target] = {}
        for target in map(self.make, manifests):
            # A chart may give a hook the name of an object that is to be applied.
            if earlier := targets.get((target.ref, target.why_skipped)):
                place = earlier.manifest.where()
                self._warn(target.message(f"is also given at {place}; the last one wins"))
            targets[target.ref, target.why_skipped] = target
        for target in targets.values():
            if target.why_skipped:
                self._warn(target.message(f"is skipped, as {target.why_skipped}"))
            for text in _idle_pointers(target):
                self._warn(target.message(text))
            for problem in _keys_without_values(target):
                self._warn(target.message(str(problem), problem.path))
        for field in self._sensitivity.fields:
            if not any(field.names_kind_of(t.recorded, t.kind.names) for t in targets.values()):
                self._warn(f"--sensitive names the kind {field.kind}, which the input lacks")
        return list(targets.values())

    def make(self, manifest: Manifest) -> Target:
        kind = self._kinds.of(manifest.body)
        body = self._placed(manifest, kind)
        if self._labels:
            body = with_metadata(body, labels=as_map(metadata(body).get("labels")) | self._labels)
        if RESTART_PENDING in annotations(body):  # as in an export
            body = with_annotation(body, RESTART_PENDING, None)
        body = self._sensitivity.rules.annotated(body)
        target = Target(manifest, body, kind, self._sensitivity)
        target.name = target.ref.describe(with_namespace=self._with_namespace)
        for annotation in POINTER_ANNOTATIONS:
            try:
                annotated_pointers(body, annotation, strict=True)
            except InputError as error:
                path = ("metadata", "annotations", annotation)
                raise InputError(target.message(str(error), path)) from None
        if problems := list(input_problems(manifest.body, target.sensitive)):
            fault = ManifestError(problems)
            raise InputError(target.message(str(fault), fault.path))
        return target

    def _ref_of(self, manifest: Manifest) -> ObjectRef:
        return ObjectRef.of(self._placed(manifest, self._kinds.of(manifest.body)))

    def _placed(self, manifest: Manifest, kind: Kind) -> Object:
        body, session = manifest.body, self._kinds.session
        if kind.resource and not kind.resource.namespaced:
            return {**body, "metadata": without(metadata(body), ["namespace"])}
        namespace = metadata(body).get("namespace") or session.namespace
        if kind.resource and session.namespace_is_explicit and namespace != session.namespace:
            raise InputError(
                f"{manifest.where(('metadata', 'namespace'))}: {ObjectRef.of(body)}: its namespace "
                f'"{namespace}" does not match --namespace={session.namespace}; change one of them'
            )
        return with_metadata(body, namespace=namespace)


def _idle_pointers(target: Target) -> Iterator[str]:
    """A mistyped pointer would leave a value in the clear without a word."""
    if is_secret(target.recorded) or not target.mask.pointers:
        return
    # A rule may be meant for others of the objects that it matches, and gets its own warning.
    own = set(annotated_pointers(target.manifest.body, SENSITIVE))
    own.update(target.mask.sensitivity.flagged(target.recorded, target.kind.names))
    hidden = for_the_record(target.sensitive)
    for pointer, paths in paths_by_pointer(target.recorded, target.mask.pointers).items():
        if not paths and pointer in own:
            yield f"the sensitive field {format_pointer(pointer)} matches nothing"
        elif not paths <= hidden.keys():
            yield f"{format_pointer(pointer)} covers names or merge keys, which stay readable"


def _keys_without_values(target: Target) -> Iterator[Problem]:
    """`password:` with nothing after it is what an unset variable leaves in a template."""
    if target.ref.group_kind not in (SECRET, CONFIG_MAP):
        return
    text = 'has no value, so the key is left out; write "" for an empty one'
    for section in ("data", "stringData", "binaryData"):
        for key, value in as_map(target.recorded.get(section)).items():
            if value is None and target.manifest.is_blank((section, key)):
                yield Problem(
                    (section, key), text, hides_key=target.manifest.may_be_split((section, key))
                )
