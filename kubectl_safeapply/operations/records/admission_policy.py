"""The admission policy that notices a write which puts a Secret's values into its record."""

from kubectl_safeapply.objects import RECORD, Object
from kubectl_safeapply.secrecy.go_json import go_json
from kubectl_safeapply.secrecy.record import PLACEHOLDER

_NAME = "kubectl-safeapply-guard"
_RECORD_OF = f"metadata.?annotations[?'{RECORD}'].orValue('')"
# CEL cannot parse JSON. This finds a string that is not empty, under `data` or `stringData`.
_A_VALUE = r'"(data|stringData)"\s*:\s*\{[^}]*:\s*"[^"]'
_VARIABLES = {
    "record": f"object.{_RECORD_OF}",
    "previous": f"oldObject == null ? '' : oldObject.{_RECORD_OF}",
    # kubectl escapes the placeholder's brackets when it copies a record.
    "withoutPlaceholders": f"variables.record.replace('\"{PLACEHOLDER}\"', 'null')"
    f".replace(r'{go_json(PLACEHOLDER)}', 'null')",
}
_VALIDATION = {
    # A controller must still be able to update a Secret whose record leaks already.
    "expression": "variables.record == variables.previous || "
    f"!variables.withoutPlaceholders.matches(r'{_A_VALUE}')",
    # On Invalid, `kubectl apply --force` deletes the Secret and then fails to create it.
    "reason": "Forbidden",
    "message": "this write puts the Secret's values into its last-applied-configuration "
    "annotation; use kubectl safeapply",
}


def policy_and_binding(*, deny: bool) -> list[Object]:
    secrets = {
        "apiGroups": [""],
        "apiVersions": ["v1"],
        "operations": ["CREATE", "UPDATE"],
        "resources": ["secrets"],
    }
    policy = {
        "failurePolicy": "Ignore",
        "matchConstraints": {"resourceRules": [secrets]},
        "variables": [{"name": name, "expression": text} for name, text in _VARIABLES.items()],
        "validations": [_VALIDATION],
    }
    binding = {"policyName": _NAME, "validationActions": ["Deny" if deny else "Warn", "Audit"]}
    return [
        _object("ValidatingAdmissionPolicy", policy),
        _object("ValidatingAdmissionPolicyBinding", binding),
    ]


def _object(kind: str, spec: Object) -> Object:
    api_version = "admissionregistration.k8s.io/v1"
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": _NAME}, "spec": spec}
