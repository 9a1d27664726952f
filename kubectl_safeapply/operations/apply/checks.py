"""Checks that the server would make, made here.

For an object with sensitive values, because the server quotes what it refuses into its audit log.
For any object, when the server can't check a plan yet, or to find the line of a fault.
"""

from collections.abc import Iterator
from functools import partial

from kubectl_safeapply.cluster.api_error import ApiError
from kubectl_safeapply.cluster.client import WriteOptions
from kubectl_safeapply.cluster.discovery import is_built_in
from kubectl_safeapply.cluster.session import Session
from kubectl_safeapply.merge.imitation.validation import (
    Problem,
    constraint_problems,
    decoding_problems,
)
from kubectl_safeapply.objects import is_secret, without_server_metadata
from kubectl_safeapply.operations.apply.frozen_pods import refuse_frozen_change
from kubectl_safeapply.operations.apply.recreating.replacements import as_if_created
from kubectl_safeapply.operations.options import ApplyOptions
from kubectl_safeapply.operations.plan.other_writers import refuse_conflicts
from kubectl_safeapply.operations.plan.plans import HandOver, Plan
from kubectl_safeapply.operations.plan.targets import ManifestError, Target


def manifest_problems(target: Target, validation: str) -> Iterator[Problem]:
    if is_secret(target.desired):
        return  # it was checked with the input
    for problem in decoding_problems(target.desired, target.schema):
        if validation == "Strict" or not problem.is_unknown_field:
            yield problem


def check_against_schema(plan: Plan, validation: str) -> None:
    target = plan.target
    problems = list(manifest_problems(target, validation))
    if not problems and not is_built_in(target.ref.group) and target.schema.is_known:
        problems = list(constraint_problems(plan.after, plan.live, target.schema))
    if problems:
        raise ManifestError(problems)


def check_before_sending(
    plan: Plan, session: Session, options: ApplyOptions, write: WriteOptions
) -> None:
    if isinstance(plan, HandOver):
        refuse_conflicts(plan, options)
    if plan.is_sensitive:
        _refuse_what_would_be_quoted(plan, session, write)


def _refuse_what_would_be_quoted(plan: Plan, session: Session, options: WriteOptions) -> None:
    check_against_schema(plan, options.validation)
    if plan.live is None and not plan.is_server_side:
        return
    if not is_built_in(plan.target.ref.group):
        # The schema that we hold may be absent or outdated. A create that fails to decode
        # echoes nothing, where a patch would echo the whole object.
        probe = without_server_metadata(plan.after)
        try:
            session.client.create(plan.target.address, probe, options._replace(dry_run=True))
        except ApiError as error:
            if error.code in (400, 502, 503, 504):  # a gateway's answer proves nothing
                raise
    defaulted = partial(as_if_created, plan.after, plan.target.address, session.client, options)
    refuse_frozen_change(plan, session, defaulted)
