"""Asks the server who the user is, what they may read, and which role or binding grants a right."""

from kubectl_safeapply.cluster.api_error import ApiError
from kubectl_safeapply.cluster.client import Client, WriteOptions
from kubectl_safeapply.kube.kinds import RBAC_GROUP
from kubectl_safeapply.kube.objects import ObjectRef
from kubectl_safeapply.kube.paths import Json, Object, as_list, as_map
from kubectl_safeapply.kube.resources import Resource


def who_we_are(client: Client) -> Object:
    """Returns the user's `userInfo`, or {} if the server refuses, as it does before 1.28."""
    return as_map(_review(client, "authentication", "SelfSubjectReview").get("userInfo"))


def rules_in(namespace: str, client: Client) -> list[Object]:
    """Returns the user's RBAC rules in a namespace, or an allow-all rule if the review fails."""
    status = _review(client, "authorization", "SelfSubjectRulesReview", namespace=namespace)
    anything = {"verbs": ["*"], "apiGroups": ["*"], "resources": ["*"]}
    return as_list(status.get("resourceRules")) if status else [anything]


def lets_us_read(rule: Object, resource: Resource) -> bool:
    """Whether an RBAC rule allows reading a type. A rule limited by `resourceNames` counts too."""
    wanted = {
        "verbs": {"get", "list", "watch"},
        "apiGroups": {resource.group},
        "resources": {resource.plural},
    }
    return all({"*", *names} & set(as_list(rule.get(key))) for key, names in wanted.items())


def depends_on(binding: Object, client: Client) -> bool:
    """Whether deleting a binding could cost the user the right to manage RBAC."""
    ref = ObjectRef.of(binding)
    user = who_we_are(client)
    ours = {("User", user.get("username")), *(("Group", e) for e in as_list(user.get("groups")))}
    named = {_as_user(subject, ref.namespace) for subject in as_list(binding.get("subjects"))}
    if user and ours.isdisjoint(named):
        return False
    answer = _review_rbac_access(client, ref.namespace, verb="*", resource="*")
    return not answer.get("allowed") or _is_granted_by(ref, answer)


def grants_its_own_deletion(obj: Object, client: Client) -> bool:
    """Whether the user's right to delete a role or a binding is granted by that same object."""
    ref = ObjectRef.of(obj)
    asked = {"verb": "delete", "resource": f"{ref.kind.lower()}s", "name": ref.name}
    return _is_granted_by(ref, _review_rbac_access(client, ref.namespace, **asked))


def _review_rbac_access(client: Client, namespace: str, **request: str) -> Object:
    asked = {"namespace": namespace, "group": RBAC_GROUP, **request}
    return _review(client, "authorization", "SelfSubjectAccessReview", resourceAttributes=asked)


def _is_granted_by(ref: ObjectRef, answer: Object) -> bool:
    """Whether the access review `answer` says that the role or binding `ref` grants the right."""
    # RBAC names only its first match, as in `allowed by RoleBinding "ci/shop" of Role "apply"`.
    spellings = (f' {ref.kind} "{name}"' for name in (ref.name, f"{ref.name}/{ref.namespace}"))
    return any(each in str(answer.get("reason")) for each in spellings)


def _as_user(subject: Object, namespace: str) -> tuple[str, str]:
    if subject["kind"] != "ServiceAccount":
        return subject["kind"], subject["name"]
    namespace = subject.get("namespace") or namespace
    return "User", f"system:serviceaccount:{namespace}:{subject['name']}"


def _review(client: Client, group: str, kind: str, **spec: Json) -> Object:
    """Creates a review, which the server does not store. Returns its status, or {} if refused."""
    resource = Resource(f"{group}.k8s.io", "v1", kind, f"{kind.lower()}s", namespaced=False)
    body: Object = {"apiVersion": resource.api_version, "kind": kind}
    body |= {"spec": spec} if spec else {}
    try:
        reply = client.create(resource.address("", ""), body, WriteOptions("", dry_run=True))
    except ApiError:
        return {}
    return as_map(reply.object.get("status"))
