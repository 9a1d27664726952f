"""A whole apply: check the input, go through the stages, and then restart and prune."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from kubectl_safeapply.cluster.parallel import in_parallel
from kubectl_safeapply.cluster.session import Session
from kubectl_safeapply.cluster.waiting import polls, wait_until_established
from kubectl_safeapply.errors import InputError, ObjectError
from kubectl_safeapply.manifests.manifest import Manifest
from kubectl_safeapply.manifests.selector import parse_selector
from kubectl_safeapply.objects import CRD, NAMESPACE, Object, ObjectRef, as_list, get_at
from kubectl_safeapply.operations.apply.describing import Applied, bare, failure, success
from kubectl_safeapply.operations.apply.one_object import EarlierStages, ObjectApply
from kubectl_safeapply.operations.apply.reading import Found, read_ahead
from kubectl_safeapply.operations.apply.restart import Restarts
from kubectl_safeapply.operations.apply.stages import in_stages
from kubectl_safeapply.operations.apply.turns import RecreationTurns
from kubectl_safeapply.operations.options import ApplyOptions
from kubectl_safeapply.operations.plan.kinds import Kinds
from kubectl_safeapply.operations.plan.targets import Target, TargetMaker
from kubectl_safeapply.results import DetailedResult, Listener

_SECONDS_FOR_CRD_TO_SETTLE = 3.0


class NoObjectsError(InputError):
    pass


class ApplyRun:
    """Making one reads and checks the input. `results` also tells of a run cut short."""

    def __init__(
        self,
        session: Session,
        read_input: Callable[[], list[Manifest]],
        options: ApplyOptions,
        listener: Listener,
    ) -> None:
        manifests = read_input()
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
            from kubectl_safeapply.operations.apply.prune import Pruner

            self._pruner = Pruner(session, manifests, options, options.pruning, listener)
        self._kinds = Kinds(session, (manifest.body for manifest in chosen))
        labels = self._pruner.member_labels if self._pruner else None
        self._maker = TargetMaker(self._kinds, options.sensitivity, listener.warn, labels)
        self._targets = self._maker.make_all(chosen)
        self._done: dict[Manifest, DetailedResult] = {}
        self._pruned: list[DetailedResult] = []
        self._found: Found = {}
        self._old_crds: dict[ObjectRef | None, Object] = {}
        self._earlier = EarlierStages()
        self._turns = RecreationTurns()
        self._restarts = Restarts()

    def results(self) -> list[DetailedResult]:
        """In the input's order, and then what was pruned."""
        done = dict(self._done)
        listed = [done.get(t.manifest) or bare(t, "unfinished") for t in self._targets]
        return listed + self._pruned

    def execute(self) -> None:
        options, session = self._options, self._session
        waits = options.allow_missing_crds
        deferred = [target for target in self._targets if waits and target.kind.is_missing]
        present = [target for target in self._targets if not (waits and target.kind.is_missing)]
        addresses = [target.address for target in present if target.kind.resource]
        self._found = read_ahead(session.client, addresses, session.workers)
        foundations, *stages = in_stages(present)
        try:
            self._apply_all(foundations)
            if self._pruner:
                self._pruner.announce(self._targets)
            for stage in stages:
                self._apply_all(stage)
            self._apply_when_served(deferred)
        finally:
            self._turns.stop()
        if options.restart_dependents:
            self._restart_dependents()
        if self._pruner:
            self._pruner.announce(self._targets)  # another run may have narrowed the set meanwhile
            self._pruner.prune(self._targets, self.results(), self._pruned.append)

    def wait_until_ready(self) -> None:
        from kubectl_safeapply.operations.apply.readiness import wait_until_ready

        applied = [each for each in self._targets if not self._done[each.manifest].result.error]
        verdicts = wait_until_ready(self._session, applied, self._options.timeout, self._listener)
        for target, error in verdicts.items():
            self._update(target, error, ready=error is None)

    def _update(self, target: Target, error: str | None, **details: Any) -> None:
        done = self._done[target.manifest]
        result = replace(done.result, error=error and target.message(error))
        self._done[target.manifest] = done._replace(result=result, **details)

    def _apply_all(self, targets: list[Target]) -> None:
        in_parallel(self._apply, targets, self._session.workers)

    def _apply(self, target: Target) -> None:
        session, options, earlier = self._session, self._options, self._earlier
        try:
            live = self._read(target)
            applied = ObjectApply(target, live, session, options, earlier, self._turns).run()
            self._follow_up(applied)
            self._done[target.manifest] = success(applied, options)
        except ObjectError as error:
            self._done[target.manifest] = failure(target, error, options)
        self._listener.progress("applying", len(self._done), len(self._targets))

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

    def _follow_up(self, applied: Applied) -> None:
        target = applied.plan.target
        if self._options.restart_dependents:
            self._restarts.note(target, applied.before, applied.after)
        is_new_namespace = target.ref.group_kind == NAMESPACE and applied.action == "created"
        is_changed_crd = target.ref.group_kind == CRD and (
            get_at(applied.before, ("spec",)) != get_at(applied.after, ("spec",))
        )
        if is_new_namespace:
            self._earlier.assured.add(target.ref)
        if self._options.dry_run and (is_new_namespace or is_changed_crd):
            self._earlier.unwritten.add(target.ref)
            if applied.before:
                self._old_crds[target.ref] = applied.before
        elif is_changed_crd:
            wait_until_established(self._session.client, target.address)
            settled = time.monotonic() + _SECONDS_FOR_CRD_TO_SETTLE
            self._earlier.settling_until[target.ref] = settled

    def _apply_when_served(self, waiting: list[Target]) -> None:
        if self._options.dry_run:
            self._done |= {each.manifest: bare(each, "deferred") for each in waiting}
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
            self._targets = [remade.get(target, target) for target in self._targets]
            self._apply_all(list(remade.values()))
        for target in waiting:
            why = f"its CRD was not installed within {self._options.timeout:g}s"
            self._done[target.manifest] = bare(target, "failed", target.message(why))

    def _restart_dependents(self) -> None:
        for target in self._targets:
            if self._done[target.manifest].result.error and self._restarts.would_be_due(target):
                self._listener.warn(
                    f"{target.name} uses changed data but was not restarted, and a later run won't "
                    "know; use `kubectl rollout restart`"
                )
        in_parallel(self._restart, self._restarts.due(), self._session.workers)

    def _restart(self, target: Target) -> None:
        try:
            if not self._options.dry_run:
                self._restarts.roll(self._session.client, target)
            self._update(target, None, restarted=True)
        except ObjectError as error:
            self._update(target, f"could not be restarted: {error}")
