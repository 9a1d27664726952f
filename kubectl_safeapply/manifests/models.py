"""Converts the `kubernetes` client's models to plain JSON, without importing the client."""

import datetime
import re
from typing import Any

from kubectl_safeapply.kube.paths import MAX_DEPTH, Json, Object
from kubectl_safeapply.manifests import limits
from kubectl_safeapply.manifests.documents import Refusal

# A class name such as V1Secret lacks the API group. A model whose kind is not listed here, such as
# Event, which is in two groups, must set `api_version` and `kind` itself.
_KINDS_BY_GROUP = {
    "": "ConfigMap Endpoints LimitRange Namespace Node PersistentVolume PersistentVolumeClaim Pod "
    "PodTemplate ReplicationController ResourceQuota Secret Service ServiceAccount",
    "admissionregistration.k8s.io": "MutatingWebhookConfiguration ValidatingAdmissionPolicy "
    "ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration",
    "apiextensions.k8s.io": "CustomResourceDefinition",
    "apiregistration.k8s.io": "APIService",
    "apps": "DaemonSet Deployment ReplicaSet StatefulSet",
    "autoscaling": "HorizontalPodAutoscaler",
    "batch": "CronJob Job",
    "certificates.k8s.io": "CertificateSigningRequest",
    "coordination.k8s.io": "Lease",
    "discovery.k8s.io": "EndpointSlice",
    "flowcontrol.apiserver.k8s.io": "FlowSchema PriorityLevelConfiguration",
    "networking.k8s.io": "Ingress IngressClass NetworkPolicy",
    "node.k8s.io": "RuntimeClass",
    "policy": "PodDisruptionBudget",
    "rbac.authorization.k8s.io": "ClusterRole ClusterRoleBinding Role RoleBinding",
    "scheduling.k8s.io": "PriorityClass",
    "storage.k8s.io": "CSIDriver StorageClass",
}
GROUPS = {kind: group for group, kinds in _KINDS_BY_GROUP.items() for kind in kinds.split()}
_CLASS_NAME = r"(V\d+(?:(?:alpha|beta)\d+)?)(\w+)"


def is_model(obj: object) -> bool:
    return hasattr(type(obj), "attribute_map") and hasattr(type(obj), "openapi_types")


def without_models(obj: object, place: str) -> Json:
    """Returns a copy with each model turned into a dict. Does not check that the rest is JSON."""

    def plain(node: Any, depth: int, is_object: bool = False) -> Json:
        if depth > MAX_DEPTH:
            raise Refusal(place, limits.TOO_DEEP)
        if is_model(node):
            node = (_type_of(node) if is_object else {}) | _fields(node)
        if isinstance(node, list | tuple):
            return [plain(item, depth + 1, is_object) for item in node]
        if isinstance(node, dict):
            is_list = is_object and str(node.get("kind")).endswith("List")
            return {
                key: plain(value, depth + 1, is_list and key == "items")
                for key, value in node.items()
            }
        return node

    return plain(obj, 0, is_object=True)


def _fields(model: Any) -> Object:
    values = {key: getattr(model, attribute) for attribute, key in model.attribute_map.items()}
    return {
        key: value.isoformat() if isinstance(value, datetime.date) else value
        for key, value in values.items()
        if value is not None
    }


def _type_of(model: object) -> Object:
    # A client generated for a CRD may have its own V1Service, so check the class's package too.
    for base in type(model).__mro__:
        match = re.fullmatch(_CLASS_NAME, base.__name__)
        if match and match[2] in GROUPS and base.__module__.startswith("kubernetes."):
            api_version = f"{GROUPS[match[2]]}/{match[1].lower()}".removeprefix("/")
            return {"apiVersion": api_version, "kind": match[2]}
    return {}
