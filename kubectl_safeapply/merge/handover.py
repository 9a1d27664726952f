"""Rewrites managedFields when an object switches between client-side and server-side apply."""

from collections.abc import Collection

from kubectl_safeapply.kube.annotations import RECORD
from kubectl_safeapply.kube.encodings import fold_string_data
from kubectl_safeapply.kube.objects import is_secret
from kubectl_safeapply.kube.paths import Object, as_map
from kubectl_safeapply.kube.schemas import Schema
from kubectl_safeapply.kube.workloads import pod_spec_path
from kubectl_safeapply.merge.comparison import same
from kubectl_safeapply.merge.ownership import (
    Entry,
    FieldPath,
    Locator,
    joined,
    prefixes,
    read_entries,
)
from kubectl_safeapply.merge.special_fields import ACCOUNT_FIELDS

CLIENT_SIDE_MANAGER = "kubectl-client-side-apply"
SERVER_SIDE_MANAGER = "kubectl-safeapply"
# kubectl's server-side manager. On an apply by this name, the server copies the manifest into the
# record (the last-applied annotation).
STOCK_MANAGER = "kubectl"

RECORD_FIELD: FieldPath = ("metadata", "annotations", RECORD)
_KUBECTL_UPDATERS = frozenset({CLIENT_SIDE_MANAGER, "kubectl-create", "before-first-apply"})


def record_owner(live: Object) -> Entry | None:
    """Returns the Update entry that owns the record, if any. It is the last client-side apply's."""
    updates = (entry for entry in read_entries(live) if not entry.is_apply)
    return next((entry for entry in updates if RECORD_FIELD in entry.fields), None)


def applied_fields(entries: list[Entry], manager: str) -> frozenset[FieldPath]:
    """Returns the fields of `manager`'s server-side applies, with `stringData` read as `data`.

    For SERVER_SIDE_MANAGER, the result includes the fields of `kubectl apply --server-side`.
    """
    return frozenset(
        ("data", *path[1:]) if path[0] == "stringData" else path
        for entry in entries
        if _is_applier(entry, manager)
        for path in entry.fields
    )


def replaced_fields(
    live: Object, given: Object, rewritten: Object, manager: str
) -> dict[FieldPath, bool]:
    """Returns other managers' fields that `--move-to-secrets` changes or removes.

    `given` is the manifest before the move, and `rewritten` is the manifest after it. A field maps
    to True if we can take it over without losing a live value. If the move changes a field whose
    live value is not the one in `given`, the field is left out, so the server reports a conflict.
    """
    before, after, present = Locator(given), Locator(rewritten), Locator(live)
    theirs = (entry for entry in read_entries(live) if not _is_applier(entry, manager))
    replaced = {}
    for path in {path for entry in theirs for path in entry.fields}:
        old, is_as_given = before.find(path), _same_at(path, before, present)
        if is_as_given and path in after and not _same_at(path, before, after):
            replaced[path] = True
        elif any(each in before and each not in after for each in prefixes(path)):
            replaced[path] = is_as_given or not (old and isinstance(old[1], str))
    return replaced


