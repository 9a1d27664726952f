"""Users with few rights."""

from harness.builders import manifest
from harness.cluster import eventually

_RBAC = "rbac.authorization.k8s.io"


def as_user_who_may(cluster, verbs, resource):
    """The flag to act as a user with only these rights, in the test's namespace."""
    rules = [{"apiGroups": [""], "resources": [resource], "verbs": verbs}]
    role, user = {"apiGroup": _RBAC, "kind": "Role", "name": "few"}, {"kind": "User", "name": "u"}
    cluster.create(manifest(f"{_RBAC}/v1", "Role", "few", rules=rules))
    cluster.create(manifest(f"{_RBAC}/v1", "RoleBinding", "few", roleRef=role, subjects=[user]))
    right = {"namespace": cluster.namespace, "verb": verbs[0], "resource": resource}
    review = {"spec": {"user": "u", "resourceAttributes": right}}
    path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
    eventually(lambda: cluster.request("POST", path, review)[1]["status"]["allowed"])
    return "--as=u"
