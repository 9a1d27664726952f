"""The three ways to carry out a plan: a real write, a server dry run, or a local prediction."""

from collections.abc import Collection
from dataclasses import replace
from enum import Enum, auto
from typing import NamedTuple, Protocol

from kubectl_safeapply.cluster.client import Reply
from kubectl_safeapply.cluster.conditional_write import ConditionalWriter
from kubectl_safeapply.errors import ObjectError
from kubectl_safeapply.kube.kinds import NAMESPACE
from kubectl_safeapply.kube.objects import (
    ObjectRef,
    holds_values,
    identity_of,
    version_of,
    with_metadata,
)
from kubectl_safeapply.kube.paths import Object, as_map
from kubectl_safeapply.merge.comparison import same, with_defaults
from kubectl_safeapply.merge.handover import record_owner
from kubectl_safeapply.merge.ownership import owners, raw_entries, read_entries
from kubectl_safeapply.options import Context
from kubectl_safeapply.plan.other_writers import conflicts, refuse_conflicts
from kubectl_safeapply.plan.plans import ApplyServerSide, Create, HandOver, Plan
from kubectl_safeapply.plan.targets import Target
from kubectl_safeapply.predict.as_stored import as_stored
from kubectl_safeapply.recreate.recreation import Recreated, Recreation, RecreationTools
from kubectl_safeapply.recreate.replacement import Replacement
from kubectl_safeapply.write.checks import (
    check_against_schema,
    check_before_sending,
    refuse_immutable_change,
)


class Next(Enum):
    """Why another plan must follow a write."""

    APPLY = auto()  # the write only prepared the object for the server-side apply
    HAND_OVER = auto()  # `--force` created the object, and our Apply manager must take its fields
    PLAN_AGAIN = auto()  # `--force` left the old object or another writer's, not the replacement


@holds_values
class Outcome(NamedTuple):
    plan: Plan
    reply: Reply
    is_recreated: bool = False
    next: Next | None = None
    is_predicted: bool = False  # the server was not asked


class Writer(Protocol):
    def write(self, plan: Plan, state: ConditionalWriter, context: Context) -> Outcome: ...

    def recreate(self, replacement: Replacement, means: RecreationTools) -> Outcome: ...

    def resume(
        self, replacement: Replacement, present: Object | None, means: RecreationTools
    ) -> Outcome:
        """Finishes a `--force` that an earlier run began. `present` is the live object, if any."""

    def for_second_try(self) -> "Writer | None":
        """Returns the writer to retry an object that may have needed another first, or None."""


class Server:
    def write(self, plan: Plan, state: ConditionalWriter, context: Context) -> Outcome:
        check_before_sending(plan, context)
        if isinstance(plan, HandOver):
            return Outcome(plan, _hand_over(plan, state, context), next=Next.APPLY)
        return Outcome(plan, _send(plan, state, context))

    def recreate(self, replacement: Replacement, means: RecreationTools) -> Outcome:
        return self._outcome(replacement.plan, Recreation(replacement, means).carry_out())

    def resume(
        self, replacement: Replacement, present: Object | None, means: RecreationTools
    ) -> Outcome:
        return self._outcome(replacement.plan, Recreation(replacement, means).resume(present))

    def for_second_try(self) -> Writer:
        return self

    def _outcome(self, plan: Plan, recreated: Recreated) -> Outcome:
        if not recreated.is_the_replacement:
            return Outcome(plan, recreated.reply, is_recreated=True, next=Next.PLAN_AGAIN)
        return Outcome(plan, recreated.reply, True, Next.HAND_OVER if plan.is_server_side else None)


class Prediction:
    """Predicts each write's result locally. `absent` are namespaces known not to exist."""

    def __init__(self, absent: Collection[str] = ()) -> None:
        self._absent = absent

    def write(self, plan: Plan, state: ConditionalWriter, context: Context) -> Outcome:
        options, namespace = context.options, plan.target.ref.namespace
        if plan.is_server_side:
            refuse_conflicts(plan, options)
        check_against_schema(plan, options.validation)
        after = predicted(plan)
        if options.read_only or options.force or options.dry_run == "server":
            refuse_immutable_change(plan, after, context.session)
        if namespace in self._absent:
            raise ObjectError(f'Error from server (NotFound): namespaces "{namespace}" not found')
        return Outcome(plan, Reply(after, ()), is_predicted=True)

    def recreate(self, replacement: Replacement, means: RecreationTools) -> Outcome:
        after = predicted(replace(replacement.plan, after=replacement.new))
        return Outcome(replacement.plan, Reply(after, ()), is_recreated=True, is_predicted=True)

    def resume(
        self, replacement: Replacement, present: Object | None, means: RecreationTools
    ) -> Outcome:
        whole = replacement.completed(present, means.backup.name) if present else replacement.new
        return Outcome(replacement.plan, Reply(whole, ()), is_recreated=True)

    def for_second_try(self) -> Writer | None:
        return None


