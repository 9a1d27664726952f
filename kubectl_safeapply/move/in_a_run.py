"""`--move-to-secrets`: from the input's targets to those that an ordinary run then applies."""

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
from kubectl_safeapply.move.frozen_pods import as_it_runs, would_be_recreated
from kubectl_safeapply.move.inheritance import refusal_of, refuse_to_forget, unmoved
from kubectl_safeapply.move.live_facts import LiveFacts
from kubectl_safeapply.move.references import config_maps_read_by
from kubectl_safeapply.move.rewrite import Move, Remark, Source, refuse_to_leave
from kubectl_safeapply.move.secrets import is_valid, secret_for_config_map
from kubectl_safeapply.move.survey import Survey
from kubectl_safeapply.options import Context
from kubectl_safeapply.plan.targets import Target, TargetMaker
from kubectl_safeapply.secrecy.detect.findings import Findings

_IS_FROZEN = "its pod can't change; delete it, and apply it again"
_HAS_CHANGED = "another writer has just changed it; run the command again"


def moved_targets(
    context: Context,
    maker: TargetMaker,
    listed: Sequence[Target],
    to_be_pruned: Callable[[], Collection[ObjectRef]],
) -> tuple[list[Target], LiveObjects]:
    """The targets less the replaced ConfigMaps, and then the new Secrets; and what was read."""
    survey = Survey(context, listed, to_be_pruned)
    move = Move(list(survey.sources.values()), LiveFacts(survey))
    targets = _Targets(survey, move, maker)
    changed = {
        ref: (targets.config_map if ref.group_kind == CONFIG_MAP else targets.workload)(heir)
        for ref, heir in survey.heirs.items()
        if ref not in move.replaced
    }
    secrets = [targets.secret(heir) for ref, heir in survey.heirs.items() if ref in move.secrets]
    _tell_what_stays(survey, move)
    kept = (each for each in listed if each.why_skipped or each.ref not in move.replaced)
    rewritten = (each if each.why_skipped else changed.get(each.ref) or each for each in kept)
    return [*rewritten, *secrets], survey.earlier.live