def to_server_side(
    live: Object,
    record: Object,
    desired: Object,
    schema: Schema,
    *,
    manager: str,
    force: bool,
    claimed: Collection[FieldPath] = (),
) -> list[Entry]:
    """Returns managedFields with the fields of earlier applies moved to `manager`'s Apply entry.

    The server then removes the fields that the manifest drops, and reports no conflict with the
    earlier applies. The `claimed` fields are moved too, whichever manager owns them.
    """
    entries = read_entries(live, subresource=None)
    record = fold_string_data(record)
    recorded, present = Locator(record), Locator(live)
    wanted = Locator(desired, finds_nulls=True)
    applied = applied_fields(entries, manager)
    # The server refills one service account field from the other, so we must own both to drop them.
    accounts = {(*(pod_spec_path(live) or ()), field) for field in ACCOUNT_FIELDS}
    if any(path in applied for path in accounts) and not any(path in wanted for path in accounts):
        applied |= {path for path in accounts if path in present}
    ours = {*applied, *claimed}
    if is_secret(live):
        # Keys that were applied through `stringData` have no owner, so take the recorded ones.
        keys: set[FieldPath] = {("data", key) for key in as_map(record.get("data"))}
        unowned = keys.difference(*(entry.fields for entry in entries))
        ours |= {path for path in unowned if path in recorded and path in present}

    inherits_from_kubectl = manager == SERVER_SIDE_MANAGER or bool(applied)
    taken: dict[int, set[FieldPath]] = {}  # index in `entries` -> fields taken from that entry
    for index, entry in enumerate(entries):
        if not _is_updater(entry):
            continue
        declared = {path for path in entry.fields if path in recorded}
        in_manifest = {path for path in entry.fields if path in wanted}
        is_inherited = entry.manager == CLIENT_SIDE_MANAGER and inherits_from_kubectl
        if RECORD_FIELD in entry.fields:
            # A client-side apply also owns the server's defaults. Take any that the manifest sets.
            declared |= in_manifest
        elif entry.manager == manager or is_inherited:
            # Our Update entry, or kubectl's, may own server defaults even without the record. Take
            # the fields that the manifest changes, or the server would report a conflict.
            declared |= {path for path in in_manifest if not _same_at(path, wanted, present)}
        elif not force and not is_kubectl(entry):
            # Don't take a field that another writer has edited, so the server reports a conflict.
            declared -= {path for path in in_manifest if not _same_at(path, recorded, present)}
        taken[index] = declared | (entry.fields & applied)
        ours |= taken[index]

    # If the manifest drops a whole struct, such as a probe, take the server's defaults in it too.
    # kubectl's Update entry owns them, so they would otherwise stay behind as an invalid probe.
    dropped = _dropped_structs(ours, wanted, schema)
    for index in taken:
        if dropped and is_kubectl(entries[index]):
            fields = entries[index].fields
            taken[index] |= {path for path in fields if not dropped.isdisjoint(prefixes(path))}
            ours |= taken[index]

    others = [
        entry._replace(fields=entry.fields - taken.get(index, set()) - {RECORD_FIELD, *claimed})
        for index, entry in enumerate(entries)
        if not _is_applier(entry, manager)
    ]
    header = {"manager": manager, "operation": "Apply", "apiVersion": desired["apiVersion"]}
    mine = Entry(header, frozenset(ours - {RECORD_FIELD}))
    return [entry for entry in (mine, *others) if entry.fields]


def at_version_of(live: Object, entries: list[Entry]) -> list[Entry]:
    """Returns a custom resource's managedFields entries, set to the `apiVersion` of `live`.

    The server converts the object to each entry's version, and fails if the object has a field that
    is missing from that version. But an entry that owns a field that `live` lacks, such as a field
    that was renamed between versions, keeps its version.
    """
    present, version = Locator(live, finds_nulls=True), live["apiVersion"]
    return joined(
        entry._replace(header=entry.header | {"apiVersion": version})
        if entry.version != version and all(path in present for path in entry.fields)
        else entry
        for entry in entries
    )


def to_client_side(live: Object, *, applier: str, updater: str) -> list[Entry]:
    """Returns managedFields with `applier`'s Apply fields moved to `updater`'s Update entry."""
    entries = read_entries(live, subresource=None)
    fields = applied_fields(entries, applier)
    others = []
    for entry in entries:
        if entry.manager == updater and _is_updater(entry):
            fields |= entry.fields
        elif not _is_applier(entry, applier):
            others.append(entry)
    header = {"manager": updater, "operation": "Update", "apiVersion": live["apiVersion"]}
    return [Entry(header, fields), *others]


def same_ownership(left: list[Entry], right: list[Entry]) -> bool:
    """Whether the same managers own the same fields, ignoring times and API versions."""

    def summary(entries: list[Entry]) -> set[object]:
        return {(entry.manager, entry.is_apply, entry.fields) for entry in entries if entry.fields}

    return summary(left) == summary(right)


def _is_applier(entry: Entry, manager: str) -> bool:
    """Whether this is `manager`'s Apply entry. For our default manager, kubectl's counts too."""
    # A custom --field-manager may apply just part of an object, so it doesn't get kubectl's fields.
    is_inherited = manager == SERVER_SIDE_MANAGER and entry.is_apply_by(STOCK_MANAGER)
    return is_inherited or entry.is_apply_by(manager)


def _is_updater(entry: Entry) -> bool:
    return not entry.is_apply and not entry.header.get("subresource")


def is_kubectl(entry: Entry) -> bool:
    """Whether the entry is from a client-side apply, `kubectl create` or `before-first-apply`."""
    return entry.manager in _KUBECTL_UPDATERS or RECORD_FIELD in entry.fields


def _same_at(path: FieldPath, left: Locator, right: Locator) -> bool:
    """Whether both objects have the field, with the same value."""
    in_left, in_right = left.find(path), right.find(path)
    return bool(in_left and in_right and same(in_left[1], in_right[1]))


def _dropped_structs(ours: set[FieldPath], wanted: Locator, schema: Schema) -> set[FieldPath]:
    """Returns the structs, such as a probe, that hold our fields and are gone from the manifest."""
    outermost = {
        next(prefix for prefix in prefixes(path) if prefix not in wanted)
        for path in ours
        if path not in wanted
    }
    return {path for path in outermost if not schema.at(path).is_free_form}
