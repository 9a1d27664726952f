"""Applying one object: plan, check, write, and plan again if the object has moved on."""

import time
from dataclasses import replace
from typing import Literal, NamedTuple

from kubectl_safeapply.cluster.api_error import ApiError
from kubectl_safeapply.cluster.client import Reply, WriteOptions
from kubectl_safeapply.cluster.conditional_write import ConditionalWriter
from kubectl_safeapply.cluster.session import Session
from kubectl_safeapply.errors import ObjectError
from kubectl_safeapply.merge.comparison import same
from kubectl_safeapply.merge.handover import same_ownership
from kubectl_safeapply.merge.imitation.immutable import changed_immutable_field
from kubectl_safeapply.merge.json_patch import content
from kubectl_safeapply.merge.ownership import raw_entries, read_entries
from kubectl_safeapply.objects import (
    DATA_KINDS,
    Object,
    ObjectRef,
    holds_values,
    identity_of,
    metadata,
    uid_of,
    version_of,
    with_metadata,
)
from kubectl_safeapply.operations.apply import checks, predicting
from kubectl_safeapply.operations.apply.recreating.backup import Backup, Backups, is_marked
from kubectl_safeapply.operations.apply.recreating.one_at_a_time import OneAtATime
from kubectl_safeapply.operations.apply.recreating.recreation import (
    MovedOnError,
    Recreated,
    Recreation,
)
from kubectl_safeapply.operations.apply.recreating.replacements import as_trusted
from kubectl_safeapply.operations.apply.restarts.pending import with_pending_restart
from kubectl_safeapply.operations.apply.safe_results import Applied, explained
from kubectl_safeapply.operations.options import ApplyOptions
from kubectl_safeapply.operations.plan import other_writers
from kubectl_safeapply.operations.plan.lost_values import refuse_to_lose_values
from kubectl_safeapply.operations.plan.planning import make_plan
from kubectl_safeapply.operations.plan.plans import (
    ApplyServerSide,
    Create,
    HandOver,
    Nothing,
    Patch,
    Plan,
)
from kubectl_safeapply.operations.plan.server_side import plan_server_side
from kubectl_safeapply.operations.plan.targets import Target
from kubectl_safeapply.results import Action

_PAUSE_WHILE_CRD_SETTLES = 0.2
_MOST_STEPS = 8
_MOST_RECREATIONS = 3


class EarlierStages:
    """What the run has done, or in a dry run would have, that bears on later objects."""

    def __init__(self) -> None:
        self.unwritten: set[ObjectRef] = set()  # Namespaces and CRDs
        self.assured: set[ObjectRef] = set()  # Namespaces that exist, or will
        # The server takes a moment to follow a CRD. Until this time, its refusals may be outdated.
        self.settling_until: dict[ObjectRef | None, float] = {}

    def server_can_check(self, target: Target) -> bool:
        namespace = ObjectRef("", "Namespace", "", target.ref.namespace)
        return namespace not in self.unwritten and target.kind.crd not in self.unwritten


@holds_values
class _Step(NamedTuple):
    """A plan that was carried out. After the last three kinds, another plan must follow."""

    plan: Plan
    reply: Reply
    kind: Literal["applied", "recreated", "handed over", "recreated to hand over", "raced"]


