"""Objects made fit to be created again, and what the server would make of them."""

import json
import os

from kubectl_safeapply.cluster.client import Client, WriteOptions
from kubectl_safeapply.cluster.resources import Address
from kubectl_safeapply.merge.create_only import with_live_values
from kubectl_safeapply.objects import (
    JOB,
    RECORD,
    Object,
    ObjectRef,
    Path,
    as_list,
    as_map,
    get_at,
    metadata,
    replace_at,
    with_annotation,
    with_metadata,
    without,
    without_path,
    without_server_metadata,
)
from kubectl_safeapply.operations.apply.protection import DATA_KINDS
from kubectl_safeapply.operations.plan.plans import ApplyServerSide, HandOver, Plan
from kubectl_safeapply.secrecy.record import encode_record, is_stripped, read_record, record_text
from kubectl_safeapply.secrecy.remembered import strip_found

_JOB_LABELS = [
    prefix + name
    for prefix in ("", "batch.kubernetes.io/")
    for name in ("controller-uid", "job-name")
]
_SHARED_MAPS: list[Path] = [
    ("data",),
    ("binaryData",),
    ("metadata", "labels"),
    ("metadata", "annotations"),
]


def creatable(obj: Object) -> Object:
    obj = without_server_metadata(obj)
    if ObjectRef.of(obj).group_kind == JOB and not get_at(obj, ("spec", "manualSelector")):
        # The server makes these from the uid and the name, and refuses any others.
        obj = without_path(obj, ("spec", "selector"))
        for label in _JOB_LABELS:
            obj = without_path(obj, ("metadata", "labels", label))
            obj = without_path(obj, ("spec", "template", "metadata", "labels", label))
    return obj


def as_if_created(obj: Object, address: Address, client: Client, options: WriteOptions) -> Object:
    """With the server's defaults. The dry run takes another name, as the object's own is in use."""
    name = f"dry-run-{os.urandom(8).hex()}"
    probe = with_metadata(creatable(obj), name=name)
    made = client.create(address, probe, options._replace(dry_run=True)).object
    renamed: Object = json.loads(json.dumps(made).replace(name, json.dumps(address.name)[1:-1]))
    return renamed


def replacement_for(plan: Plan, live: Object) -> Object:
    if plan.target.ref.group_kind in DATA_KINDS:
        return without_server_metadata(plan.after)
    # The server has filled the live object with values of its own, such as a Job's selector.
    target = plan.target
    wanted = plan.applied if isinstance(plan, HandOver | ApplyServerSide) else target.initial
    desired = with_live_values(wanted, live, target.create_only, target.schema)
    return with_annotation(desired, RECORD, record_text(plan.after))


def with_entries_of_others(present: Object, replacement: Object, plan: Plan) -> Object:
    """Entries of the manifest are left to the next plan. A create-only one gets its old value."""
    target, whole = plan.target, present
    for path in _SHARED_MAPS:
        ours = [RECORD, *as_map(get_at(target.desired, path))]
        if others := without(as_map(get_at(replacement, path)), ours):
            whole = replace_at(whole, {path: others | as_map(get_at(present, path))})
    # The old owners come back only if there are no new ones, as one of each could be a controller.
    owners = metadata(replacement).get("ownerReferences")
    if owners and "ownerReferences" not in metadata(present):
        whole = with_metadata(whole, ownerReferences=owners)
    return as_map(with_live_values(whole, replacement, target.create_only, target.schema))


def without_held_addresses(replacement: Object, live: Object) -> Object:
    """A dry run would find a Service's ports taken, by the very Service that it replaces."""
    ports = as_list(get_at(replacement, ("spec", "ports")))
    if (live["apiVersion"], live["kind"]) != ("v1", "Service") or not ports:
        return replacement
    held = {port.get("nodePort") for port in as_list(get_at(live, ("spec", "ports")))}
    free = [without(port, ["nodePort"]) if port.get("nodePort") in held else port for port in ports]
    return replace_at(replacement, {("spec", "ports"): free})


def restorable(plan: Plan, live: Object) -> Object:
    old = creatable(live)
    record = read_record(live)
    if not (record and is_stripped(record)):
        stripped = record and strip_found(record, plan.mask.shown_in_copy(record, live))
        old = with_annotation(old, RECORD, encode_record(stripped) if stripped else None)
    return old
