"""`--move-to-secrets`: from the input's targets to those that an ordinary run then applies."""

from collections.abc import Collection, Sequence
from functools import cache

from kubectl_safeapply.errors import InputError, ObjectError
from kubectl_safeapply.kube.annotations import (
    MOVED,
    MOVED_FROM,
    SHOWN_KEYS,
    listed_parts,
    may_be_moved,
)
from kubectl_safeapply.kube.kinds import CONFIG_MAP, JOB, POD
from kubectl_safeapply.kube.moved import number_of, numbers_in, secret_of, source_of
from kubectl_safeapply.kube.objects import (
    ObjectRef,
    annotations,
    data_of,
    is_secret,
    uid_of,
    with_annotation,
)
from kubectl_safeapply.kube.paths import Object, as_map, get_at, scalars
from kubectl_safeapply.kube.references import uses_of
from kubectl_safeapply.kube.workloads import pod_spec_path
from kubectl_safeapply.move.earlier import EarlierMoves
from kubectl_safeapply.move.frozen_pods import as_it_runs, with_plain_references, would_be_recreated
from kubectl_safeapply.move.inheritance import (
    adding_to_its_secret,
    credentials_of,
    refusal_of,
    with_what_is_live,
)
from kubectl_safeapply.move.live_facts import LiveFacts
from kubectl_safeapply.move.rewrite import (
    Move,
    Remark,
    Source,
    config_maps_read_by,
    is_valid,
    reading_moved,
    refuse_to_leave,
    secret_for_config_map,
)
from kubectl_safeapply.options import ApplyOptions, Context
from kubectl_safeapply.plan.planner import read_live
from kubectl_safeapply.plan.planning import make_plan
from kubectl_safeapply.plan.targets import Target, TargetMaker
from kubectl_safeapply.secrecy.detect.copies import KnownValues
from kubectl_safeapply.secrecy.detect.findings import Findings
from kubectl_safeapply.secrecy.detect.known import known_values
from kubectl_safeapply.secrecy.record.sealing import Sealing

_IS_FROZEN = "its pod can't change; delete it, and apply it again"
_HAS_CHANGED = "another writer has just changed it; run the command again"


