"""The one planning step: it chooses an object's mode, and plans a client-side apply."""

from collections.abc import Sequence

from kubectl_safeapply.merge.built_in_kinds import stays_headless
from kubectl_safeapply.merge.comparison import differences, is_settled, plainly_holds
from kubectl_safeapply.merge.create_only import with_live_values
from kubectl_safeapply.merge.handover import (
    SERVER_SIDE_MANAGER,
    STOCK_MANAGER,
    applied_fields,
    to_client_side,
)
from kubectl_safeapply.merge.ownership import extract, is_applied_by, read_entries
from kubectl_safeapply.merge.pointers import annotated_pointers, has_position, without_positions
from kubectl_safeapply.merge.three_way import merge
from kubectl_safeapply.objects import (
    RECORD,
    Object,
    annotations,
    metadata,
    with_annotation,
    with_metadata,
)
from kubectl_safeapply.operations.options import ApplyOptions
from kubectl_safeapply.operations.plan import Plan
from kubectl_safeapply.operations.server_side import identity_of, plan_server_side
from kubectl_safeapply.operations.targets import ManifestError, Target
from kubectl_safeapply.secrecy.input_checks import placeholder_problems
from kubectl_safeapply.secrecy.masking import Mask
from kubectl_safeapply.secrecy.record import (
    encode_record,
    envelope_of,
    fits,
    is_stripped,
    read_record,
    record_text,
    same_record,
    strip,
)
from kubectl_safeapply.secrecy.sensitive import SENSITIVE

_ADOPTED = (
    f"has no {RECORD} annotation, so it is adopted: "
    "it gets one now, and fields that the manifest lacks are kept"
)
_STAYS_HEADLESS = (
    "stays headless, as the server keeps `clusterIP: None` when the manifest drops it; "
    "delete the Service and apply it again to give it an address"
)


def make_plan(
    target: Target, live: Object | None, options: ApplyOptions, earlier: Plan | None = None
) -> Plan:
    """`earlier` was made for a state whose record, now gone perhaps, told what is sensitive."""
    plan = _plan(target, live, options, earlier)
    if live and plan.last and stays_headless(plan.last, target.desired, live):
        return plan._replace(warnings=(*plan.warnings, _STAYS_HEADLESS))
    return plan


def _plan(target: Target, live: Object | None, options: ApplyOptions, earlier: Plan | None) -> Plan:
    if live and _is_plainly_unchanged(target, live, options):
        return Plan(target, live, target.mask, live, is_settled=True)

    old = read_record(live or {})
    mask = mask_with(earlier.mask if earlier else target.mask, live)
    sensitive = target.sensitive if mask == target.mask else mask.paths(target.recorded)
    if problems := list(placeholder_problems(target.recorded, sensitive)):
        raise ManifestError(problems)
    stripped = strip(target.recorded, sensitive)
    text = target.record_text if sensitive == target.sensitive else encode_record(stripped)
    warnings = []
    if "deletionTimestamp" in metadata(live or {}):
        warnings.append("is being deleted; apply it again when it has gone")
    if old is None and record_text(live or {}):
        warnings.append("its last-applied annotation is not a JSON object, so nothing is removed")

    is_too_large = not fits(annotations(live or {}) | annotations(target.desired), text)
    stays = options.server_side is None and live is not None and _is_server_side(live, old)
    if not (options.server_side or is_too_large or stays):
        return _plan_client_side(target, live, old, mask, stripped, options, warnings)
    if options.server_side is False:
        warnings.append("is applied server-side, as its record would not fit in the annotations")
    if sensitive and (options.sealing.mode == "encrypt" or envelope_of(old) is not None):
        warnings.append("is applied server-side and has no record, so no sealed values are kept")
    return plan_server_side(target, live, old, mask, options, tuple(warnings))


def mask_with(mask: Mask, live: Object | None) -> Mask:
    """The mask, with what a live object adds to it."""
    record = read_record(live or {})
    annotated = annotated_pointers(live or {}, SENSITIVE)
    if record is None:
        own = [
            pointer for pointer in annotated if has_position(pointer) and pointer in mask.pointers
        ]
        annotated = without_positions([pointer for pointer in annotated if pointer not in own])
    elif any(map(has_position, annotated)):
        # The positions are those of the recorded manifest, from which the items can be followed.
        record = Mask(annotated, schema=mask.schema).record(record)
    return mask._replace(
        pointers=[*mask.pointers, *annotated],
        records=[*mask.records, record] if record and is_stripped(record) else mask.records,
    )


def _is_plainly_unchanged(target: Target, live: Object, options: ApplyOptions) -> bool:
    """The common case, decided with no schema and no merge."""
    return (
        not options.server_side
        and "deletionTimestamp" not in metadata(live)
        and record_text(live) == target.record_text
        and not (options.sealing.mode == "encrypt" and target.sensitive)
        and annotations(live).get(SENSITIVE) == annotations(target.desired).get(SENSITIVE)
        and not is_applied_by(live, SERVER_SIDE_MANAGER)
        and plainly_holds(target.desired, live)
    )


def _is_server_side(live: Object, record: Object | None) -> bool:
    return is_applied_by(live, SERVER_SIDE_MANAGER) or (
        record is None and is_applied_by(live, STOCK_MANAGER)
    )


def _plan_client_side(
    target: Target,
    live: Object | None,
    old: Object | None,
    mask: Mask,
    stripped: Object,
    options: ApplyOptions,
    warnings: Sequence[str],
) -> Plan:
    last = target.writable(old or {})
    if live is None:
        merged = target.initial
    else:
        desired = with_live_values(target.desired, live, target.create_only, target.schema)
        base = live
        if _is_server_side(live, old):
            # On the way back, what server-side apply owns stands in for the record.
            owned = applied_fields(read_entries(live), SERVER_SIDE_MANAGER)
            entries = to_client_side(live, applier=SERVER_SIDE_MANAGER, updater=options.updater)
            base = with_metadata(live, managedFields=[entry.to_json() for entry in entries])
            declared = identity_of(live) | extract(live, owned, target.schema)
            last = merge({}, last, target.writable(declared), target.schema)
        merged = merge(last, desired, base, target.schema)
    if live and old is None and not record_text(live) and not _is_server_side(live, old):
        warnings = [*warnings, _ADOPTED]

    record, warning = options.sealing.next_record(
        stripped,
        target.recorded,
        target.ref,
        old,
        other_annotations=annotations(merged),
        object_changes=envelope_of(old) is None or any(differences(merged, live, target.schema)),
    )
    text = record_text(live) if live and same_record(old, record) else encode_record(record)
    after = with_annotation(merged, RECORD, text)
    settled = live is not None and is_settled(after, live, target.schema)
    return Plan(target, live, mask, after, last, settled, (*warnings, *filter(None, [warning])))
