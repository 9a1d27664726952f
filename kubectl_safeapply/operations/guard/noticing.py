"""The admission policy that notices a write which puts a Secret's values into its record."""

from kubectl_safeapply.objects import Object
from kubectl_safeapply.operations.guard.parts import RECORD_OF, policy_and_binding
from kubectl_safeapply.secrecy.records.go_json import go_json
from kubectl_safeapply.secrecy.records.record import ENCODED_PLACEHOLDERS, PLACEHOLDER

# CEL cannot parse JSON. This finds a string that is not empty, under `data` or `stringData`.
_A_VALUE = r'"(data|stringData)"\s*:\s*\{[^}]*:\s*"[^"]'
_VARIABLES = {
    "record": f"object.{RECORD_OF}",
    "previous": f"oldObject == null ? '' : oldObject.{RECORD_OF}",
    # kubectl escapes the placeholder's brackets when it copies a record.
    "withoutPlaceholders": f"variables.record.replace('\"{PLACEHOLDER}\"', 'null')"
    f".replace(r'{go_json(PLACEHOLDER)}', 'null')",
}
_NO_LEAK = {
    # A controller must still be able to update a Secret whose record leaks already.
    "expression": "variables.record == variables.previous || "
    f"!variables.withoutPlaceholders.matches(r'{_A_VALUE}')",
    # On Invalid, `kubectl apply --force` deletes the Secret and then fails to create it.
    "reason": "Forbidden",
    "message": "this write puts the Secret's values into its last-applied-configuration "
    "annotation; use kubectl safeapply",
}
_NO_REPLAY = {
    "expression": "!has(object.data) || object.data.all(key, "
    f"!(object.data[key] in {ENCODED_PLACEHOLDERS}) || "
    "oldObject != null && oldObject.?data[?key].orValue('') == object.data[key])",
    "reason": "Forbidden",
    "message": f"this write sets a value of the Secret to {PLACEHOLDER}, so it probably comes from "
    "a stripped record or from masked output; apply the original manifest",
}


def noticing_policy(*, deny: bool) -> list[Object]:
    kind, name = "ValidatingAdmissionPolicy", "kubectl-safeapply-guard"
    binding = {"validationActions": ["Deny" if deny else "Warn", "Audit"]}
    spec = {"validations": [_NO_LEAK, _NO_REPLAY]}
    return policy_and_binding(kind, "v1", name, _VARIABLES, spec, binding)
