"""Objects made fit to be created again, and what the server would make of them."""

import json
import os
from collections.abc import Collection

from kubectl_safeapply.cluster.client import Client, WriteOptions
from kubectl_safeapply.deletion.backup import is_marked
from kubectl_safeapply.errors import ObjectError
from kubectl_safeapply.kube.annotations import CREATE_ONLY, RECORD
from kubectl_safeapply.kube.kinds import DATA_KINDS, DATA_SECTIONS, JOB, POD, SERVICE
from kubectl_safeapply.kube.objects import (
    ObjectRef,
    annotations,
    holds_values,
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
    """The object that is to take the place of `old`, which is the live one or that in a backup."""

    def __init__(self, plan: Plan, old: Object, options: ApplyOptions) -> None:
        self.plan, self.old = plan, old
        self.new = _replacement_for(plan, old, options)
        self.irreplaceable = fields_not_from_manifest(self.new, plan)
        self.holds_data = plan.target.ref.group_kind in DATA_KINDS
        self._may_recreate = options.force

    def completed(self, present: Object, backup: str) -> Object:
        """An object that has taken the name since the delete, with what the backup gives back."""
        if is_marked(present):
            return present  # it is the earlier run's replacement
        self._refuse_rival_values(present, backup)
        if not self.holds_data:
            return present
        whole = with_entries_of_others(present, self.new, self.plan)
        if changed_immutable_field(present, whole) and not self._may_recreate:
            raise ObjectError(
                f"it is immutable, and lacks keys that are in {backup}; "
                "pass --force to bring them back"
            )
        return whole

    def _refuse_rival_values(self, present: Object, backup: str) -> None:
        """Refuses a create-only value that differs now, as it may be a guess or a rotation."""
        pinned = paths_below(present, self.plan.target.create_only) & set(self.irreplaceable)
        if rivals := [at for at in pinned if get_at(present, at) not in ("", get_at(self.new, at))]:
            raise ObjectError(
                f"a --force that was cut short left {backup}, which has another value "
                f"for {', '.join(sorted(map(format_path, rivals)))}; delete that backup to keep "
                "the live value, or this object to get the old one back, and run the command again"
            )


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
    """The object with the server's defaults, from a dry run under a name that is not in use."""
    name = f"dry-run-{os.urandom(8).hex()}"
    probe = with_metadata(creatable(obj), name=name)
    made = client.create(address, probe, options._replace(dry_run=True)).object
    renamed: Object = json.loads(json.dumps(made).replace(name, json.dumps(address.name)[1:-1]))
    return renamed


def _replacement_for(plan: Plan, live: Object, options: ApplyOptions) -> Object:
    if plan.target.ref.group_kind in DATA_KINDS:
        return without_server_metadata(plan.after)
    if not was_applied(live, options):
        # No record tells which of its fields the manifest has dropped, so all of them are kept.
        # A selector is one field, though a client-side apply merges it.
        selector = get_at(plan.target.desired, _SELECTOR)
        whole = replace_at(plan.after, {_SELECTOR: selector} if selector else {})
        return _without_stale_assignments(creatable(whole), plan.target.desired)
    # The server has filled the live object with values of its own, such as a Job's selector.
    target = plan.target
    wanted = plan.applied if isinstance(plan, HandOver | ApplyServerSide) else target.initial
    desired = with_live_values(wanted, live, target.create_only, target.schema)
    return with_annotation(desired, RECORD, record_text(plan.after))


def _without_stale_assignments(obj: Object, manifest: Object) -> Object:
    """Leaves out what the cluster gave to the old object, and is to choose anew for the new one."""
    kind, spec = ObjectRef.of(obj).group_kind, as_map(obj.get("spec"))
    has_new_address = as_list(spec.get("clusterIPs"))[:1] != [spec.get("clusterIP")]
    field = {POD: "nodeName", SERVICE: "clusterIPs" if has_new_address else ""}.get(kind)
    if field and get_at(manifest, ("spec", field)) is None:
        return without_path(obj, ("spec", field))
    return obj


def fields_not_from_manifest(replacement: Object, plan: Plan) -> list[Path]:
    """The values that would be lost with the replacement: others' keys, and create-only ones."""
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


def refuse_unsafe_replacement(replacement: Object, plan: Plan, options: ApplyOptions) -> None:
    """Refuses to lose what a backup can't bring back, or to run a container a second time."""
    target = plan.target
    if _is_only_a_part(plan, options):
        raise ObjectError(
            "was kept, as this --field-manager applies only a part of it; "
            "recreate it from its whole manifest"
        )
    if target.ref.group_kind in DATA_KINDS:
        return
    restorable = credentials_from(replacement, target).values()
    updated = without(plan.after, ["status"])
    # A credential that a webhook has added belongs to no manager, and the replacement gets it too.
    at_stake = [
        *(get_at(replacement, at) for at in fields_not_from_manifest(replacement, plan)),
        *(value for _, value in scalars(_written_by_others(plan, options))),
    ]
    extra = [
        f"the credential in {format_field_path(keyed_path(updated, at, target.schema))}"
        for at in fields_not_from_manifest(updated, plan)
        if get_at(updated, at) in at_stake and get_at(updated, at) not in restorable
    ]
    if target.ref.group_kind in (JOB, POD) and (pod := pod_spec_path(replacement)):
        ours, theirs = (
            {each.get("name") for each in as_list(get_at(obj, (*pod, "containers")))}
            for obj in (target.desired, replacement)
        )
        extra += [f"the container {name}" for name in sorted(theirs - ours)]
    if extra:
        raise ObjectError(
            f"was kept, as the manifest lacks {', '.join(extra)}; add that to the manifest, or "
            "delete the object yourself"
        )


def _is_only_a_part(plan: Plan, options: ApplyOptions) -> bool:
    """Whether the user's own field manager applies less of the object than our usual one did."""
    if options.applier == SERVER_SIDE_MANAGER:
        return False
    usual = applied_fields(read_entries(plan.live or {}), SERVER_SIDE_MANAGER)
    wanted = Locator(plan.target.desired)
    return bool(record_text(plan.after)) or any(path not in wanted for path in usual)


def _written_by_others(plan: Plan, options: ApplyOptions) -> Object:
    """The part of the live object that other managers own. With no managedFields, it is all."""
    live, us = plan.live or {}, (options.updater, options.applier)
    entries = read_entries(live)
    theirs = {path for entry in entries if entry.manager not in us for path in entry.fields}
    return extract(live, theirs, plan.target.schema) if entries else live


def credentials_from(old: Object, target: Target) -> dict[Path, str]:
    """The old object's values for the manifest's create-only credentials."""
    pointers = [*target.create_only, *create_only_pointers(old)]
    pinned = with_live_values(target.recorded, old, pointers, target.schema)
    values = {at: get_at(pinned, at) for at in target.findings.fields}
    return {at: value for at, value in values.items() if isinstance(value, str)}


def as_trusted(held: Object, target: Target) -> Object:
    """What may be taken from a backup. Whoever can write a Secret could have forged it.

    So restore only data and credentials from it, never a spec.
    """
    if target.ref.group_kind in DATA_KINDS:
        return held
    old = target.writable(replace_at(target.recorded, credentials_from(held, target)))
    old = with_annotation(old, CREATE_ONLY, annotations(held).get(CREATE_ONLY))
    return with_metadata(as_map(without_nulls(old)), uid=uid_of(held))


def with_former_owners(obj: Object, old: Object, keys: Collection[Path], manager: str) -> Object:
    """The object with `keys` given back to their managers in `old`, as a create makes all ours."""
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
    """The object with others' entries and old create-only values. The next plan does the rest."""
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
    """The Service without the ports and address that a dry run would find taken by the old one."""
    spec, old = as_map(replacement.get("spec")), as_map(live.get("spec"))
    if ObjectRef.of(live).group_kind != SERVICE or not spec.get("ports"):
        return replacement
    held = {port.get("nodePort") for port in as_list(old.get("ports"))}
    free = [without(p, ["nodePort"]) if p.get("nodePort") in held else p for p in spec["ports"]]
    is_headless = spec.get("clusterIP") == "None"
    fields = () if is_headless else ("clusterIP", "clusterIPs", "healthCheckNodePort")
    taken = [field for field in fields if spec.get(field) == old.get(field)]
    return replacement | {"spec": without(spec, taken) | {"ports": free}}


def restorable(plan: Plan, live: Object) -> Object:
    old = creatable(live)
    record = read_record(live)
    if not (record and is_stripped(record)):
        stripped = record and plan.findings.of(live).stripped_record()
        old = with_annotation(old, RECORD, encode_record(stripped) if stripped else None)
    return old
