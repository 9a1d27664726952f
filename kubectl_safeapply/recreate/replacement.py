"""Builds the object that `--force` creates, and refuses one that would lose values."""

import json
import os
from collections.abc import Collection

from kubectl_safeapply.cluster.client import Client, WriteOptions
from kubectl_safeapply.deletion.backup import is_marked
from kubectl_safeapply.errors import ObjectError
from kubectl_safeapply.kube.annotations import CREATE_ONLY, RECORD
from kubectl_safeapply.kube.kinds import DATA_KINDS, DATA_SECTIONS, JOB, POD, SERVICE
from kubectl_safeapply.kube.objects import (
    annotations,
    holds_values,
    kind_of,
    metadata,
    uid_of,
    with_annotation,
    with_metadata,
    without_server_metadata,
)
from kubectl_safeapply.kube.paths import (
    Object,
    Path,
    as_list,
    as_map,
    format_path,
    get_at,
    replace_at,
    scalars,
    without,
    without_path,
)
from kubectl_safeapply.kube.pointers import paths_below
from kubectl_safeapply.kube.resources import Address
from kubectl_safeapply.kube.workloads import pod_spec_path
from kubectl_safeapply.merge.create_only import create_only_pointers, with_live_values
from kubectl_safeapply.merge.handover import SERVER_SIDE_MANAGER, applied_fields, same_ownership
from kubectl_safeapply.merge.normal_forms import without_nulls
from kubectl_safeapply.merge.ownership import (
    Locator,
    extract,
    format_field_path,
    joined,
    keyed_path,
    read_entries,
    with_entries,
)
from kubectl_safeapply.options import ApplyOptions
from kubectl_safeapply.plan.other_writers import was_applied
from kubectl_safeapply.plan.plans import ApplyServerSide, HandOver, Plan
from kubectl_safeapply.plan.targets import Target
from kubectl_safeapply.predict.immutable import changed_immutable_field
from kubectl_safeapply.secrecy.record.format import (
    encode_record,
    is_stripped,
    read_record,
    record_text,
)
from kubectl_safeapply.secrecy.rules.hits import for_the_record

_JOB_LABELS = [
    prefix + name
    for prefix in ("", "batch.kubernetes.io/")
    for name in ("controller-uid", "job-name")
]
_SELECTOR: Path = ("spec", "selector")
_SHARED_MAPS: list[Path] = [
    ("data",),
    ("binaryData",),
    ("metadata", "labels"),
    ("metadata", "annotations"),
]


@holds_values
class Replacement:
    """The object that is to replace `old`, which is the live object or comes from a backup."""

    def __init__(self, plan: Plan, old: Object, options: ApplyOptions) -> None:
        self.plan, self.old = plan, old
        self.new = _replacement_for(plan, old, options)
        self.irreplaceable = fields_not_from_manifest(self.new, plan)
        self.holds_data = plan.target.ref.group_kind in DATA_KINDS
        self._may_recreate = options.force

    def completed(self, present: Object, backup: str) -> Object:
        """Returns `present`, which was created after our delete, with the backup's values added.

        `backup` is the backup's name. Raises ObjectError if `present` and the backup differ in a
        create-only value, or if `present` lacks keys but is immutable and --force is not given.
        """
        if is_marked(present):
            return present  # the `BACKUP` annotation means that an earlier run completed it
        self._refuse_conflicting_values(present, backup)
        if not self.holds_data:
            return present
        whole = with_entries_of_others(present, self.new, self.plan)
        if changed_immutable_field(present, whole) and not self._may_recreate:
            raise ObjectError(
                f"it is immutable, and lacks keys that are in {backup}; "
                "pass --force to bring them back"
            )
        return whole

    def _refuse_conflicting_values(self, present: Object, backup: str) -> None:
        """Refuses a create-only value that differs from the backup's: either may be right."""
        pinned = paths_below(present, self.plan.target.create_only) & set(self.irreplaceable)
        if paths := [at for at in pinned if get_at(present, at) not in ("", get_at(self.new, at))]:
            raise ObjectError(
                f"a --force that was cut short left {backup}, which has another value "
                f"for {', '.join(sorted(map(format_path, paths)))}; delete that backup to keep "
                "the live value, or this object to get the old one back, and run the command again"
            )


def creatable(obj: Object) -> Object:
    obj = without_server_metadata(obj)
    if kind_of(obj) == JOB and not get_at(obj, ("spec", "manualSelector")):
        # The server generates a Job's selector and these labels from the Job's uid and name, and
        # refuses any other values.
        obj = without_path(obj, _SELECTOR)
        for label in _JOB_LABELS:
            obj = without_path(obj, ("metadata", "labels", label))
            obj = without_path(obj, ("spec", "template", "metadata", "labels", label))
    return obj


