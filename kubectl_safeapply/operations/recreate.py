"""`--force`: deleting an object whose immutable field must change, and creating it anew."""

import contextlib
from typing import NamedTuple

from kubectl_safeapply.cluster.api_error import ApiError
from kubectl_safeapply.cluster.client import Client, Reply, WriteOptions
from kubectl_safeapply.errors import ClusterError, ObjectError
from kubectl_safeapply.merge.comparison import same
from kubectl_safeapply.merge.create_only import with_live_values
from kubectl_safeapply.merge.json_patch import guarded_patch
from kubectl_safeapply.merge.nulls import without_nulls
from kubectl_safeapply.objects import (
    CONFIG_MAP,
    RECORD,
    SECRET,
    Object,
    ObjectRef,
    Path,
    as_list,
    as_map,
    get_at,
    metadata,
    replace_at,
    with_annotation,
    without,
    without_server_metadata,
)
from kubectl_safeapply.operations.copies import as_if_created, creatable
from kubectl_safeapply.operations.gaps import Gaps
from kubectl_safeapply.operations.guarded import version_of
from kubectl_safeapply.operations.options import PROTECTED_KINDS, ApplyOptions, Deletion
from kubectl_safeapply.operations.other_writers import refuse_overwrite
from kubectl_safeapply.operations.plan import Plan
from kubectl_safeapply.operations.waiting import polls, wait_until_gone
from kubectl_safeapply.secrecy.record import encode_record, is_stripped, read_record, record_text

# These hold other writers' values, which exist nowhere else.
_DATA_KINDS = (SECRET, CONFIG_MAP)
_SHARED_MAPS: list[Path] = [
    ("data",),
    ("binaryData",),
    ("metadata", "labels"),
    ("metadata", "annotations"),
]
# Long enough for a quota's controller to count a delete, or for a gateway to come back.
_SECONDS_OF_PATIENCE = 10.0


class Recreated(NamedTuple):
    reply: Reply
    # False if the object that is there now may be another writer's, and so needs a new plan.
    is_ours: bool = True


def recreate(
    plan: Plan, live: Object, client: Client, options: ApplyOptions, gaps: Gaps
) -> Recreated:
    """If the delete finds the object changed, its ApiError comes through and nothing is done."""
    if why := _reason_to_keep(live, options.deletion):
        raise ObjectError(f"an immutable field must change, but --force {why}")
    recreation = _Recreation(plan, live, client, options, gaps)
    if options.dry_run:
        recreation.check()
        return Recreated(Reply(recreation.preview(), ()))
    with gaps.turn():
        recreation.check()
        recreated = recreation.carry_out()
        gaps.note_recreated()
        return recreated


def _reason_to_keep(live: Object, deletion: Deletion) -> str | None:
    ref = ObjectRef.of(live)
    if ref.group_kind in PROTECTED_KINDS:
        return f"never recreates a {ref.kind}, as what it holds would be lost; delete it yourself"
    if deletion.takes_claims_of(live):
        return "would delete its claims with it; add --cascade=orphan to keep them"
    if ref.group_kind in _DATA_KINDS and (
        metadata(live).get("finalizers") or deletion.cascade == "orphan"
    ):
        return (
            "does not recreate it while its finalizers or --cascade=orphan could hold up the "
            "delete until this run is over, as its data would then be lost"
        )
    return None


