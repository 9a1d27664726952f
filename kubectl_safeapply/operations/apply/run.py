"""A whole run: read and check the input, build the list of steps, and take them in order.

What most runs don't need is imported where it is used, to keep the start quick.
"""

import contextlib
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING

from kubectl_safeapply.cluster.session import Session
from kubectl_safeapply.errors import InputError
from kubectl_safeapply.manifests.manifest import Manifest
from kubectl_safeapply.manifests.selector import parse_selector
from kubectl_safeapply.objects import is_secret
from kubectl_safeapply.operations.apply.applier import Applier
from kubectl_safeapply.operations.apply.context import Context
from kubectl_safeapply.operations.apply.ledger import Ledger
from kubectl_safeapply.operations.apply.stages import in_waves, is_foundation
from kubectl_safeapply.operations.apply.writers import writer_for
from kubectl_safeapply.operations.options import ApplyOptions
from kubectl_safeapply.operations.plan.kinds import Kinds
from kubectl_safeapply.operations.plan.targets import TargetMaker
from kubectl_safeapply.results import DetailedResult, Listener

if TYPE_CHECKING:
    from kubectl_safeapply.operations.apply.moving.mover import Mover
    from kubectl_safeapply.operations.apply.pruning.applyset import ApplySet

Step = Callable[[], None]


class NoObjectsError(InputError):
    pass


class _WaveFailedError(Exception):
    pass


class ApplyRun:
    """One apply. Making it reads and checks the input. `results` also tells of a run cut short."""

    def __init__(
        self,
        session: Session,
        read_input: Callable[[], list[Manifest]],
        options: ApplyOptions,
        listener: Listener,
    ) -> None:
        manifests = read_input()
        options.check()
        selects = parse_selector(options.selector)
        nameless = [each for each in manifests if not each.body]
        chosen = [
            each for each in manifests if each.body and (each.is_locked or selects(each.body))
        ]
        if not chosen and not nameless:
            raise NoObjectsError("no objects passed to apply")
        members = None
        if options.applyset:
            from kubectl_safeapply.operations.apply.pruning.applyset import ApplySet

            members = ApplySet(session, options, listener.warn)
        kinds = Kinds(session, (manifest.body for manifest in chosen))
        labels = members.member_labels if members else None
        maker = TargetMaker(kinds, options.knowledge, listener.warn, labels)
        targets, mover = maker.make_all(chosen), None
        if options.move_to_secrets is not None:
            from kubectl_safeapply.operations.apply.moving.mover import Mover

            mover = Mover(session, options, maker, targets)
            targets = mover.targets(listener.warn)
        self._ledger = Ledger(targets)
        self._ledger.add_nameless(nameless, hide_deletions=options.prune)
        if options.prune and not self._ledger.targets and not nameless:
            raise NoObjectsError("no objects passed to apply")
        if members:
            members.refuse_parent_among(self._ledger.targets)
        context = Context(session, options, listener, writer_for(session, options), self._ledger)
        steps = _Steps(context, maker, members, mover, manifests)
        self._applying, self._finishing = list(steps.applying()), list(steps.finishing())

    def results(self) -> list[DetailedResult]:
        return self._ledger.all()

    def execute(self) -> None:
        self.apply()
        self.finish()

    def apply(self) -> None:
        with contextlib.suppress(_WaveFailedError):
            for step in self._applying:
                step()

    def finish(self) -> None:
        """Waits and prunes. It is apart from `apply`, so results are printed before the wait."""
        for step in self._finishing:
            step()


class _Steps:
    """Builds the steps that the options ask for. A plan has none that waits or keeps books."""

    def __init__(
        self,
        context: Context,
        maker: TargetMaker,
        members: "ApplySet | None",
        mover: "Mover | None",
        manifests: list[Manifest],
    ) -> None:
        options, ledger, is_real = context.options, context.ledger, context.writer.is_real
        self._context = context
        self._waves = in_waves(ledger.targets)
        self._applier = Applier(context, maker, mover.live if mover else {})
        self._postponed = mover.postponed if mover else []
        self._announce = partial(members.announce, ledger) if members and is_real else None
        self._waiter = self._restarts = self._pruner = None
        if is_real and (options.wait_ready or len(self._waves) > 1 or self._postponed):
            from kubectl_safeapply.operations.apply.readiness.waiter import Waiter

            self._waiter = Waiter(context)
        if options.restart_dependents or mover:
            from kubectl_safeapply.operations.apply.restarts.restarts import Restarts

            self._restarts = Restarts(context)
        # Any live object may be one of those whose names are encrypted.
        if options.prune and all(manifest.body for manifest in manifests):
            from kubectl_safeapply.operations.apply.pruning.prune import Pruner

            self._pruner = Pruner(context, manifests, members)

    def applying(self) -> Iterator[Step]:
        applier, ledger = self._applier, self._context.ledger
        first, *later = self._waves.values()
        foundations = [target for target in ledger.targets if is_foundation(target.ref)]
        later_secrets = [each for wave in later for each in wave if is_secret(each.recorded)]
        yield partial(self._warn_of_idle, is_early=self._pruner is not None)
        if self._pruner and (self._waiter or self._restarts):
            yield self._pruner.fix_candidates
        yield partial(applier.read_ahead, foundations + first + later_secrets)
        if self._context.writer.is_real:  # a plan shows the other objects all the same
            yield partial(applier.refuse_to_lose_values, first + later_secrets)
        yield partial(applier.apply, foundations)
        if self._announce:
            yield self._announce
        yield partial(applier.apply, first)
        for previous, number in pairwise(self._waves):
            if self._restarts:
                yield self._restarts.roll_due
            if self._waiter:
                yield partial(self._wait_for_wave, self._waiter.wait, previous, number)
            yield partial(applier.look_again_and_apply, self._waves[number])
        if self._restarts:
            yield self._restarts.roll_the_rest
        if self._postponed and self._waiter:
            from kubectl_safeapply.operations.apply.moving.release import release_keys

            yield partial(
                release_keys, self._context, self._postponed, self._waiter.wait, applier.apply
            )

    def finishing(self) -> Iterator[Step]:
        if self._announce:
            yield self._announce  # another run may have narrowed the set meanwhile
        if self._waiter and self._context.options.wait_ready:
            yield self._waiter.wait
        if self._pruner and self._restarts and self._waiter:
            yield self._restarts.check_before_prune
        if self._pruner:
            # After the wait, as the old pods need the old objects until the new pods are ready.
            yield self._pruner.prune
            # A rule may be there only to keep an object that has left the input.
            yield self._warn_of_idle
        if self._restarts:
            yield self._restarts.finish  # after the prune, which may remove the last old pods

    def _wait_for_wave(self, wait: Step, number: int, next_number: int) -> None:
        if not self._context.ledger.has_errors:
            wait()
        if self._context.ledger.has_errors:
            text = f"wave {next_number} is not applied, as wave {number} has failed"
            self._context.listener.warn(text)
            raise _WaveFailedError

    def _warn_of_idle(self, *, is_early: bool = False) -> None:
        self._context.options.knowledge.warn_of_idle(self._context.listener.warn, is_early=is_early)
