"""Planning a server-side apply, and the change of managedFields that may have to precede it."""

from kubectl_safeapply.errors import ObjectError
from kubectl_safeapply.kube.annotations import RECORD, SENSITIVE
from kubectl_safeapply.kube.kinds import is_built_in
from kubectl_safeapply.kube.objects import identity_of, is_secret, with_annotation
from kubectl_safeapply.kube.paths import Object, as_map, get_at, replace_at, without_path
from kubectl_safeapply.kube.pointers import annotated_pointers, format_pointers, matches
from kubectl_safeapply.merge.comparison import Difference, differences, is_settled
from kubectl_safeapply.merge.create_only import with_live_values
from kubectl_safeapply.merge.handover import (
    SERVER_SIDE_MANAGER,
    STOCK_MANAGER,
    at_version_of,
    is_kubectl,
    record_owner,
    replaced_fields,
    same_ownership,
    to_server_side,
)
from kubectl_safeapply.merge.normal_forms import null_paths, with_only_storable_nulls
from kubectl_safeapply.merge.ownership import (
    Entry,
    FieldPath,
    Locator,
    extract,
    is_applied_by,
    owners,
    raw_entries,
    read_entries,
    with_entries,
)
from kubectl_safeapply.merge.special_fields import with_added_tolerations
from kubectl_safeapply.merge.three_way import merge
from kubectl_safeapply.options import ApplyOptions
from kubectl_safeapply.plan.plans import ApplyServerSide, HandOver, NothingServerSide, Plan
from kubectl_safeapply.plan.targets import Target
from kubectl_safeapply.predict.server_side import Ownership, merge_server_side, overlaid
from kubectl_safeapply.secrecy.detect.findings import Findings
from kubectl_safeapply.secrecy.record.format import encode_record, record_text, without_own_entries


def plan_server_side(
    target: Target,
    live: Object | None,
    record: Object | None,
    findings: Findings,
    options: ApplyOptions,
) -> Plan:
    desired = with_only_storable_nulls(target.desired, target.schema)
    desired = _with_sensitive_annotation(desired, findings)
    if is_secret(desired):
        # Always apply `data`, or dropping our last key would also remove keys that have no owner.
        desired = {"data": {}} | desired
    if options.subresource:
        desired |= {key: value for key, value in target.recorded.items() if key == "status"}
    if live is None or options.subresource:
        after = overlaid(desired, live, target.schema)
        return ApplyServerSide(target, live, findings, after, {}, (), desired)

    before = read_entries(live, subresource=None)
    # An apply of just a part of the object keeps the last-applied record, but strips any sensitive
    # values from that record.
    is_partial = _is_partial_apply(target, live, record, options)
    has_record = record_text(live) is not None and not is_partial
    recorder = record_owner(live) if is_partial else None
    must_strip = bool(recorder and findings.of(live).leaked_in(RECORD))
    claimed = _claimed_by_a_rewrite(target, live, options)
    if not (has_record or must_strip or claimed or is_applied_by(live, STOCK_MANAGER)):
        owned = _owned(target, live, _fields_of(before, options.applier))
        applied = _with_create_only(target, desired, live, owned)
        if (
            is_applied_by(live, options.applier)
            and is_settled(applied, owned, target.schema)
            and null_paths(applied) == null_paths(owned)
        ):
            return NothingServerSide(target, live, findings, live, owned, ())

    force = options.takes_fields_over
    entries = before
    if not is_partial:
        entries = to_server_side(
            live,
            target.writable(record or {}),
            desired,
            target.schema,
            manager=options.applier,
            force=force,
            claimed=claimed,
        )
    is_custom = not is_built_in(target.ref.group)
    if is_custom:
        entries = at_version_of(live, entries)
    has_moved = is_custom and {e.version for e in before} != {e.version for e in entries}

    ours = _fields_of(entries, options.applier)
    applied = _with_create_only(target, desired, live, _owned(target, live, ours))
    others = [entry for entry in entries if not entry.is_apply_by(options.applier)]
    theirs = {path for entry in others for path in entry.fields}
    guarded = [path for entry in others if not is_kubectl(entry) for path in entry.fields]
    last = extract(live, ours - theirs, target.schema)
    bare = with_annotation(live, RECORD, None) if has_record else live
    if must_strip:
        bare = with_annotation(live, RECORD, encode_record(findings.of(live).stripped_record()))
    after, needs_patch, removes = merge_server_side(
        with_added_tolerations(applied, live, last),
        bare,
        Ownership(ours, theirs, () if force else guarded),
        target.schema,
        keeps_others=not options.server_side,
    )
    if record and has_record and not raw_entries(live):
        last = target.writable(record)
        after, needs_patch = merge(last, applied, bare, target.schema), False
    if needs_patch:
        # The `HandOver` patch removes the dropped fields. Give up owning all fields that are not in
        # `applied`, so that the apply after the patch finds nothing more to remove.
        wanted = Locator(applied, finds_nulls=True)
        kept = frozenset(path for path in ours if path in wanted)
        entries = [
            e._replace(fields=kept) if e.is_apply_by(options.applier) else e for e in entries
        ]
    elif not (has_record or must_strip or has_moved) and same_ownership(entries, before):
        has_empty_value = is_secret(applied) and "" in as_map(applied.get("data")).values()
        depends_on_live = bool(removes or has_empty_value or target.create_only or target.needs)
        return ApplyServerSide(target, live, findings, after, last, (), applied, depends_on_live)
    bare, after = (with_entries(obj, entries) for obj in (bare, after))
    writer = recorder.manager if recorder and must_strip else ""
    return HandOver(target, live, findings, after, last, (), applied, bare, needs_patch, writer)