class Mover:
    """Making one reads the cluster, and writes nothing. `live` is for the run to use too."""

    def __init__(self, context: Context, maker: TargetMaker, listed: Sequence[Target]) -> None:
        self._context, self._maker, self._listed = context, maker, listed
        applied = [each for each in listed if not each.why_skipped]
        self._earlier = EarlierMoves(context.session, read_live(context.session, applied))
        self.live = self._earlier.live
        self._in_input = {each.ref for each in applied}
        readable = [e for e in applied if not (e.manifest.is_locked or is_secret(e.body))]
        self._named = {ref for e in readable if pod_spec_path(e.body) for ref in uses_of(e.body)}
        known = self._read_earlier_moves(readable)
        self._given = {each.ref: each.among(known) for each in readable}
        self._prepared: dict[ObjectRef, Target] = {}  # with what they inherit
        self._sources = {ref: self._source(target) for ref, target in self._given.items()}
        self._is_frozen = cache(self._keeps_its_pod)

    def targets(self) -> list[Target]:
        """The input's targets in order, less the replaced ConfigMaps, and then the new Secrets."""
        sources = list(self._sources.values())
        move = Move(sources, LiveFacts(self._context, self._earlier, sources, self._after))
        changed = {
            ref: self._config_map(ref, move)
            if ref.group_kind == CONFIG_MAP
            else self._workload(ref, move)
            for ref in self._prepared
        }
        secrets = [
            self._secret(ref, move.secrets[ref]) for ref in self._given if ref in move.secrets
        ]
        self._tell_what_stays(move)
        return [
            each if each.why_skipped else changed.get(each.ref) or each
            for each in self._listed
            if each.why_skipped or each.ref not in move.replaced
        ] + secrets

    def _read_earlier_moves(self, targets: list[Target]) -> KnownValues:
        """Returns the known credentials. A value that was moved as a copy is one of those."""
        earlier, own, first = self._earlier, list[ObjectRef](), list[ObjectRef]()
        movable = [
            e.ref for e in targets if e.ref.group_kind == CONFIG_MAP or pod_spec_path(e.body)
        ]
        for each in (each for each in targets if pod_spec_path(each.body)):
            numbers = numbers_in(earlier.get(each.ref))
            own += (secret_of(each.ref, number) for number in numbers)
            first += [secret_of(each.ref, 1)] if each.findings.fields and not numbers else []
        whole = [secret_of(ref) for ref in (*movable, *self._named) if ref.group_kind == CONFIG_MAP]
        earlier.read([*whole, *own, *first])
        # What can't be read may hold other values, so only a read-only plan may go on without it.
        for ref in (*movable, *own, *earlier.in_templates.intersection(whole)):
            if (refusal := earlier.refusal(ref)) and not self._context.options.read_only:
                raise InputError(f"--move-to-secrets must read {ref}: {refusal}")
        moved = (Findings(earlier.get(ref)) for ref in own)
        return known_values([*(each.findings for each in self._listed), *moved])

    def _source(self, given: Target) -> Source:
        ref, earlier, target = given.ref, self._earlier, given
        if ref.group_kind == CONFIG_MAP and (earlier.is_moved(ref) or earlier.is_split(ref)):
            is_export = uid_of(given.body) or MOVED in annotations(given.body)
            if is_export or secret_of(ref) in self._named:
                given = adding_to_its_secret(given, earlier.get(secret_of(ref)))
        if ref.group_kind == CONFIG_MAP or pod_spec_path(given.body):
            target = self._prepared[ref] = with_what_is_live(given, earlier)
        may_move = bool(self._context.options.move_to_secrets) and may_be_moved(given.body)
        # A Secret that is in use has the create-only values, and keeps them as any Secret does.
        is_moved = ref.group_kind == CONFIG_MAP and earlier.is_moved(ref)
        found = credentials_of(target, earlier.get(ref))
        return Source((given if is_moved else target).body, target.findings, found, may_move)

    def _keeps_its_pod(self, ref: ObjectRef) -> bool:
        """Whether it is a Job or a Pod that exists, and that only the move would change."""
        target = self._prepared[ref]
        current = self._earlier.current(target.body) if ref.group_kind in (JOB, POD) else {}
        plain = current and with_plain_references(current, target.body)
        return bool(plain) and not would_be_recreated(target, plain, self._context)

    def _after(self, live: Object, moved: Collection[ObjectRef]) -> Object:
        """A live object of the input as its apply would leave it, with these ConfigMaps moved."""
        ref, target = ObjectRef.of(live), self._given[ObjectRef.of(live)]
        if ref.group_kind != CONFIG_MAP:
            if not (read := config_maps_read_by(live).intersection(moved)):
                return live
            if self._is_frozen(ref):  # an earlier release may have given it the Secrets as well
                return {} if uses_of(live).keys() >= set(map(secret_of, read)) else live
            target = self._prepared[ref].moved_to(reading_moved(self._sources[ref], moved))
        return _merged(target, live, self._context.options)

    def _config_map(self, ref: ObjectRef, move: Move) -> Target | None:
        earlier, target = self._earlier, self._prepared[ref]
        if ref in move.replaced or not (earlier.is_moved(ref) or earlier.is_split(ref)):
            return None
        if earlier.is_split(ref) and earlier.is_read_elsewhere(ref):
            text = "an earlier release moved its keys; apply it together with all of its readers"
            raise InputError(target.message(f"{text}, with the right to list workloads"))
        if earlier.is_moved(ref) and ref not in move.secrets and is_valid(target.body):
            secret = self._maker.made_for(target, secret_for_config_map(target.body, ()))
            after = _merged(secret, earlier.get(secret.ref), self._context.options)
            if added := data_of(after).keys() - data_of(target.body).keys():
                text = (
                    f"can't be put back, as another writer has added {min(added)} to {secret.ref}"
                )
                raise InputError(target.message(f"{text}; add that key to the manifest"))
        return target

    def _workload(self, ref: ObjectRef, move: Move) -> Target | None:
        target, live, body = self._prepared[ref], self._earlier.get(ref), move.workloads.get(ref)
        self._refuse_outdated_config_maps(body or target.body)
        if not body and MOVED not in annotations(live):
            return None
        read = config_maps_read_by(target.body)
        if body:
            ours = (
                e
                for e in uses_of(body)
                if number_of(e, ref) is not None or e in map(secret_of, read)
            )
            body = with_annotation(body, MOVED, ",".join(sorted(each.name for each in ours)))
        final = target.moved_to(body) if body else target
        if (
            self._sources[ref].may_move
            and self._is_frozen(ref)
            and would_be_recreated(final, live, self._context)
        ):
            kept = target.rewritten(as_it_runs(target.body, live))
            texts = {text for _, text in scalars(kept.body)}
            move.secrets.pop(ref, None)
            literals = (at for at in self._sources[ref].found if get_at(target.body, at) in texts)
            move.leave(self._sources[ref], _IS_FROZEN, literals)
            return kept.assuming(lambda now: None if uid_of(now) == uid_of(live) else _HAS_CHANGED)
        # A prune by another run may have taken a Secret since its template stopped naming it.
        expected = [annotations(obj).get(MOVED) for obj in (live, final.body)]
        final = final.assuming(
            lambda now: (
                _HAS_CHANGED if now and annotations(now).get(MOVED) not in expected else None
            )
        )
        names = listed_parts(str(expected[1] or ""))
        going_back = (each for each in read if secret_of(each) in uses_of(live))
        final.needs = [*(secret_of(ref)._replace(name=name) for name in names), *going_back]
        return final

    def _refuse_outdated_config_maps(self, workload: Object) -> None:
        earlier, ref = self._earlier, ObjectRef.of(workload)
        for each in sorted(config_maps_read_by(workload) - self._in_input):
            is_elsewhere = earlier.is_moved(each) or earlier.is_split(each)
            if is_elsewhere and secret_of(each) not in uses_of(workload):
                live = earlier.get(each)
                if not live or data_of(earlier.current(live)) != data_of(live):
                    text = f"would not find the data of {each}, which is in {secret_of(each)}"
                    raise InputError(self._given[ref].message(f"{text}; apply both in one run"))

    def _secret(self, ref: ObjectRef, body: Object) -> Target:
        source, earlier = self._prepared[ref], self._earlier
        name, body = ObjectRef.of(body), with_annotation(body, MOVED_FROM, str(ref))
        if name in self._in_input or (earlier.get(name) and source_of(earlier.get(name)) != ref):
            why = f"its credentials would go into {name}, which is not the plugin's"
            raise InputError(source.message(f"{why}; rename one of the two"))
        if ref.group_kind != CONFIG_MAP:
            # Not even --force may give its number to other values.
            return self._maker.made_for(source, body | {"immutable": True}).assuming(
                lambda now: _HAS_CHANGED if now and data_of(now) != body["data"] else None
            )
        shown = ",".join(_keys_to_show(self._sources[ref]))
        secret = self._maker.made_for(source, with_annotation(body, SHOWN_KEYS, shown))
        if earlier.is_moved(ref):
            return secret
        refusal = (
            refusal_of(self._given[ref], earlier.get(ref), self._context.options)
            if earlier.get(ref)
            else None
        )
        # Its create-only values are the ConfigMap's, and not those of a Secret that is out of use.
        return secret.with_live_values(secret.create_only, {}).assuming(lambda _now: refusal)

    def _tell_what_stays(self, move: Move) -> None:
        def worded(remark: Remark) -> str:
            return self._given[remark.ref].message(remark.text, remark.path)

        left, earlier = list(map(worded, move.left)), self._earlier
        if self._context.options.move_to_secrets == "strict":
            refuse_to_leave(left, "--move-to-secrets=strict")
        for ref, target in self._given.items():
            if ref in move.replaced:
                live = earlier.get(ref)
                if live and target.findings.knowing(live).of(live).exposed():
                    text = "is no longer applied, but still holds a credential in the cluster"
                    left.append(target.message(f"{text}; prune or delete it once nothing uses it"))
                if data_of(earlier.get(secret_of(ref))) != data_of(move.secrets[ref]):
                    left += map(worded, move.hashes(ref))
        for text in left:
            self._context.listener.warn(text)


def _merged(target: Target, live: Object, options: ApplyOptions) -> Object:
    try:
        return make_plan(target, live, options._replace(sealing=Sealing("strip"))).after
    except ObjectError:
        return {}  # its own apply meets the same error, and reports it


def _keys_to_show(config_map: Source) -> list[str]:
    """The keys in which a later diff will find all credentials again, with no flag or record."""
    alone, found = Findings(config_map.obj, config_map.findings.knowledge).fields, config_map.found
    paths = (("data", key) for key in sorted(as_map(config_map.obj.get("data"))))
    return [
        at[1]
        for at in paths
        if at not in found or (found[at].is_guess and found[at] == alone.get(at))
    ]
