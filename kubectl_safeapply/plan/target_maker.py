"""Turns manifests into validated targets. A fault found here stops the run before any write."""

from collections.abc import Callable, Iterator, Sequence

from kubectl_safeapply.errors import InputError
from kubectl_safeapply.kube.annotations import RESTART_PENDING, SENSITIVE, SHOWN_KEYS
from kubectl_safeapply.kube.kinds import DATA_KINDS
from kubectl_safeapply.kube.objects import (
    ObjectRef,
    annotations,
    is_secret,
    kind_of,
    metadata,
    span_namespaces,
    with_annotation,
    with_metadata,
)
from kubectl_safeapply.kube.paths import Object, as_map, without
from kubectl_safeapply.kube.pointers import annotated_pointers, format_pointer, paths_by_pointer
from kubectl_safeapply.manifests.manifest import Manifest
from kubectl_safeapply.parallel import in_background
from kubectl_safeapply.plan.kinds import Kind, Kinds
from kubectl_safeapply.plan.targets import ManifestError, Target
from kubectl_safeapply.plan.whole_input import WholeInput
from kubectl_safeapply.predict.validation import Problem
from kubectl_safeapply.secrecy.detect.copies import KnownValues
from kubectl_safeapply.secrecy.detect.input_checks import POINTER_ANNOTATIONS, input_problems
from kubectl_safeapply.secrecy.detect.knowledge import Knowledge
from kubectl_safeapply.secrecy.rules.hits import for_the_record


class TargetMaker:
    def __init__(
        self,
        kinds: Kinds,
        knowledge: Knowledge,
        warn: Callable[[str], None],
        labels: Object | None = None,
        whole_input: WholeInput | None = None,
    ) -> None:
        self._kinds = kinds
        self._knowledge = knowledge
        self._warn = warn
        self._labels = labels
        self._whole_input = whole_input or WholeInput()
        self._with_namespace = False

    def make_all(
        self,
        manifests: Sequence[Manifest],
        meanwhile: Callable[[list[Target]], None] = lambda _: None,
    ) -> list[Target]:
        """Returns the validated targets. During validation, a thread calls `meanwhile` on them."""
        self._kinds.look_up(manifest.body for manifest in manifests)
        made = list(map(self._unchecked, manifests))
        self._with_namespace = span_namespaces(target.ref for target in made)
        targets: dict[tuple[ObjectRef, str | None], Target] = {}
        for target in made:
            target.name = target.ref.describe(with_namespace=self._with_namespace)
            # The key includes `why_skipped`, as a skipped hook may share an applied object's name.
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
        # An export may have been edited since, so don't trust its list of keys to show unmasked.
        if SHOWN_KEYS in annotations(body):
            body = with_annotation(body, SHOWN_KEYS, "")
        self._knowledge.learn_names(kind_of(body), kind.names)
        body = self._knowledge.annotated(body)
        return self._target(manifest, body, kind)

    def _target(self, manifest: Manifest, body: Object, kind: Kind) -> Target:
        target = Target(manifest, body, kind, self._knowledge)
        target.name = target.ref.describe(with_namespace=self._with_namespace)
        target.whole_input = self._whole_input
        return target

    def made_for(self, source: Target, body: Object) -> Target:
        """Returns a target for an object generated from `source`. The rules file is not applied."""
        if not self._kinds.knows(body):
            self._kinds.look_up([body])
        manifest = Manifest(body, source.manifest.where)
        manifest.is_blank_at = source.manifest.is_blank
        manifest.dropped_blanks = source.manifest.dropped_blanks
        return self._target(manifest, body, self._kinds.of(body))

    def looked_up_again(self, targets: Sequence[Target], known: KnownValues) -> list[Target]:
        """Looks up missing kinds again, and remakes the targets whose kind is now served."""
        self._kinds.look_up(target.recorded for target in targets if target.kind.is_missing)
        return [
            _checked(self._unchecked(target.manifest)).with_known(known)
            if target.kind.is_missing and self._kinds.of(target.recorded).resource
            else target
            for target in targets
        ]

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
    text = "has no value, so it sets no key; look for an unset variable"
    for section in ("data", "stringData", "binaryData"):
        for key, value in as_map(target.recorded.get(section)).items():
            if value is None:
                yield Problem(
                    (section, key),
                    text,
                    hides_key=target.manifest.key_may_be_a_value((section, key)),
                )
