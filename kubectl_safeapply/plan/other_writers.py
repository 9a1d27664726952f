"""Who wrote a live object, and whether a plan would undo what someone else wrote."""

import contextlib

from kubectl_safeapply.errors import EnvelopeError, ObjectError
from kubectl_safeapply.kube.paths import Object
from kubectl_safeapply.merge.comparison import Difference, differences
from kubectl_safeapply.merge.handover import (
    RECORD_FIELD,
    SERVER_SIDE_MANAGER,
    STOCK_MANAGER,
    record_owner,
)
from kubectl_safeapply.merge.ownership import (
    FieldPath,
    format_field_path,
    is_applied_by,
    owners,
    prefixes,
    read_entries,
)
from kubectl_safeapply.merge.special_fields import with_added_tolerations
from kubectl_safeapply.options import ApplyOptions
from kubectl_safeapply.plan.plans import HandOver, Plan
from kubectl_safeapply.secrecy.record.envelope import unseal
from kubectl_safeapply.secrecy.record.format import (
    PLACEHOLDER,
    envelope_of,
    is_own_record,
    read_record,
)

_MOST_FIELDS = 10


def conflicts(plan: Plan, options: ApplyOptions) -> dict[FieldPath, str]:
    """Returns {field: its manager's quoted name} for the conflicts of a server-side apply."""
    return _other_owners(plan, plan.changed_fields, {options.applier}) if plan.live else {}


def refuse_conflicts(plan: Plan, options: ApplyOptions) -> None:
    """Raises if a server-side apply would get field conflicts, unless the options force them."""
    if not options.takes_fields_over and (found := conflicts(plan, options)):
        lead = f"Apply failed with {len(found)} conflict{'s' * (len(found) > 1)}"  # as in kubectl
        raise ObjectError(f"{lead}: {_listed(found)}; pass --force-conflicts to take them over")


def refuse_overwrite(plan: Plan, options: ApplyOptions) -> None:
    """Enforces `--overwrite=false`: raises if the plan would undo another writer's change."""
    if plan.live is None:
        return
    target, last = plan.target, plan.last
    record = read_record(plan.live)
    if record and envelope_of(record) is not None and not plan.is_server_side:
        with contextlib.suppress(EnvelopeError):
            last = target.writable(unseal(record, target.ref, options.sealing.keys))
    last = with_added_tolerations(last, plan.live, {})
    drifted = dict(differences(last, plan.live, target.schema, unknown=PLACEHOLDER))
    edited = {path for path, kind in drifted.items() if kind is not Difference.UNVERIFIED}
    touched = [path for path in plan.changed_fields + plan.removed_fields if _is_content(path)]
    us = {options.updater, options.applier, SERVER_SIDE_MANAGER}
    if owner := record_owner(plan.live):
        us.add(owner.manager)
    found = {path: "another writer" for path in touched if edited.intersection(prefixes(path))}
    found |= _other_owners(plan, touched, us)
    if found:
        raise ObjectError(
            f"--overwrite=false keeps {_listed(found)}; change the manifest to match, "
            "mark the field create-only, or leave the flag out"
        )


def _other_owners(plan: Plan, paths: list[FieldPath], us: set[str]) -> dict[FieldPath, str]:
    live = plan.handed_over if isinstance(plan, HandOver) else plan.live
    entries = read_entries(live or {}, subresource=None)
    found = {}
    for path in filter(_is_content, paths):
        if others := [entry for entry in owners(entries, path) if entry.manager not in us]:
            found[path] = f'"{others[0].manager}"'
    return found


def _is_content(path: FieldPath) -> bool:
    return (
        path != RECORD_FIELD and path[0] != "status" and path[:2] != ("metadata", "managedFields")
    )


def _listed(found: dict[FieldPath, str]) -> str:
    named = [f"{format_field_path(path)}, set by {who}" for path, who in found.items()]
    return "; ".join(named[:_MOST_FIELDS]) + ("; and more" if named[_MOST_FIELDS:] else "")


def was_applied(live: Object, options: ApplyOptions) -> bool:
    """Whether kubectl or this plugin has applied the object.

    A last-applied annotation that a controller copied from another object doesn't count.
    """
    record = read_record(live)
    return bool(record and is_own_record(record, live)) or any(
        is_applied_by(live, manager) for manager in (options.applier, STOCK_MANAGER)
    )
