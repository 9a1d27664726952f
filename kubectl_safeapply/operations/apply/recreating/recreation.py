"""`--force`: deleting an object whose immutable field must change, and creating it anew."""

import contextlib
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TypeVar

from kubectl_safeapply.cluster.api_error import ApiError
from kubectl_safeapply.cluster.client import Reply, WriteOptions
from kubectl_safeapply.cluster.conditional_write import ConditionalWriter, MovedOnError
from kubectl_safeapply.cluster.waiting import polls, wait_until_gone
from kubectl_safeapply.errors import ClusterError, ObjectError
from kubectl_safeapply.merge.comparison import same
from kubectl_safeapply.merge.imitation.immutable import changed_immutable_field
from kubectl_safeapply.merge.json_patch import conditional_patch
from kubectl_safeapply.merge.pointers import paths_below
from kubectl_safeapply.objects import (
    DATA_KINDS,
    Object,
    format_path,
    get_at,
    metadata,
    uid_of,
    version_of,
)
from kubectl_safeapply.operations.apply.context import Context
from kubectl_safeapply.operations.apply.gate import Gate
from kubectl_safeapply.operations.apply.guards import HAS_CHANGED, RECREATION, Case
from kubectl_safeapply.operations.apply.recreating.backup import Backup, is_marked
from kubectl_safeapply.operations.apply.recreating.one_at_a_time import (
    SECONDS_OF_PATIENCE,
    OneAtATime,
)
from kubectl_safeapply.operations.apply.recreating.replacements import (
    as_if_created,
    fields_not_from_manifest,
    refuse_unsafe_replacement,
    replacement_for,
    restorable,
    with_entries_of_others,
    with_former_owners,
    without_held_addresses,
)
from kubectl_safeapply.operations.apply.writers import Outcome
from kubectl_safeapply.operations.plan.other_writers import refuse_overwrite
from kubectl_safeapply.operations.plan.plans import Plan

_Value = TypeVar("_Value")


