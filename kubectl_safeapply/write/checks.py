"""Local versions of the API server's validation.

They run before an object with sensitive values is sent, because the server quotes what it refuses
into its audit log. For example, refusing a change to a Job's pod template quotes the whole `env`.
For any object, they also serve when there is no server dry run, and find an error's manifest line.
"""

from collections.abc import Callable, Iterator
from functools import partial

from kubectl_safeapply.cluster.api_error import ApiError
from kubectl_safeapply.cluster.client import WriteOptions
from kubectl_safeapply.cluster.discovery import Discovery
from kubectl_safeapply.cluster.session import Session
from kubectl_safeapply.errors import ObjectError, is_invalid, reworded
from kubectl_safeapply.kube.kinds import JOB, POD, PROTECTED_KINDS, is_built_in
from kubectl_safeapply.kube.objects import ObjectRef, is_secret, without_server_metadata
from kubectl_safeapply.kube.paths import Object, Path, as_list, format_path, get_at, without_path
from kubectl_safeapply.kube.workloads import CONTAINERS
from kubectl_safeapply.merge.comparison import differences, is_settled, same
from kubectl_safeapply.merge.ownership import format_field_path
from kubectl_safeapply.options import ApplyOptions, Context, advice_on_rights
from kubectl_safeapply.plan.other_writers import refuse_conflicts
from kubectl_safeapply.plan.plans import HandOver, Plan
from kubectl_safeapply.plan.targets import ManifestError, Target
from kubectl_safeapply.predict.immutable import changed_immutable_field
from kubectl_safeapply.predict.validation import (
    Problem,
    constraint_problems,
    decoding_problems,
    duplicate_problems,
)
from kubectl_safeapply.recreate.replacement import as_if_created, creatable


def manifest_problems(target: Target, validation: str) -> Iterator[Problem]:
    if is_secret(target.desired) or target.manifest.ciphertext:
        return  # Secrets were checked when the input was read, and ciphertext hides the types
    for problem in decoding_problems(target.desired, target.schema):
        if validation == "Strict" or not problem.is_unknown_field:
            yield problem


def check_against_schema(plan: Plan, validation: str) -> None:
    target = plan.target
    if problems := list(manifest_problems(target, validation)):
        raise ManifestError.of(problems)
    if is_built_in(target.ref.group) or target.manifest.ciphertext or not target.schema.is_known:
        return
    if problems := list(constraint_problems(plan.after, plan.live, target.schema)):
        raise ManifestError.of(problems, lead=is_invalid(target.ref.kind, target.ref.name))


def check_before_sending(plan: Plan, context: Context) -> None:
    if isinstance(plan, HandOver):
        refuse_conflicts(plan, context.options)
    if plan.is_sensitive:
        _refuse_what_would_be_quoted(plan, context.session, context.write)


def _refuse_what_would_be_quoted(plan: Plan, session: Session, options: WriteOptions) -> None:
    if not plan.target.schema.is_known and options.validation == "Strict":
        raise ObjectError(
            "the server gives no OpenAPI v3 schema for its kind, and would copy a value that it "
            "refuses into its audit log; try again, or accept that with --validate=false"
        )
    check_against_schema(plan, options.validation)
    if plan.live is None and not plan.is_server_side:
        return
    # An update may keep a live value that the CRD now forbids, but a create may not. If the object
    # has such a value, skip the dry-run create below, whose refusal would quote the value.
    is_custom, schema = not is_built_in(plan.target.ref.group), plan.target.schema
    if is_custom and not (schema.is_known and any(constraint_problems(plan.after, None, schema))):
        # Our copy of the schema may be missing or outdated, so test with a dry-run create. When the
        # server can't decode a create, it quotes nothing. For a patch, it quotes the whole object.
        probe = without_server_metadata(plan.after)
        try:
            session.client.create(plan.target.address, probe, options._replace(dry_run=True))
        except ApiError as error:
            if error.code in (400, 502, 503, 504):  # after a gateway error, the object is untested
                raise
    defaulted = partial(as_if_created, plan.after, plan.target.address, session.client, options)
    refuse_frozen_change(plan, session, defaulted)


def explained(error: ObjectError, plan: Plan, options: ApplyOptions) -> ObjectError:
    """Rewords the error to have only the server's text that is safe to print, plus advice."""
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
    return error if isinstance(error, ManifestError) else reworded(error, text)


