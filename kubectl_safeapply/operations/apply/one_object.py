"""Applying one object: plan, check, write, and plan again if the object has moved on."""

import time
from dataclasses import replace
from typing import TYPE_CHECKING

from kubectl_safeapply.cluster.api_error import ApiError
from kubectl_safeapply.cluster.client import Reply
from kubectl_safeapply.cluster.conditional_write import ConditionalWriter, MovedOnError
from kubectl_safeapply.errors import ObjectError
from kubectl_safeapply.merge.comparison import same
from kubectl_safeapply.merge.handover import same_ownership
from kubectl_safeapply.merge.imitation.immutable import changed_immutable_field
from kubectl_safeapply.merge.json_patch import content
from kubectl_safeapply.merge.ownership import read_entries
from kubectl_safeapply.objects import DATA_KINDS, Object, uid_of, version_of
from kubectl_safeapply.operations.apply.context import Context
from kubectl_safeapply.operations.apply.recreating.backup import Backup, Backups, is_marked
from kubectl_safeapply.operations.apply.recreating.one_at_a_time import OneAtATime
from kubectl_safeapply.operations.apply.recreating.replacements import as_trusted
from kubectl_safeapply.operations.apply.restarts.pending import with_pending_restart
from kubectl_safeapply.operations.apply.safe_results import Applied, explained
from kubectl_safeapply.operations.apply.writers import Outcome
from kubectl_safeapply.operations.plan.lost_values import refuse_to_lose_values
from kubectl_safeapply.operations.plan.other_writers import refuse_overwrite
from kubectl_safeapply.operations.plan.planning import ADOPTED, make_plan
from kubectl_safeapply.operations.plan.plans import Nothing, Plan
from kubectl_safeapply.operations.plan.server_side import plan_server_side
from kubectl_safeapply.operations.plan.targets import Target
from kubectl_safeapply.results import Action

if TYPE_CHECKING:
    from kubectl_safeapply.operations.apply.recreating.recreation import Recreation

_PAUSE_WHILE_CRD_SETTLES = 0.2
_MOST_WRITES = 8
_MOST_RECREATIONS = 3


