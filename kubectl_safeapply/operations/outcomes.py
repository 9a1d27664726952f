"""From what an apply did, values and all, to outcomes that are safe to hand on."""

from kubectl_safeapply.cluster.api_error import ApiError
from kubectl_safeapply.errors import ObjectError
from kubectl_safeapply.merge.validation import duplicate_problems
from kubectl_safeapply.objects import Object, with_metadata, without
from kubectl_safeapply.operations.apply_object import ObjectApply
from kubectl_safeapply.operations.checks import manifest_problems
from kubectl_safeapply.operations.frozen_pods import blames_immutable_field
from kubectl_safeapply.operations.options import PROTECTED_KINDS, ApplyOptions
from kubectl_safeapply.operations.plan import Plan
from kubectl_safeapply.operations.targets import ManifestError, Target
from kubectl_safeapply.results import Action, Change, Outcome, Result
from kubectl_safeapply.secrecy.masking import Mask
from kubectl_safeapply.secrecy.warnings import WITHHELD


def success(done: ObjectApply, plan: Plan, options: ApplyOptions) -> Outcome:
    target = done.target
    versions = [target.recorded, done.before, done.after]
    from_server = tuple(
        f"{target.name}: {text}" if text == WITHHELD else text
        for text in plan.mask.warnings(done.server_warnings, versions)
    )
    ours = tuple(f"{target.name}: {text}" for text in dict.fromkeys(done.warnings))
    change = None
    if options.with_changes and done.action != "unchanged":
        after = done.after
        if done.before and after and target.has_status_subresource and "status" in done.before:
            after = after | {"status": done.before["status"]}  # a controller's change is not ours
        change = masked_change(plan.mask, done.before, after)
    result = Result(
        target.ref,
        done.action,
        target.recorded["apiVersion"],
        plan.server_side,
        warnings=ours + from_server,
        object=plan.mask.object(done.after) if options.with_objects and done.after else None,
    )
    return Outcome(result, from_server, change, checked_locally=done.is_local)


def failure(
    target: Target, error: ObjectError, plan: Plan | None, options: ApplyOptions
) -> Outcome:
    if plan and isinstance(error, ApiError) and error.code in (400, 422, 500):
        error = _located(error, plan, options)
    text = str(error)
    if isinstance(error, ApiError):
        text = plan.describe(error) if plan else error.without_values(())
        if error.is_field_conflict:
            text += "; pass --force-conflicts to take the fields over"
    if blames_immutable_field(error) and target.ref.group_kind not in PROTECTED_KINDS:
        text += "; pass --force to delete and recreate it"
    path = error.path if isinstance(error, ManifestError) else ()
    return bare(target, "failed", target.message(text, path))


def bare(target: Target, action: Action, error: str | None = None) -> Outcome:
    return Outcome(Result(target.ref, action, target.recorded["apiVersion"], error=error))


def masked_change(mask: Mask, before: Object | None, after: Object | None) -> Change:
    return Change(*(obj and _without_bookkeeping(obj) for obj in mask.change(before, after)))


def _without_bookkeeping(obj: Object) -> Object:
    noise = ("creationTimestamp", "generation", "resourceVersion", "uid")
    return with_metadata(without(obj, ["metadata"]), **without(obj["metadata"], noise))


def _located(error: ApiError, plan: Plan, options: ApplyOptions) -> ObjectError:
    """The schema can name the line of a fault, where the server may not even name the field."""
    try:
        problems = list(manifest_problems(plan.target, options.validation))
        if plan.server_side and error.code == 500:
            problems += duplicate_problems(plan.target.desired, plan.target.schema)
    except ObjectError:
        return error
    return ManifestError(problems) if problems else error