def as_if_created(obj: Object, address: Address, client: Client, options: WriteOptions) -> Object:
    """Returns the object with the server's defaults, from a dry run under an unused name."""
    name = f"dry-run-{os.urandom(8).hex()}"
    probe = with_metadata(creatable(obj), name=name)
    made = client.create(address, probe, options._replace(dry_run=True)).object
    renamed: Object = json.loads(json.dumps(made).replace(name, json.dumps(address.name)[1:-1]))
    return renamed


def _replacement_for(plan: Plan, live: Object, options: ApplyOptions) -> Object:
    if plan.target.ref.group_kind in DATA_KINDS:
        return without_server_metadata(plan.after)
    if not was_applied(live, options):
        # With no earlier apply, we can't tell which fields the manifest has dropped, so keep every
        # live field. The exception is the selector: use the manifest's as it is, although a
        # client-side apply would merge it with the live selector.
        selector = get_at(plan.target.desired, _SELECTOR)
        whole = replace_at(plan.after, {_SELECTOR: selector} if selector else {})
        return _without_stale_assignments(creatable(whole), plan.target.desired)
    # Start from the manifest: the live object has server-set values such as a Job's selector.
    target = plan.target
    wanted = plan.applied if isinstance(plan, HandOver | ApplyServerSide) else target.initial
    desired = with_live_values(wanted, live, target.create_only, target.schema)
    return with_annotation(desired, RECORD, record_text(plan.after))


def _without_stale_assignments(obj: Object, manifest: Object) -> Object:
    """Drops a Pod's `nodeName` or a Service's outdated `clusterIPs`, unless set in `manifest`."""
    kind, spec = kind_of(obj), as_map(obj.get("spec"))
    has_new_address = as_list(spec.get("clusterIPs"))[:1] != [spec.get("clusterIP")]
    field = {POD: "nodeName", SERVICE: "clusterIPs" if has_new_address else ""}.get(kind)
    if field and get_at(manifest, ("spec", field)) is None:
        return without_path(obj, ("spec", field))
    return obj


def fields_not_from_manifest(replacement: Object, plan: Plan) -> list[Path]:
    """Returns the paths of the keys or credentials whose values the manifest can't bring back."""
    target = plan.target
    if target.ref.group_kind in DATA_KINDS:
        paths = [(name, key) for name in DATA_SECTIONS for key in as_map(replacement.get(name))]
        return [at for at in paths if get_at(replacement, at) != get_at(target.desired, at)]
    given = [get_at(target.recorded, at) for at in target.findings.fields]
    return [
        at
        for at in for_the_record(plan.findings.of(replacement).fields)
        if get_at(replacement, at) not in given
    ]


def refuse_unsafe_replacement(replacement: Replacement, options: ApplyOptions) -> None:
    """Raises if recreating could lose fields, or rerun a container that the manifest lacks."""
    plan, target, new = replacement.plan, replacement.plan.target, replacement.new
    if _is_only_a_part(plan, options):
        raise ObjectError(
            "was kept, as this --field-manager applies only a part of it; "
            "recreate it from its whole manifest"
        )
    if replacement.holds_data:
        return
    restorable = _credentials_from(new, target).values()
    updated = without(plan.after, ["status"])
    # A credential that a webhook added can't be lost, as the webhook adds it to the new object too.
    # No field manager owns such a credential, so `_written_by_others` leaves it out.
    at_stake = [
        *(get_at(new, at) for at in replacement.irreplaceable),
        *(value for _, value in scalars(_written_by_others(plan, options))),
    ]
    extra = [
        f"the credential in {format_field_path(keyed_path(updated, at, target.schema))}"
        for at in fields_not_from_manifest(updated, plan)
        if get_at(updated, at) in at_stake and get_at(updated, at) not in restorable
    ]
    if target.ref.group_kind in (JOB, POD) and (pod := pod_spec_path(new)):
        ours, theirs = (
            {each.get("name") for each in as_list(get_at(obj, (*pod, "containers")))}
            for obj in (target.desired, new)
        )
        extra += [f"the container {name}" for name in sorted(theirs - ours)]
    if extra:
        raise ObjectError(
            f"was kept, as the manifest lacks {', '.join(extra)}; add that to the manifest, or "
            "delete the object yourself"
        )


