"""The step that waits for all that the run has applied or restarted since the last wait."""

from collections.abc import Collection

from kubectl_safeapply.cluster.discovery import is_built_in
from kubectl_safeapply.objects import ObjectRef
from kubectl_safeapply.operations.apply.context import Context
from kubectl_safeapply.operations.apply.readiness.judging import Awaited
from kubectl_safeapply.operations.apply.readiness.wait import Wait


class Waiter:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._applied = context.ledger.follow()
        self._has_written = False

    def wait(self, only: Collection[ObjectRef] | None = None) -> None:
        """With `only`, the other objects are left for a later wait."""
        ledger = self._context.ledger
        self._has_written |= any(each.action != "unchanged" for each in self._applied)
        applied = [each for each in self._applied if only is None or each.plan.target.ref in only]
        later = [
            each for each in self._applied if only is not None and each.plan.target.ref not in only
        ]
        self._applied.clear()
        self._applied.extend(later)
        awaited = {each.plan.target.address: Awaited.after(each) for each in applied}
        for address in [each for each in ledger.rolled if only is None or each.ref in only]:
            state = ledger.rolled.pop(address)
            known = awaited.get(address) or Awaited(address, ledger.name_of(address.ref), state)
            awaited[address] = known._replace(state=state, has_new_spec=True)
        changed = {e.plan.target.address: e.before for e in applied if e.action != "unchanged"}
        wait = Wait(list(awaited.values()), self._context)
        for address, found in wait.run(after_writes=self._has_written).items():
            ledger.update(address, found.error, ready=found.ready)
            is_unconfirmed = not (found.has_seen_its_spec or is_built_in(address.ref.group))
            if is_unconfirmed and (before := changed.get(address)):
                ledger.unconfirmed.append(before)
