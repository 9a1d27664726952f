"""The server's defaults for built-in kinds, hardly any of which are in its OpenAPI documents."""

from collections.abc import Callable

from kubectl_safeapply.kube.kinds import RBAC_GROUP
from kubectl_safeapply.kube.paths import Json, Object
from kubectl_safeapply.kube.schemas import Schema

# Marks a field, such as `clusterIP`, that the server assigns once and keeps if an update omits it.
KEPT = object()

_Default = Callable[[Object], Json]  # computes a default from the field's parent


def _pull_policy(container: Object) -> str:
    name, _, digest = str(container.get("image", "")).partition("@")
    tag = name.rpartition("/")[2].partition(":")[2]
    return "Always" if tag == "latest" or not (tag or digest) else "IfNotPresent"


def _if_type(types: tuple[str | None, ...], value: Json) -> _Default:
    """Returns a default of `value` that applies only if the parent's `type` is among `types`."""
    return lambda parent: value if (parent.get("type") or None) in types else None


def _policy_types(spec: Object) -> list[str]:
    return ["Ingress", "Egress"] if spec.get("egress") else ["Ingress"]


_ROLLING = {"type": "RollingUpdate", "rollingUpdate": _if_type((None, "RollingUpdate"), {})}
_FILES = {"defaultMode": 0o644}
_TCP = {"protocol": "TCP"}
_ANY_SCOPE = {"scope": "*"}
_WITH_ADDRESS = (None, "ClusterIP", "NodePort", "LoadBalancer")
_CPU_AT_80_PERCENT = {
    "type": "Resource",
    "resource": {"name": "cpu", "target": {"type": "Utilization", "averageUtilization": 80}},
}
_MATCHING = {"matchPolicy": "Equivalent", "namespaceSelector": {}, "objectSelector": {}}
_WEBHOOK = {**_MATCHING, "failurePolicy": "Fail", "timeoutSeconds": 10}

