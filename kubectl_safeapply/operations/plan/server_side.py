"""Planning a server-side apply: the handover of fields, and then what to apply."""

from kubectl_safeapply.merge.comparison import is_settled
from kubectl_safeapply.merge.create_only import with_live_values
from kubectl_safeapply.merge.handover import STOCK_MANAGER, same_ownership, to_server_side
from kubectl_safeapply.merge.nulls import null_paths, with_only_storable_nulls
from kubectl_safeapply.merge.ownership import (
    Entry,
    FieldPath,
    extract,
    is_applied_by,
    raw_entries,
    read_entries,
)
from kubectl_safeapply.merge.pointers import annotated_pointers, format_pointers, matches
from kubectl_safeapply.merge.three_way import merge, merge_storing_nulls
from kubectl_safeapply.objects import (
    RECORD,
    Object,
    as_map,
    get_at,
    identity_of,
    is_secret,
    replace_at,
    with_annotation,
    with_metadata,
    without_path,
)
from kubectl_safeapply.operations.options import ApplyOptions
from kubectl_safeapply.operations.plan.plans import (
    ApplyServerSide,
    HandOver,
    NothingServerSide,
    Plan,
)
from kubectl_safeapply.operations.plan.targets import Target
from kubectl_safeapply.secrecy.named_fields import SENSITIVE
from kubectl_safeapply.secrecy.record import record_text
from kubectl_safeapply.secrecy.sensitivity import Mask


def plan_server_side(
    target: Target, live: Object | None, record: Object | None, mask: Mask, options: ApplyOptions
) -> Plan:
    desired = with_only_storable_nulls(target.desired, target.schema)
    desired = _naming_its_sensitive_fields(desired, target, mask)
    if is_secret(desired):
        # Without it, dropping our last key would take keys that have no owner along.
        desired = {"data": {}} | desired
    if options.subresource:
        desired |= {key: value for key, value in target.recorded.items() if key == "status"}
    if live is None or options.subresource:
        after = merge_storing_nulls({}, desired, live, target.schema) if live else desired
        return ApplyServerSide(target, live, mask, after, {}, (), desired)

    before = read_entries(live, subresource=None)
    has_record = record_text(live) is not None
    if not has_record and not is_applied_by(live, STOCK_MANAGER):
        owned = _owned(target, live, _fields_of(before, options.applier))
        applied = _with_create_only(target, desired, live, owned)
        is_held = is_settled(applied, owned, target.schema) and null_paths(applied) == null_paths(
            owned
        )
        if is_held and is_applied_by(live, options.applier):
            return NothingServerSide(target, live, mask, live, owned, ())

    force = options.takes_fields_over
    entries = to_server_side(
        live,
        target.writable(record or {}),
        desired,
        target.schema,
        manager=options.applier,
        force=force,
    )
    handed_over = None
    if has_record or not same_ownership(entries, before):
        handed_over = with_annotation(live, RECORD, None)
        if entries:
            listed = [entry.to_json() for entry in entries]
            handed_over = with_metadata(handed_over, managedFields=listed)

    ours = _fields_of(entries, options.applier)
    applied = _with_create_only(target, desired, live, _owned(target, live, ours))
    shared = (entry.fields for entry in entries if entry.manager != options.applier)
    # The server removes a field that we drop only if nobody else owns it.
    last = extract(live, ours.difference(*shared), target.schema)
    if record and not raw_entries(live):
        last = target.writable(record)
    after = merge_storing_nulls(last, applied, handed_over or live, target.schema)
    if handed_over:
        return HandOver(target, live, mask, after, last, (), applied, handed_over)
    return ApplyServerSide(target, live, mask, after, last, (), applied)


def _naming_its_sensitive_fields(desired: Object, target: Target, mask: Mask) -> Object:
    """With no record to remember a `--sensitive` flag, the annotation must."""
    declared = set(annotated_pointers(desired, SENSITIVE))
    pointers = declared | mask.lasting_pointers(target.recorded)
    if pointers == declared:
        return desired
    return with_annotation(desired, SENSITIVE, format_pointers(pointers))


def _fields_of(entries: list[Entry], manager: str) -> frozenset[FieldPath]:
    for entry in entries:
        if entry.is_apply and entry.manager == manager and not entry.header.get("subresource"):
            return entry.fields
    return frozenset()


def _owned(target: Target, live: Object, fields: frozenset[FieldPath]) -> Object:
    return merge({}, identity_of(live), extract(live, fields, target.schema), target.schema)


def _with_create_only(target: Target, desired: Object, live: Object, owned: Object) -> Object:
    """A create-only field that we own keeps its live value. One that we don't is not claimed."""
    pinned: Object = with_live_values(desired, live, target.create_only, target.schema)
    for path, _ in matches(live, target.create_only):
        parents = (target.schema.at(path[:length]) for length in range(len(path)))
        # To leave it out of a list, or of a map that is applied whole, would remove it.
        if all(isinstance(step, str) for step in path) and not any(
            parent.is_known and parent.is_owned_whole for parent in parents
        ):
            is_ours = path[-1] in as_map(get_at(owned, path[:-1]))
            ours = {path: get_at(owned, path)}
            pinned = replace_at(pinned, ours) if is_ours else without_path(pinned, path)
    return pinned
