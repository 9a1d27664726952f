"""Whether the user's own rights rest on a role binding."""

from kubectl_safeapply.cluster.api_error import ApiError
from kubectl_safeapply.cluster.client import Client, WriteOptions
from kubectl_safeapply.kube.kinds import RBAC_GROUP
from kubectl_safeapply.kube.objects import ObjectRef
from kubectl_safeapply.kube.paths import Object, as_list, as_map
from kubectl_safeapply.kube.resources import Resource


def depends_on(binding: Object, client: Client) -> bool:
    """Whether the binding may name the user, and nothing else surely lets them manage RBAC."""
    ref = ObjectRef.of(binding)
    user = as_map(_review(client, "authentication", "SelfSubjectReview").get("userInfo"))
    ours = {("User", user.get("username")), *(("Group", e) for e in as_list(user.get("groups")))}
    named = {_as_user(subject, ref.namespace) for subject in as_list(binding.get("subjects"))}
    if user and ours.isdisjoint(named):
        return False
    asked = {"namespace": ref.namespace, "verb": "*", "group": RBAC_GROUP, "resource": "*"}
    answer = _review(client, "authorization", "SelfSubjectAccessReview", resourceAttributes=asked)
    # RBAC's reason names the first binding that allows a request, as NAME or NAME/NAMESPACE.
    quoted = "/".join(filter(None, [ref.name, ref.namespace]))
    return not answer.get("allowed") or f'by {ref.kind} "{quoted}"' in str(answer.get("reason"))


def _as_user(subject: Object, namespace: str) -> tuple[str, str]:
    if subject["kind"] != "ServiceAccount":
        return subject["kind"], subject["name"]
    return (
        "User",
        f"system:serviceaccount:{subject.get('namespace') or namespace}:{subject['name']}",
    )


def _review(client: Client, group: str, kind: str, **spec: Object) -> Object:
    """The status of a review, which stores nothing. It is empty if the server gives none."""
    resource = Resource(f"{group}.k8s.io", "v1", kind, f"{kind.lower()}s", namespaced=False)
    body: Object = {"apiVersion": resource.api_version, "kind": kind}
    body |= {"spec": spec} if spec else {}
    try:
        reply = client.create(resource.address("", ""), body, WriteOptions("", dry_run=True))
    except ApiError:
        return {}
    return as_map(reply.object.get("status"))
