"""The pod of a Job or a Pod can't change. The server's refusal would quote it, `env` and all."""

import contextlib

from kubectl_safeapply.cluster.api_error import ApiError
from kubectl_safeapply.cluster.client import Client, WriteOptions
from kubectl_safeapply.errors import ObjectError
from kubectl_safeapply.merge.comparison import differences, is_settled, same
from kubectl_safeapply.merge.ownership import format_field_path
from kubectl_safeapply.objects import (
    JOB,
    POD,
    Object,
    Path,
    as_list,
    get_at,
    without_path,
)
from kubectl_safeapply.operations.copies import as_if_created, creatable
from kubectl_safeapply.operations.plan import Plan

_SCHEDULING: list[Path] = [("nodeSelector",), ("affinity", "nodeAffinity")]
_ADMISSION: list[Path] = [("schedulingGates",), ("tolerations",)]


class ImmutableFieldError(ObjectError):
    """The server would refuse the change."""


def blames_immutable_field(error: ObjectError) -> bool:
    """Whether the server said so, or we did in its place."""
    if isinstance(error, ApiError):
        return error.blames_immutable_field
    return isinstance(error, ImmutableFieldError)


def refuse_frozen_change(plan: Plan, client: Client, options: WriteOptions) -> None:
    """Exactly as the server judges: order counts, and a default that is left out does not."""
    target, live = plan.target, plan.live
    if live is None or target.ref.group_kind not in (JOB, POD):
        return
    before, after = _frozen_part(live, live), _frozen_part(plan.after, live)
    if is_settled(after, before, target.schema):
        return
    # If the server won't say, the change is refused; `--force` could not create it either.
    with contextlib.suppress(ApiError):
        after = _frozen_part(as_if_created(plan.after, target.address, client, options), live)
    if not same(after, before):
        changes = [
            *differences(after, before, target.schema),
            *differences(before, after, target.schema),
        ]
        field = format_field_path(changes[0][0]) if changes else "its pod's spec"
        raise ImmutableFieldError(f"Invalid: {field}: field is immutable")


def _frozen_part(obj: Object, live: Object) -> Object:
    if obj["kind"] == "Job":
        template = get_at(creatable(obj), ("spec", "template"))
        part, pod = {"spec": {"template": template}}, ("spec", "template", "spec")
        mutable: list[Path] = []
        if get_at(live, ("spec", "suspend")) and not get_at(live, ("status", "startTime")):
            part = without_path(part, ("spec", "template", "metadata"))
            mutable = _SCHEDULING + _ADMISSION
        return _without_all(part, pod, mutable)
    images: list[Path] = [
        (kind, index, "image")
        for kind in ("containers", "initContainers")
        for index in range(len(as_list(get_at(obj, ("spec", kind)))))
    ]
    scheduling = _SCHEDULING if get_at(live, ("spec", "schedulingGates")) else []
    mutable = [*images, *scheduling, *_ADMISSION, ("activeDeadlineSeconds",)]
    return _without_all({"spec": obj.get("spec")}, ("spec",), mutable)


def _without_all(part: Object, pod: Path, fields: list[Path]) -> Object:
    for field in fields:
        part = without_path(part, (*pod, *field))
    # What is left of it may be an empty map on one side, and nothing on the other.
    return part if get_at(part, (*pod, "affinity")) else without_path(part, (*pod, "affinity"))
