"""The last phase: turns a run's history, which holds credentials, into printable results."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, cached_property, partial

from kubectl_safeapply.deletion.applyset import name_of_set
from kubectl_safeapply.deletion.removal import Removal
from kubectl_safeapply.errors import ClusterError, ObjectError
from kubectl_safeapply.kube.annotations import PART_OF, RESTART_PENDING
from kubectl_safeapply.kube.moved import number_of, ref_before_hash, source_of
from kubectl_safeapply.kube.objects import ObjectRef, annotations
from kubectl_safeapply.kube.paths import Object, get_at
from kubectl_safeapply.manifests.manifest import Manifest
from kubectl_safeapply.options import Context
from kubectl_safeapply.plan.targets import Target
from kubectl_safeapply.predict.immutable import PREDICTED_KINDS
from kubectl_safeapply.results import Action, DetailedResult, Result, Routine
from kubectl_safeapply.run.read import Input
from kubectl_safeapply.secrecy.detect.copies import KnownValues
from kubectl_safeapply.secrecy.detect.into_secrets import SecretValues
from kubectl_safeapply.secrecy.mask.admission import safe_warnings
from kubectl_safeapply.secrecy.mask.objects import mask_change, mask_object
from kubectl_safeapply.secrecy.record.format import PLACEHOLDER
from kubectl_safeapply.write.history import (
    Applied,
    Failed,
    History,
    NotApplied,
    Restarted,
    Unseen,
    Waited,
)

_NO_KEY = "sops has no key for it here"


class Results:
    def __init__(self, given: Input, history: History, context: Context) -> None:
        self._given, self._history = given, history
        self._session, self._options, _ = context
        self._name_of_set = cache(partial(name_of_set, context.session))
        self._masked: dict[int, DetailedResult] = {}  # a cache, by the `id()` of each Applied event

    def masked(self) -> list[DetailedResult]:
        """Returns the input's results in order, then those of other restarted or pruned objects."""
        history, outcomes, known = self._history, self._history.outcomes(), self._history.known()
        listed: list[DetailedResult] = []
        position: dict[ObjectRef, tuple[int, Target]] = {}
        for target in self._given.listed:
            if outcome := outcomes.get(target.manifest):
                position[outcome.target.ref] = len(listed), outcome.target
                listed.append(self._result_of(outcome, known))
            else:
                detail = _plain_result(target, "skipped" if target.why_skipped else "unfinished")
                listed.append(detail._replace(notes=tuple(filter(None, [target.why_skipped]))))
        others = {each.result.ref: each for each in map(self._nameless, self._given.nameless)}
        for event in history.events:
            if not isinstance(event, Restarted | Waited | Failed):
                continue
            ref, api_version = event.address.ref, event.address.resource.api_version
            if ref in position:
                index, target = position[ref]
                listed[index] = _amended(listed[index], event, target.message)
            else:
                first = Result(ref, "failed" if type(event) is Failed else "restarted", api_version)
                message = partial("{}: {}".format, history.name_of(ref))
                others[ref] = _amended(others.get(ref) or DetailedResult(first), event, message)
        pruned = [*map(_unseen, history.of(Unseen)), *self._pruned(known)]
        every = (*listed, *(others[ref] for ref in sorted(others)), *pruned)
        from_base = self._session.stand_ins.asked_for
        return [e._replace(is_from_base=True) if e.result.ref in from_base else e for e in every]

    def _result_of(self, outcome: Applied | NotApplied, known: KnownValues) -> DetailedResult:
        if isinstance(outcome, NotApplied):
            return not_applied(outcome)
        if id(outcome) not in self._masked:
            try:
                self._masked[id(outcome)] = self._applied(outcome, known)
            except (ObjectError, ClusterError) as error:  # masking may need a schema
                why = outcome.target.message(f"cannot be shown: {error}")
                self._masked[id(outcome)] = _plain_result(outcome.target, outcome.action, why)
        return self._masked[id(outcome)]

    def _applied(self, applied: Applied, known: KnownValues) -> DetailedResult:
        options, in_secrets = self._options, self._in_secrets
        target, findings = applied.target, applied.plan.findings.with_known(known)
        before, after = applied.before, applied.after
        from_server = tuple(
            f"{target.name}: {text}" if PLACEHOLDER in text else text
            for text in safe_warnings(
                applied.server_warnings, findings, [target.recorded, before, after]
            )
        )
        texts = dict.fromkeys([*applied.warnings, *self._side_effects(applied)])
        ours = tuple(f"{target.name}: {text}" for text in texts)
        masked = mask_object(findings.of(after)) if options.with_objects else None
        change = None
        if options.with_changes and applied.action != "unchanged":
            if before and target.has_status_subresource and "status" in before:
                after = after | {"status": before["status"]}  # keep status updates out of the diff
            change = mask_change(
                findings.of(before) if before else None, findings.of(after), in_secrets
            )
        result = Result(
            target.ref,
            applied.action,
            target.recorded["apiVersion"],
            applied.plan.is_server_side,
            warnings=ours + from_server,
            object=masked,
        )
        is_guessed = options.read_only and applied.action == "configured"
        is_predicted = not is_guessed or target.ref.group_kind in PREDICTED_KINDS
        detail = DetailedResult(
            result, from_server, masked, change, applied.checked_locally, is_predicted
        )
        routine = tuple((target.name, text) for text in texts if isinstance(text, Routine))
        return _with_doubt(detail._replace(routine=routine), applied)

    def _side_effects(self, applied: Applied) -> Iterator[str]:
        """Yields warnings if the object has left its ApplySet, or if a restart is still due."""
        old_set, new_set = (
            get_at(obj, ("metadata", "labels", PART_OF)) for obj in (applied.before, applied.after)
        )
        if old_set and new_set != old_set:
            name = self._name_of_set(old_set, applied.target.ref.namespace)
            yield Routine(
                f"is taken from another ApplySet ({name}), whose next apply may take it back"
                if new_set
                else f"leaves its ApplySet ({name}), which will neither prune nor delete it; "
                "apply it with --applyset to keep it in the set"
            )
        if RESTART_PENDING in annotations(applied.after) and not self._options.restart_dependents:
            yield (
                "its readers may still have old data; apply it with --restart-dependents=namespace"
            )

    @cached_property
    def _in_secrets(self) -> SecretValues | None:
        if not self._options.with_changes:
            return None
        live = {each.target.ref: each.before for each in self._history.of(Applied)}
        return SecretValues((live.get(each.ref), each.body) for each in self._given.listed)

    def _nameless(self, manifest: Manifest) -> DetailedResult:
        result = Result(ObjectRef("", "Encrypted", "", manifest.where()), "unknown")
        return DetailedResult(result, why_unknown=_NO_KEY, hides_deletions=self._options.prune)

    def _pruned(self, known: KnownValues) -> Iterator[DetailedResult]:
        is_diff, removals = self._options.with_changes, self._history.of(Removal)
        applied = self._history.of(Applied) if is_diff and removals else []
        # An apply without --wait-ready leaves the old version of a generated Secret or ConfigMap
        # for the next run to prune. If the new version is already deployed, a diff reports the old
        # one as "superseded" and not "pruned", so that a diff right after an apply is empty.
        deployed = {
            _generator_of(each.target.ref, each.target.body)
            for each in applied
            if each.action == "unchanged"
        }
        deployed.discard(None)
        for removal in removals:
            generator = _generator_of(removal.ref, removal.candidate.state)
            is_left_over = removal.is_deleted and generator in deployed
            if removal.is_superseded or (is_diff and is_left_over):
                yield DetailedResult(removal.result("superseded"))
            elif removal.spared and is_diff and not removal.is_in_reserve:
                result = replace(removal.result("spared"), warnings=(removal.spared.why,))
                yield DetailedResult(result)
            elif not removal.spared:
                findings = removal.candidate.findings if is_diff and not removal.error else None
                change = (
                    mask_change(findings.with_known(known), None, self._in_secrets)
                    if findings
                    else None
                )
                yield DetailedResult(removal.result("pruned"), change=change)