# Keyed by OpenAPI type name. `{}` means that the server creates the struct with its own defaults.
_DEFAULTS: dict[str, Object] = {
    "Container": {
        "imagePullPolicy": _pull_policy,
        "terminationMessagePath": "/dev/termination-log",
        "terminationMessagePolicy": "File",
        "resources": {},
    },
    "Probe": {
        "timeoutSeconds": 1,
        "periodSeconds": 10,
        "successThreshold": 1,
        "failureThreshold": 3,
    },
    "HTTPGetAction": {"path": "/", "scheme": "HTTP"},
    "PodSpec": {
        "dnsPolicy": "ClusterFirst",
        "restartPolicy": "Always",
        "schedulerName": "default-scheduler",
        "securityContext": {},
        "terminationGracePeriodSeconds": 30,
    },
    "Volume": {"emptyDir": lambda volume: {} if volume.keys() == {"name"} else None},
    **dict.fromkeys(["SecretVolumeSource", "ConfigMapVolumeSource"], _FILES),
    **dict.fromkeys(["DownwardAPIVolumeSource", "ProjectedVolumeSource"], _FILES),
    "HostPathVolumeSource": {"type": ""},
    "ServiceAccountTokenProjection": {"expirationSeconds": 3600},
    "ObjectFieldSelector": {"apiVersion": "v1"},
    "ResourceFieldSelector": {"divisor": "0"},
    **dict.fromkeys(["ContainerPort", "NetworkPolicyPort"], _TCP),
    "EndpointPort": {**_TCP, "name": ""},
    "ServicePort": {**_TCP, "targetPort": lambda port: port.get("port"), "nodePort": KEPT},
    "ServiceSpec": {
        "type": "ClusterIP",
        "sessionAffinity": "None",
        "sessionAffinityConfig": lambda spec: (
            {} if spec.get("sessionAffinity") == "ClientIP" else None
        ),
        "internalTrafficPolicy": _if_type(_WITH_ADDRESS, "Cluster"),
        "externalTrafficPolicy": _if_type(("NodePort", "LoadBalancer"), "Cluster"),
        "allocateLoadBalancerNodePorts": _if_type(("LoadBalancer",), True),
        **dict.fromkeys(
            ["clusterIP", "clusterIPs", "ipFamilies", "ipFamilyPolicy", "healthCheckNodePort"],
            _if_type(_WITH_ADDRESS, KEPT),
        ),
    },
    "SessionAffinityConfig": {"clientIP": {}},
    "ClientIPConfig": {"timeoutSeconds": 10800},
    "NamespaceSpec": {"finalizers": KEPT},
    "PersistentVolumeClaim": {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "status": KEPT},
    "PersistentVolumeClaimStatus": {"phase": "Pending"},
    "PersistentVolumeClaimSpec": {"volumeMode": "Filesystem"},
    "PersistentVolumeSpec": {"volumeMode": "Filesystem", "persistentVolumeReclaimPolicy": "Retain"},
    "StorageClass": {"reclaimPolicy": "Delete", "volumeBindingMode": "Immediate"},
    "PriorityClass": {"preemptionPolicy": "PreemptLowerPriority"},
    "DeploymentSpec": {
        "replicas": 1,
        "revisionHistoryLimit": 10,
        "progressDeadlineSeconds": 600,
        "strategy": {},
    },
    "DaemonSetSpec": {"revisionHistoryLimit": 10, "updateStrategy": {}},
    "StatefulSetSpec": {
        "replicas": 1,
        "revisionHistoryLimit": 10,
        "podManagementPolicy": "OrderedReady",
        "updateStrategy": {},
        "persistentVolumeClaimRetentionPolicy": {},
    },
    "ReplicaSetSpec": {"replicas": 1},
    **dict.fromkeys(["DeploymentStrategy", "DaemonSetUpdateStrategy"], _ROLLING),
    "StatefulSetUpdateStrategy": {**_ROLLING, "rollingUpdate": _if_type((None,), {})},
    "RollingUpdateDeployment": {"maxSurge": "25%", "maxUnavailable": "25%"},
    "RollingUpdateDaemonSet": {"maxSurge": 0, "maxUnavailable": 1},
    "RollingUpdateStatefulSetStrategy": {"partition": 0},
    "StatefulSetPersistentVolumeClaimRetentionPolicy": {
        "whenDeleted": "Retain",
        "whenScaled": "Retain",
    },
    "CronJobSpec": {
        "concurrencyPolicy": "Allow",
        "suspend": False,
        "successfulJobsHistoryLimit": 3,
        "failedJobsHistoryLimit": 1,
    },
    "HorizontalPodAutoscalerSpec": {"minReplicas": 1, "metrics": [_CPU_AT_80_PERCENT]},
    "NetworkPolicySpec": {"policyTypes": _policy_types},
    "Subject": {
        "apiGroup": lambda who: None if who.get("kind") == "ServiceAccount" else RBAC_GROUP
    },
    "RoleRef": {"apiGroup": RBAC_GROUP},
    "ValidatingWebhook": _WEBHOOK,
    "MutatingWebhook": {**_WEBHOOK, "reinvocationPolicy": "Never"},
    "MatchResources": _MATCHING,
    **dict.fromkeys(["RuleWithOperations", "NamedRuleWithOperations"], _ANY_SCOPE),
    "ServiceReference": {"port": 443},
    "CustomResourceDefinitionSpec": {"conversion": {}},
    "CustomResourceConversion": {"strategy": "None"},
    "CustomResourceDefinitionNames": {
        "singular": lambda names: str(names.get("kind")).lower(),
        "listKind": lambda names: f"{names.get('kind')}List",
    },
}
# Not in `_DEFAULTS`: a CronJob's `jobTemplate` holds a JobSpec too, but gets none of these.
JOB_DEFAULTS = {
    "backoffLimit": 6,
    "completionMode": "NonIndexed",
    "parallelism": 1,
    "suspend": False,
}


def default_of(key: str, parent: Object, schema: Schema) -> Json:
    """Returns the server's default for `parent[key]`, or KEPT, or None if we know of no default."""
    default = _DEFAULTS.get(schema.short_name, {}).get(key)
    if default is None:
        # Use OpenAPI's default. For a field that the server never omits, that is Go's zero value.
        return schema.field(key).node.get("default") if key in schema.properties else None
    return default(parent) if callable(default) else default
