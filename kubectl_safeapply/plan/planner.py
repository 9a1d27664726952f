"""Planning many objects at the start of a run, and planning again those that have changed."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from kubectl_safeapply.cluster.api_error import ApiError
from kubectl_safeapply.cluster.listing import LiveObjects, get_all
from kubectl_safeapply.cluster.session import Session
from kubectl_safeapply.errors import ObjectError
from kubectl_safeapply.kube.objects import holds_values, version_of
from kubectl_safeapply.kube.paths import Object
from kubectl_safeapply.options import Context
from kubectl_safeapply.parallel import in_parallel
from kubectl_safeapply.plan.lost_values import refuse_to_lose_values
from kubectl_safeapply.plan.planning import make_plan, unsealed_plan
from kubectl_safeapply.plan.plans import Plan
from kubectl_safeapply.plan.target_maker import TargetMaker
from kubectl_safeapply.plan.targets import Target
from kubectl_safeapply.secrecy.detect.copies import KnownValues
from kubectl_safeapply.secrecy.detect.findings import Findings


@holds_values
class Planned(NamedTuple):
    target: Target
    live: Object | ApiError | None
    plan: Plan | ObjectError | None  # None if sops can't decrypt the manifest


def read_live(
    session: Session, targets: Iterable[Target], read_already: LiveObjects | None = None
) -> LiveObjects:
    have, addresses = read_already or {}, (each.address for each in filter(_can_be_read, targets))
    return have | get_all(session, (address for address in addresses if address not in have))


def findings_in_live(targets: Iterable[Target], live: LiveObjects) -> Iterator[Findings]:
    """Yields the sensitive fields of each live object that may hold values its manifest lacks."""
    for target in filter(_can_be_read, targets):
        obj = live.get(target.address)
        if isinstance(obj, dict) and (findings := target.live_findings(obj)):
            yield findings


def _can_be_read(target: Target) -> bool:
    return bool(target.kind.resource) and not target.manifest.lacks_key


class Planner(NamedTuple):
    context: Context
    maker: TargetMaker

    def plan_all(
        self, targets: Sequence[Target], live: LiveObjects, known: KnownValues
    ) -> list[Planned]:
        # In parallel, because a plan may have to download its kind's schema.
        workers = self.context.session.workers
        return in_parallel(lambda each: self._plan(each.with_known(known), live), targets, workers)

    def refreshed(self, planned: Sequence[Planned], known: KnownValues) -> list[Planned]:
        """Reads the objects again, and plans again those that have changed or had no plan."""
        targets = self.maker.looked_up_again([each.target for each in planned], known)
        live = read_live(self.context.session, targets)

        def refresh(pair: tuple[Planned, Target]) -> Planned:
            old, target = pair
            if isinstance(old.plan, Plan):
                now = live[target.address]
                if not isinstance(now, ApiError) and version_of(now) == version_of(old.plan.live):
                    return old
            return self._plan(target, live)

        pairs = list(zip(planned, targets, strict=True))
        return in_parallel(refresh, pairs, self.context.session.workers)

    def with_index(self, planned: Planned, known: KnownValues) -> Planned:
        """Plans the object again, unless its plan already hides the `known` credentials."""
        target, live, plan = planned
        if target.findings.clues.known is known or not isinstance(plan, Plan):
            return planned
        return self._plan(target.with_known(known), {target.address: live})

    def _plan(self, target: Target, live: LiveObjects) -> Planned:
        if target.manifest.lacks_key:
            return Planned(target, None, None)
        obj = None
        try:
            obj = live[target.address]
            plan = obj if isinstance(obj, ApiError) else self._checked_plan(target, obj)
            return Planned(target, obj, plan)
        except ObjectError as error:
            return Planned(target, obj, error)

    def _checked_plan(self, target: Target, live: Object | None) -> Plan:
        options = self.context.options
        try:
            plan = make_plan(target, live, options)
        except ObjectError:
            # The error may come from encrypting the record. Check an unencrypted plan for lost
            # credentials, because those must stop the whole run and not just this object.
            refuse_to_lose_values(unsealed_plan(target, live, options), options)
            raise
        refuse_to_lose_values(plan, options)
        return plan