def _is_partial_apply(
    target: Target, live: Object, record: Object | None, options: ApplyOptions
) -> bool:
    """Whether a custom `--field-manager` must leave the record and the recorded fields alone.

    Such a manager may be applying just a part of the object. So it takes over from a client-side
    apply only if its manifest has all the recorded fields. As with kubectl, the manifest must also
    not conflict with that apply's values, unless conflicts are forced.
    """
    recorder, schema = record_owner(live), target.schema
    if record is None or options.applier in (SERVER_SIDE_MANAGER, recorder and recorder.manager):
        return False
    given = target.writable(target.as_written or target.desired)
    last = target.writable(without_own_entries(record))
    if any(kind is Difference.MISSING for _, kind in differences(last, given, schema)):
        return True
    pinned = with_live_values(given, live, target.create_only, schema)
    changed = (path for path, _ in differences(pinned, live, schema))
    is_in_conflict = recorder and any(owners([recorder], path) for path in changed)
    return bool(is_in_conflict) and not options.force_conflicts


def _claimed_by_a_rewrite(target: Target, live: Object, options: ApplyOptions) -> set[FieldPath]:
    """Returns other managers' fields that `--move-to-secrets` must take over to replace them.

    Raises ObjectError if that would lose a live value, unless conflicts are forced.
    """
    if target.as_written is None:
        return set()
    replaced = replaced_fields(live, target.as_written, target.desired, options.applier)
    if not all(replaced.values()) and not options.takes_fields_over:
        raise ObjectError(
            "a credential that is to be moved has another value in the cluster; "
            "pass --force-conflicts to replace it"
        )
    return set(replaced)


def _with_sensitive_annotation(desired: Object, findings: Findings) -> Object:
    """Adds the sensitive fields to the `sensitive` annotation, so that later runs know them.

    A server-side apply leaves no record that could tell them.
    """
    declared = set(annotated_pointers(desired, SENSITIVE))
    pointers = declared | findings.lasting_pointers()
    if pointers == declared:
        return desired
    return with_annotation(desired, SENSITIVE, format_pointers(pointers))


def _fields_of(entries: list[Entry], manager: str) -> frozenset[FieldPath]:
    return next((entry.fields for entry in entries if entry.is_apply_by(manager)), frozenset())


def _owned(target: Target, live: Object, fields: frozenset[FieldPath]) -> Object:
    return merge({}, identity_of(live), extract(live, fields, target.schema), target.schema)


def _with_create_only(target: Target, desired: Object, live: Object, owned: Object) -> Object:
    """Gives the create-only fields that we own their live values, and leaves out the rest.

    `owned` is the part of `live` that our field manager owns.
    """
    pinned: Object = with_live_values(desired, live, target.create_only, target.schema)
    for path, _ in matches(live, target.create_only):
        parents = (target.schema.at(path[:length]) for length in range(len(path)))
        # Keep a field of a list or an atomic map even if we don't own it, because leaving it out of
        # the apply would remove it.
        is_in_a_list = any(isinstance(step, int) for step in path)
        if not is_in_a_list and not any(parent.is_owned_whole for parent in parents):
            is_ours = path[-1] in as_map(get_at(owned, path[:-1]))
            ours = {path: get_at(owned, path)}
            pinned = replace_at(pinned, ours) if is_ours else without_path(pinned, path)
    return pinned
