"""`--force`: deleting an object whose immutable field must change, and creating it anew."""

import contextlib
from dataclasses import replace
from typing import NamedTuple

from kubectl_safeapply.cluster.api_error import ApiError
from kubectl_safeapply.cluster.client import Client, Reply, WriteOptions
from kubectl_safeapply.cluster.waiting import polls, wait_until_gone
from kubectl_safeapply.errors import ClusterError, ObjectError
from kubectl_safeapply.merge.comparison import same
from kubectl_safeapply.merge.json_patch import conditional_patch
from kubectl_safeapply.objects import Object, holds_values, metadata, version_of
from kubectl_safeapply.operations.apply.copies import (
    as_if_created,
    replacement_for,
    restorable,
    with_entries_of_others,
    without_held_addresses,
)
from kubectl_safeapply.operations.apply.protection import DATA_KINDS, reason_not_to_recreate
from kubectl_safeapply.operations.apply.turns import RecreationTurns
from kubectl_safeapply.operations.options import ApplyOptions
from kubectl_safeapply.operations.plan.other_writers import refuse_overwrite
from kubectl_safeapply.operations.plan.plans import Plan

# Long enough for a quota's controller to count a delete, or for a gateway to come back.
_SECONDS_OF_PATIENCE = 10.0


@holds_values
class Recreated(NamedTuple):
    reply: Reply
    # False if the object that is there now may be another writer's, and so needs a new plan.
    is_ours: bool = True


def recreate(
    plan: Plan, live: Object, client: Client, options: ApplyOptions, turns: RecreationTurns
) -> Recreated:
    """If the delete finds the object changed, its ApiError comes through and nothing is done."""
    refuse_to_recreate(live, options)
    recreation = _Recreation(plan, live, client, options, turns)
    if options.dry_run:
        recreation.check()
        return Recreated(Reply(recreation.preview(), ()))
    with turns.turn():
        recreation.check()
        return recreation.carry_out()


def refuse_to_recreate(live: Object, options: ApplyOptions) -> None:
    if why := reason_not_to_recreate(live, options.deletion):
        raise ObjectError(f"an immutable field must change, but --force {why}")


class _Recreation:
    def __init__(
        self,
        plan: Plan,
        live: Object,
        client: Client,
        options: ApplyOptions,
        turns: RecreationTurns,
    ) -> None:
        self._plan = plan
        self._live = live
        self._client = client
        self._options = options
        self._turns = turns
        self._address = plan.target.address
        self._write = WriteOptions(options.updater, options.validation)
        self._holds_data = plan.target.ref.group_kind in DATA_KINDS
        self._replacement = replacement_for(plan, live)
        self._to_restore = live
        self._held = self._replacement  # with all that other writers have put in it
        self._why_not_deleted = "it is still there"
        self._probe = without_held_addresses(self._replacement, live)

    def check(self) -> None:
        """Refuses unless the server would take the replacement."""
        # The quota may still count the object that was recreated before this one.
        patience = _SECONDS_OF_PATIENCE if self._turns.has_deleted else 0
        try:
            self._create(self._probe, self._write._replace(dry_run=True), patience)
        except ApiError as error:
            # The name is looked up last, after validation and admission.
            if error.reason != "AlreadyExists":
                why = self._plan.describe(error)
                raise ObjectError(f"was kept, as its replacement would be refused: {why}") from None
        if not self._options.overwrite:
            refuse_overwrite(replace(self._plan, after=self.preview()), self._options)

    def preview(self) -> Object:
        with contextlib.suppress(ApiError):  # not every kind can take another name
            return as_if_created(self._probe, self._address, self._client, self._write)
        return self._replacement

    def carry_out(self) -> Recreated:
        if self._holds_data:
            with self._turns.uninterrupted():
                self._delete(self._live)
                return self._create_or_restore()
        # Other kinds can take minutes to go, and the manifest is enough to make them again.
        self._delete(self._live)
        with self._turns.uninterrupted():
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
        except (ApiError, ClusterError) as error:
            if isinstance(error, ApiError) and not error.may_have_acted:
                raise
            timeout, self._why_not_deleted = 0, self._describe(error)
        self._turns.note_deleted(self._plan.target.name)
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
        problem, present = f"was not recreated, as the delete failed: {self._why_not_deleted}", None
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
        old = restorable(self._plan, self._to_restore)
        return self._client.create(self._address, old, self._write._replace(validation="Ignore"))

    def _merge_back(self, present: Object) -> Reply:
        """Gives an object that another writer has just created the entries that only we hold."""
        if not self._holds_data or metadata(present)["uid"] == metadata(self._live)["uid"]:
            return Reply(present, ())
        whole = with_entries_of_others(present, self._held, self._plan)
        if same(whole, present):
            return Reply(present, ())
        try:
            return self._client.patch(self._address, conditional_patch(present, whole), self._write)
        except ApiError as error:
            if not error.is_about_immutable_field or reason_not_to_recreate(
                present, self._options.deletion
            ):
                raise
        self._delete(present)
        self._to_restore = self._held = whole
        return self._restore()

    def _describe(self, error: ApiError | ClusterError) -> str:
        return self._plan.describe(error) if isinstance(error, ApiError) else str(error)