class ObjectApply:
    def __init__(
        self,
        target: Target,
        live: Object | None,
        context: Context,
        turns: OneAtATime,
        backups: Backups,
    ) -> None:
        self._target = target
        self._context = context
        self._options = context.options
        self._writer = context.writer.for_target(target)
        self._turns = turns
        self._state = ConditionalWriter(context.session.client, target.address, live)
        self._backup = Backup(backups, target.ref, self._writer.write)
        self._done: list[Outcome] = []
        self._warnings: list[str] = []
        self._is_recreated = False  # by finishing an earlier run's work
        self._findings = target.findings  # they grow with each state that is read

    def run(self) -> Applied:
        """Applies the object. The text of an ObjectError is complete, and safe to print."""
        done = self._done
        done.append(self._begin())
        while done[-1].next:
            if len(done) == _MOST_WRITES:
                raise ObjectError(
                    "its record or managedFields keep coming back, so it can't be applied "
                    "server-side; look for an admission webhook that restores them"
                )
            done.append(self._plan_and_write())
        before, after = self._state.original, done[-1].reply.object
        action = self._action(before, after)
        return Applied(
            done[-1].plan,
            action,
            None if action == "created" else before,
            after,
            warnings=(*self._warnings, *(text for each in done for text in each.plan.warnings)),
            server_warnings=tuple(text for each in done for text in each.reply.warnings),
            checked_locally=self._writer.is_local,
        )

    def _begin(self) -> Outcome:
        """The first write, which finishes any `--force` that an earlier run left half done."""
        target, live, plan = self._target, self._state.live, self._plan()
        may_hold_others = target.ref.group_kind in DATA_KINDS or bool(target.create_only)
        is_written = live is None or (may_hold_others and not isinstance(plan, Nothing))
        may_have_backup = is_written or self._options.force or is_marked(live)
        held = self._backup.look_up() if may_have_backup else None
        if held and uid_of(held) != uid_of(live):
            return self._resume_recreation(as_trusted(held, target), live)
        if held or is_marked(live):
            self._backup.release(self._state, lambda obj: obj)
            return self._plan_and_write()
        return self._plan_and_write(plan)

    def _resume_recreation(self, old: Object, live: Object | None) -> Outcome:
        self._warnings.append(
            f"takes over {self._backup.name}, left by a --force that was cut short"
        )
        plan = with_pending_restart(self._plan_for(old), self._options)
        # What may be taken from a backup has no record, which does not make it an adoption.
        plan = replace(plan, warnings=tuple(text for text in plan.warnings if text != ADOPTED))
        outcome = self._writer.resume(self._recreation(plan, old), live)
        self._state.accept(outcome.reply)
        if live is None:
            return outcome
        if not same(whole := outcome.reply.object, live):
            self._writer = self._writer.for_target(self._target, is_imagined=True)
            is_new = uid_of(whole) != uid_of(live)
            self._is_recreated = is_new or bool(changed_immutable_field(live, whole))
        return self._plan_and_write()

    def _plan_and_write(self, made: Plan | None = None) -> Outcome:
        """Plans anew each time that the object turns out to have changed."""
        while True:
            plan, made = with_pending_restart(made or self._plan(), self._options), None
            try:
                outcome = self._carry_out_or_recreate(plan)
            except MovedOnError:
                self._state.read_again()
                continue
            except ObjectError as error:
                if isinstance(error, ApiError) and self._may_try_again(error):
                    continue
                raise explained(error, plan, self._options) from None
            self._state.accept(outcome.reply)
            return outcome

    def _plan(self) -> Plan:
        live, due = self._state.live, self._done[-1].next if self._done else None
        if due == "hand over":
            # The create made its fields an update's. Declaring them hands them over.
            target = self._done[-1].plan.target
            return plan_server_side(target, live, target.recorded, self._findings, self._options)
        return self._plan_for(live, is_handed_over=due == "apply")

    def _plan_for(self, live: Object | None, *, is_handed_over: bool = False) -> Plan:
        plan = make_plan(self._target, live, self._options, self._findings)
        self._findings = plan.findings
        if not is_handed_over:  # the record that this goes by has just been removed
            refuse_to_lose_values(plan, self._options)
        return plan

    def _carry_out_or_recreate(self, plan: Plan) -> Outcome:
        if isinstance(plan, Nothing):
            return Outcome(plan, Reply(plan.live or {}, ()))
        self._refuse_to_overwrite(plan)
        try:
            return self._writer.carry_out(plan, self._state, self._options)
        except ObjectError as error:
            dues = [each.next for each in self._done]
            is_spent = "hand over" in dues or dues.count("plan again") == _MOST_RECREATIONS
            may_force = error.is_about_immutable_field and self._options.force and not is_spent
            if not (may_force and plan.live):
                raise
        recreation = self._recreation(plan, plan.live)
        recreation.refuse_if_guarded()
        return self._writer.recreate(recreation)

    def _recreation(self, plan: Plan, old: Object) -> "Recreation":
        from kubectl_safeapply.operations.apply.recreating.recreation import Recreation

        return Recreation(plan, old, self._context, self._turns, self._backup)

    def _refuse_to_overwrite(self, plan: Plan) -> None:
        required = version_of(self._target.recorded)
        if required and plan.live and not self._done and required != version_of(plan.live):
            raise ObjectError(
                "Conflict: it has changed since the manifest's metadata.resourceVersion; "
                "export it again, or remove that field"
            )
        if not self._options.overwrite:
            refuse_overwrite(plan, self._options)

    def _may_try_again(self, error: ApiError) -> bool:
        if self._state.recover(error):
            return True
        if not self._writer.may_be_outdated(error, self._target):
            return False
        time.sleep(_PAUSE_WHILE_CRD_SETTLES)
        return True

    def _action(self, before: Object | None, after: Object) -> Action:
        """What happened to the object, judged by content, as its resourceVersion can mislead."""
        if before and (self._is_recreated or any(each.is_recreated for each in self._done)):
            return "recreated"
        if before is after:
            return "unchanged"
        if before is None or uid_of(before) != uid_of(after):
            return "created"
        writes_status = self._options.subresource or not self._target.has_status_subresource
        is_same = (
            not self._writer.is_local
            and (not writes_status or same(before.get("status"), after.get("status")))
            and same(content(before), content(after))
            and same_ownership(read_entries(before), read_entries(after))
        )
        return "unchanged" if is_same else "configured"
