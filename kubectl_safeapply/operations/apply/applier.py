"""Applying many objects: stage by stage, and side by side within a stage."""

import time
from collections.abc import Callable, Sequence

from kubectl_safeapply.cluster.parallel import in_parallel
from kubectl_safeapply.cluster.session import Session
from kubectl_safeapply.cluster.waiting import wait_until_established
from kubectl_safeapply.errors import InputError, ObjectError
from kubectl_safeapply.objects import CRD, NAMESPACE, Object, ObjectRef, as_list, get_at
from kubectl_safeapply.operations.apply.ledger import Ledger
from kubectl_safeapply.operations.apply.one_object import EarlierStages, ObjectApply
from kubectl_safeapply.operations.apply.reading import LiveObjects, read_ahead
from kubectl_safeapply.operations.apply.recreating.backup import Backups
from kubectl_safeapply.operations.apply.recreating.one_at_a_time import OneAtATime
from kubectl_safeapply.operations.apply.safe_results import Applied, failure, success
from kubectl_safeapply.operations.apply.stages import in_stages
from kubectl_safeapply.operations.options import ApplyOptions
from kubectl_safeapply.operations.plan.lost_values import may_lose_values, refuse_to_lose_values
from kubectl_safeapply.operations.plan.planning import make_plan
from kubectl_safeapply.operations.plan.targets import Target
from kubectl_safeapply.results import Listener
from kubectl_safeapply.rollout_annotations import asks_to_be_recreated

_SECONDS_FOR_CRD_TO_SETTLE = 3.0


class Applier:
    """`on_applied` is told of each object that did not fail, from any thread."""

    def __init__(
        self,
        session: Session,
        options: ApplyOptions,
        listener: Listener,
        ledger: Ledger,
        on_applied: Callable[[Applied], None],
    ) -> None:
        self._session = session
        self._options = options
        self._listener = listener
        self._ledger = ledger
        self._on_applied = on_applied
        self._found: LiveObjects = {}
        self._backups = Backups(session.client, (target.ref for target in ledger.targets))
        self._old_crds: dict[ObjectRef | None, Object] = {}
        self._earlier = EarlierStages()
        self._turns = OneAtATime()

    def read_ahead(self, targets: Sequence[Target]) -> None:
        addresses = [target.address for target in targets if target.kind.resource]
        self._found = read_ahead(self._session.client, addresses, self._session.workers)

    def refuse_to_lose_values(self, targets: Sequence[Target]) -> None:
        """Ahead of all writes, as the rest of the input may have the same made-up password."""
        for target in targets:
            live = self._found.get(target.address) if target.kind.resource else None
            if live and may_lose_values(target, live):
                try:
                    refuse_to_lose_values(make_plan(target, live, self._options), self._options)
                except ObjectError as error:
                    raise InputError(failure(target, error, self._options).result.error) from None

    def apply(self, targets: Sequence[Target]) -> None:
        for stage in in_stages(targets):
            in_parallel(self._apply, stage, self._session.workers)

    def stop(self) -> None:
        self._turns.stop()

    def _apply(self, target: Target) -> None:
        session, options, earlier = self._session, self._options, self._earlier
        if asks_to_be_recreated(target.recorded):
            options = options._replace(force=True)
        try:
            live = self._read(target)
            applied = ObjectApply(
                target, live, session, options, earlier, self._turns, self._backups
            ).run()
            self._follow_up(applied)
            self._on_applied(applied)
            self._ledger.set(target, success(applied, options))
        except ObjectError as error:
            self._ledger.set(target, failure(target, error, options))
        self._listener.progress("applying", *self._ledger.progress)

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