class _Recreation:
    def __init__(
        self, plan: Plan, live: Object, client: Client, options: ApplyOptions, gaps: Gaps
    ) -> None:
        self._plan = plan
        self._live = live
        self._client = client
        self._options = options
        self._gaps = gaps
        self._address = plan.target.address
        self._write = WriteOptions(options.updater, options.validation)
        self._holds_data = plan.target.ref.group_kind in _DATA_KINDS
        self._replacement = _replacement(plan, live, self._holds_data)
        self._to_restore = live
        self._probe = _without_held_addresses(self._replacement, live)

    def check(self) -> None:
        """Refuses unless the server would take the replacement."""
        # The quota may still count the object that was recreated before this one.
        patience = _SECONDS_OF_PATIENCE if self._gaps.has_deleted else 0
        try:
            self._create(self._probe, self._write._replace(dry_run=True), patience)
        except ApiError as error:
            # The name is looked up last, after validation and admission.
            if error.reason != "AlreadyExists":
                why = self._plan.describe(error)
                raise ObjectError(f"was kept, as its replacement would be refused: {why}") from None
        if not self._options.overwrite:
            refuse_overwrite(self._plan._replace(after=self.preview()), self._options)

    def preview(self) -> Object:
        with contextlib.suppress(ApiError):  # not every kind can take another name
            return as_if_created(self._probe, self._address, self._client, self._write)
        return self._replacement

    def carry_out(self) -> Recreated:
        if self._holds_data:
            with self._gaps.one():
                self._delete(self._live)
                return self._create_or_restore()
        # Other kinds can take minutes to go, and the manifest is enough to make them again.
        self._delete(self._live)
        with self._gaps.one():
            return self._create_or_restore()

    def _delete(self, doomed: Object) -> None:
        """Returns when the object has gone, or may have."""
        meta, deletion = metadata(doomed), self._options.deletion
        if self._holds_data:
            # A foreground delete would wait for the garbage collector.
            request = deletion._replace(cascade="background").options(
                uid=meta["uid"], resourceVersion=meta["resourceVersion"]
            )
        else:
            request = deletion.options(uid=meta["uid"])
        # Where the answer leaves it open whether the object has gone, the create finds out.
        timeout = self._options.timeout
        try:
            self._client.delete(self._address, request)
        except ApiError as error:
            if not error.may_have_acted:
                raise
            timeout = 0
        except ClusterError:
            timeout = 0
        self._gaps.note_deleted(self._plan.target.name)
        if timeout:
            with contextlib.suppress(ApiError, ClusterError):
                wait_until_gone(self._client, self._address, meta["uid"], timeout)

    def _create(self, obj: Object, write: WriteOptions, patience: float) -> Reply:
        for _ in polls(patience):
            try:
                return self._client.create(self._address, obj, write)
            except ApiError as error:
                if not error.exceeds_quota:
                    raise
                refusal = error
        raise refusal

    def _create_or_restore(self) -> Recreated:
        try:
            return Recreated(self._create(self._replacement, self._write, _SECONDS_OF_PATIENCE))
        except (ApiError, ClusterError) as error:
            name_is_taken = isinstance(error, ApiError) and error.reason == "AlreadyExists"
            why = self._describe(error)
        # From here on, the task is to get the old object's data back into the cluster.
        problem, present = "was not recreated, as the server failed to delete it", None
        for _ in polls(_SECONDS_OF_PATIENCE):
            try:
                present = self._client.get(self._address)
                if present is None and name_is_taken:
                    return Recreated(self._restore(), is_ours=False)
                if present is None:
                    self._restore()
                    raise ObjectError(f"was restored, as its replacement was refused: {why}")
                if version_of(present) != version_of(self._live):
                    return Recreated(self._merge_back(present), is_ours=False)
            except (ApiError, ClusterError) as error:
                if present is None:
                    problem = f"WAS DELETED, and could be neither replaced ({why}) nor restored"
                else:
                    problem = "WAS DELETED and created anew, and others' keys could not be put back"
                problem += f" ({self._describe(error)})"
        raise ObjectError(problem)

    def _restore(self) -> Reply:
        old = _restorable(self._plan, self._to_restore)
        return self._client.create(self._address, old, self._write._replace(validation="Ignore"))

    def _merge_back(self, present: Object) -> Reply:
        """Gives an object that another writer has just created the entries that only we hold."""
        if not self._holds_data or metadata(present)["uid"] == metadata(self._live)["uid"]:
            return Reply(present, ())
        whole = _with_entries_of_others(present, self._replacement, self._plan)
        if same(whole, present):
            return Reply(present, ())
        try:
            return self._client.patch(self._address, guarded_patch(present, whole), self._write)
        except ApiError as error:
            if not error.blames_immutable_field or _reason_to_keep(present, self._options.deletion):
                raise
        self._delete(present)
        self._to_restore = whole
        return self._restore()

    def _describe(self, error: ApiError | ClusterError) -> str:
        return self._plan.describe(error) if isinstance(error, ApiError) else str(error)


def _replacement(plan: Plan, live: Object, holds_data: bool) -> Object:
    if holds_data:
        return without_server_metadata(plan.after)
    # The server has filled the live object with values of its own, such as a Job's selector.
    target = plan.target
    wanted = plan.applied or without_nulls(target.desired)
    desired = with_live_values(wanted, live, target.create_only, target.schema)
    return with_annotation(desired, RECORD, record_text(plan.after))


def _with_entries_of_others(present: Object, replacement: Object, plan: Plan) -> Object:
    """Entries of the manifest are left to the next plan. A create-only one gets its old value."""
    target, whole = plan.target, present
    for path in _SHARED_MAPS:
        ours = [RECORD, *as_map(get_at(target.desired, path))]
        if others := without(as_map(get_at(replacement, path)), ours):
            whole = replace_at(whole, {path: others | as_map(get_at(present, path))})
    return as_map(with_live_values(whole, replacement, target.create_only, target.schema))


def _without_held_addresses(replacement: Object, live: Object) -> Object:
    """A dry run would find a Service's ports taken, by the very Service that it replaces."""
    ports = as_list(get_at(replacement, ("spec", "ports")))
    if (live["apiVersion"], live["kind"]) != ("v1", "Service") or not ports:
        return replacement
    held = {port.get("nodePort") for port in as_list(get_at(live, ("spec", "ports")))}
    free = [without(port, ["nodePort"]) if port.get("nodePort") in held else port for port in ports]
    probe: Object = replace_at(replacement, {("spec", "ports"): free})
    return probe


def _restorable(plan: Plan, live: Object) -> Object:
    old = creatable(live)
    record = read_record(live)
    if not (record and is_stripped(record)):
        old = with_annotation(
            old, RECORD, encode_record(plan.mask.record(record)) if record else None
        )
    return old
