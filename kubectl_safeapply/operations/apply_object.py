"""Applying one object: plan, check, write, and plan again if the object has moved on."""

import time
from dataclasses import dataclass, field

from kubectl_safeapply.cluster.api_error import ApiError
from kubectl_safeapply.cluster.client import Reply, WriteOptions
from kubectl_safeapply.cluster.session import Session
from kubectl_safeapply.errors import ObjectError
from kubectl_safeapply.merge.comparison import same, with_defaults
from kubectl_safeapply.merge.handover import same_ownership
from kubectl_safeapply.merge.json_patch import content
from kubectl_safeapply.merge.ownership import raw_entries, read_entries
from kubectl_safeapply.objects import Object, ObjectRef, metadata, with_metadata
from kubectl_safeapply.operations import checks, other_writers
from kubectl_safeapply.operations.frozen_pods import blames_immutable_field, refuse_frozen_change
from kubectl_safeapply.operations.gaps import Gaps
from kubectl_safeapply.operations.guarded import Guarded, version_of
from kubectl_safeapply.operations.options import ApplyOptions
from kubectl_safeapply.operations.plan import Plan
from kubectl_safeapply.operations.planning import make_plan
from kubectl_safeapply.operations.recreate import recreate
from kubectl_safeapply.operations.server_side import identity_of, plan_server_side
from kubectl_safeapply.operations.targets import Target
from kubectl_safeapply.results import Action

_PAUSE_WHILE_CRD_SETTLES = 0.2
_MOST_STEPS = 8
_MOST_RECREATIONS = 3


@dataclass
class Surroundings:
    """What the run has done, or in a dry run would have, that bears on later objects."""

    gaps: Gaps = field(default_factory=Gaps)
    unwritten: set[ObjectRef] = field(default_factory=set)  # Namespaces and CRDs
    # The server takes a moment to follow a CRD. Until this time, its refusals may be outdated.
    settling_until: dict[ObjectRef | None, float] = field(default_factory=dict)

    def server_can_check(self, target: Target) -> bool:
        namespace = ObjectRef("", "Namespace", "", target.ref.namespace)
        return namespace not in self.unwritten and target.kind.crd not in self.unwritten


