"""The order in which objects are applied and deleted.

Users put objects into *waves*. Within a wave, *stages* order the kinds: a Secret, for example, goes
before a Deployment, whose pods may need it. What an object needs to pass admission goes before it
too. Namespaces and CRDs, the *foundations*, precede all waves.
"""

from collections.abc import Iterable, Iterator

from kubectl_safeapply.errors import ObjectError
from kubectl_safeapply.kube.annotations import WAVE, demands_of, wave_of
from kubectl_safeapply.kube.kinds import (
    ACCOUNT,
    ADMISSION_GROUP,
    CLAIM,
    CONFIG_MAP,
    CRD,
    CRON_JOB,
    JOB,
    NAMESPACE,
    RBAC_GROUP,
    SECRET,
    is_built_in,
)
from kubectl_safeapply.kube.objects import ObjectRef, data_of
from kubectl_safeapply.kube.paths import Object, get_at
from kubectl_safeapply.kube.references import Read, data_read_by, uses_of
from kubectl_safeapply.kube.workloads import WORKLOADS, has_ended
from kubectl_safeapply.plan.planner import Planned
from kubectl_safeapply.plan.plans import Plan

_Later = dict[ObjectRef, tuple[int, Plan]]  # the objects of later waves, each with its wave

_EVERYTHING_ELSE: list[tuple[str, str]] = []
_STAGES = [
    [NAMESPACE, CRD],
    [
        ACCOUNT,
        ("", "ResourceQuota"),
        ("", "LimitRange"),
        (RBAC_GROUP, "Role"),
        (RBAC_GROUP, "ClusterRole"),
        ("scheduling.k8s.io", "PriorityClass"),
        ("storage.k8s.io", "StorageClass"),
        ("node.k8s.io", "RuntimeClass"),
        ("networking.k8s.io", "IngressClass"),
    ],
    [
        SECRET,
        CONFIG_MAP,
        ("", "Service"),
        ("", "PersistentVolume"),
        CLAIM,
        (RBAC_GROUP, "RoleBinding"),
        (RBAC_GROUP, "ClusterRoleBinding"),
        ("networking.k8s.io", "NetworkPolicy"),
    ],
    _EVERYTHING_ELSE,
    # These go last: until their backends run, they would make the server refuse other objects.
    [
        (ADMISSION_GROUP, "MutatingWebhookConfiguration"),
        (ADMISSION_GROUP, "ValidatingWebhookConfiguration"),
        (ADMISSION_GROUP, "MutatingAdmissionPolicyBinding"),
        (ADMISSION_GROUP, "ValidatingAdmissionPolicyBinding"),
        ("apiregistration.k8s.io", "APIService"),
    ],
]
_STAGE_OF = {kind: index for index, kinds in enumerate(_STAGES) for kind in kinds}
_DEFAULT_STAGE = _STAGES.index(_EVERYTHING_ELSE)


def in_stages(planned: Iterable[Planned]) -> list[list[Planned]]:
    stages: list[list[Planned]] = [[] for _ in _STAGES]
    for each in planned:
        after_needs = (_stage_of(ref) + 1 for ref in each.target.needs)
        stages[max([_stage_of(each.target.ref), *after_needs])].append(each)
    return [stage for stage in stages if stage]


def is_foundation(ref: ObjectRef) -> bool:
    return _stage_of(ref) == 0


def in_waves(planned: Iterable[Planned]) -> dict[int, list[Planned]]:
    """Groups all objects but Namespaces and CRDs by wave, lowest first. If none, `{0: []}`."""
    waves: dict[int, list[Planned]] = {}
    for each in planned:
        if not is_foundation(each.target.ref):
            waves.setdefault(wave_of(each.target.recorded), []).append(each)
    return dict(sorted(waves.items())) or {0: []}


def deletion_rank(obj: Object) -> tuple[int, ...]:
    """Returns a sort key. Higher ranks are deleted first, and equal ranks in parallel."""
    ref = ObjectRef.of(obj)
    return (
        not is_foundation(ref),
        0 if is_foundation(ref) else wave_of(obj),
        _stage_of(ref),
        # Custom resources go first, because their finalizers need the operator's Deployment to run.
        not is_built_in(ref.group),
    )


def _stage_of(ref: ObjectRef) -> int:
    return _STAGE_OF.get(ref.group_kind, _DEFAULT_STAGE)


def refusing_early_uses(waves: dict[int, list[Planned]]) -> dict[int, list[Planned]]:
    """Returns the waves, with an error as the plan of any workload that needs a later wave."""
    checked, later = dict(waves), _Later()
    for number, wave in reversed(waves.items()):
        checked[number] = [_refusing_early_use(each, number, later) for each in wave]
        later |= {e.target.ref: (number, e.plan) for e in wave if isinstance(e.plan, Plan)}
    return checked


def _refusing_early_use(planned: Planned, number: int, later: _Later) -> Planned:
    plan = planned.plan
    if not (later and isinstance(plan, Plan) and (lack := next(_unmet_needs(plan, later), None))):
        return planned
    text = f'is in wave {number}, but needs {lack}; annotate that with {WAVE}: "{number}"'
    return planned._replace(plan=ObjectError(text))


def _unmet_needs(workload: Plan, later: _Later) -> Iterator[str]:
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
    """Whether the object's wave will wait for the object to start new pods."""
    kind, after = plan.target.ref.group_kind, plan.after
    if kind not in WORKLOADS or kind == CRON_JOB or get_at(after, ("spec", "replicas")) == 0:
        return False
    # An unchanged workload needs no new pods. Its current pods keep running, even if a Secret that
    # they use won't be created until a later wave.
    is_due = (
        plan.live is None or bool(plan.changed_fields) or (kind == JOB and not has_ended(after))
    )
    return is_due and demands_of(after) != []  # `ready-when: exists` waits for nothing
