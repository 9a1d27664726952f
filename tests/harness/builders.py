"""Small manifests."""

from harness.canaries import canary

RECORD = "kubectl.kubernetes.io/last-applied-configuration"
MARKER = "values removed by kubectl-safeapply; this record cannot be applied"


def manifest(api_version, kind, name, *, namespace=None, labels=None, annotations=None, **fields):
    optional = {"namespace": namespace, "labels": labels, "annotations": annotations}
    metadata = {"name": name} | {key: value for key, value in optional.items() if value is not None}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def secret(name="db", **fields):
    return manifest("v1", "Secret", name, **fields)


def config_map(name="settings", **fields):
    return manifest("v1", "ConfigMap", name, **fields)


def namespace(name, **fields):
    return manifest("v1", "Namespace", name, **fields)


def frozen(**fields):
    """An immutable Secret with a new password, so that applying it again takes `--force`."""
    return secret(immutable=True, stringData={"password": canary()}, **fields)


def service(name="web", ports=({"port": 80},), spec=None, **fields):
    return manifest("v1", "Service", name, spec={"ports": list(ports), **(spec or {})}, **fields)


def pod_template(name, env=None, container=None, pod=None):
    first = {"name": "app", "image": "app:1", **(container or {})}
    if env is not None:
        first["env"] = [{"name": key, "value": value} for key, value in env.items()]
    return {"metadata": {"labels": {"app": name}}, "spec": {"containers": [first], **(pod or {})}}


def deployment(
    name="web", *, env=None, container=None, pod=None, spec=None, kind="Deployment", **fields
):
    template = pod_template(name, env, container, pod)
    body = {"selector": {"matchLabels": {"app": name}}, "template": template, **(spec or {})}
    return manifest("apps/v1", kind, name, spec=body, **fields)


def pod(name="app", *, env=None, labels=None, **spec):
    return manifest(
        "v1", "Pod", name, labels=labels, spec=pod_template(name, env, pod=spec)["spec"]
    )


def job(name="migrate", *, env=None, container=None, spec=None, **fields):
    template = pod_template(name, env, container, {"restartPolicy": "Never"})
    return manifest("batch/v1", "Job", name, spec={"template": template, **(spec or {})}, **fields)


def owned_by(owner, obj):
    names = {"apiVersion": owner["apiVersion"], "kind": owner["kind"], "controller": True}
    reference = names | {key: owner["metadata"].get(key, "gone") for key in ("name", "uid")}
    return obj | {"metadata": obj["metadata"] | {"ownerReferences": [reference]}}


def job_of(cron_job, name):
    """As the controller makes it from a live CronJob."""
    spec = cron_job["spec"]["jobTemplate"]["spec"]
    return owned_by(cron_job, manifest("batch/v1", "Job", name, spec=spec))


def claim(name="data", spec=None, **fields):
    size = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    return manifest("v1", "PersistentVolumeClaim", name, spec=size | (spec or {}), **fields)


FREE_FORM = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}


def crd(group, spec_schema=FREE_FORM, *, kind="Widget", status_subresource=True, **fields):
    plural = f"{kind.lower()}s"
    root = {"type": "object", "properties": {"spec": spec_schema, "status": FREE_FORM}}
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": root}}
    if status_subresource:
        version["subresources"] = {"status": {}}
    spec = {
        "group": group,
        "scope": "Namespaced",
        "names": {"kind": kind, "plural": plural},
        "versions": [version],
    }
    name = f"{plural}.{group}"
    return manifest(
        "apiextensions.k8s.io/v1", "CustomResourceDefinition", name, spec=spec, **fields
    )


def widget(group, name="w", **fields):
    return manifest(f"{group}/v1", "Widget", name, **fields)


def cron_job(name="report", *, container=None, **fields):
    spec = {
        "schedule": "0 3 1 1 *",
        "jobTemplate": {"spec": job(name, container=container)["spec"]},
    }
    return manifest("batch/v1", "CronJob", name, spec=spec, **fields)


def ingress(tls_secret, name="web", **fields):
    backend = {"service": {"name": "web", "port": {"number": 80}}}
    spec = {"defaultBackend": backend, "tls": [{"secretName": tls_secret}]}
    return manifest("networking.k8s.io/v1", "Ingress", name, spec=spec, **fields)


def account(name="app", **fields):
    return manifest("v1", "ServiceAccount", name, **fields)


def role(name, rules, **fields):
    return manifest("rbac.authorization.k8s.io/v1", "Role", name, rules=rules, **fields)


def role_binding(name, role_name, subject, **fields):
    fields |= {"roleRef": {"kind": "Role", "name": role_name}, "subjects": [subject]}
    return manifest("rbac.authorization.k8s.io/v1", "RoleBinding", name, **fields)


def reading(name="db", **reference):
    """The fields of a container that takes its variables from a Secret."""
    return {"envFrom": [{"secretRef": {"name": name, **reference}}]}
