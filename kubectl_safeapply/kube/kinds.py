"""The built-in kinds that the plugin treats specially, each as a pair of API group and kind."""

RBAC_GROUP = "rbac.authorization.k8s.io"
ADMISSION_GROUP = "admissionregistration.k8s.io"
SECRET = ("", "Secret")
CONFIG_MAP = ("", "ConfigMap")
NAMESPACE = ("", "Namespace")
CLAIM = ("", "PersistentVolumeClaim")
POD = ("", "Pod")
JOB = ("batch", "Job")
CRON_JOB = ("batch", "CronJob")
REPLICA_SET = ("apps", "ReplicaSet")
REVISION = ("apps", "ControllerRevision")
ACCOUNT = ("", "ServiceAccount")
DEPLOYMENT = ("apps", "Deployment")
DAEMON_SET = ("apps", "DaemonSet")
STATEFUL_SET = ("apps", "StatefulSet")
CRD = ("apiextensions.k8s.io", "CustomResourceDefinition")
VOLUME = ("", "PersistentVolume")
SERVICE = ("", "Service")
# These kinds can hold data keys from other writers, which no manifest could restore.
DATA_KINDS = (SECRET, CONFIG_MAP)
# Other objects refer to these kinds by name, and stop working without them.
USABLE_KINDS = (*DATA_KINDS, ACCOUNT, CLAIM)
# Deleting these destroys their contents, so they are deleted only on request, and never recreated.
PROTECTED_KINDS = (NAMESPACE, CRD, VOLUME, CLAIM)
DATA_SECTIONS = ("data", "binaryData")
_BUILT_IN_GROUPS = frozenset(
    f"{name}.k8s.io"
    for name in (
        *("admissionregistration", "apiextensions", "apiregistration", "certificates"),
        *("coordination", "discovery", "events", "flowcontrol.apiserver", "networking", "node"),
        *("rbac.authorization", "resource", "scheduling", "storage"),
    )
)


def is_built_in(group: str) -> bool:
    # A CRD's group must contain a dot, so a group without one is built in.
    return "." not in group or group in _BUILT_IN_GROUPS
