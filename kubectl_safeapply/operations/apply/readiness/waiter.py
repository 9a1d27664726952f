"""The step that waits for all that the run has applied or restarted since the last wait."""

from kubectl_safeapply.cluster.discovery import is_built_in
from kubectl_safeapply.operations.apply.context import Context
from kubectl_safeapply.operations.apply.readiness.judging import Awaited
from kubectl_safeapply.operations.apply.readiness.wait import Wait


class Waiter:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._applied = context.ledger.follow()
        self._has_written = False

    def wait(self) -> None:
        ledger = self._context.ledger
        awaited = {each.plan.target.address: Awaited.after(each) for each in self._applied}
        for address, state in ledger.rolled.items():
            known = awaited.get(address) or Awaited(address, ledger.name_of(address.ref), state)
            awaited[address] = known._replace(state=state, has_new_spec=True)
        changed = {
            e.plan.target.address: e.before for e in self._applied if e.action != "unchanged"
        }
        self._has_written |= bool(changed)
        self._applied.clear()
        ledger.rolled.clear()
        wait = Wait(list(awaited.values()), self._context)
        for address, found in wait.run(after_writes=self._has_written).items():
            ledger.update(address, found.error, ready=found.ready)
            is_unconfirmed = not (found.has_seen_its_spec or is_built_in(address.ref.group))
            if is_unconfirmed and (before := changed.get(address)):
                ledger.unconfirmed.append(before)
