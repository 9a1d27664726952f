"""The order in which objects are applied and deleted.

Users put objects into *waves*. Within a wave, *stages* order the kinds, so that each object follows
what its admission or its pods need. Namespaces and CRDs, the *foundations*, precede all waves.
"""

from collections.abc import Iterable

from kubectl_safeapply.kube.annotations import wave_of
from kubectl_safeapply.kube.kinds import (
    ACCOUNT,
    ADMISSION_GROUP,
    CLAIM,
    CONFIG_MAP,
    CRD,
    NAMESPACE,
    RBAC_GROUP,
    SECRET,
    is_built_in,
)
from kubectl_safeapply.kube.objects import ObjectRef
from kubectl_safeapply.kube.paths import Object
from kubectl_safeapply.plan.planner import Planned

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
    # These go last, as until their backends run they would make the server refuse other objects.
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
    """Groups all objects but Namespaces and CRDs by wave, lowest first. There is always a wave."""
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
        # Custom resources go first, as their finalizers need the operator's Deployment to run.
        not is_built_in(ref.group),
    )


def _stage_of(ref: ObjectRef) -> int:
    return _STAGE_OF.get(ref.group_kind, _DEFAULT_STAGE)
