"""The requests that carry out each kind of plan, for real or as a dry run."""

from kubectl_safeapply.cluster.client import Client, Reply, WriteOptions
from kubectl_safeapply.cluster.conditional_write import ConditionalWriter
from kubectl_safeapply.merge.ownership import raw_entries
from kubectl_safeapply.objects import identity_of, version_of, with_metadata
from kubectl_safeapply.operations.options import ApplyOptions
from kubectl_safeapply.operations.plan import other_writers
from kubectl_safeapply.operations.plan.plans import ApplyServerSide, Create, HandOver, Plan


def send(
    plan: Plan, state: ConditionalWriter, client: Client, options: ApplyOptions, write: WriteOptions
) -> Reply:
    """Sends a plan as one request. A handover is joined with the apply that would follow it."""
    if isinstance(plan, Create):
        return client.create(plan.target.address, plan.after, write)
    if not isinstance(plan, ApplyServerSide):
        return state.patch(plan.after, write)
    applied = plan.applied
    # A conflict on an object that was absent means that another has just made it.
    force = plan.live is not None and options.takes_fields_over
    if plan.live and (plan.rests_on_live or not options.overwrite):
        # What we apply depends on what we read. Unforced, another's write is a conflict,
        # which guards as well as a resourceVersion and is blind to status.
        if state.condition == "content" and not other_writers.conflicts(plan, options):
            force = False
        else:
            applied = with_metadata(applied, resourceVersion=version_of(plan.live))
    address = plan.target.address._replace(subresource=options.subresource)
    return client.apply(address, applied, write._replace(manager=options.applier), force=force)


def hand_over(
    plan: HandOver,
    state: ConditionalWriter,
    client: Client,
    options: ApplyOptions,
    write: WriteOptions,
) -> Reply:
    handed_over = plan.after if plan.makes_the_change else plan.handed_over
    if raw_entries(state.live or {}):
        return state.patch(handed_over, write)
    # The server tracks an object that has no managedFields only from its first apply on.
    write = write._replace(manager=options.applier)
    reply = client.apply(plan.target.address, identity_of(handed_over), write, force=False)
    if raw_entries(reply.object):
        return reply
    state.live = reply.object
    return state.patch(handed_over, write)
