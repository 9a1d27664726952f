"""Users with few rights."""

from harness.builders import manifest
from harness.cluster import eventually

RBAC = "rbac.authorization.k8s.io"


def as_user_who_may(cluster, verbs, resource):
    """The flag to act as a user with only these rights, in the test's namespace."""
    return as_user_with(cluster, [{"apiGroups": [""], "resources": [resource], "verbs": verbs}])


def as_user_with(cluster, rules, name="u"):
    role, user = {"apiGroup": RBAC, "kind": "Role", "name": name}, {"kind": "User", "name": name}
    cluster.create(manifest(f"{RBAC}/v1", "Role", name, rules=rules))
    cluster.create(manifest(f"{RBAC}/v1", "RoleBinding", name, roleRef=role, subjects=[user]))
    wait_for_right(cluster, name, rules[0]["verbs"][0], rules[0]["resources"][0])
    return f"--as={name}"


def wait_for_right(cluster, user, verb, resource):
    right = {"namespace": cluster.namespace, "verb": verb, "resource": resource}
    review = {"spec": {"user": user, "resourceAttributes": right}}
    path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
    eventually(lambda: cluster.request("POST", path, review)[1]["status"]["allowed"])


def as_viewer(cluster, *, everywhere=False):
    """The flag to act with the rules of the built-in role `view`, which a controller copies."""
    role = {"apiGroup": RBAC, "kind": "ClusterRole", "name": "system:aggregate-to-view"}
    user = cluster.namespace if everywhere else "viewer"
    kind, subjects = "Cluster" * everywhere + "RoleBinding", [{"kind": "User", "name": user}]
    cluster.create(manifest(f"{RBAC}/v1", kind, user, roleRef=role, subjects=subjects))
    wait_for_right(cluster, user, "list", "pods")
    return f"--as={user}"
