"""What the steps of a run share. Only the ledger passes anything from one step to the next."""

from typing import NamedTuple

from kubectl_safeapply.cluster.session import Session
from kubectl_safeapply.operations.apply.ledger import Ledger
from kubectl_safeapply.operations.apply.writers import Writer
from kubectl_safeapply.operations.options import ApplyOptions
from kubectl_safeapply.results import Listener


class Context(NamedTuple):
    session: Session
    options: ApplyOptions
    listener: Listener
    writer: Writer
    ledger: Ledger
