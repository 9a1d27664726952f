"""Rewrites a run's targets for `--move-to-secrets`. The later phases apply them as usual."""

from collections.abc import Callable, Collection, Iterator, Sequence

from kubectl_safeapply.cluster.listing import LiveObjects
from kubectl_safeapply.errors import InputError
from kubectl_safeapply.kube.annotations import (
    KEEP,
    MOVED,
    MOVED_FROM,
    SHOWN_KEYS,
    WAVE,
    mark_to_keep,
    wave_of,
)
from kubectl_safeapply.kube.kinds import CONFIG_MAP
from kubectl_safeapply.kube.moved import numbers_in, secret_of, source_of
from kubectl_safeapply.kube.objects import ObjectRef, annotations, data_of, uid_of, with_annotation
from kubectl_safeapply.kube.paths import Object, as_map, get_at, scalars
from kubectl_safeapply.kube.pointers import paths_below
from kubectl_safeapply.kube.references import uses_of
from kubectl_safeapply.merge.create_only import create_only_pointers
from kubectl_safeapply.move.frozen_pods import with_live_rewrites, would_be_recreated
from kubectl_safeapply.move.inheritance import refuse_fresh_start, unmoved, why_apply_would_fail
from kubectl_safeapply.move.references import config_maps_read_by
from kubectl_safeapply.move.rewrite import Move, Remark, Source, refuse_to_leave
from kubectl_safeapply.move.secrets import is_valid, secret_for_config_map
from kubectl_safeapply.move.survey import Survey
from kubectl_safeapply.options import Context
from kubectl_safeapply.plan.target_maker import TargetMaker
from kubectl_safeapply.plan.targets import Target
from kubectl_safeapply.secrecy.detect.findings import Findings

_IS_FROZEN = "its pod can't change; delete it, and apply it again"
_HAS_CHANGED = "another writer has just changed it; run the command again"


def moved_targets(
    context: Context,
    maker: TargetMaker,
    listed: Sequence[Target],
    live: LiveObjects,
    to_be_pruned: Callable[[], Collection[ObjectRef]],
) -> tuple[list[Target], LiveObjects]:
    """Returns the run's new targets, with the move's Secrets last, and the live objects read."""
    survey = Survey(context, listed, live, to_be_pruned)
    move = Move(list(survey.sources.values()), survey)
    targets = _Targets(survey, move, maker)
    changed = {
        ref: targets.config_map(each) if ref.group_kind == CONFIG_MAP else targets.workload(each)
        for ref, each in survey.prepared.items()
        if ref not in move.replaced
    }
    secrets = [targets.secret(each) for ref, each in survey.prepared.items() if ref in move.secrets]
    _warn_of_what_stays(survey, move)
    kept = (each for each in listed if each.why_skipped or each.ref not in move.replaced)
    rewritten = (each if each.why_skipped else changed.get(each.ref) or each for each in kept)
    return [*rewritten, *secrets], survey.earlier.live


