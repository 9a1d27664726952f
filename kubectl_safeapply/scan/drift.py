"""`drift`: comparing live objects with their last-applied records."""

from collections.abc import Iterator
from functools import cache

from kubectl_safeapply.cluster.session import Session
from kubectl_safeapply.errors import EnvelopeError
from kubectl_safeapply.kube.annotations import CHANGE_CAUSE, RECORD
from kubectl_safeapply.kube.encodings import fold_string_data, text_of_base64
from kubectl_safeapply.kube.objects import ObjectRef, is_secret, without_server_metadata
from kubectl_safeapply.kube.paths import Object, as_map, scalars, without, without_path
from kubectl_safeapply.kube.pointers import matches
from kubectl_safeapply.kube.resources import Address
from kubectl_safeapply.kube.schemas import Schema
from kubectl_safeapply.kube.workloads import controller_of
from kubectl_safeapply.merge.comparison import Difference, differences
from kubectl_safeapply.merge.create_only import create_only_pointers
from kubectl_safeapply.merge.handover import record_owner
from kubectl_safeapply.merge.ownership import (
    Entry,
    FieldPath,
    Locator,
    format_field_path,
    keyed_path,
    owners,
    read_entries,
)
from kubectl_safeapply.merge.special_fields import (
    with_added_tolerations,
    without_fields_of_controllers,
)
from kubectl_safeapply.results import Coverage, Drift, FieldDrift, Listener
from kubectl_safeapply.scan.selection import Scan, Selection
from kubectl_safeapply.secrecy.detect.input_checks import is_masked_text
from kubectl_safeapply.secrecy.mask.objects import mask_text
from kubectl_safeapply.secrecy.record.envelope import unseal
from kubectl_safeapply.secrecy.record.format import (
    PLACEHOLDER,
    PLACEHOLDERS,
    envelope_of,
    is_own_record,
    is_stripped,
    read_record,
    record_text,
    without_own_entries,
)
from kubectl_safeapply.secrecy.record.keys import Keyring

_KINDS_OF_STATE = (("", "Event"), ("", "Node"), ("coordination.k8s.io", "Lease"))
_CONTROL_PLANE = ("kube-apiserver", "kube-controller-manager", "api-priority-and-fairness-")


def find_drift(
    session: Session, selection: Selection, keys: Keyring, listener: Listener
) -> tuple[list[Drift], Coverage]:
    scan = Scan(session, selection, listener)
    find_type = cache(session.discovery.find)

    def look(address: Address, live: Object) -> list[Drift]:
        drift = compare(address, live)
        redacted = {field.path: field for field in _redacted_fields(live, address, session)}
        others = (field for field in drift.fields if field.path not in redacted)
        return [drift._replace(fields=(*redacted.values(), *others))]

    def compare(address: Address, live: Object) -> Drift:
        ref, resource, record = address.ref, address.resource, read_record(live)
        if record is None and record_text(live):
            return Drift(ref, not_checked="record is not JSON")
        if not (record and is_own_record(record, live) and ObjectRef.of(record).group == ref.group):
            why = "no record" if record is None else "record is another object's"
            is_the_clusters = not selection.has_names and _is_made_by_cluster(live)
            return Drift(ref, not_checked=why, is_the_clusters=is_the_clusters)
        if record.get("apiVersion") != resource.api_version:
            # Fields differ between API versions, so read the object in the record's version.
            if not (served := find_type(str(record.get("apiVersion")), ref.kind)):
                return Drift(ref, not_checked="record's version is not served")
            resource = served
            converted = session.client.get(address._replace(resource=served)) or {}
            if record_text(converted) != record_text(live):
                return Drift(ref, not_checked="changed while it was read")
            live = converted
        error = None
        if keys and envelope_of(record) is not None:
            try:
                record = unseal(record, ref, keys)
            except EnvelopeError as failure:
                error = str(failure)
        fields = tuple(_drifted_fields(record, live, session.schemas.of(resource)))
        return Drift(ref, fields, error=error)

    found = scan.visit("comparing", look, reads_contents=lambda _resource: True)
    return found, scan.coverage


