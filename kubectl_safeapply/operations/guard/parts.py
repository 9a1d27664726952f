"""What both policies are made of."""

from kubectl_safeapply.objects import RECORD, Object

RECORD_OF = f"metadata.?annotations[?'{RECORD}'].orValue('')"


def policy_and_binding(
    kind: str, version: str, name: str, variables: dict[str, str], spec: Object, binding: Object
) -> list[Object]:
    """A policy and its binding for writes of Secrets. A write that it can't judge is allowed."""
    secrets = {
        "apiGroups": [""],
        "apiVersions": ["v1"],
        "operations": ["CREATE", "UPDATE"],
        "resources": ["secrets"],
    }
    policy = spec | {
        "failurePolicy": "Ignore",
        "matchConstraints": {"resourceRules": [secrets]},
        "variables": [{"name": key, "expression": text} for key, text in variables.items()],
    }
    head = {"apiVersion": f"admissionregistration.k8s.io/{version}", "metadata": {"name": name}}
    return [
        head | {"kind": kind, "spec": policy},
        head | {"kind": f"{kind}Binding", "spec": {"policyName": name, **binding}},
    ]