class _Targets:
    """Turns the move's result into targets. A method returns None to keep the input's target."""

    def __init__(self, survey: Survey, move: Move, maker: TargetMaker) -> None:
        self._survey, self._earlier, self._move, self._maker = survey, survey.earlier, move, maker

    def config_map(self, target: Target) -> Target | None:
        ref, earlier = target.ref, self._earlier
        if not earlier.has_keys_in_a_secret(ref):
            return None
        if not earlier.is_moved(ref) and self._survey.is_read_elsewhere(ref):
            text = "an earlier release moved its keys; apply it together with all of its readers"
            raise InputError(target.message(f"{text}, with the right to list workloads"))
        if self._loses_last_reader(ref) and is_valid(target.body):
            secret = self._maker.made_for(target, secret_for_config_map(target.body))
            if added := data_of(self._survey.merged(secret)).keys() - data_of(target.body).keys():
                why = f"another writer has added {min(added)} to {secret_of(ref)}"
                raise InputError(target.message(f"can't be put back, as {why}; add that key here"))
        return target

    def _loses_last_reader(self, ref: ObjectRef) -> bool:
        """Whether no workload will read the ConfigMap's Secret after this run."""
        return ref not in self._move.switched and not self._survey.is_read_elsewhere(ref)

    def workload(self, target: Target) -> Target | None:
        ref, survey = target.ref, self._survey
        live, rewritten = self._earlier.get(ref), self._move.workloads.get(ref)
        body = rewritten or target.body
        self._refuse_outdated_config_maps(target, body)
        going_back = sorted(filter(self._earlier.has_keys_in_a_secret, config_maps_read_by(body)))
        if not (rewritten or going_back or MOVED in annotations(live)):
            return None
        read, final = config_maps_read_by(target.body), target
        ours = {*map(secret_of, read), *(secret_of(ref, number) for number in numbers_in(body))}
        needed = sorted(ours.intersection(uses_of(body)))
        if rewritten:
            final = target.moved_to(with_annotation(body, MOVED, ",".join(e.name for e in needed)))
        is_frozen = survey.sources[ref].may_move and survey.is_frozen(ref)
        if is_frozen and would_be_recreated(final, live, survey.context):
            return self._keeping_live_pod(target, live)
        # Fail if another run switches the workload to other Secrets meanwhile, because that run's
        # prune may delete the Secrets that our template names.
        expected = [annotations(obj).get(MOVED) for obj in (live, final.body)]
        final = final.with_premise(
            lambda now: (
                _HAS_CHANGED if now and annotations(now).get(MOVED) not in expected else None
            )
        )
        final.needs = [*needed, *going_back]
        return final

    def _keeping_live_pod(self, target: Target, live: Object) -> Target:
        source = self._survey.sources[target.ref]
        kept = target.rewritten(with_live_rewrites(target.body, live))
        texts = {text for _, text in scalars(kept.body)}
        literals = (at for at in source.found if get_at(target.body, at) in texts)
        self._move.leave(source, _IS_FROZEN, literals)
        self._move.secrets.pop(target.ref, None)
        return kept.with_premise(lambda now: None if uid_of(now) == uid_of(live) else _HAS_CHANGED)

    def _refuse_outdated_config_maps(self, target: Target, body: Object) -> None:
        had = uses_of(self._earlier.get(target.ref))
        for ref in sorted(config_maps_read_by(body) - self._survey.in_input):
            was_moved = self._earlier.has_keys_in_a_secret(ref) or secret_of(ref) in had
            if was_moved and secret_of(ref) not in uses_of(body):
                live = self._earlier.get(ref)
                if not live or data_of(unmoved(live, self._earlier)) != data_of(live):
                    text = f"would not find the data of {ref}, which went into {secret_of(ref)}"
                    raise InputError(target.message(f"{text}; apply both in one run"))

    def secret(self, target: Target) -> Target:
        ref, survey, earlier = target.ref, self._survey, self._earlier
        body = with_annotation(self._move.secrets[ref], MOVED_FROM, str(ref))
        name = ObjectRef.of(body)
        if name in survey.in_input or (earlier.get(name) and source_of(earlier.get(name)) != ref):
            why = f"its credentials would go into {name}, which is not the plugin's"
            advice = "rename one of the two or, to hand it over, annotate it with"
            raise InputError(target.message(f"{why}; {advice} {MOVED_FROM}={ref}"))
        if ref.group_kind != CONFIG_MAP:
            refuse_fresh_start(survey.sources[ref], body, earlier, survey.context)
            # A workload's Secret keeps its data, even with --force. New data gets a new number.
            return self._maker.made_for(target, body | {"immutable": True}).with_premise(
                lambda now: _HAS_CHANGED if now and data_of(now) != body["data"] else None
            )
        if self._loses_last_reader(ref):
            # The move is being undone. Applying the Secret removes `SHOWN_KEYS`, the annotation
            # that marks the ConfigMap as moved. So apply it only after the ConfigMap and its
            # readers.
            back = [target.body, *(each.obj for each in self._move.readers.get(ref, ()))]
            body = with_annotation(body, WAVE, str(max(map(wave_of, back))))
            retired = self._maker.made_for(target, body)
            retired.needs = list(map(ObjectRef.of, back))
            return retired
        body = with_annotation(body, SHOWN_KEYS, ",".join(_keys_to_show(survey.sources[ref])))
        if earlier.is_moved(ref):
            return self._maker.made_for(target, body)
        # The live ConfigMap may have a Helm, Flux or Argo CD mark against deletion that its
        # manifest lacks. Then protect the Secret with our `keep` annotation. A copy of the other
        # tool's mark would not do: later applies would drop it, but they preserve `keep`.
        is_marked = KEEP in annotations(body) or mark_to_keep(target.body)
        if not is_marked and mark_to_keep(survey.merged(target)):
            body = with_annotation(body, KEEP, "true")
        secret = self._maker.made_for(target, body)
        refusal = why_apply_would_fail(survey.given[ref], earlier.get(ref), survey.context.options)
        # Take create-only values from the ConfigMap, and not from a Secret that is no longer used.
        return secret.with_live_values(secret.create_only, {}).with_premise(lambda _now: refusal)


def _keys_to_show(config_map: Source) -> Iterator[str]:
    """Yields the keys of a moved ConfigMap whose values a diff of its Secret may show.

    A key qualifies if it has no credential, or if the detection rules alone find its credentials,
    so that any later run masks them. Create-only keys are left out, because their live values may
    differ from the manifest's.
    """
    obj = config_map.obj
    alone, pinned = Findings(obj).fields, paths_below(obj, create_only_pointers(obj))
    for path in sorted({("data", key) for key in as_map(obj.get("data"))} - pinned):
        found = config_map.found.get(path)
        if not found or (found.is_guess and found == alone.get(path)):
            yield path[1]


def _warn_of_what_stays(survey: Survey, move: Move) -> None:
    def worded(remark: Remark) -> str:
        return survey.given[remark.ref].message(remark.text, remark.path)

    warnings, earlier = list(map(worded, move.left)), survey.earlier
    # Don't enforce `strict` if sops could not decrypt a workload. A ConfigMap moves only if a
    # workload of the input reads it, and the encrypted workload may be that reader.
    if survey.context.options.move_to_secrets == "strict" and not survey.has_locked_workloads:
        refuse_to_leave(warnings, "--move-to-secrets=strict")
    for target in (survey.given[ref] for ref in sorted(move.replaced)):
        ref, live = target.ref, earlier.get(target.ref)
        if live and target.findings.with_clues_from(live).of(live).exposed():
            text = "the live ConfigMap still holds a credential, until it is pruned or deleted"
            warnings.append(target.message(f"is replaced by {secret_of(ref)}; {text}"))
        if data_of(earlier.get(secret_of(ref))) != data_of(move.secrets[ref]):
            warnings += map(worded, move.hash_warnings(ref))
    for text in warnings:
        survey.context.listener.warn(text)
