"""`--move-to-secrets`: from the input's targets to those that an ordinary run then applies."""

from collections.abc import Iterator, Sequence

from kubectl_safeapply.cluster.listing import LiveObjects
from kubectl_safeapply.errors import InputError
from kubectl_safeapply.kube.annotations import MOVED, MOVED_FROM, SHOWN_KEYS
from kubectl_safeapply.kube.kinds import CONFIG_MAP
from kubectl_safeapply.kube.moved import numbers_in, secret_of, source_of
from kubectl_safeapply.kube.objects import ObjectRef, annotations, data_of, uid_of, with_annotation
from kubectl_safeapply.kube.paths import Object, as_map, get_at, scalars
from kubectl_safeapply.kube.references import uses_of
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
    context: Context, maker: TargetMaker, listed: Sequence[Target]
) -> tuple[list[Target], LiveObjects]:
    """The targets less the replaced ConfigMaps, and then the new Secrets; and what was read."""
    survey = Survey(context, listed)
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
        if not earlier.is_moved(ref) and earlier.is_read_elsewhere(ref):
            text = "an earlier release moved its keys; apply it together with all of its readers"
            raise InputError(heir.message(f"{text}, with the right to list workloads"))
        if ref not in self._move.secrets and is_valid(heir.body):
            secret = self._survey.merged(
                self._maker.made_for(heir, secret_for_config_map(heir.body))
            )
            if added := data_of(secret).keys() - data_of(heir.body).keys():
                why = f"another writer has added {min(added)} to {secret_of(ref)}"
                raise InputError(heir.message(f"can't be put back, as {why}; add that key here"))
        return heir

    def workload(self, heir: Target) -> Target | None:
        ref, survey = heir.ref, self._survey
        live, body = self._earlier.get(ref), self._move.workloads.get(ref)
        self._refuse_outdated_config_maps(heir, body or heir.body)
        if not body and MOVED not in annotations(live):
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
        final.needs = [*needed, *(each for each in read if secret_of(each) in uses_of(live))]
        return final

    def _left_as_it_runs(self, heir: Target, live: Object) -> Target:
        source, kept = self._survey.sources[heir.ref], heir.rewritten(as_it_runs(heir.body, live))
        texts = {text for _, text in scalars(kept.body)}
        literals = (at for at in source.found if get_at(heir.body, at) in texts)
        self._move.leave(source, _IS_FROZEN, literals)
        self._move.secrets.pop(heir.ref, None)
        return kept.assuming(lambda now: None if uid_of(now) == uid_of(live) else _HAS_CHANGED)

    def _refuse_outdated_config_maps(self, heir: Target, body: Object) -> None:
        for ref in sorted(config_maps_read_by(body) - self._survey.in_input):
            if self._earlier.has_keys_in_a_secret(ref) and secret_of(ref) not in uses_of(body):
                live = self._earlier.get(ref)
                if not live or data_of(unmoved(live, self._earlier)) != data_of(live):
                    text = f"would not find the data of {ref}, which is in {secret_of(ref)}"
                    raise InputError(heir.message(f"{text}; apply both in one run"))

    def secret(self, heir: Target) -> Target:
        ref, survey, earlier = heir.ref, self._survey, self._earlier
        body = with_annotation(self._move.secrets[ref], MOVED_FROM, str(ref))
        name = ObjectRef.of(body)
        if name in survey.in_input or (earlier.get(name) and source_of(earlier.get(name)) != ref):
            why = f"its credentials would go into {name}, which is not the plugin's"
            raise InputError(heir.message(f"{why}; rename one of the two"))
        if ref.group_kind != CONFIG_MAP:
            refuse_to_forget(survey.sources[ref], body, earlier, survey.context)
            # Not even --force may give its number to other values.
            return self._maker.made_for(heir, body | {"immutable": True}).assuming(
                lambda now: _HAS_CHANGED if now and data_of(now) != body["data"] else None
            )
        shown = ",".join(_keys_to_show(survey.sources[ref]))
        secret = self._maker.made_for(heir, with_annotation(body, SHOWN_KEYS, shown))
        if earlier.is_moved(ref):
            return secret
        refusal = refusal_of(survey.given[ref], earlier.get(ref), survey.context.options)
        # Its create-only values are the ConfigMap's, and not those of a Secret that is out of use.
        return secret.with_live_values(secret.create_only, {}).assuming(lambda _now: refusal)


def _keys_to_show(config_map: Source) -> Iterator[str]:
    """The keys in which a later diff will find all credentials again, with no flag or record."""
    alone = Findings(config_map.obj, config_map.findings.knowledge).fields
    for key in sorted(as_map(config_map.obj.get("data"))):
        found = config_map.found.get(("data", key))
        if not found or (found.is_guess and found == alone.get(("data", key))):
            yield key


def _tell_what_stays(survey: Survey, move: Move) -> None:
    def worded(remark: Remark) -> str:
        return survey.given[remark.ref].message(remark.text, remark.path)

    warnings, earlier = list(map(worded, move.left)), survey.earlier
    if survey.context.options.move_to_secrets == "strict":
        refuse_to_leave(warnings, "--move-to-secrets=strict")
    for target in (survey.given[ref] for ref in sorted(move.replaced)):
        ref, live = target.ref, earlier.get(target.ref)
        if live and target.findings.knowing(live).of(live).exposed():
            text = "is no longer applied, but still holds a credential in the cluster"
            warnings.append(target.message(f"{text}; prune or delete it once nothing uses it"))
        if data_of(earlier.get(secret_of(ref))) != data_of(move.secrets[ref]):
            warnings += map(worded, move.hashes(ref))
    for text in warnings:
        survey.context.listener.warn(text)
