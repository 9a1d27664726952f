"""Sealing envelopes anew to the recipients, or else with the first key."""

from collections.abc import Callable, Iterator
from functools import partial

from kubectl_safeapply.cluster.session import Session
from kubectl_safeapply.errors import EnvelopeError, ObjectError
from kubectl_safeapply.kube.objects import annotations
from kubectl_safeapply.kube.paths import Object
from kubectl_safeapply.kube.resources import Address
from kubectl_safeapply.options import DryRun
from kubectl_safeapply.records.writing import RecordEdit, at_owners_version, rewrite_all
from kubectl_safeapply.results import Coverage, Listener, Rewrite
from kubectl_safeapply.scan.selection import Scan, Selection
from kubectl_safeapply.secrecy.detect.findings import Findings
from kubectl_safeapply.secrecy.record.envelope import is_sealed_with, seal, unseal
from kubectl_safeapply.secrecy.record.format import (
    encode_record,
    envelope_of,
    fits,
    is_own_record,
    read_record,
    record_text,
    without_envelope,
)
from kubectl_safeapply.secrecy.record.sealing import Sealing


def rekey_cluster(
    session: Session,
    selection: Selection,
    sealing: Sealing,
    dry_run: DryRun | None,
    listener: Listener,
    report: Callable[[Rewrite], None],
) -> Coverage:
    """Seals each envelope anew and reports it, except controllers' copies on other kinds."""
    keys, sealer = sealing.keys, sealing.sealer
    if not keys or not sealer:
        raise EnvelopeError("rekey must open each envelope; give --key-file or SAFEAPPLY_KEY")
    scan = Scan(session, selection, listener)

    def look(address: Address, obj: Object) -> Iterator[Address]:
        record = read_record(obj) or {}
        if envelope_of(record) is not None and record.get("kind") == address.resource.kind:
            yield at_owners_version(session, address, obj)

    def decide(address: Address, live: Object) -> RecordEdit:
        record, unchanged = read_record(live) or {}, RecordEdit(record_text(live), Findings(live))
        if envelope_of(record) is None:
            return unchanged
        if not is_own_record(record, live):
            why = "its record is a copy of another object's, so no key opens it here"
            return unchanged._replace(warnings=(why,))
        # Also with the right key id, so that a damaged envelope is never called current.
        recorded = unseal(record, address.ref, keys)
        if is_sealed_with(record, sealer):
            return unchanged
        resealed = seal(without_envelope(record), recorded, address.ref, sealer)
        if not fits(annotations(live), text := encode_record(resealed)):
            raise ObjectError("the new envelope would not fit in its annotations")
        return unchanged._replace(text=text)

    progress = partial(listener.progress, "resealing")
    rewrite_all(
        session, scan.visit("looking for envelopes", look), decide, dry_run, progress, report
    )
    return scan.coverage
