"""`--force`: deleting an object whose immutable field must change, and creating it anew."""

import contextlib
import threading
from collections.abc import Iterator

from kubectl_safeapply.cluster.api_error import ApiError
from kubectl_safeapply.cluster.client import Client, Reply, WriteOptions
from kubectl_safeapply.errors import ClusterError, ObjectError
from kubectl_safeapply.merge.create_only import with_live_values
from kubectl_safeapply.merge.three_way import without_nulls
from kubectl_safeapply.objects import (
    CONFIG_MAP,
    RECORD,
    SECRET,
    Object,
    ObjectRef,
    as_list,
    get_at,
    metadata,
    replace_at,
    with_annotation,
    without,
    without_server_metadata,
)
from kubectl_safeapply.operations.copies import as_if_created, creatable
from kubectl_safeapply.operations.options import PROTECTED_KINDS, ApplyOptions, Deletion
from kubectl_safeapply.operations.other_writers import refuse_overwrite
from kubectl_safeapply.operations.plan import Plan
from kubectl_safeapply.operations.waiting import polls, wait_until_gone
from kubectl_safeapply.secrecy.record import encode_record, is_stripped, read_record, record_text

# These hold other writers' values, which exist nowhere else.
_DATA_KINDS = (SECRET, CONFIG_MAP)
_SECONDS_TO_RESTORE = 10.0


class Gaps:
    """The moments between a delete and its create, in which the process must not end."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._open = 0
        self._is_closing = False

    @contextlib.contextmanager
    def one(self) -> Iterator[None]:
        with self._changed:
            if self._is_closing:
                raise ObjectError("was not recreated, as the run was stopped")
            self._open += 1
        try:
            yield
        finally:
            with self._changed:
                self._open -= 1
                self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            self._is_closing = True
            while self._open:
                with contextlib.suppress(KeyboardInterrupt):
                    self._changed.wait()


def recreate(plan: Plan, live: Object, client: Client, options: ApplyOptions, gaps: Gaps) -> Reply:
    """If the delete finds the object changed, its ApiError comes through and nothing is done."""
    target, meta = plan.target, metadata(live)
    holds_data = target.ref.group_kind in _DATA_KINDS
    if why := _reason_to_keep(live, options.deletion):
        raise ObjectError(f"an immutable field must change, but --force {why}")
    write = WriteOptions(options.updater, options.validation)
    replacement = _replacement(plan, live, holds_data)
    probe = _without_held_addresses(replacement, live)
    _check(plan, client, probe, write)
    if options.dry_run or not options.overwrite:
        preview = replacement
        with contextlib.suppress(ApiError):  # not every kind can take another name
            preview = as_if_created(probe, target.address, client, write)
        if not options.overwrite:
            refuse_overwrite(plan._replace(after=preview), options)
        if options.dry_run:
            return Reply(preview, (), repeated=False)

    # A foreground delete would wait for the garbage collector, with the data only in our memory.
    deletion = options.deletion._replace(cascade="background") if holds_data else options.deletion
    guards = {key: meta[key] for key in (("uid", "resourceVersion") if holds_data else ("uid",))}
    with gaps.one() if holds_data else contextlib.nullcontext():
        # If it can't be told whether the object has gone, the create must still be tried.
        with contextlib.suppress(ClusterError):
            client.delete(target.address, deletion.options(**guards))
            with contextlib.suppress(ApiError):
                wait_until_gone(client, target.address, meta["uid"], options.timeout)
        # Other kinds can take minutes to go, and the manifest is enough to make them again.
        with contextlib.nullcontext() if holds_data else gaps.one():
            return _create_or_restore(plan, live, replacement, client, write)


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


def _replacement(plan: Plan, live: Object, holds_data: bool) -> Object:
    if holds_data:
        return without_server_metadata(plan.after)
    # The server has filled the live object with values of its own, such as a Job's selector.
    target = plan.target
    desired = with_live_values(target.desired, live, target.create_only, target.schema)
    return with_annotation(without_nulls(desired), RECORD, record_text(plan.after))


def _check(plan: Plan, client: Client, replacement: Object, write: WriteOptions) -> None:
    try:
        client.create(plan.target.address, replacement, write._replace(dry_run=True))
    except ApiError as error:
        # The name is looked up last, after validation and admission.
        if error.reason != "AlreadyExists":
            why = plan.describe(error)
            raise ObjectError(f"was kept, as its replacement would be refused: {why}") from None


def _without_held_addresses(replacement: Object, live: Object) -> Object:
    """A dry run would find a Service's ports taken, by the very Service that it replaces."""
    ports = as_list(get_at(replacement, ("spec", "ports")))
    if (live["apiVersion"], live["kind"]) != ("v1", "Service") or not ports:
        return replacement
    held = {port.get("nodePort") for port in as_list(get_at(live, ("spec", "ports")))}
    free = [without(port, ["nodePort"]) if port.get("nodePort") in held else port for port in ports]
    probe: Object = replace_at(replacement, {("spec", "ports"): free})
    return probe


def _create_or_restore(
    plan: Plan, live: Object, replacement: Object, client: Client, write: WriteOptions
) -> Reply:
    address = plan.target.address
    try:
        return client.create(address, replacement, write)
    except ApiError as error:
        if error.reason == "AlreadyExists" and error.repeated and (made := client.get(address)):
            return Reply(made, (), repeated=True)
        why = plan.describe(error)
    except ClusterError as error:
        why = str(error)
    failure = ""
    for _ in polls(_SECONDS_TO_RESTORE):
        try:
            client.create(address, _restorable(plan, live), write._replace(validation="Ignore"))
        except ApiError as error:
            if error.reason == "AlreadyExists":
                raise ObjectError(f"may not have been replaced, so apply it again: {why}") from None
            failure = plan.describe(error)
        except ClusterError as error:
            failure = str(error)
        else:
            raise ObjectError(f"was restored, as its replacement was refused: {why}")
    raise ObjectError(
        f"WAS DELETED, and could be neither replaced ({why}) nor restored ({failure})"
    )


def _restorable(plan: Plan, live: Object) -> Object:
    old = creatable(live)
    record = read_record(live)
    if not (record and is_stripped(record)):
        old = with_annotation(
            old, RECORD, encode_record(plan.mask.record(record)) if record else None
        )
    return old