def _is_only_a_part(plan: Plan, options: ApplyOptions) -> bool:
    """Whether a custom `--field-manager` is in use, and its manifest may be only a part.

    That is so if the object keeps a record, or if the default manager has applied a field that this
    manifest lacks.
    """
    if options.applier == SERVER_SIDE_MANAGER:
        return False
    usual = applied_fields(read_entries(plan.live or {}), SERVER_SIDE_MANAGER)
    wanted = Locator(plan.target.desired)
    return bool(record_text(plan.after)) or any(path not in wanted for path in usual)


def _written_by_others(plan: Plan, options: ApplyOptions) -> Object:
    """Returns the live fields that other managers own; without managedFields, every field."""
    live, us = plan.live or {}, (options.updater, options.applier)
    entries = read_entries(live)
    theirs = {path for entry in entries if entry.manager not in us for path in entry.fields}
    return extract(live, theirs, plan.target.schema) if entries else live


def _credentials_from(old: Object, target: Target) -> dict[Path, str]:
    """Returns the manifest's credentials, keyed by path. Create-only ones get `old`'s values."""
    pointers = [*target.create_only, *create_only_pointers(old)]
    pinned = with_live_values(target.recorded, old, pointers, target.schema)
    values = {at: get_at(pinned, at) for at in target.findings.fields}
    return {at: value for at, value in values.items() if isinstance(value, str)}


def as_trusted(held: Object, target: Target) -> Object:
    """Returns the object to restore from `held`, the copy in a backup.

    Anyone who can write Secrets can forge a backup. So only a Secret or ConfigMap is restored
    whole. Any other kind is built from the manifest, plus the backup's create-only credentials.
    """
    if target.ref.group_kind in DATA_KINDS:
        return held
    old = target.writable(replace_at(target.recorded, _credentials_from(held, target)))
    old = with_annotation(old, CREATE_ONLY, annotations(held).get(CREATE_ONLY))
    return with_metadata(as_map(without_nulls(old)), uid=uid_of(held))


def with_former_owners(obj: Object, old: Object, keys: Collection[Path], manager: str) -> Object:
    """Transfers `keys` in managedFields from `manager` to the managers that had them in `old`."""
    entries = read_entries(obj, subresource=None)
    former = [entry for entry in read_entries(old) if not entry.fields.isdisjoint(keys)]
    ours = {
        at for entry in entries if entry.manager == manager for at in entry.fields if at in keys
    }
    if not ours:
        return obj
    kept = [e._replace(fields=e.fields - ours) if e.manager == manager else e for e in entries]
    returned = joined([*(entry._replace(fields=entry.fields & ours) for entry in former), *kept])
    return obj if same_ownership(returned, entries) else with_entries(obj, returned)


def with_entries_of_others(present: Object, replacement: Object, plan: Plan) -> Object:
    """Returns `present`, which was created after our delete, with the old object's values added.

    The values come from `replacement`. They are the keys, labels, annotations and owners that other
    writers had set, and the create-only values.
    """
    target, whole = plan.target, present
    for path in _SHARED_MAPS:
        ours = [RECORD, *as_map(get_at(target.desired, path))]
        if others := without(as_map(get_at(replacement, path)), ours):
            whole = replace_at(whole, {path: others | as_map(get_at(present, path))})
    # Restore the old owners only if there are no new ones: an object has at most one controller.
    owners = metadata(replacement).get("ownerReferences")
    if owners and "ownerReferences" not in metadata(present):
        whole = with_metadata(whole, ownerReferences=owners)
    return as_map(with_live_values(whole, replacement, target.create_only, target.schema))


def without_held_addresses(replacement: Object, live: Object) -> Object:
    """Drops the node ports and IPs that the live Service holds, as a dry run would refuse them."""
    spec, old = as_map(replacement.get("spec")), as_map(live.get("spec"))
    if kind_of(live) != SERVICE or not spec.get("ports"):
        return replacement
    held = {port.get("nodePort") for port in as_list(old.get("ports"))}
    free = [without(p, ["nodePort"]) if p.get("nodePort") in held else p for p in spec["ports"]]
    is_headless = spec.get("clusterIP") == "None"
    fields = () if is_headless else ("clusterIP", "clusterIPs", "healthCheckNodePort")
    taken = [field for field in fields if spec.get(field) == old.get(field)]
    return replacement | {"spec": without(spec, taken) | {"ports": free}}


def restorable(plan: Plan, live: Object) -> Object:
    """Returns a copy of the live object to create again, with its record stripped or dropped."""
    old = creatable(live)
    record = read_record(live)
    if not (record and is_stripped(record)):
        stripped = record and plan.findings.of(live).stripped_record()
        old = with_annotation(old, RECORD, encode_record(stripped) if stripped else None)
    return old
