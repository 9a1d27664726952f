"""Checks that the server would make, made here.

For an object with sensitive values, because the server quotes what it refuses into its audit log.
For any object, when the server can't check a plan yet, or to find the line of a fault.
"""

from collections.abc import Iterator
from functools import partial

from kubectl_safeapply.cluster.api_error import ApiError
from kubectl_safeapply.cluster.client import WriteOptions
from kubectl_safeapply.cluster.session import Session
from kubectl_safeapply.errors import ObjectError
from kubectl_safeapply.kube.kinds import PROTECTED_KINDS, is_built_in
from kubectl_safeapply.kube.objects import is_secret, without_server_metadata
from kubectl_safeapply.options import ApplyOptions, Context, advice_on_rights
from kubectl_safeapply.plan.other_writers import refuse_conflicts
from kubectl_safeapply.plan.plans import HandOver, Plan
from kubectl_safeapply.plan.targets import ManifestError, Target
from kubectl_safeapply.predict.validation import (
    Problem,
    constraint_problems,
    decoding_problems,
    duplicate_problems,
)
from kubectl_safeapply.recreate.replacement import as_if_created
from kubectl_safeapply.write.immutable import refuse_frozen_change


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
        raise ManifestError.of(problems)


def check_before_sending(plan: Plan, context: Context) -> None:
    if isinstance(plan, HandOver):
        refuse_conflicts(plan, context.options)
    if plan.is_sensitive:
        _refuse_what_would_be_quoted(plan, context.session, context.write)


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


def explained(error: ObjectError, plan: Plan, options: ApplyOptions) -> ObjectError:
    """The error with as much of the server's text as is safe, and with what to do next."""
    text = str(error)
    if isinstance(error, ApiError):
        if error.code in (400, 422, 500) and (problems := _problems_behind(error, plan, options)):
            return ManifestError.of(problems)
        text = plan.describe(error)
        text += advice_on_rights(error, options)
        if error.is_field_conflict:
            text += "; pass --force-conflicts to take the fields over"
    if error.is_about_immutable_field and plan.target.ref.group_kind not in PROTECTED_KINDS:
        text += "; pass --force to delete and recreate it"
    return error if isinstance(error, ManifestError) else ObjectError(text)


def _problems_behind(error: ApiError, plan: Plan, options: ApplyOptions) -> list[Problem]:
    """The schema's faults behind a refusal. They have a line, which the server can't give."""
    try:
        problems = list(manifest_problems(plan.target, options.validation))
        if plan.is_server_side and error.code == 500:
            problems += duplicate_problems(plan.target.desired, plan.target.schema)
    except ObjectError:
        return []
    return problems
