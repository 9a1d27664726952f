"""Applying one object: writes its plan, and plans again if the live object has changed."""

import time
from collections.abc import Callable

from kubectl_safeapply.cluster.api_error import ApiError
from kubectl_safeapply.cluster.client import Reply
from kubectl_safeapply.cluster.conditional_write import ConditionalWriter
from kubectl_safeapply.deletion.backup import is_marked
from kubectl_safeapply.errors import ObjectError
from kubectl_safeapply.kube.annotations import asks_to_be_recreated
from kubectl_safeapply.kube.kinds import DATA_KINDS
from kubectl_safeapply.kube.objects import uid_of, version_of
from kubectl_safeapply.kube.paths import Object
from kubectl_safeapply.merge.comparison import same
from kubectl_safeapply.merge.handover import same_ownership
from kubectl_safeapply.merge.json_patch import content
from kubectl_safeapply.merge.ownership import read_entries
from kubectl_safeapply.options import ApplyOptions
from kubectl_safeapply.plan.lost_values import refuse_to_lose_values
from kubectl_safeapply.plan.other_writers import refuse_overwrite
from kubectl_safeapply.plan.pending_restart import with_pending_restart
from kubectl_safeapply.plan.planning import make_plan
from kubectl_safeapply.plan.plans import Nothing, Plan
from kubectl_safeapply.plan.server_side import plan_server_side
from kubectl_safeapply.plan.targets import Target
from kubectl_safeapply.predict.immutable import changed_immutable_field
from kubectl_safeapply.recreate.recreation import RecreationTools, refuse_to_recreate
from kubectl_safeapply.recreate.replacement import Replacement, as_trusted
from kubectl_safeapply.results import Action
from kubectl_safeapply.secrecy.detect.findings import Findings
from kubectl_safeapply.write.checks import explained
from kubectl_safeapply.write.history import Applied
from kubectl_safeapply.write.writers import Next, Outcome, Prediction, Writer

# For a moment after a CRD changes, the server may still refuse objects by the old schema.
_SECONDS_FOR_CRD_TO_SETTLE, _PAUSE_WHILE_CRD_SETTLES = 3.0, 0.2
_MOST_WRITES = 8
_MOST_RECREATIONS = 3


def needs_its_backup(plan: Plan, options: ApplyOptions) -> bool:
    """Whether to look first for the backup that a killed `--force` run may have left behind."""
    target = plan.target
    may_hold_others = target.ref.group_kind in DATA_KINDS or bool(target.create_only)
    is_written = plan.live is None or (may_hold_others and not isinstance(plan, Nothing))
    is_forced = options.force or asks_to_be_recreated(target.recorded)
    return is_written or is_forced or is_marked(plan.live)