class _Targets:
    """Makes targets of the move's result. None stands for a target that stays as it is."""

    def __init__(self, survey: Survey, move: Move, maker: TargetMaker) -> None:
        self._survey, self._earlier, self._move, self._maker = survey, survey.earlier, move, maker

    def config_map(self, heir: Target) -> Target | None:
        ref, earlier = heir.ref, self._earlier
        if not earlier.has_keys_in_a_secret(ref):
            return None
        if not earlier.is_moved(ref) and self._survey.is_read_elsewhere(ref):
            text = "an earlier release moved its keys; apply it together with all of its readers"
            raise InputError(heir.message(f"{text}, with the right to list workloads"))
        if self._is_given_up(ref) and is_valid(heir.body):
            secret = self._survey.merged(
                self._maker.made_for(heir, secret_for_config_map(heir.body))
            )
            if added := data_of(secret).keys() - data_of(heir.body).keys():
                why = f"another writer has added {min(added)} to {secret_of(ref)}"
                raise InputError(heir.message(f"can't be put back, as {why}; add that key here"))
        return heir

    def _is_given_up(self, ref: ObjectRef) -> bool:
        """Whether no reader is left for a ConfigMap's Secret after this run."""
        return ref not in self._move.switched and not self._survey.is_read_elsewhere(ref)

    def workload(self, heir: Target) -> Target | None:
        ref, survey = heir.ref, self._survey
        live, body = self._earlier.get(ref), self._move.workloads.get(ref)
        self._refuse_outdated_config_maps(heir, body or heir.body)
        going_back = sorted(
            filter(self._earlier.has_keys_in_a_secret, config_maps_read_by(body or heir.body))
        )
        if not (body or going_back or MOVED in annotations(live)):
            return None
        read, final = config_maps_read_by(heir.body), heir
        ours = {*map(secret_of, read), *(secret_of(ref, n) for n in numbers_in(body or heir.body))}
        needed = sorted(ours.intersection(uses_of(body or heir.body)))
        if body:
            final = heir.moved_to(with_annotation(body, MOVED, ",".join(e.name for e in needed)))
        is_frozen = survey.sources[ref].may_move and survey.is_frozen(ref)
        if is_frozen and would_be_recreated(final, live, survey.context):
            return self._left_as_it_runs(heir, live)
        # Once another run has changed the template, its prune may take the Secret that ours names.
        expected = [annotations(obj).get(MOVED) for obj in (live, final.body)]
        final = final.assuming(
            lambda now: (
                _HAS_CHANGED if now and annotations(now).get(MOVED) not in expected else None
            )
        )
        final.needs = [*needed, *going_back]
        return final

    def _left_as_it_runs(self, heir: Target, live: Object) -> Target:
        source, kept = self._survey.sources[heir.ref], heir.rewritten(as_it_runs(heir.body, live))
        texts = {text for _, text in scalars(kept.body)}
        literals = (at for at in source.found if get_at(heir.body, at) in texts)
        self._move.leave(source, _IS_FROZEN, literals)
        self._move.secrets.pop(heir.ref, None)
        return kept.assuming(lambda now: None if uid_of(now) == uid_of(live) else _HAS_CHANGED)

    def _refuse_outdated_config_maps(self, heir: Target, body: Object) -> None:
        had = uses_of(self._earlier.get(heir.ref))
        for ref in sorted(config_maps_read_by(body) - self._survey.in_input):
            was_moved = self._earlier.has_keys_in_a_secret(ref) or secret_of(ref) in had
            if was_moved and secret_of(ref) not in uses_of(body):
                live = self._earlier.get(ref)
                if not live or data_of(unmoved(live, self._earlier)) != data_of(live):
                    text = f"would not find the data of {ref}, which went into {secret_of(ref)}"
                    raise InputError(heir.message(f"{text}; apply both in one run"))

    def secret(self, heir: Target) -> Target:
        ref, survey, earlier = heir.ref, self._survey, self._earlier
        body = with_annotation(self._move.secrets[ref], MOVED_FROM, str(ref))
        name = ObjectRef.of(body)
        if name in survey.in_input or (earlier.get(name) and source_of(earlier.get(name)) != ref):
            why = f"its credentials would go into {name}, which is not the plugin's"
            advice = (
                f"rename one of the two or, to hand it over, annotate it with {MOVED_FROM}={ref}"
            )
            raise InputError(heir.message(f"{why}; {advice}"))
        if ref.group_kind != CONFIG_MAP:
            refuse_to_forget(survey.sources[ref], body, earlier, survey.context)
            # Not even --force may give its number to other values.
            return self._maker.made_for(heir, body | {"immutable": True}).assuming(
                lambda now: _HAS_CHANGED if now and data_of(now) != body["data"] else None
            )
        if self._is_given_up(ref):
            # It loses its mark only when the ConfigMap has its values, and the readers are back.
            back = [heir.body, *(each.obj for each in self._move.readers.get(ref, ()))]
            body = with_annotation(body, WAVE, str(max(map(wave_of, back))))
            given_up = self._maker.made_for(heir, body)
            given_up.needs = list(map(ObjectRef.of, back))
            return given_up
        body = with_annotation(body, SHOWN_KEYS, ",".join(_keys_to_show(survey.sources[ref])))
        if earlier.is_moved(ref):
            return self._maker.made_for(heir, body)
        # Another writer's mark would be dropped by the next apply, but ours is inherited.
        if (
            KEEP not in annotations(body)
            and not mark_to_keep(heir.body)
            and mark_to_keep(survey.merged(heir))
        ):
            body = with_annotation(body, KEEP, "true")
        secret = self._maker.made_for(heir, body)
        refusal = refusal_of(survey.given[ref], earlier.get(ref), survey.context.options)
        # Its create-only values are the ConfigMap's, and not those of a Secret that is out of use.
        return secret.with_live_values(secret.create_only, {}).assuming(lambda _now: refusal)


def _keys_to_show(config_map: Source) -> Iterator[str]:
    """The keys in which a later diff will find all credentials again, with no flag or rule.

    A create-only key is not among them, as its live value may be anything.
    """
    obj = config_map.obj
    alone, pinned = Findings(obj).fields, paths_below(obj, create_only_pointers(obj))
    for path in sorted({("data", key) for key in as_map(obj.get("data"))} - pinned):
        found = config_map.found.get(path)
        if not found or (found.is_guess and found == alone.get(path)):
            yield path[1]


def _tell_what_stays(survey: Survey, move: Move) -> None:
    def worded(remark: Remark) -> str:
        return survey.given[remark.ref].message(remark.text, remark.path)

    warnings, earlier = list(map(worded, move.left)), survey.earlier
    # A manifest that sops could not open may be the reader that a ConfigMap seems to lack.
    if survey.context.options.move_to_secrets == "strict" and not survey.has_locked_workloads:
        refuse_to_leave(warnings, "--move-to-secrets=strict")
    for target in (survey.given[ref] for ref in sorted(move.replaced)):
        ref, live = target.ref, earlier.get(target.ref)
        if live and target.findings.knowing(live).of(live).exposed():
            text = "the live ConfigMap still holds a credential, until it is pruned or deleted"
            warnings.append(target.message(f"is replaced by {secret_of(ref)}; {text}"))
        if data_of(earlier.get(secret_of(ref))) != data_of(move.secrets[ref]):
            warnings += map(worded, move.hashes(ref))
    for text in warnings:
        survey.context.listener.warn(text)
