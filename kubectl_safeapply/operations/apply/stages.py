"""The order of an apply: each object comes after those that its admission or its pods need."""

from collections.abc import Iterable

from kubectl_safeapply.objects import CLAIM, CONFIG_MAP, CRD, NAMESPACE, SECRET
from kubectl_safeapply.operations.plan.targets import Target

_RBAC = "rbac.authorization.k8s.io"
_ADMISSION = "admissionregistration.k8s.io"
_EVERYTHING_ELSE: list[tuple[str, str]] = []
_STAGES = [
    [NAMESPACE, CRD],
    [
        ("", "ServiceAccount"),
        ("", "ResourceQuota"),
        ("", "LimitRange"),
        (_RBAC, "Role"),
        (_RBAC, "ClusterRole"),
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
        (_RBAC, "RoleBinding"),
        (_RBAC, "ClusterRoleBinding"),
        ("networking.k8s.io", "NetworkPolicy"),
    ],
    _EVERYTHING_ELSE,
    # Until their backends run, these would make the server refuse the rest.
    [
        (_ADMISSION, "MutatingWebhookConfiguration"),
        (_ADMISSION, "ValidatingWebhookConfiguration"),
        (_ADMISSION, "MutatingAdmissionPolicyBinding"),
        (_ADMISSION, "ValidatingAdmissionPolicyBinding"),
        ("apiregistration.k8s.io", "APIService"),
    ],
]
_STAGE_OF = {kind: index for index, kinds in enumerate(_STAGES) for kind in kinds}
_DEFAULT_STAGE = _STAGES.index(_EVERYTHING_ELSE)


def in_stages(targets: Iterable[Target]) -> list[list[Target]]:
    stages: list[list[Target]] = [[] for _ in _STAGES]
    for target in targets:
        stages[_STAGE_OF.get(target.ref.group_kind, _DEFAULT_STAGE)].append(target)
    return stages