class ObjectApply:
    """Applies one object. After each new plan, passes the live object's findings to `note_read`."""

    def __init__(
        self,
        target: Target,
        plan: Plan,
        writer: Writer,
        means: RecreationTools,
        note_read: Callable[[Findings], None],
    ) -> None:
        self._note_read = note_read
        self._target = target
        self._writer = writer
        self._means = means
        self._options = means.context.options
        self._state = ConditionalWriter(means.context.session.client, target.address, plan.live)
        self._first_plan: Plan | None = plan  # None once it has been used or replaced
        self._findings = plan.findings  # the sensitive fields; planning again can add to them
        self._done: list[Outcome] = []
        self._warnings: list[str] = []
        self._is_recreated = False  # true if finishing a killed `--force` recreated the object
        self._retry_until = 0.0

    def run(self, crd_changed_at: float | None) -> Applied:
        """Applies the object. Raises ObjectError with a text that is complete and safe to print."""
        if crd_changed_at is not None:
            self._retry_until = crd_changed_at + _SECONDS_FOR_CRD_TO_SETTLE
        done = self._done
        done.append(self._finish_a_recreation() or self._plan_and_write())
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
            checked_locally=done[-1].is_predicted,
        )

    def _finish_a_recreation(self) -> Outcome | None:
        """Finishes a killed `--force`, if any. Returns None if the object still needs its apply."""
        target, live, backup = self._target, self._state.live, self._means.backup
        is_needed = self._first_plan and needs_its_backup(self._first_plan, self._options)
        held = backup.look_up() if is_needed else None
        if not held or uid_of(held) == uid_of(live):
            if held or is_marked(live):
                backup.release(self._state, lambda obj: obj)
            return None
        self._warnings.append(f"takes over {backup.name}, left by a --force that was cut short")
        old = as_trusted(held, target)
        plan = with_pending_restart(self._plan_for(old), self._options)
        outcome = self._writer.resume(Replacement(plan, old, self._options), live, self._means)
        self._state.accept(outcome.reply)
        if live is None:
            return outcome
        if not same(whole := outcome.reply.object, live):
            is_new = uid_of(whole) != uid_of(live)
            self._is_recreated = is_new or bool(changed_immutable_field(live, whole))
            if self._options.dry_run:  # the server has not stored the restored object
                self._writer = Prediction()
        return None

    def _plan_and_write(self) -> Outcome:
        """Plans and writes the object, and does both again after each conflict."""
        sent: list[Plan] = []

        def attempt(live: Object | None) -> Outcome:
            sent.clear()
            sent.append(with_pending_restart(self._plan(live), self._options))
            return self._write_or_recreate(sent[0])

        while True:
            try:
                outcome = self._state.retry(attempt)
            except ObjectError as error:
                may_be_outdated = isinstance(error, ApiError) and error.code in (400, 404, 422, 500)
                if not (may_be_outdated and time.monotonic() <= self._retry_until):
                    raise (explained(error, sent[0], self._options) if sent else error) from None
                time.sleep(_PAUSE_WHILE_CRD_SETTLES)
            else:
                self._state.accept(outcome.reply)
                return outcome

    def _plan(self, live: Object | None) -> Plan:
        first, self._first_plan = self._first_plan, None
        if first and first.live is live:
            return first
        due = self._done[-1].next if self._done else None
        if due is Next.HAND_OVER:
            # Creating the object registered an Update manager. Transfer its fields to our Apply
            # manager.
            target = self._done[-1].plan.target
            return plan_server_side(target, live, target.recorded, self._findings, self._options)
        return self._plan_for(live, is_handed_over=due is Next.APPLY)

    def _plan_for(self, live: Object | None, *, is_handed_over: bool = False) -> Plan:
        plan = make_plan(self._target, live, self._options, self._findings)
        self._findings, self._first_plan = plan.findings, None
        if live:
            self._note_read(plan.findings.of(live))
        if not is_handed_over:  # this check needs the record, which the handover has removed
            refuse_to_lose_values(plan, self._options)
        return plan

    def _write_or_recreate(self, plan: Plan) -> Outcome:
        if isinstance(plan, Nothing):
            return Outcome(plan, Reply(plan.live or {}, ()))
        self._refuse_to_overwrite(plan)
        try:
            return self._writer.write(plan, self._state, self._means.context)
        except ObjectError as error:
            dues = [each.next for each in self._done]
            is_spent = Next.HAND_OVER in dues or dues.count(Next.PLAN_AGAIN) == _MOST_RECREATIONS
            may_force = error.is_about_immutable_field and self._options.force and not is_spent
            if not (may_force and plan.live):
                raise
        replacement = Replacement(plan, plan.live, self._options)
        refuse_to_recreate(replacement, self._means)
        return self._writer.recreate(replacement, self._means)

    def _refuse_to_overwrite(self, plan: Plan) -> None:
        required = version_of(self._target.recorded)
        if required and plan.live and not self._done and required != version_of(plan.live):
            raise ObjectError(
                "Error from server (Conflict): the object has been modified since the manifest's "
                "metadata.resourceVersion; export it again, or remove that field"
            )
        if not self._options.overwrite:
            refuse_overwrite(plan, self._options)

    def _action(self, before: Object | None, after: Object) -> Action:
        """Returns the action to report. It compares content, as a resourceVersion can mislead."""
        if before and (self._is_recreated or any(each.is_recreated for each in self._done)):
            return "recreated"
        if before is after:
            return "unchanged"
        if before is None or uid_of(before) != uid_of(after):
            return "created"
        writes_status = self._options.subresource or not self._target.has_status_subresource
        is_same = (
            not self._done[-1].is_predicted
            and (not writes_status or same(before.get("status"), after.get("status")))
            and same(content(before), content(after))
            and same_ownership(read_entries(before), read_entries(after))
        )
        return "unchanged" if is_same else "configured"
