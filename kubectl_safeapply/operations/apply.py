"""A whole apply: check the input, go through the stages, and then restart and prune."""

import time
from collections.abc import Sequence
from dataclasses import replace

from kubectl_safeapply.cluster.parallel import in_parallel
from kubectl_safeapply.cluster.session import Session
from kubectl_safeapply.errors import InputError, ObjectError
from kubectl_safeapply.manifests.manifest import Manifest
from kubectl_safeapply.manifests.selector import parse_selector
from kubectl_safeapply.objects import CRD, NAMESPACE, Object, ObjectRef, as_list, get_at
from kubectl_safeapply.operations import outcomes
from kubectl_safeapply.operations.apply_object import ObjectApply, Surroundings
from kubectl_safeapply.operations.kinds import Kinds
from kubectl_safeapply.operations.options import ApplyOptions
from kubectl_safeapply.operations.reading import Found, read_ahead
from kubectl_safeapply.operations.restart import Restarts
from kubectl_safeapply.operations.stages import in_stages
from kubectl_safeapply.operations.targets import Target, TargetMaker
from kubectl_safeapply.operations.waiting import polls, wait_until_established
from kubectl_safeapply.results import Listener, Outcome

_SECONDS_FOR_CRD_TO_SETTLE = 3.0


class NoObjectsError(InputError):
    pass


class ApplyRun:
    """Making one checks the input. `outcomes` tells what was done, even of a run cut short."""

    def __init__(
        self,
        session: Session,
        manifests: Sequence[Manifest],
        options: ApplyOptions,
        listener: Listener,
    ) -> None:
        options.check()
        self._session = session
        self._options = options
        self._listener = listener
        selects = parse_selector(options.selector)
        chosen = [manifest for manifest in manifests if selects(manifest.body)]
        if not chosen:
            raise NoObjectsError("no objects passed to apply")
        self._pruner = None
        if options.pruning:
            from kubectl_safeapply.operations.prune import Pruner

            self._pruner = Pruner(session, manifests, options, options.pruning, listener)
        self._kinds = Kinds(session, (manifest.body for manifest in chosen))
        labels = self._pruner.member_labels if self._pruner else None
        self._maker = TargetMaker(self._kinds, options.sensitive, listener.warn, labels)
        self.targets = self._maker.make_all(chosen)
        self._done: dict[Manifest, Outcome] = {}
        self._pruned: list[Outcome] = []
        self._found: Found = {}
        self._old_crds: dict[ObjectRef | None, Object] = {}
        self._surroundings = Surroundings()
        self._restarts = Restarts()

    def outcomes(self) -> list[Outcome]:
        """In the input's order, and then what was pruned."""
        done = dict(self._done)
        listed = [done.get(t.manifest) or outcomes.bare(t, "unfinished") for t in self.targets]
        return listed + self._pruned

    def execute(self) -> None:
        options, session = self._options, self._session
        waits = options.allow_missing_crds
        deferred = [target for target in self.targets if waits and target.kind.is_missing]
        present = [target for target in self.targets if not (waits and target.kind.is_missing)]
        addresses = [target.address for target in present if target.kind.resource]
        self._found = read_ahead(session.client, addresses, session.workers)
        foundations, *stages = in_stages(present)
        try:
            self._apply_all(foundations)
            if self._pruner:
                self._pruner.announce(self.targets)
            for stage in stages:
                self._apply_all(stage)
            self._apply_when_served(deferred)
        finally:
            self._surroundings.gaps.close()
        if self._pruner:
            self._pruner.announce(self.targets)  # another run may have narrowed the set meanwhile
        if options.restart_dependents:
            self._restart_dependents()
        if self._pruner:
            self._pruner.prune(self.targets, self.outcomes(), self._pruned.append)

    def _apply_all(self, targets: list[Target]) -> None:
        in_parallel(self._apply, targets, self._session.workers)

    def _apply(self, target: Target) -> None:
        work = None
        try:
            live = self._read(target)
            work = ObjectApply(target, live, self._session, self._options, self._surroundings)
            work.run()
            assert work.plan
            self._follow_up(work)
            outcome = outcomes.success(work, work.plan, self._options)
        except ObjectError as error:
            outcome = outcomes.failure(target, error, work.plan if work else None, self._options)
        self._done[target.manifest] = outcome
        self._listener.progress("applying", len(self._done), len(self.targets))

    def _read(self, target: Target) -> Object | None:
        client, address = self._session.client, target.address
        live = self._found.pop(address) if address in self._found else client.get(address)
        old_versions = as_list(get_at(self._old_crds.get(target.kind.crd), ("spec", "versions")))
        served = [version["name"] for version in old_versions if version.get("served")]
        if live is None and served and address.resource.version not in served:
            # In a dry run, a version that the CRD in the input adds is not there to be read.
            live = client.get(
                address._replace(resource=address.resource._replace(version=served[0]))
            )
            return live and live | {"apiVersion": address.resource.api_version}
        return live

    def _follow_up(self, work: ObjectApply) -> None:
        target = work.target
        if self._options.restart_dependents:
            self._restarts.note(target, work.before, work.after)
        is_new_namespace = target.ref.group_kind == NAMESPACE and work.action == "created"
        is_changed_crd = target.ref.group_kind == CRD and (
            get_at(work.before, ("spec",)) != get_at(work.after, ("spec",))
        )
        if self._options.dry_run and (is_new_namespace or is_changed_crd):
            self._surroundings.unwritten.add(target.ref)
            if work.before:
                self._old_crds[target.ref] = work.before
        elif is_changed_crd:
            wait_until_established(self._session.client, target.address)
            settled = time.monotonic() + _SECONDS_FOR_CRD_TO_SETTLE
            self._surroundings.settling_until[target.ref] = settled

    def _apply_when_served(self, waiting: list[Target]) -> None:
        if self._options.dry_run:
            self._done |= {each.manifest: outcomes.bare(each, "deferred") for each in waiting}
            return
        total = len(waiting)
        for _ in polls(self._options.timeout):
            if not waiting:
                return
            self._listener.progress("waiting for CRDs", total - len(waiting), total)
            self._kinds.look_up(target.recorded for target in waiting)
            served = [each for each in waiting if self._kinds.of(each.recorded).resource]
            waiting = [each for each in waiting if each not in served]
            # Only now is it known whether they have a namespace.
            remade = {each: self._maker.make(each.manifest) for each in served}
            self.targets = [remade.get(target, target) for target in self.targets]
            self._apply_all(list(remade.values()))
        for target in waiting:
            why = f"its CRD was not installed within {self._options.timeout:g}s"
            self._done[target.manifest] = outcomes.bare(target, "failed", target.message(why))

    def _restart_dependents(self) -> None:
        for target in self.targets:
            if self._done[target.manifest].result.error and self._restarts.would_be_due(target):
                self._listener.warn(
                    f"{target.name} uses changed data but was not restarted, and a later run won't "
                    "know; use `kubectl rollout restart`"
                )
        in_parallel(self._restart, self._restarts.due(), self._session.workers)

    def _restart(self, target: Target) -> None:
        outcome = self._done[target.manifest]
        try:
            if not self._options.dry_run:
                self._restarts.roll(self._session.client, target)
            outcome = outcome._replace(restarted=True)
        except ObjectError as error:
            message = target.message(f"could not be restarted: {error}")
            outcome = outcome._replace(result=replace(outcome.result, error=message))
        self._done[target.manifest] = outcome
