"""Refusing workloads whose pods could never start, as they need what a later wave creates."""

from collections.abc import Iterator

from kubectl_safeapply.errors import ObjectError
from kubectl_safeapply.kube.annotations import WAVE, demands_of
from kubectl_safeapply.kube.kinds import ACCOUNT, CLAIM, CRON_JOB, JOB
from kubectl_safeapply.kube.objects import ObjectRef, data_of
from kubectl_safeapply.kube.paths import get_at
from kubectl_safeapply.kube.references import Read, data_read_by, uses_of
from kubectl_safeapply.kube.workloads import WORKLOADS, has_ended
from kubectl_safeapply.plan.planner import Planned
from kubectl_safeapply.plan.plans import Plan

_Later = dict[ObjectRef, tuple[int, Plan]]  # the objects of later waves, each with its wave


def refusing_early_uses(waves: dict[int, list[Planned]]) -> dict[int, list[Planned]]:
    """Returns the waves, with an error as the plan of each workload that needs a later wave."""
    checked, later = dict(waves), _Later()
    for number, wave in reversed(waves.items()):
        checked[number] = [_checked(each, number, later) for each in wave]
        later |= {e.target.ref: (number, e.plan) for e in wave if isinstance(e.plan, Plan)}
    return checked


def _checked(planned: Planned, number: int, later: _Later) -> Planned:
    plan = planned.plan
    if not (later and isinstance(plan, Plan) and (lack := next(_lacks(plan, later), None))):
        return planned
    text = f'is in wave {number}, but needs {lack}; annotate that with {WAVE}: "{number}"'
    return planned._replace(plan=ObjectError(text))


def _lacks(workload: Plan, later: _Later) -> Iterator[str]:
    if not _waits_for_new_pods(workload):
        return
    # Pull secrets and the `default` ServiceAccount don't count, as no pod has to wait for those.
    reads = [read for read in data_read_by(workload.after) if not read.is_optional]
    reads += [
        Read(ref, None, is_optional=False)
        for ref in uses_of(workload.after)
        if ref.group_kind == CLAIM or (ref.group_kind == ACCOUNT and ref.name != "default")
    ]
    for ref, keys, _ in (read for read in reads if read.ref in later):
        number, plan = later[ref]
        if plan.live is None:
            yield f"{ref}, which only wave {number} creates"
        elif added := (data_of(plan.after).keys() - data_of(plan.live).keys()) & (keys or set()):
            yield f"the key {min(added)} of {ref}, which only wave {number} adds"


def _waits_for_new_pods(plan: Plan) -> bool:
    """Whether the object's wave will wait for new pods of it to start."""
    kind, after = plan.target.ref.group_kind, plan.after
    if kind not in WORKLOADS or kind == CRON_JOB or get_at(after, ("spec", "replicas")) == 0:
        return False
    # An unchanged workload may still have running pods, even if its Secret is missing now.
    is_due = (
        plan.live is None or bool(plan.changed_fields) or (kind == JOB and not has_ended(after))
    )
    return is_due and demands_of(after) != []  # `ready-when: exists` waits for nothing