class ObjectApply:
    """After `run`, or its ObjectError, the attributes tell what happened. They hold values."""

    def __init__(
        self,
        target: Target,
        live: Object | None,
        session: Session,
        options: ApplyOptions,
        surroundings: Surroundings,
    ) -> None:
        self.target = target
        self.before = self.after = live
        self.plan: Plan | None = None
        self.action: Action = "unchanged"
        self.warnings: list[str] = []
        self.server_warnings: list[str] = []
        self.is_local = options.dry_run == "client" or not surroundings.server_can_check(target)
        self._recreations_left = _MOST_RECREATIONS
        self._session = session
        self._client = session.client
        self._options = options
        self._surroundings = surroundings
        self._state = Guarded(session.client, target.address, live)

    def run(self) -> None:
        steps = 0
        while True:
            plan = self.plan = make_plan(self.target, self._state.live, self._options, self.plan)
            self.warnings += plan.warnings
            if self.action == "unchanged" and not self._state.may_have_written:
                self.before = plan.live
            try:
                if self._carry_out_or_recreate(plan):
                    break
                if (steps := steps + 1) == _MOST_STEPS:
                    raise ObjectError(
                        "its record or managedFields keep coming back, so it can't be applied "
                        "server-side; look for an admission webhook that restores them"
                    )
            except ApiError as error:
                if not self._state.recover(error) and not self._wait_for_crd(error):
                    raise
        if self._state.may_have_written and self.action == "unchanged":
            self._note_change(self.before, self.after)

    def _carry_out_or_recreate(self, plan: Plan) -> bool:
        try:
            return self._carry_out(plan)
        except ObjectError as error:
            may_recreate = self._options.force and self._recreations_left
            if not (blames_immutable_field(error) and may_recreate and plan.live):
                raise
        reply, is_ours = recreate(
            plan, plan.live, self._client, self._options, self._surroundings.gaps
        )
        self._recreations_left = 0 if is_ours else self._recreations_left - 1
        self.action = "recreated"
        self._accept(plan, reply)
        if not is_ours:
            return False
        if plan.server_side and not self._options.dry_run:
            # The create made its fields an update's. Declaring them hands them over.
            declared = self.target.recorded
            self._carry_out(
                plan_server_side(self.target, reply.object, declared, plan.mask, self._options)
            )
            return False
        return True

    def _carry_out(self, plan: Plan) -> bool:
        """Takes one step, and tells whether it was the last."""
        options = self._options
        self.after = plan.live
        if plan.is_settled:
            return True
        self._check(plan)
        if self.is_local:
            self._predict_locally(plan)
            return True
        write = WriteOptions(options.updater, options.validation, bool(options.dry_run))
        if plan.is_sensitive:
            checks.prove_no_echo(plan, self._client, write)
            refuse_frozen_change(plan, self._session, write)
        if plan.handed_over and not options.dry_run:
            self._accept(plan, self._hand_over(plan.handed_over, write))
            return False
        if plan.applied and not plan.handed_over:
            reply = self._apply(plan, plan.applied, write._replace(manager=options.applier))
        elif plan.live is None:
            reply = self._client.create(self.target.address, plan.after, write)
        else:
            # A dry run can't make a handover and then apply, so it tries their joint result.
            reply = self._state.patch(plan.after, write)
        self._accept(plan, reply)
        return True

    def _check(self, plan: Plan) -> None:
        options = self._options
        wanted = metadata(self.target.recorded).get("resourceVersion")
        is_first_write = self.action == "unchanged"
        if wanted and plan.live and is_first_write and wanted != version_of(plan.live):
            raise ObjectError(
                "Conflict: it has changed since the manifest's metadata.resourceVersion; "
                "export it again, or remove that field"
            )
        if not options.overwrite:
            other_writers.refuse_overwrite(plan, options)
        if plan.handed_over or (plan.server_side and self.is_local):
            other_writers.refuse_conflicts(plan, options)

    def _hand_over(self, handed_over: Object, write: WriteOptions) -> Reply:
        if raw_entries(self._state.live or {}):
            return self._state.patch(handed_over, write)
        # The server tracks an object that has no managedFields only from its first apply on.
        write = write._replace(manager=self._options.applier)
        reply = self._client.apply(
            self.target.address, identity_of(handed_over), write, force=False
        )
        if raw_entries(reply.object):
            return reply
        self._state.live = reply.object
        return self._state.patch(handed_over, write)

    def _apply(self, plan: Plan, applied: Object, write: WriteOptions) -> Reply:
        options = self._options
        # A conflict on an object that was absent means that another has just made it.
        force = plan.live is not None and options.takes_fields_over
        if plan.live and (self.target.create_only or not options.overwrite):
            # What we apply depends on what we read. Unforced, another's write is a conflict,
            # which guards as well as a resourceVersion and is blind to status.
            if self._state.is_busy and not other_writers.conflicts(plan, options):
                force = False
            else:
                applied = with_metadata(applied, resourceVersion=version_of(plan.live))
        address = self.target.address._replace(subresource=options.subresource)
        return self._client.apply(address, applied, write, force=force)

    def _predict_locally(self, plan: Plan) -> None:
        checks.check_against_schema(plan, self._options.validation)
        self.after = (
            with_defaults(plan.after, plan.target.schema) if plan.target.kind.crd else plan.after
        )
        if plan.live is None:
            self.action = "created"
        elif plan.changed_fields or plan.removed_fields or plan.changes_nulls:
            self.action = "configured"
        else:
            self.after = plan.live

    def _accept(self, plan: Plan, reply: Reply) -> None:
        self.server_warnings += reply.warnings
        self.after = self._state.live = reply.object
        self._note_change(plan.live, reply.object)

    def _note_change(self, before: Object | None, after: Object | None) -> None:
        if self.action in ("created", "recreated") or after is None:
            return
        if before is None or metadata(before).get("uid") != metadata(after).get("uid"):
            self.action, self.before = "created", None
        elif self._differs(before, after):
            self.action = "configured"

    def _differs(self, before: Object, after: Object) -> bool:
        """By content, as a dry run keeps the resourceVersion and a controller's write does not."""
        writes_status = self._options.subresource or not self.target.has_status_subresource
        if writes_status and not same(before.get("status"), after.get("status")):
            return True
        if not same(content(before), content(after)):
            return True
        return not same_ownership(read_entries(before), read_entries(after))

    def _wait_for_crd(self, error: ApiError) -> bool:
        deadline = self._surroundings.settling_until.get(self.target.kind.crd, 0)
        if error.code not in (400, 404, 422, 500) or time.monotonic() > deadline:
            return False
        time.sleep(_PAUSE_WHILE_CRD_SETTLES)
        return True