def _problems_behind(error: ApiError, plan: Plan, options: ApplyOptions) -> list[Problem]:
    """Returns the schema violations that may explain a refusal, so the error can name a line."""
    try:
        problems = list(manifest_problems(plan.target, options.validation))
        if plan.is_server_side and error.code == 500:
            problems += duplicate_problems(plan.target.desired, plan.target.schema)
    except ObjectError:
        return []
    return problems


_SCHEDULING: list[Path] = [("nodeSelector",), ("affinity", "nodeAffinity")]
_ADMISSION: list[Path] = [("schedulingGates",), ("tolerations",)]
# From Kubernetes 1.36 on, a suspended Job's resources can change, even after the Job has run.
_SUSPENDED_JOBS_RESIZE = 36


class ImmutableFieldError(ObjectError):
    is_about_immutable_field = True

    def __init__(self, ref: ObjectRef, field: str) -> None:
        super().__init__(f"{is_invalid(ref.kind, ref.name)}: {field}: field is immutable")


def refuse_frozen_change(plan: Plan, session: Session, defaulted: Callable[[], Object]) -> None:
    """Raises if the plan changes an immutable part of a Pod's spec or of a Job's pod template.

    As on the server, reordering a list is a change, but leaving out a default is not. `defaulted`
    returns the merged object with the server's defaults.
    """
    target, live = plan.target, plan.live
    if live is None or target.ref.group_kind not in (JOB, POD):
        return
    mutable = _mutable_fields(live, session.discovery)
    before, after = _frozen_part(live, mutable), _frozen_part(plan.after, mutable)
    if is_settled(after, before, target.schema):
        return
    try:
        after = _frozen_part(defaulted(), mutable)
    except ApiError as error:
        # If the dry run in `defaulted` got a 4xx, compare without defaults. That may report a false
        # change, but `--force` won't act on it, as its create would be refused too.
        if error.code >= 500:
            raise
    if not same(after, before):
        changes = [
            *differences(after, before, target.schema),
            *differences(before, after, target.schema),
        ]
        field = format_field_path(changes[0][0]) if changes else "its pod's spec"
        raise ImmutableFieldError(target.ref, field)


def _mutable_fields(live: Object, discovery: Discovery) -> list[Path]:
    if live["kind"] == "Pod":
        scheduling = _SCHEDULING if get_at(live, ("spec", "schedulingGates")) else []
        fields = [*_of_each_container(live, "image"), *scheduling, *_ADMISSION]
        return [("spec", *field) for field in (*fields, ("activeDeadlineSeconds",))]
    if not get_at(live, ("spec", "suspend")):
        return []
    if discovery.minor_version >= _SUSPENDED_JOBS_RESIZE:
        is_idle = not get_at(live, ("status", "active"))
        resources = _of_each_container(live["spec"]["template"], "resources")
    else:
        is_idle, resources = not get_at(live, ("status", "startTime")), []
    in_pod = [("spec", *field) for field in (*_SCHEDULING, *_ADMISSION, *resources)]
    return [("spec", "template", *field) for field in (("metadata",), *in_pod)] if is_idle else []


def _of_each_container(pod: Object, field: str) -> list[Path]:
    return [
        (kind, index, field)
        for kind in CONTAINERS
        for index in range(len(as_list(get_at(pod, ("spec", kind)))))
    ]


def _frozen_part(obj: Object, mutable: list[Path]) -> Object:
    part, affinity = {"spec": obj.get("spec")}, ("spec", "affinity")
    if obj["kind"] == "Job":
        part = {"spec": {"template": get_at(creatable(obj), ("spec", "template"))}}
    pod: Path = ("spec", "template") if obj["kind"] == "Job" else ()
    for path in mutable:
        part = without_path(part, path)
    # Drop an `affinity` that is now empty, so that it equals a missing one.
    return part if get_at(part, (*pod, *affinity)) else without_path(part, (*pod, *affinity))


def refuse_immutable_change(plan: Plan, after: Object, session: Session) -> None:
    if plan.live is None:
        return
    if path := changed_immutable_field(plan.live, after):
        raise ImmutableFieldError(plan.target.ref, format_path(path))
    refuse_frozen_change(plan, session, lambda: after)