class ServerDryRun(Prediction):
    """Sends each write as a server dry run.

    `unstored` are the Namespaces and CRDs that were created or changed only in this dry run. The
    server can't check an object that needs one of them, so that object's result is predicted.
    """

    def __init__(self, unstored: Collection[ObjectRef] = ()) -> None:
        super().__init__()
        self._unstored = unstored

    def write(self, plan: Plan, state: ConditionalWriter, context: Context) -> Outcome:
        if self._needs_unstored(plan.target):
            return super().write(plan, state, context)
        check_before_sending(plan, context)
        return Outcome(plan, _send(plan, state, context))

    def recreate(self, replacement: Replacement, means: RecreationTools) -> Outcome:
        if self._needs_unstored(replacement.plan.target):
            return super().recreate(replacement, means)
        reply = Recreation(replacement, means).try_out()
        return Outcome(replacement.plan, reply, is_recreated=True)

    def for_second_try(self) -> Writer:
        return Prediction()  # the server has not stored the earlier writes

    def _needs_unstored(self, target: Target) -> bool:
        namespace = ObjectRef(*NAMESPACE, "", target.ref.namespace)
        return namespace in self._unstored or target.kind.crd in self._unstored


def _send(plan: Plan, state: ConditionalWriter, context: Context) -> Reply:
    """Sends a plan as one request. For a dry run's `HandOver`, patches straight to the result."""
    client, options, write = context.session.client, context.options, context.write
    if isinstance(plan, Create):
        return client.create(plan.target.address, plan.after, write)
    if not isinstance(plan, ApplyServerSide):
        return state.patch(plan.after, write)
    applied = plan.applied
    # Don't force if the object was absent: a conflict then means another writer has just made it.
    force = plan.live is not None and options.takes_fields_over
    if plan.live and (plan.depends_on_live or not options.overwrite):
        # This apply is safe only if the object is unchanged, so require its resourceVersion. But if
        # status updates keep changing that version (`state.condition` is then "content"), apply
        # without force instead, so that a concurrent write causes a field conflict.
        if state.condition == "content" and not conflicts(plan, options):
            force = False
        else:
            applied = with_metadata(applied, resourceVersion=version_of(plan.live))
    address = plan.target.address._replace(subresource=options.subresource)
    return client.apply(address, applied, write._replace(manager=options.applier), force=force)


def _hand_over(plan: HandOver, state: ConditionalWriter, context: Context) -> Reply:
    client = context.session.client
    write = context.write._replace(manager=plan.manager or context.options.updater)
    handed_over = plan.after if plan.makes_the_change else plan.handed_over
    if not same(handed_over, plan.after):
        # Dry-run the final result first, so that a refused apply leaves the record in place.
        state.patch(plan.after, write._replace(dry_run=True))
    if raw_entries(state.live or {}):
        return state.patch(handed_over, write)
    # If managedFields is empty, the server fills it only on an apply, so send one with no fields.
    write = write._replace(manager=context.options.applier)
    reply = client.apply(plan.target.address, identity_of(handed_over), write, force=False)
    if raw_entries(reply.object):
        return reply
    state.live = reply.object
    return state.patch(handed_over, write)


def predicted(plan: Plan) -> Object:
    """Predicts the object that the server would store. Returns `plan.live` itself if unchanged."""
    schema = plan.target.schema
    merged = plan.after if schema.built_in else as_map(with_defaults(plan.after, schema))
    after = as_stored(merged, plan.live, plan.last, schema, trusts_last=_only_we_wrote(plan))
    return plan.live if plan.live and same(after, plan.live) else after


def _only_we_wrote(plan: Plan) -> bool:
    """Whether the plan removes only fields that have no owner besides the record's manager.

    False if the plan is server-side, or if no client-side apply is known.
    """
    applier = record_owner(plan.live) if plan.live and not plan.is_server_side else None
    if not plan.live or applier is None:
        return False
    entries = read_entries(plan.live)
    removed_by = (owner for path in plan.removed_fields for owner in owners(entries, path))
    return all(owner.manager == applier.manager for owner in removed_by)
