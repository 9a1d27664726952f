"""What the server would answer to a plan, for a run that cannot or may not ask it."""

from kubectl_safeapply.cluster.api_error import ApiError
from kubectl_safeapply.cluster.resources import NAMESPACES
from kubectl_safeapply.cluster.session import Session
from kubectl_safeapply.errors import ObjectError
from kubectl_safeapply.merge.comparison import same, with_defaults
from kubectl_safeapply.merge.handover import record_owner
from kubectl_safeapply.merge.imitation.as_stored import as_stored
from kubectl_safeapply.merge.imitation.immutable import changed_immutable_field
from kubectl_safeapply.merge.ownership import owners, read_entries
from kubectl_safeapply.objects import Object, as_map, format_path
from kubectl_safeapply.operations.apply.frozen_pods import ImmutableFieldError, refuse_frozen_change
from kubectl_safeapply.operations.plan.plans import Plan


def predicted(plan: Plan) -> Object:
    """The object after the plan. If the plan changes nothing, that is the live object itself."""
    schema = plan.target.schema
    merged = plan.after if schema.built_in else as_map(with_defaults(plan.after, schema))
    after = as_stored(merged, plan.live, plan.last, schema, trusts_last=_only_we_wrote(plan))
    return plan.live if plan.live and same(after, plan.live) else after


def _only_we_wrote(plan: Plan) -> bool:
    """Whether all that the plan would remove is from our last apply, or from the server."""
    applier = record_owner(plan.live) if plan.live and not plan.is_server_side else None
    if not plan.live or applier is None:
        return False
    entries = read_entries(plan.live)
    removed_by = (owner for path in plan.removed_fields for owner in owners(entries, path))
    return all(owner.manager == applier.manager for owner in removed_by)


def refuse_as_the_server_would(plan: Plan, after: Object, session: Session) -> None:
    if plan.live is None:
        return
    if path := changed_immutable_field(plan.live, after):
        raise ImmutableFieldError(f"Invalid: {format_path(path)}: field is immutable")
    refuse_frozen_change(plan, session, lambda: after)


def refuse_if_namespace_is_absent(name: str, session: Session) -> None:
    try:
        is_absent = session.client.get(NAMESPACES.address("", name), metadata_only=True) is None
    except ApiError:
        return  # this user may not know
    if is_absent:
        raise ObjectError(f'NotFound: namespaces "{name}" not found')
