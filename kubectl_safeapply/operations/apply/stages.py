"""The order of an apply, and its reverse.

Users put objects into waves. Within a wave, stages put each object after those that its admission
or its pods need. The first stage, the foundations, goes before all waves.
"""

from collections.abc import Iterable, Mapping

from kubectl_safeapply.cluster.discovery import is_built_in
from kubectl_safeapply.cluster.resources import Address
from kubectl_safeapply.objects import (
    ADMISSION_GROUP,
    CLAIM,
    CONFIG_MAP,
    CRD,
    NAMESPACE,
    RBAC_GROUP,
    SECRET,
    Object,
    ObjectRef,
)
from kubectl_safeapply.operations.plan.targets import Target
from kubectl_safeapply.rollout_annotations import wave_of

_EVERYTHING_ELSE: list[tuple[str, str]] = []
_STAGES = [
    [NAMESPACE, CRD],
    [
        ("", "ServiceAccount"),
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
    # Until their backends run, these would make the server refuse the rest.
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


def in_stages(targets: Iterable[Target]) -> list[list[Target]]:
    stages: list[list[Target]] = [[] for _ in _STAGES]
    for target in targets:
        stages[_stage_of(target.ref)].append(target)
    return stages


def is_foundation(ref: ObjectRef) -> bool:
    return _stage_of(ref) == 0


def in_waves(targets: Iterable[Target]) -> dict[int, list[Target]]:
    """The targets by wave, lowest first, without the foundations. There is at least one wave."""
    waves: dict[int, list[Target]] = {}
    for target in targets:
        if not is_foundation(target.ref):
            waves.setdefault(wave_of(target.recorded), []).append(target)
    return dict(sorted(waves.items())) or {0: []}


def in_reverse_order(objects: Mapping[Address, Object]) -> list[list[Address]]:
    """Groups to delete in turn. A custom resource's finalizer needs its operator's Deployment."""
    groups: dict[tuple[bool, int, int, bool], list[Address]] = {}
    for address in sorted(objects, key=lambda address: address.ref):
        ref = address.ref
        wave = 0 if is_foundation(ref) else wave_of(objects[address])
        rank = (not is_foundation(ref), wave, _stage_of(ref), not is_built_in(ref.group))
        groups.setdefault(rank, []).append(address)
    return [groups[rank] for rank in sorted(groups, reverse=True)]


def _stage_of(ref: ObjectRef) -> int:
    return _STAGE_OF.get(ref.group_kind, _DEFAULT_STAGE)