def _redacted_fields(live: Object, address: Address, session: Session) -> Iterator[FieldDrift]:
    """Yields live fields that hold `<redacted>`, as when someone applied a stripped record."""
    entries = cache(lambda: read_entries(live, subresource=None))
    for path, value in scalars(without(live, ["status"])):
        if is_secret(live) and path[0] == "data":
            value = text_of_base64(value)
        is_masked = path[-1] not in (RECORD, CHANGE_CAUSE) and is_masked_text(value)
        if value in PLACEHOLDERS or is_masked:
            schema = session.schemas.of(address.resource)
            keyed = keyed_path(live, path, schema)
            yield _field_drift(keyed, "redacted", owners(entries(), _owned_path(keyed, schema)))


def _drifted_fields(record: Object, live: Object, schema: Schema) -> Iterator[FieldDrift]:
    unknown = PLACEHOLDER if is_stripped(record) else None
    wanted = without(without_server_metadata(without_own_entries(record)), ["status"])
    wanted = fold_string_data(without_path(wanted, ("metadata", "namespace")), keep=unknown)
    wanted = with_added_tolerations(without_fields_of_controllers(wanted, wanted), live, {})
    found = list(differences(wanted, live, schema, unknown=unknown))
    if not found:
        return
    create_only = {at for at, _ in matches(wanted, create_only_pointers(record))}
    recorded, entries = Locator(wanted), read_entries(live, subresource=None)
    applier = record_owner(live)
    for path, state in found:
        at, value = recorded.find(path) or ((), None)
        if any(at[:length] in create_only for length in range(1, len(at) + 1)):
            continue
        owned = _owned_path(path, schema)
        writers = [] if state is Difference.MISSING else owners(entries, owned)
        if state is Difference.MISSING and unknown and value == unknown:
            parent = schema.at(path[:-1])
            if parent.built_in and not parent.is_free_form:
                state = Difference.UNVERIFIED  # the value may be "", which the server omits
        elif state is Difference.UNVERIFIED and _was_overwritten(path, writers, applier):
            state = Difference.CHANGED
        yield _field_drift(path, state.value, writers)


def _field_drift(path: FieldPath, state: str, writers: list[Entry]) -> FieldDrift:
    writer = writers[0].manager if writers else None
    return FieldDrift(mask_text(format_field_path(path)), state, writer)


def _owned_path(path: FieldPath, schema: Schema) -> FieldPath:
    """Returns the path that managedFields tracks: the field's, or its atomic map's or list's."""
    for length in range(1, len(path)):
        if schema.at(path[:length]).is_owned_whole:
            return path[:length]
    return path


def _was_overwritten(path: FieldPath, writers: list[Entry], applier: Entry | None) -> bool:
    """Whether another manager has set the field since `applier` wrote the record."""
    if not writers or not applier or any(each.manager == applier.manager for each in writers):
        return False
    # If `writers[0]` also owns a parent field, it may merely have created both. It remains an owner
    # when a later apply sets the same value, so its ownership is no sign of a change.
    made_its_parent = any(path[:length] in writers[0].fields for length in range(1, len(path)))
    return path in writers[0].fields and not made_its_parent and writers[0].time >= applier.time


def _is_made_by_cluster(obj: Object) -> bool:
    """Whether an object that has no record of its own was made by the cluster, not by a user."""
    ref = ObjectRef.of(obj)
    entries = read_entries(obj)
    if any(entry.is_apply and entry.manager.startswith("kubectl") for entry in entries):
        return False
    if controller_of(obj):
        return True
    if any(entry.is_apply and not entry.manager.startswith(_CONTROL_PLANE) for entry in entries):
        return False
    # The default ServiceAccount and local APIServices have no managedFields to show who made them.
    is_default_account = ref.group_kind == ("", "ServiceAccount") and ref.name == "default"
    is_local_api = ref.kind == "APIService" and not as_map(obj.get("spec")).get("service")
    if ref.group_kind in _KINDS_OF_STATE or is_default_account or is_local_api:
        return True
    return bool(entries) and all(entry.manager.startswith(_CONTROL_PLANE) for entry in entries)