class ObjectApply:
    def __init__(
        self,
        target: Target,
        live: Object | None,
        session: Session,
        options: ApplyOptions,
        earlier: EarlierStages,
        turns: OneAtATime,
        backups: Backups,
    ) -> None:
        self._target = target
        self._session = session
        self._options = options
        self._earlier = earlier
        self._turns = turns
        self._state = ConditionalWriter(session.client, target.address, live)
        self._is_local = options.dry_run == "client" or not earlier.server_can_check(target)
        self._write = WriteOptions(options.updater, options.validation, bool(options.dry_run))
        self._backups = backups
        self._backup = Backup(session.client, target.ref, self._write)
        self._warnings: list[str] = []
        self._is_recreated = False  # by finishing an earlier run's work
        self._mask = target.mask  # it grows with each state that is read

    def run(self) -> Applied:
        """The text of an ObjectError is complete, and safe to print."""
        steps = [self._take_first_step()]
        while steps[-1].kind not in ("applied", "recreated"):
            if len(steps) == _MOST_STEPS:
                raise ObjectError(
                    "its record or managedFields keep coming back, so it can't be applied "
                    "server-side; look for an admission webhook that restores them"
                )
            steps.append(self._take_step(steps))
        before, after = self._state.original, steps[-1].reply.object
        action = self._action(steps, before, after)
        return Applied(
            steps[-1].plan,
            action,
            None if action == "created" else before,
            after,
            warnings=(*self._warnings, *(text for step in steps for text in step.plan.warnings)),
            server_warnings=tuple(text for step in steps for text in step.reply.warnings),
            checked_locally=self._is_local,
        )

    def _take_first_step(self) -> _Step:
        """Begins by finishing any `--force` that an earlier run left half done."""
        live, plan = self._state.live, self._plan([])
        holds_data = self._target.ref.group_kind in DATA_KINDS
        is_written = live is None or (holds_data and not isinstance(plan, Nothing))
        may_have_one = is_written or self._options.force or is_marked(live)
        held = self._backup.look_up(self._backups) if may_have_one else None
        if held and uid_of(held) != uid_of(live):
            return self._resume_recreation(as_trusted(held, self._target), live)
        if held or is_marked(live):
            self._backup.release(self._state, lambda obj: obj)
            return self._take_step([])
        return self._take_step([], plan)

    def _resume_recreation(self, old: Object, live: Object | None) -> _Step:
        self._warnings.append(
            f"takes over {self._backup.name}, left by a --force that was cut short"
        )
        plan = with_pending_restart(self._plan_for(old), self._options)
        recreation = self._recreation(plan, old)
        if live is None and self._options.dry_run:
            return _Step(plan, Reply(recreation.replacement, ()), "recreated")
        if live is None:
            step = self._after_recreation(plan, recreation.resume(None))
            self._state.accept(step.reply)
            return step
        if not self._options.dry_run:
            self._state.accept(recreation.resume(live).reply)
            self._is_recreated = uid_of(self._state.live) != uid_of(live)
        elif not same(whole := recreation.completed(live), live):
            # The server can't check a plan for a state that it has not stored.
            self._state.live, self._is_local = whole, True
            self._is_recreated = bool(changed_immutable_field(live, whole))
        return self._take_step([])

    def _take_step(self, taken: list[_Step], made: Plan | None = None) -> _Step:
        """Plans and writes, anew each time that the object turns out to have changed."""
        while True:
            plan, made = with_pending_restart(made or self._plan(taken), self._options), None
            try:
                step = self._carry_out_or_recreate(plan, taken)
            except MovedOnError:
                self._state.read_again()
                continue
            except ObjectError as error:
                if isinstance(error, ApiError) and self._may_try_again(error):
                    continue
                raise explained(error, plan, self._options) from None
            self._state.accept(step.reply)
            return step

    def _plan(self, taken: list[_Step]) -> Plan:
        target, live = self._target, self._state.live
        if taken and taken[-1].kind == "recreated to hand over":
            # The create made its fields an update's. Declaring them hands them over.
            target = taken[-1].plan.target
            return plan_server_side(target, live, target.recorded, self._mask, self._options)
        return self._plan_for(live, is_handed_over=bool(taken) and taken[-1].kind == "handed over")

    def _plan_for(self, live: Object | None, *, is_handed_over: bool = False) -> Plan:
        plan = make_plan(self._target, live, self._options, self._mask)
        self._mask = plan.mask
        if not is_handed_over:  # the record that this goes by has just been removed
            refuse_to_lose_values(plan, self._options)
        return plan

    def _carry_out_or_recreate(self, plan: Plan, taken: list[_Step]) -> _Step:
        options, kinds = self._options, [step.kind for step in taken]
        try:
            return self._carry_out(plan, is_first=not taken)
        except ObjectError as error:
            is_spent = (
                "recreated to hand over" in kinds or kinds.count("raced") == _MOST_RECREATIONS
            )
            if not (error.is_about_immutable_field and options.force and plan.live) or is_spent:
                raise
        recreation = self._recreation(plan, plan.live)
        recreation.refuse_if_guarded()
        if self._is_local:
            after = predicting.predicted(replace(plan, after=recreation.replacement))
            return _Step(plan, Reply(after, ()), "recreated")
        if options.dry_run:
            return _Step(plan, recreation.try_out(), "recreated")
        return self._after_recreation(plan, recreation.carry_out())

    def _recreation(self, plan: Plan, old: Object) -> Recreation:
        return Recreation(plan, old, self._session, self._options, self._turns, self._backup)

    def _after_recreation(self, plan: Plan, done: Recreated) -> _Step:
        if not done.is_ours:
            return _Step(plan, done.reply, "raced")
        return _Step(
            plan, done.reply, "recreated to hand over" if plan.is_server_side else "recreated"
        )

    def _carry_out(self, plan: Plan, *, is_first: bool) -> _Step:
        if not isinstance(plan, Nothing):
            self._check(plan, is_first)
        match plan:
            case Nothing():
                reply = Reply(plan.live or {}, ())
            case _ if self._is_local:
                reply = Reply(self._predict(plan), ())
            case Create():
                reply = self._session.client.create(self._target.address, plan.after, self._write)
            case HandOver() if not self._options.dry_run:
                return _Step(plan, self._hand_over(plan), "handed over")
            case Patch() | HandOver():
                # A dry run can't make a handover and then apply, so it tries their joint result.
                reply = self._state.patch(plan.after, self._write)
            case ApplyServerSide():
                reply = self._apply_server_side(plan)
        return _Step(plan, reply, "applied")

    def _check(self, plan: Plan, is_first: bool) -> None:
        options, required = self._options, version_of(self._target.recorded)
        if required and plan.live and is_first and required != version_of(plan.live):
            raise ObjectError(
                "Conflict: it has changed since the manifest's metadata.resourceVersion; "
                "export it again, or remove that field"
            )
        if not options.overwrite:
            other_writers.refuse_overwrite(plan, options)
        if isinstance(plan, HandOver) or (plan.is_server_side and self._is_local):
            other_writers.refuse_conflicts(plan, options)
        if self._is_local:
            checks.check_against_schema(plan, options.validation)
        elif plan.is_sensitive:
            checks.refuse_what_would_be_quoted(plan, self._session, self._write)

    def _predict(self, plan: Plan) -> Object:
        after = predicting.predicted(plan)
        if self._options.read_only or self._options.force:
            predicting.refuse_as_the_server_would(plan, after, self._session)
        if self._options.read_only:
            namespace = ObjectRef("", "Namespace", "", self._target.ref.namespace)
            if plan.live is None and namespace.name and namespace not in self._earlier.assured:
                predicting.refuse_if_namespace_is_absent(namespace.name, self._session)
                self._earlier.assured.add(namespace)
        return after

    def _hand_over(self, plan: HandOver) -> Reply:
        handed_over = plan.after if plan.makes_the_change else plan.handed_over
        if raw_entries(self._state.live or {}):
            return self._state.patch(handed_over, self._write)
        # The server tracks an object that has no managedFields only from its first apply on.
        write, address = self._write._replace(manager=self._options.applier), self._target.address
        reply = self._session.client.apply(address, identity_of(handed_over), write, force=False)
        if raw_entries(reply.object):
            return reply
        self._state.live = reply.object
        return self._state.patch(handed_over, write)

    def _apply_server_side(self, plan: ApplyServerSide) -> Reply:
        options, applied = self._options, plan.applied
        # A conflict on an object that was absent means that another has just made it.
        force = plan.live is not None and options.takes_fields_over
        if plan.live and (plan.rests_on_live or not options.overwrite):
            # What we apply depends on what we read. Unforced, another's write is a conflict,
            # which guards as well as a resourceVersion and is blind to status.
            if self._state.condition == "content" and not other_writers.conflicts(plan, options):
                force = False
            else:
                applied = with_metadata(applied, resourceVersion=version_of(plan.live))
        address = self._target.address._replace(subresource=options.subresource)
        write = self._write._replace(manager=options.applier)
        return self._session.client.apply(address, applied, write, force=force)

    def _may_try_again(self, error: ApiError) -> bool:
        if self._state.recover(error):
            return True
        deadline = self._earlier.settling_until.get(self._target.kind.crd, 0)
        if error.code not in (400, 404, 422, 500) or time.monotonic() > deadline:
            return False
        time.sleep(_PAUSE_WHILE_CRD_SETTLES)
        return True

    def _action(self, steps: list[_Step], before: Object | None, after: Object) -> Action:
        """By content, as a dry run keeps the resourceVersion and a controller's write does not."""
        is_recreated = any(step.kind not in ("applied", "handed over") for step in steps)
        if before and (is_recreated or self._is_recreated):
            return "recreated"
        if before is after:
            return "unchanged"
        if before is None or metadata(before).get("uid") != metadata(after).get("uid"):
            return "created"
        writes_status = self._options.subresource or not self._target.has_status_subresource
        is_same = (
            not self._is_local
            and (not writes_status or same(before.get("status"), after.get("status")))
            and same(content(before), content(after))
            and same_ownership(read_entries(before), read_entries(after))
        )
        return "unchanged" if is_same else "configured"
