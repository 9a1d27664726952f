"""From what an apply did, values and all, to results and errors that are safe to hand on."""

from collections.abc import Iterator
from typing import NamedTuple

from kubectl_safeapply.cluster.api_error import ApiError
from kubectl_safeapply.errors import ObjectError
from kubectl_safeapply.merge.imitation.immutable import PREDICTED_KINDS
from kubectl_safeapply.merge.imitation.validation import Problem, duplicate_problems
from kubectl_safeapply.objects import (
    PART_OF,
    PROTECTED_KINDS,
    RESTART_PENDING,
    Object,
    annotations,
    get_at,
    holds_values,
)
from kubectl_safeapply.operations.apply.checks import manifest_problems
from kubectl_safeapply.operations.options import ApplyOptions
from kubectl_safeapply.operations.plan.plans import Plan
from kubectl_safeapply.operations.plan.targets import ManifestError, Target
from kubectl_safeapply.results import Action, DetailedResult, Result
from kubectl_safeapply.secrecy.records.record import PLACEHOLDER
from kubectl_safeapply.secrecy.showing.admission import safe_warnings
from kubectl_safeapply.secrecy.showing.masking import mask_change, mask_object

NO_KEY = "sops has no key for it here"


@holds_values
class Applied(NamedTuple):
    plan: Plan  # the last one
    action: Action
    before: Object | None
    after: Object
    warnings: tuple[str, ...] = ()
    server_warnings: tuple[str, ...] = ()
    checked_locally: bool = False


def success(applied: Applied, options: ApplyOptions) -> DetailedResult:
    target, findings = applied.plan.target, applied.plan.findings
    before, after = applied.before, applied.after
    from_server = tuple(
        f"{target.name}: {text}" if PLACEHOLDER in text else text
        for text in safe_warnings(
            applied.server_warnings, findings, [target.recorded, before, after]
        )
    )
    texts = dict.fromkeys([*applied.warnings, *_consequences(applied, options)])
    ours = tuple(f"{target.name}: {text}" for text in texts)
    masked = mask_object(findings.of(after)) if options.with_objects else None
    change = None
    if options.with_changes and applied.action != "unchanged":
        if before and target.has_status_subresource and "status" in before:
            after = after | {"status": before["status"]}  # a controller's change is not ours
        change = mask_change(findings.of(before) if before else None, findings.of(after))
    result = Result(
        target.ref,
        applied.action,
        target.recorded["apiVersion"],
        applied.plan.is_server_side,
        warnings=ours + from_server,
        object=masked,
    )
    is_guessed = options.read_only and applied.action == "configured"
    is_predicted = not is_guessed or target.ref.group_kind in PREDICTED_KINDS
    return DetailedResult(
        result, from_server, masked, change, applied.checked_locally, is_predicted
    )


def _consequences(applied: Applied, options: ApplyOptions) -> Iterator[str]:
    old_set, new_set = (
        get_at(obj, ("metadata", "labels", PART_OF)) for obj in (applied.before, applied.after)
    )
    if old_set and not new_set:
        yield (
            f"leaves its ApplySet ({old_set}), which will neither prune nor delete it; "
            "apply it with --applyset to keep it in the set"
        )
    elif old_set and new_set != old_set:
        yield f"is taken from another ApplySet ({old_set}), whose next apply may take it back"
    if RESTART_PENDING in annotations(applied.after) and not options.restarts_readers_of(
        applied.after
    ):
        yield "its readers may still have old data; apply it with --restart-dependents=namespace"


def failure(target: Target, error: ObjectError, options: ApplyOptions) -> DetailedResult:
    if is_unknown(error, options):
        return bare(target, "unknown")
    path = error.path if isinstance(error, ManifestError) else ()
    text = f"{error}{advice_on_rights(error, options)}"
    return bare(target, "failed", target.message(text, path))


def bare(target: Target, action: Action, error: str | None = None) -> DetailedResult:
    return DetailedResult(Result(target.ref, action, target.recorded["apiVersion"], error=error))


def explained(error: ObjectError, plan: Plan, options: ApplyOptions) -> ObjectError:
    """The error with as much of the server's text as is safe, and with what to do next."""
    text = str(error)
    if isinstance(error, ApiError):
        if error.code in (400, 422, 500) and (problems := _problems_behind(error, plan, options)):
            return ManifestError(problems)
        text = plan.describe(error)
        text += advice_on_rights(error, options)
        if error.is_field_conflict:
            text += "; pass --force-conflicts to take the fields over"
    if error.is_about_immutable_field and plan.target.ref.group_kind not in PROTECTED_KINDS:
        text += "; pass --force to delete and recreate it"
    return error if isinstance(error, ManifestError) else ObjectError(text)


def advice_on_rights(error: ObjectError, options: ApplyOptions) -> str:
    is_plain_diff = options.with_changes and not options.read_only
    if is_plain_diff and isinstance(error, ApiError) and error.lacks_right:
        return "; `diff --read-only` needs no right to write, and passes over what it can't read"
    return ""


def is_unknown(error: ObjectError, options: ApplyOptions) -> bool:
    return options.read_only and isinstance(error, ApiError) and error.code == 403


def _problems_behind(error: ApiError, plan: Plan, options: ApplyOptions) -> list[Problem]:
    """The schema's faults behind a refusal. They have a line, which the server can't give."""
    try:
        problems = list(manifest_problems(plan.target, options.validation))
        if plan.is_server_side and error.code == 500:
            problems += duplicate_problems(plan.target.desired, plan.target.schema)
    except ObjectError:
        return []
    return problems