class Recreation:
    """Deletes and recreates one object. `old` is the live one, or the one in the backup."""

    def __init__(
        self,
        plan: Plan,
        old: Object,
        context: Context,
        turns: OneAtATime,
        backup: Backup,
    ) -> None:
        self.plan = plan
        self._old = old
        self._context = context
        self._client = context.session.client
        self._options = options = context.options
        self._turns = turns
        self._backup = backup
        self._address = plan.target.address
        self._write = WriteOptions(options.updater, options.validation)
        self._holds_data = plan.target.ref.group_kind in DATA_KINDS
        self.replacement = replacement_for(plan, old, options)
        self._irreplaceable = fields_not_from_manifest(self.replacement, plan)
        self._to_restore = old
        self._held = self.replacement  # with all that other writers have put in it
        self._why_not_deleted = "it is still there"
        self._probe = without_held_addresses(self.replacement, old)

    def refuse_if_guarded(self) -> None:
        _refuse(self._gate(self._old).reason_to_spare(self._old))
        refuse_unsafe_replacement(self.replacement, self.plan)

    def try_out(self) -> Reply:
        """Sends each of its writes as a dry run."""
        self._check()
        self._save(self._old)
        _refuse(self._gate(self._old).delete_unless_spared(self._address, self._old))
        return Reply(self._preview(), ())

    def carry_out(self) -> Outcome:
        with self._turns.turn():
            self._check()
            if self._holds_data:
                with self._turns.uninterrupted():
                    self._delete_old()
                    return self._finish(self._create_or_restore())
            # Other kinds can take minutes to go.
            self._delete_old()
            with self._turns.uninterrupted():
                return self._finish(self._create_or_restore())

    def resume(self, present: Object | None) -> Outcome:
        """Finishes a run that was cut short after its delete. `present` has the name now."""
        with self._turns.turn(), self._turns.uninterrupted():
            if present and same(self.completed(present), present):
                return self._finish(self._outcome(Reply(present, ()), is_ours=False))
            return self._finish(self._create_or_restore())

    def completed(self, present: Object) -> Object:
        """The object that has the name now, as `resume` would leave it."""
        if is_marked(present):
            return present  # it is that run's replacement
        self._refuse_rival_values(present)
        if not self._holds_data:
            return present
        whole = with_entries_of_others(present, self.replacement, self.plan)
        if changed_immutable_field(present, whole) and not self._options.force:
            raise ObjectError(
                f"it is immutable, and lacks keys that are in {self._backup.name}; "
                "pass --force to bring them back"
            )
        return whole

    def _outcome(self, reply: Reply, *, is_ours: bool = True) -> Outcome:
        if not is_ours:
            return Outcome(self.plan, reply, is_recreated=True, next="plan again")
        return Outcome(self.plan, reply, True, "hand over" if self.plan.is_server_side else None)

    def _gate(self, chosen: Object) -> Gate:
        return Gate(RECREATION, Case(self._context, chosen))

    def _check(self) -> None:
        """Refuses unless the server would take the replacement."""
        dry_run = self._write._replace(dry_run=True)
        try:
            self._within_quota(partial(self._client.create, self._address, self._probe, dry_run))
        except ApiError as error:
            # The name is looked up last, after validation and admission.
            if error.reason != "AlreadyExists":
                why = self.plan.describe(error)
                raise ObjectError(f"was kept, as its replacement would be refused: {why}") from None
        if not self._options.overwrite:
            refuse_overwrite(replace(self.plan, after=self._preview()), self._options)

    def _preview(self) -> Object:
        with contextlib.suppress(ApiError):  # not every kind can take another name
            return as_if_created(self._probe, self._address, self._client, self._write)
        return self.replacement

    def _within_quota(self, write: Callable[[], _Value]) -> _Value:
        """Retries a write while the quota may still count an object that was just deleted."""
        for _ in polls(SECONDS_OF_PATIENCE if self._turns.has_deleted else 0):
            try:
                return write()
            except ApiError as error:
                if not error.exceeds_quota:
                    raise
                refusal = error
        raise refusal

    def _save(self, obj: Object) -> None:
        if not fields_not_from_manifest(self._held, self.plan):
            return
        why = "it has no namespace"
        if self._address.namespace:
            try:
                self._within_quota(partial(self._backup.save, obj))
                return
            except ApiError as error:
                why = str(error)
        raise ObjectError(
            "was kept, as it has values that the manifest lacks, and the temporary Secret to "
            f"hold them meanwhile can't be made: {why}"
        )

    def _delete_old(self) -> None:
        self._save(self._old)
        try:
            timeout = self._delete(self._old)
        except ObjectError:
            self._backup.discard()
            raise
        self._wait_until_gone(self._old, timeout)

    def _delete(self, doomed: Object) -> float:
        """Deletes the object, and returns how long to wait. Raises only if it surely stays."""
        timeout = self._options.timeout
        try:
            _refuse(self._gate(doomed).delete_unless_spared(self._address, doomed))
        except (ApiError, ClusterError) as error:
            if isinstance(error, ApiError) and error.is_the_servers and not error.may_have_acted:
                raise
            # The answer leaves it open whether the object has gone. The create finds out.
            timeout, self._why_not_deleted = 0, self._describe(error)
        self._turns.note_deleted(self.plan.target.name)
        return timeout

    def _wait_until_gone(self, doomed: Object, timeout: float) -> None:
        if timeout:
            with contextlib.suppress(ApiError, ClusterError):
                wait_until_gone(self._client, self._address, metadata(doomed)["uid"], timeout)

    def _create_or_restore(self) -> Outcome:
        marked = self._backup.marking(self.replacement)
        create = partial(self._client.create, self._address, marked, self._write)
        for _ in self._turns.polls(self._options.timeout):
            try:
                return self._outcome(self._within_quota(create))
            except (ApiError, ClusterError) as error:
                name_is_taken = isinstance(error, ApiError) and error.reason == "AlreadyExists"
                why = self._describe(error)
                if isinstance(error, ApiError) and not error.may_pass:
                    break
            with contextlib.suppress(ApiError, ClusterError):
                if self._client.get(self._address, metadata_only=True):
                    break  # the create took effect after all, or the delete did not
        return self._put_back(why, name_is_taken=name_is_taken)

    def _put_back(self, why: str, *, name_is_taken: bool) -> Outcome:
        """Gets the old object's data back into the cluster, after the create failed for `why`."""
        problem, present = f"was not recreated, as the delete failed: {self._why_not_deleted}", None
        for _ in polls(SECONDS_OF_PATIENCE):
            try:
                present = self._client.get(self._address)
                if present is None and name_is_taken:
                    return self._outcome(self._restore(), is_ours=False)
                if present is None:
                    self._finish(self._outcome(self._restore()))
                    raise ObjectError(f"was restored, as its replacement was refused: {why}")
                if version_of(present) != version_of(self._old):
                    return self._outcome(self._merge_back(present), is_ours=False)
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
        old = self._backup.marking(restorable(self.plan, self._to_restore))
        return self._client.create(self._address, old, self._write._replace(validation="Ignore"))

    def _merge_back(self, present: Object) -> Reply:
        """Gives an object that another writer has just created the entries that only we hold."""
        if not self._holds_data or uid_of(present) == uid_of(self._old):
            return Reply(present, ())
        whole = with_entries_of_others(present, self._held, self.plan)
        if same(whole, present):
            return Reply(present, ())
        try:
            return self._client.patch(self._address, conditional_patch(present, whole), self._write)
        except ApiError as error:
            if not error.is_about_immutable_field:
                raise
        self._to_restore = self._held = whole
        self._save(whole)
        try:
            self._wait_until_gone(present, self._delete(present))
        except MovedOnError:
            return self._put_back("its name was taken", name_is_taken=True).reply
        return self._restore()

    def _refuse_rival_values(self, present: Object) -> None:
        """Refuses a create-only value that differs now, as it may be a guess or a rotation."""
        pinned = paths_below(present, self.plan.target.create_only) & set(self._irreplaceable)
        if rivals := [
            at for at in pinned if get_at(present, at) not in ("", get_at(self.replacement, at))
        ]:
            raise ObjectError(
                f"a --force that was cut short left {self._backup.name}, which has another value "
                f"for {', '.join(sorted(map(format_path, rivals)))}; delete that backup to keep "
                "the live value, or this object to get the old one back, and run the command again"
            )

    def _finish(self, done: Outcome) -> Outcome:
        """Returns others' keys to their owners and deletes the backup, once the object is back."""
        keys = [at for at in self._irreplaceable if self._holds_data]
        state = ConditionalWriter(self._client, self._address, done.reply.object)
        returned = partial(
            with_former_owners, old=self._old, keys=keys, manager=self._write.manager
        )
        try:
            self._backup.release(state, returned)
        except ApiError as error:
            raise ObjectError(f"{error}; run the command again to finish") from None
        return done._replace(reply=done.reply._replace(object=state.live or done.reply.object))

    def _describe(self, error: ApiError | ClusterError) -> str:
        return self.plan.describe(error) if isinstance(error, ApiError) else str(error)


def _refuse(reason: str | None) -> None:
    if reason == HAS_CHANGED:
        raise MovedOnError(reason)
    if reason:
        raise ObjectError(f"an immutable field must change, but --force {reason}")
