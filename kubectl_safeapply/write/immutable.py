"""Changes of immutable fields, refused here where the server would quote values or isn't asked.

The pod of a Job or a Pod can't change, and the server's refusal would quote it, `env` and all.
"""

from collections.abc import Callable

from kubectl_safeapply.cluster.api_error import ApiError
from kubectl_safeapply.cluster.discovery import Discovery
from kubectl_safeapply.cluster.session import Session
from kubectl_safeapply.errors import ObjectError
from kubectl_safeapply.kube.kinds import JOB, POD
from kubectl_safeapply.kube.paths import Object, Path, as_list, format_path, get_at, without_path
from kubectl_safeapply.kube.workloads import CONTAINERS
from kubectl_safeapply.merge.comparison import differences, is_settled, same
from kubectl_safeapply.merge.ownership import format_field_path
from kubectl_safeapply.plan.plans import Plan
from kubectl_safeapply.predict.immutable import changed_immutable_field
from kubectl_safeapply.recreate.replacement import creatable

_SCHEDULING: list[Path] = [("nodeSelector",), ("affinity", "nodeAffinity")]
_ADMISSION: list[Path] = [("schedulingGates",), ("tolerations",)]
# From this version of Kubernetes on, a suspended Job can be resized, even after it has run.
_SUSPENDED_JOBS_RESIZE = 36


class ImmutableFieldError(ObjectError):
    """The server would refuse the change."""

    is_about_immutable_field = True


def refuse_frozen_change(plan: Plan, session: Session, defaulted: Callable[[], Object]) -> None:
    """Refuses a change of a frozen pod. As on the server, order counts and defaults don't.

    `defaulted` gives the merged object with the server's defaults.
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
        # If the server refuses a copy, the change is refused; `--force` could not create it either.
        if error.code >= 500:
            raise
    if not same(after, before):
        changes = [
            *differences(after, before, target.schema),
            *differences(before, after, target.schema),
        ]
        field = format_field_path(changes[0][0]) if changes else "its pod's spec"
        raise ImmutableFieldError(f"Invalid: {field}: field is immutable")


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
    # What is left of it may be an empty map on one side, and nothing on the other.
    return part if get_at(part, (*pod, *affinity)) else without_path(part, (*pod, *affinity))


def refuse_immutable_change(plan: Plan, after: Object, session: Session) -> None:
    if plan.live is None:
        return
    if path := changed_immutable_field(plan.live, after):
        raise ImmutableFieldError(f"Invalid: {format_path(path)}: field is immutable")
    refuse_frozen_change(plan, session, lambda: after)
