"""The planner with no server: targets made by hand, and live objects as it would store them."""

from kubectl_safeapply.kube.objects import with_metadata
from kubectl_safeapply.kube.paths import scalars, without
from kubectl_safeapply.kube.resources import Resource
from kubectl_safeapply.kube.schemas import SECRET_SCHEMA, UNKNOWN
from kubectl_safeapply.manifests.manifest import Manifest
from kubectl_safeapply.merge.ownership import Entry
from kubectl_safeapply.options import ApplyOptions
from kubectl_safeapply.plan.kinds import Kind
from kubectl_safeapply.plan.planning import make_plan
from kubectl_safeapply.plan.targets import Target
from kubectl_safeapply.secrecy.detect.knowledge import Knowledge, parse_fields


def target_of(obj, *flags, schema=None):
    obj = with_metadata(obj, namespace="shop")
    group, _, version = obj["apiVersion"].rpartition("/")
    resource = Resource(group, version, obj["kind"], f"{obj['kind'].lower()}s", namespaced=True)
    schema = schema or (SECRET_SCHEMA if obj["kind"] == "Secret" else UNKNOWN)
    kind = Kind(resource, lambda: schema)
    return Target(
        Manifest(obj, lambda _path: "in.yaml:1"), obj, kind, Knowledge(parse_fields(flags))
    )


def plan_for(obj, live, *flags, **options):
    return make_plan(target_of(obj, *flags), live, ApplyOptions(Knowledge(), **options))


def stored(obj, *flags, **options):
    """The live object after a first apply of the manifest."""
    plan = plan_for(obj, None, *flags, **options)
    if plan.is_server_side:
        return owned_by(plan.after, "kubectl-safeapply", "Apply")
    return owned_by(plan.after, "kubectl-client-side-apply", "Update")


def owned_by(obj, manager, operation):
    content = without(obj, ["apiVersion", "kind", "metadata"]) | {
        "metadata": without(obj["metadata"], ["name", "namespace"])
    }
    fields = frozenset(
        path for path, _ in scalars(content) if all(type(step) is str for step in path)
    )
    entry = Entry({"manager": manager, "operation": operation}, fields).to_json()
    return with_metadata(obj, namespace="shop", uid="1", resourceVersion="1", managedFields=[entry])