def _generator_of(ref: ObjectRef, obj: Object) -> ObjectRef | None:
    """Returns the identity that all versions of a generated Secret or ConfigMap share, or None.

    That is the ref without kustomize's hash or, for `--move-to-secrets`, the source workload's ref.
    """
    source = source_of(obj)
    return source if source and number_of(ref, source) else ref_before_hash(ref)


def not_applied(outcome: NotApplied) -> DetailedResult:
    detail = _plain_result(outcome.target, outcome.action, outcome.error)
    if outcome.action == "unknown":
        detail = _with_doubt(detail, outcome)
    return detail._replace(why_unknown=_NO_KEY) if outcome.target.manifest.lacks_key else detail


def _with_doubt(detail: DetailedResult, outcome: Applied | NotApplied) -> DetailedResult:
    if not outcome.doubt:
        return detail
    doubt = f"{outcome.target.name}: fails unless an earlier write mends this: {outcome.doubt}"
    result = replace(detail.result, warnings=(*detail.result.warnings, doubt))
    return detail._replace(result=result, doubt=doubt, checked_locally=False)


def _plain_result(target: Target, action: Action, error: str | None = None) -> DetailedResult:
    return DetailedResult(Result(target.ref, action, target.recorded["apiVersion"], error=error))


def _unseen(event: Unseen) -> DetailedResult:
    result = Result(event.address.ref, "unknown", event.address.resource.api_version)
    return DetailedResult(result, hides_deletions=True)


def _amended(
    detail: DetailedResult, event: Restarted | Waited | Failed, message: Callable[[str], str]
) -> DetailedResult:
    """Adds a later restart, wait or failure to an object's result. The first error is kept."""
    if isinstance(event, Restarted):
        return detail._replace(restarted=detail.restarted or not event.by_an_earlier_run)
    if isinstance(event, Waited):
        return detail._replace(ready=event.ready, notes=tuple(filter(None, [event.note])))
    error = detail.result.error or message(event.error)
    return detail._replace(result=replace(detail.result, error=error))
