"""The steps of `--force`: check, back up, delete and create, and restore if the create fails."""

import contextlib
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from kubectl_safeapply.cluster.api_error import ApiError
from kubectl_safeapply.cluster.client import Reply
from kubectl_safeapply.cluster.conditional_write import (
    ConditionalWriter,
    ObjectChangedError,
    UnconfirmedWriteError,
)
from kubectl_safeapply.cluster.observing import polls, wait_until_gone
from kubectl_safeapply.deletion.backup import Backup
from kubectl_safeapply.deletion.gate import Case, Spared, delete_unless_spared, reason_to_spare
from kubectl_safeapply.deletion.guards import has_changed
from kubectl_safeapply.deletion.ties import Ties
from kubectl_safeapply.errors import ClusterError, ObjectError, SafeApplyError, reworded
from kubectl_safeapply.kube.objects import ObjectRef, is_secret, metadata, uid_of, version_of
from kubectl_safeapply.kube.paths import Object
from kubectl_safeapply.merge.comparison import same
from kubectl_safeapply.merge.json_patch import conditional_patch
from kubectl_safeapply.options import Context
from kubectl_safeapply.parallel import Value
from kubectl_safeapply.plan.other_writers import refuse_overwrite
from kubectl_safeapply.recreate.guards import RECREATION
from kubectl_safeapply.recreate.replacement import (
    Replacement,
    as_if_created,
    fields_not_from_manifest,
    refuse_unsafe_replacement,
    restorable,
    with_entries_of_others,
    with_former_owners,
    without_held_addresses,
)
from kubectl_safeapply.recreate.turns import SECONDS_OF_PATIENCE, Turns


class RecreationTools(NamedTuple):
    context: Context
    backup: Backup
    turns: Turns
    ties: Ties

    def case_of(self, obj: Object) -> Case:
        going = [ObjectRef.of(obj)]
        return Case(self.context, self.ties, obj, in_input=self.ties.written, going=going)


class Recreated(NamedTuple):
    reply: Reply
    is_the_replacement: bool = True  # false if `reply` may be the old object or another writer's


def refuse_to_recreate(replacement: Replacement, means: RecreationTools) -> None:
    """Raises if `--force` must not recreate the object. It writes nothing."""
    _raise_if_spared(reason_to_spare(replacement.old, RECREATION, means.case_of(replacement.old)))
    refuse_unsafe_replacement(replacement, means.context.options)


