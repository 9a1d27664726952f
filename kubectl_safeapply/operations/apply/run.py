"""A whole run: check the input, apply and restart wave by wave, wait, and prune.

What most runs don't need is imported where it is used, to keep the start quick.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

from kubectl_safeapply.cluster.discovery import is_built_in
from kubectl_safeapply.cluster.resources import Address
from kubectl_safeapply.cluster.session import Session
from kubectl_safeapply.cluster.waiting import polls
from kubectl_safeapply.errors import InputError
from kubectl_safeapply.manifests.manifest import Manifest
from kubectl_safeapply.manifests.selector import parse_selector
from kubectl_safeapply.objects import Object, is_secret
from kubectl_safeapply.operations.apply.applier import Applier
from kubectl_safeapply.operations.apply.ledger import Ledger
from kubectl_safeapply.operations.apply.safe_results import Applied, bare
from kubectl_safeapply.operations.apply.stages import in_waves, is_foundation
from kubectl_safeapply.operations.options import ApplyOptions
from kubectl_safeapply.operations.plan.kinds import Kinds
from kubectl_safeapply.operations.plan.targets import Target, TargetMaker
from kubectl_safeapply.results import DetailedResult, Listener

if TYPE_CHECKING:
    from kubectl_safeapply.operations.apply.pruning.applyset import ApplySet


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
        self._set = self._open_set() if options.applyset else None
        self._pruner = None
        if options.prune:
            from kubectl_safeapply.operations.apply.pruning.prune import Pruner

            self._pruner = Pruner(session, manifests, options, self._set, listener.warn)
        self._kinds = Kinds(session, (manifest.body for manifest in chosen))
        labels = self._set.member_labels if self._set else None
        self._maker = TargetMaker(self._kinds, options.sensitivity, listener.warn, labels)
        self._ledger = Ledger(self._maker.make_all(chosen))
        if self._pruner and not self._ledger.targets:
            raise NoObjectsError("no objects passed to apply")
        if self._set:
            self._set.refuse_parent_among(self._ledger.targets)
        if not self._pruner:
            options.sensitivity.rules.warn_of_idle(listener.warn)
        self._waves = in_waves(self._ledger.targets)
        self._applier = Applier(session, options, listener, self._ledger, self._note)
        self._restarts = None
        if options.restart_dependents:
            from kubectl_safeapply.operations.apply.restarts.restarts import Restarts

            self._restarts = Restarts(session, options, listener, self._ledger)
        self._will_wait = not options.dry_run and (options.wait_ready or len(self._waves) > 1)
        # What has been applied and rolled since the last wait.
        self._applied: list[Applied] = []
        self._rolled: dict[Address, Object] = {}
        self._is_whole = False
        self._has_written = False
        self._pruned: list[DetailedResult] = []

    def results(self) -> list[DetailedResult]:
        return self._ledger.all() + self._pruned

    def execute(self) -> None:
        self.apply()
        self.wait_and_prune()

    def apply(self) -> None:
        if self._pruner and self._will_wait:
            self._pruner.fix_candidates(self._ledger.targets)
        try:
            self._is_whole = self._apply_waves()
        finally:
            self._applier.stop()
        if self._restarts and self._is_whole:
            self._rolled |= self._restarts.roll_the_rest()
        if self._set:
            self._set.announce(self._ledger.targets)  # another run may have narrowed it meanwhile

    def wait_and_prune(self) -> None:
        """Pruning is last, as the old pods need the old objects until the new pods are ready."""
        if self._options.wait_ready:
            self._wait()
        if self._restarts:
            self._restarts.finish(is_whole=self._is_whole)
        if self._pruner and self._ledger.has_errors:
            self._listener.warn("nothing is pruned, because of the errors")
        elif self._pruner:
            self._pruner.prune(self._ledger.targets, self._pruned.append)
        if self._pruner:
            # Only now, as a rule may be there to keep an object that has left the input.
            self._options.sensitivity.rules.warn_of_idle(self._listener.warn)

    def _open_set(self) -> "ApplySet":
        from kubectl_safeapply.operations.apply.pruning.applyset import ApplySet

        return ApplySet(self._session, self._options, self._listener.warn)

    def _apply_waves(self) -> bool:
        """Tells whether every wave had its turn."""
        foundations = [target for target in self._ledger.targets if is_foundation(target.ref)]
        (previous, first), *later = self._waves.items()
        later_secrets = [each for _, wave in later for each in wave if is_secret(each.recorded)]
        self._applier.read_ahead(foundations + first + later_secrets)
        if not self._options.dry_run:  # a plan shows the other objects all the same
            self._applier.refuse_to_lose_values(first + later_secrets)
        self._applier.apply(foundations)
        if self._set:
            self._set.announce(self._ledger.targets)
        self._apply_wave(first)
        for number, wave in later:
            if self._restarts:
                self._rolled |= self._restarts.roll_due()
            if not self._ledger.has_errors:
                self._wait()
            if self._ledger.has_errors and not self._options.dry_run:
                self._listener.warn(f"wave {number} is not applied, as wave {previous} has failed")
                return False
            # The waves before it may have installed its CRDs, or changed its objects.
            wave = self._looked_up_again(wave)
            self._applier.read_ahead(wave)
            self._apply_wave(wave)
            previous = number
        return True

    def _apply_wave(self, wave: list[Target]) -> None:
        may_defer = self._options.allow_missing_crds
        self._applier.apply([each for each in wave if not (may_defer and each.kind.is_missing)])
        self._apply_when_served([each for each in wave if may_defer and each.kind.is_missing])

    def _apply_when_served(self, waiting: list[Target]) -> None:
        if self._options.dry_run:
            for target in waiting:
                self._ledger.set(target, bare(target, "deferred"))
            return
        total = len(waiting)
        for _ in polls(self._options.timeout):
            if not waiting:
                return
            self._listener.progress("waiting for CRDs", total - len(waiting), total)
            targets = self._looked_up_again(waiting)
            self._applier.apply([target for target in targets if target.kind.resource])
            waiting = [target for target in targets if not target.kind.resource]
        for target in waiting:
            why = f"its CRD was not installed within {self._options.timeout:g}s"
            self._ledger.set(target, bare(target, "failed", target.message(why)))

    def _looked_up_again(self, targets: list[Target]) -> list[Target]:
        """One whose kind is now served is made anew, as only now is its namespace known."""
        self._kinds.look_up(target.recorded for target in targets if target.kind.is_missing)
        return [
            self._maker.make(target.manifest)
            if target.kind.is_missing and self._kinds.of(target.recorded).resource
            else target
            for target in targets
        ]

    def _note(self, applied: Applied) -> None:
        if self._restarts:
            self._restarts.note(applied)
        if applied.action != "unchanged":
            self._has_written = True
        if self._will_wait:
            self._applied.append(applied)

    def _wait(self) -> None:
        if not self._will_wait:
            return
        from kubectl_safeapply.operations.apply.readiness.judging import Awaited
        from kubectl_safeapply.operations.apply.readiness.wait import Wait

        awaited = [Awaited.after(applied) for applied in self._applied] + [
            Awaited(address, self._ledger.name_of(address.ref), state, has_new_spec=True)
            for address, state in self._rolled.items()
        ]
        changed = {
            applied.plan.target.address: applied.before
            for applied in self._applied
            if applied.before
            and applied.action != "unchanged"
            and not is_built_in(applied.plan.target.ref.group)
        }
        self._applied, self._rolled = [], {}
        wait = Wait(awaited, self._session, self._options, self._listener)
        for address, found in wait.run(after_writes=self._has_written).items():
            self._ledger.update(address, found.error, ready=found.ready)
            if self._pruner and address in changed and not found.has_seen_its_spec:
                self._pruner.in_use.note_unconfirmed_change(changed[address])
