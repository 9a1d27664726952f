"""Sealing envelopes anew with the first key."""

from collections.abc import Callable, Iterator
from functools import partial

from kubectl_safeapply.cluster.resources import Address
from kubectl_safeapply.cluster.session import Session
from kubectl_safeapply.objects import Object
from kubectl_safeapply.operations.options import DryRun
from kubectl_safeapply.operations.records.selection import Scan, Selection
from kubectl_safeapply.operations.records.writing import RecordEdit, at_owners_version, rewrite_all
from kubectl_safeapply.results import Coverage, Listener, Rewrite
from kubectl_safeapply.secrecy.envelope import seal, sealing_key_id, unseal
from kubectl_safeapply.secrecy.keys import Keyring
from kubectl_safeapply.secrecy.record import (
    encode_record,
    envelope_of,
    is_own_record,
    read_record,
    record_text,
    without_envelope,
)


def rekey_cluster(
    session: Session,
    selection: Selection,
    keys: Keyring,
    dry_run: DryRun | None,
    listener: Listener,
    report: Callable[[Rewrite], None],
) -> Coverage:
    """Reports each object that has an envelope, but for controllers' copies on other kinds."""
    scan = Scan(session, selection, listener)

    def look(address: Address, obj: Object) -> Iterator[Address]:
        record = read_record(obj) or {}
        if envelope_of(record) is not None and record.get("kind") == address.resource.kind:
            yield at_owners_version(session, address, obj)

    def decide(address: Address, live: Object) -> RecordEdit:
        record, unchanged = read_record(live) or {}, RecordEdit(record_text(live))
        if envelope_of(record) is None:
            return unchanged
        if not is_own_record(record, live):
            why = "its record is a copy of another object's, so no key opens it here"
            return unchanged._replace(warnings=(why,))
        # Also with the right key id, so that a damaged envelope is never called current.
        recorded = unseal(record, address.ref, keys)
        if sealing_key_id(record) == keys[0].id:
            return unchanged
        resealed = seal(without_envelope(record), recorded, address.ref, keys[0])
        return RecordEdit(encode_record(resealed))

    progress = partial(listener.progress, "resealing")
    rewrite_all(
        session, scan.visit("looking for envelopes", look), decide, dry_run, progress, report
    )
    return scan.coverage
