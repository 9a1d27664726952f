"""Applying many objects: stage by stage, and side by side within a stage."""

from collections.abc import Sequence

from kubectl_safeapply.cluster.waiting import polls
from kubectl_safeapply.errors import InputError, ObjectError
from kubectl_safeapply.operations.apply.context import Context
from kubectl_safeapply.operations.apply.one_object import ObjectApply
from kubectl_safeapply.operations.apply.reading import LiveObjects, read_ahead
from kubectl_safeapply.operations.apply.recreating.backup import Backups
from kubectl_safeapply.operations.apply.recreating.one_at_a_time import OneAtATime
from kubectl_safeapply.operations.apply.safe_results import NO_KEY, bare, failure, success
from kubectl_safeapply.operations.apply.stages import in_stages
from kubectl_safeapply.operations.plan.lost_values import may_lose_values, refuse_to_lose_values
from kubectl_safeapply.operations.plan.planning import make_plan
from kubectl_safeapply.operations.plan.targets import Target, TargetMaker
from kubectl_safeapply.parallel import in_parallel
from kubectl_safeapply.rollout_annotations import asks_to_be_recreated


class Applier:
    def __init__(self, context: Context, maker: TargetMaker, live: LiveObjects) -> None:
        self._context = context
        self._maker = maker
        self._live = live  # what has been read ahead
        self._backups = Backups(context.session.client, (t.ref for t in context.ledger.targets))
        self._turns = OneAtATime()

    def read_ahead(self, targets: Sequence[Target]) -> None:
        session = self._context.session
        targets = [each for each in targets if each.kind.resource and not each.manifest.is_locked]
        addresses = [target.address for target in targets]
        unread = [address for address in addresses if address not in self._live]
        self._live |= read_ahead(session.client, unread, session.workers)
        for target in targets:
            live = self._live.get(target.address)
            # Now, as an old password may also be in an object that is planned earlier.
            if live and not target.is_plainly_held_by(live):
                target.findings.knowing(live).of(live).teach_the_run()

    def refuse_to_lose_values(self, targets: Sequence[Target]) -> None:
        """Checks ahead of all writes, as other objects may have the same made-up password."""
        options = self._context.options
        for target in targets:
            live = self._live.get(target.address) if target.kind.resource else None
            if live and may_lose_values(target, live):
                try:
                    refuse_to_lose_values(make_plan(target, live, options), options)
                except ObjectError as error:
                    raise InputError(failure(target, error, options).result.error) from None

    def look_again_and_apply(self, wave: Sequence[Target]) -> None:
        """Applies a later wave, whose CRDs and objects the earlier ones may have changed."""
        wave = self._maker.looked_up_again(wave)
        self._live.clear()
        self.read_ahead(wave)
        self.apply(wave)

    def apply(self, targets: Sequence[Target]) -> None:
        may_defer = self._context.options.allow_missing_crds
        self._apply_all([each for each in targets if not (may_defer and each.kind.is_missing)])
        self._apply_when_served([each for each in targets if may_defer and each.kind.is_missing])

    def _apply_when_served(self, waiting: list[Target]) -> None:
        _session, options, listener, writer, ledger = self._context
        if not writer.is_real:
            for target in waiting:
                ledger.set(target, bare(target, "deferred"))
            return
        total = len(waiting)
        for _ in polls(options.timeout):
            if not waiting:
                return
            listener.progress("waiting for CRDs", total - len(waiting), total)
            targets = self._maker.looked_up_again(waiting)
            self._apply_all([target for target in targets if target.kind.resource])
            waiting = [target for target in targets if not target.kind.resource]
        for target in waiting:
            why = f"its CRD was not installed within {options.timeout:g}s"
            ledger.set(target, bare(target, "failed", target.message(why)))

    def _apply_all(self, targets: Sequence[Target]) -> None:
        try:
            for stage in in_stages(targets):
                in_parallel(self._apply_one, stage, self._context.session.workers)
        except BaseException:
            self._turns.stop()
            raise

    def _apply_one(self, target: Target) -> None:
        context = self._context
        if target.manifest.is_locked:
            context.ledger.set(target, bare(target, "unknown")._replace(why_unknown=NO_KEY))
            return
        if asks_to_be_recreated(target.recorded):
            context = context._replace(options=context.options._replace(force=True))
        session, options, listener, writer, ledger = context
        try:
            if failed := next(filter(ledger.has_failed, target.needs), None):
                raise ObjectError(f"is not applied, as it needs {failed}, which has failed")
            address = target.address
            live = self._live.pop(address) if address in self._live else session.client.get(address)
            live = live or writer.find_at_an_old_version(target)
            applied = ObjectApply(target, live, context, self._turns, self._backups).run()
            writer.follow_up(applied)
            ledger.note(applied)
            ledger.set(target, success(applied, options))
        except ObjectError as error:
            ledger.set(target, failure(target, error, options))
        target.forget_other_versions()
        listener.progress("applying", *ledger.progress)
