"""Patching only an object's record and change-cause, for scrub, rekey and set-last-applied."""

from collections.abc import Callable
from typing import NamedTuple

from kubectl_safeapply.cluster.api_error import ApiError
from kubectl_safeapply.cluster.client import Client, WriteOptions
from kubectl_safeapply.cluster.conditional_write import ConditionalWriter
from kubectl_safeapply.errors import ObjectError
from kubectl_safeapply.kube.annotations import CHANGE_CAUSE, RECORD
from kubectl_safeapply.kube.objects import holds_values, with_annotation
from kubectl_safeapply.kube.paths import Object
from kubectl_safeapply.kube.resources import Address
from kubectl_safeapply.merge.handover import CLIENT_SIDE_MANAGER, record_owner
from kubectl_safeapply.options import DryRun
from kubectl_safeapply.secrecy.detect.findings import Findings
from kubectl_safeapply.secrecy.mask.admission import AdmissionFilter, safe_warnings
from kubectl_safeapply.secrecy.record.format import read_record, record_text


@holds_values
class RecordEdit(NamedTuple):
    """The record that an object should get, and what to tell the user about it."""

    text: str | None  # None deletes the record
    findings: Findings
    warnings: tuple[str, ...] = ()
    change_cause: str | None = None  # a new value for kubernetes.io/change-cause
    still_leaks: bool = False


@holds_values
class Written(NamedTuple):
    object: Object
    edit: RecordEdit
    changed: bool
    server_warnings: tuple[str, ...] = ()  # safe to print


def write_record(
    client: Client,
    address: Address,
    decide: Callable[[Object], RecordEdit],
    dry_run: DryRun | None,
    manager: str | None = None,
) -> Written | None:
    """Writes the record `decide(live)`, with retries. Returns None if there is no object."""
    state = ConditionalWriter(client, address, client.get(address))
    sent: list[tuple[Object, RecordEdit]] = []

    def attempt(live: Object | None) -> Written | None:
        if live is None:
            return None
        new = decide(live)
        if new.text == record_text(live) and new.change_cause is None:
            has_written = bool(sent) and state.may_have_written
            return Written(live, sent[-1][1] if has_written else new, changed=has_written)
        target = live if new.text == record_text(live) else with_annotation(live, RECORD, new.text)
        if new.change_cause is not None:
            target = with_annotation(target, CHANGE_CAUSE, new.change_cause)
        if dry_run == "client":
            return Written(target, new, changed=True)
        # Keep the record's field manager: `kubectl apply --server-side` takes over the fields of
        # whichever manager owns the record.
        owner = record_owner(live)
        name = manager or (owner.manager if owner else CLIENT_SIDE_MANAGER)
        sent.append((live, new))
        # Skip field validation. Its errors would be about other fields, and could quote values.
        reply = state.patch(target, WriteOptions(name, "Ignore", bool(dry_run)))
        if record_text(reply.object) != new.text:
            raise ObjectError("the server stored another record; look for a mutating webhook")
        versions = [live, read_record(live), reply.object]
        warnings = safe_warnings(reply.warnings, new.findings.with_clues_from(live), versions)
        return Written(reply.object, new, changed=True, server_warnings=warnings)

    try:
        return state.retry(attempt)
    except ApiError as error:
        if not sent:
            raise
        live, new = sent[-1]
        words = AdmissionFilter(new.findings.with_clues_from(live), [live, read_record(live)])
        raise ObjectError(error.without_values(words)) from None