class Recreation:
    def __init__(self, replacement: Replacement, means: RecreationTools) -> None:
        self._replacement = replacement
        self._plan, self._old = replacement.plan, replacement.old
        self._means, self._backup, self._turns = means, means.backup, means.turns
        self._client, self._options = means.context.session.client, means.context.options
        self._address = self._plan.target.address
        self._write = means.context.write
        self._to_restore = replacement.old
        self._complete = replacement.new  # gains the keys that other writers add meanwhile
        self._why_not_deleted = "it is still there"
        self._probe = without_held_addresses(replacement.new, replacement.old)

    def try_out(self) -> Reply:
        """Sends the create, the backup and the delete as dry runs. Returns the predicted object."""
        self._check_replacement()
        self._back_up(self._old)
        self._send_delete(self._old)
        return Reply(self._preview(), ())

    def carry_out(self) -> Recreated:
        with self._turns.turn():
            self._check_replacement()
            if self._replacement.holds_data:
                with self._turns.uninterrupted():
                    self._delete_old()
                    return self._finish(self._create_or_restore())
            # Other kinds can take minutes to be deleted, so Ctrl-C may interrupt that wait.
            self._delete_old()
            with self._turns.uninterrupted():
                return self._finish(self._create_or_restore())

    def resume(self, present: Object | None) -> Recreated:
        """Finishes a recreation that was killed after its delete. `present` is the live object."""
        with self._turns.turn(), self._turns.uninterrupted():
            if present and same(self._replacement.completed(present, self._backup.name), present):
                return self._finish(Recreated(Reply(present, ()), is_the_replacement=False))
            return self._finish(self._create_or_restore())

    def _check_replacement(self) -> None:
        """Raises unless a dry run shows that the server would accept the replacement."""
        dry_run = self._write._replace(dry_run=True)
        try:
            self._retry_on_quota(partial(self._client.create, self._address, self._probe, dry_run))
        except ApiError as error:
            # AlreadyExists is a pass: the server checks the name after validation and admission.
            if error.reason != "AlreadyExists":
                why = self._plan.describe(error)
                text = f"was kept, as its replacement would be refused: {why}"
                raise reworded(error, text) from None
        if not self._options.overwrite:
            refuse_overwrite(replace(self._plan, after=self._preview()), self._options)

    def _preview(self) -> Object:
        with contextlib.suppress(ApiError):  # some kinds refuse the dry run's random name
            return as_if_created(self._probe, self._address, self._client, self._write)
        return self._replacement.new

    def _retry_on_quota(self, write: Callable[[], Value]) -> Value:
        """Retries a write while the quota may still count an object that was just deleted."""
        for _ in polls(SECONDS_OF_PATIENCE if self._turns.has_deleted else 0):
            try:
                return write()
            except ApiError as error:
                if not error.exceeds_quota:
                    raise
                refusal = error
        raise refusal

    def _back_up(self, obj: Object) -> None:
        if not fields_not_from_manifest(self._complete, self._plan):
            return
        try:
            if not self._address.namespace:
                raise ObjectError("it has no namespace")
            self._retry_on_quota(partial(self._backup.save, obj))
        except ObjectError as error:
            raise reworded(
                error,
                "was kept, as it has values that the manifest lacks, and the temporary Secret to "
                f"hold them meanwhile can't be made: {error}",
            ) from None

    def _back_up_within_quota(self) -> None:
        """Makes the backup, and checks that a quota on Secrets still has room for the new one."""
        self._back_up(self._old)
        if not (self._backup.exists and is_secret(self._old)):
            return
        try:
            self._client.create(self._address, self._probe, self._write._replace(dry_run=True))
        except ApiError as error:
            if error.exceeds_quota:
                # The backup filled the quota, so the replacement will fit only once the quota has
                # counted the old Secret's delete. Test that deletes are counted in time: delete the
                # backup, wait until a dry run of the replacement passes, and back up again.
                self._backup.discard()
                self._turns.has_deleted = True
                self._check_replacement()
                self._back_up(self._old)

    def _delete_old(self) -> None:
        self._back_up_within_quota()
        try:
            timeout = self._delete(self._old)
        except ObjectError:
            self._backup.discard()
            raise
        self._wait_until_gone(self._old, timeout)

    def _delete(self, obj: Object) -> float:
        """Deletes the object, and returns the seconds to wait for it to go.

        An error is raised only if it is certain that the object was not deleted.
        """
        timeout = self._options.timeout
        try:
            self._send_delete(obj)
        except (ApiError, ClusterError, UnconfirmedWriteError) as error:
            if (
                isinstance(error, ApiError)
                and error.is_from_api_server
                and not error.may_have_acted
            ):
                raise
            # The delete may or may not have happened. The create that follows will show which.
            timeout, self._why_not_deleted = 0, self._describe(error)
        self._turns.note_deleted(self._plan.target.name)
        return timeout

    def _send_delete(self, obj: Object) -> None:
        context, deletion = self._means.context, self._options.deletion
        if self._replacement.holds_data and deletion.cascade == "foreground":
            # A foreground delete waits for dependents, which would delay the new Secret or
            # ConfigMap.
            context = context.with_options(deletion=deletion._replace(cascade="background"))
        case = self._means.case_of(obj)._replace(context=context)
        _raise_if_spared(delete_unless_spared(self._address, obj, RECREATION, case))

    def _wait_until_gone(self, obj: Object, timeout: float) -> None:
        if timeout:
            with contextlib.suppress(ApiError, ClusterError):
                wait_until_gone(self._client, self._address, metadata(obj)["uid"], timeout)

    def _create_or_restore(self) -> Recreated:
        marked = self._backup.marking(self._replacement.new)
        create = partial(self._client.create, self._address, marked, self._write)
        for _ in self._turns.polls(self._options.timeout):
            try:
                return Recreated(self._retry_on_quota(create))
            except (ApiError, ClusterError) as error:
                name_is_taken = isinstance(error, ApiError) and error.reason == "AlreadyExists"
                why = self._describe(error)
                if isinstance(error, ApiError) and not error.is_transient:
                    break
            with contextlib.suppress(ApiError, ClusterError):
                if self._client.get(self._address, metadata_only=True):
                    break  # the create took effect after all, or the delete did not
        return self._recover(why, name_is_taken=name_is_taken)

    def _recover(self, why: str, *, name_is_taken: bool) -> Recreated:
        """Gets the old object's data back into the cluster, after the create failed with `why`.

        If the name is free, this restores the old object. If another object has the name, this adds
        the old data to that object. It raises ObjectError if neither works, and also after a
        restore if the server refused the replacement.
        """
        problem, present = f"was not recreated, as the delete failed: {self._why_not_deleted}", None
        for _ in polls(SECONDS_OF_PATIENCE):
            try:
                present = self._client.get(self._address)
                if present is None and name_is_taken:
                    return Recreated(self._restore(), is_the_replacement=False)
                if present is None:
                    self._finish(Recreated(self._restore()))
                    raise ObjectError(f"was restored, as its replacement was refused: {why}")
                if version_of(present) != version_of(self._old):
                    return Recreated(self._merge_back(present), is_the_replacement=False)
            except (ApiError, ClusterError) as error:
                if present is None:
                    problem = f"WAS DELETED, and could be neither replaced ({why}) nor restored"
                else:
                    problem = "WAS DELETED and created anew, and others' keys could not be put back"
                problem += f" ({self._describe(error)})"
        if self._backup.exists:
            problem += f"; its values are safe in {self._backup.name}"
        raise ObjectError(f"{problem}; run the command again to finish")

    def _restore(self) -> Reply:
        old = self._backup.marking(restorable(self._plan, self._to_restore))
        return self._client.create(self._address, old, self._write._replace(validation="Ignore"))

    def _merge_back(self, present: Object) -> Reply:
        """Adds the old object's keys and metadata to `present`, created after our delete."""
        if not self._replacement.holds_data or uid_of(present) == uid_of(self._old):
            return Reply(present, ())
        whole = with_entries_of_others(present, self._complete, self._plan)
        if same(whole, present):
            return Reply(present, ())
        try:
            return self._client.patch(self._address, conditional_patch(present, whole), self._write)
        except ApiError as error:
            if not error.is_about_immutable_field:
                raise
        self._to_restore = self._complete = whole
        self._back_up(whole)
        try:
            self._wait_until_gone(present, self._delete(present))
        except ObjectChangedError:
            return self._recover("its name was taken", name_is_taken=True).reply
        return self._restore()

    def _finish(self, done: Recreated) -> Recreated:
        """Gives the restored keys back to their former field managers, and deletes the backup."""
        keys = [at for at in self._replacement.irreplaceable if self._replacement.holds_data]
        state = ConditionalWriter(self._client, self._address, done.reply.object)
        amend = partial(with_former_owners, old=self._old, keys=keys, manager=self._write.manager)
        try:
            self._backup.release(state, amend)
        except ApiError as error:
            raise ObjectError(f"{error}; run the command again to finish") from None
        return done._replace(reply=done.reply._replace(object=state.live or done.reply.object))

    def _describe(self, error: SafeApplyError) -> str:
        return self._plan.describe(error) if isinstance(error, ApiError) else str(error)


def _raise_if_spared(spared: Spared | None) -> None:
    if spared and spared.guard is has_changed:
        raise ObjectChangedError(spared.why)
    if spared:
        raise ObjectError(f"an immutable field must change, but --force {spared.why}")
