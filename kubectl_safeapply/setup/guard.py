"""The admission policies that `guard` prints, for Secrets' last-applied annotations (records)."""

from kubectl_safeapply.kube.annotations import RECORD
from kubectl_safeapply.kube.encodings import go_json
from kubectl_safeapply.kube.paths import Object
from kubectl_safeapply.secrecy.record.format import (
    ANNOTATION_LIMIT,
    ENCODED_PLACEHOLDERS,
    MARKER,
    PLACEHOLDER,
)

VERSIONS = ("v1", "v1beta1")  # of the MutatingAdmissionPolicy API
_RECORD_FIELD = f"metadata.?annotations[?'{RECORD}'].orValue('')"


def _policy_and_binding(
    kind: str, version: str, name: str, variables: dict[str, str], spec: Object, binding: Object
) -> list[Object]:
    """Returns a policy on Secrets, and its binding. A write passes if an expression fails."""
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


# CEL cannot parse JSON. This pattern finds a non-empty string under `data` or `stringData`.
_NON_EMPTY_VALUE = r'"(data|stringData)"\s*:\s*\{[^}]*:\s*"[^"]'
_NOTICING_VARIABLES = {
    "record": f"object.{_RECORD_FIELD}",
    "previous": f"oldObject == null ? '' : oldObject.{_RECORD_FIELD}",
    # kubectl escapes the angle brackets of `<redacted>` when it copies a record.
    "withoutPlaceholders": f"variables.record.replace('\"{PLACEHOLDER}\"', 'null')"
    f".replace(r'{go_json(PLACEHOLDER)}', 'null')",
}
_NO_LEAK = {
    # A controller must still be able to update a Secret whose record leaks already.
    "expression": "variables.record == variables.previous || "
    f"!variables.withoutPlaceholders.matches(r'{_NON_EMPTY_VALUE}')",
    # If the reason were Invalid, `kubectl apply --force` would delete the Secret, and so lose it.
    "reason": "Forbidden",
    "message": "this write puts the Secret's values into its last-applied-configuration "
    "annotation; use kubectl safeapply",
}
_NO_PLACEHOLDER_IN_DATA = {
    "expression": "!has(object.data) || object.data.all(key, "
    f"!(object.data[key] in {ENCODED_PLACEHOLDERS}) || "
    "oldObject != null && oldObject.?data[?key].orValue('') == object.data[key])",
    "reason": "Forbidden",
    "message": f"this write sets a value of the Secret to {PLACEHOLDER}, so it probably comes from "
    "a stripped record or from masked output; apply the original manifest",
}


def noticing_policy(*, deny: bool) -> list[Object]:
    """Returns a policy that flags values in a Secret's record, and `<redacted>` in its data."""
    kind, name = "ValidatingAdmissionPolicy", "kubectl-safeapply-guard"
    binding = {"validationActions": ["Deny" if deny else "Warn", "Audit"]}
    spec = {"validations": [_NO_LEAK, _NO_PLACEHOLDER_IN_DATA]}
    return _policy_and_binding(kind, "v1", name, _NOTICING_VARIABLES, spec, binding)


# CEL cannot parse JSON, so the record is taken apart by patterns that match whole JSON strings.
# The server limits each expression's cost, and a search costs the text's length times the
# pattern's. For the largest records to pass, each variable may use one pattern of about 150
# characters. `contains` costs as much as such a search, so use the cheaper `indexOf` on the record.
_STRING = r'"(\\.|[^"\\])*"'
_FLAT_MAP = rf'\{{({_STRING}|[^"{{}}[])*\}}'
_QUOTED_PLACEHOLDER = f"'\"{PLACEHOLDER}\"'"
_TIME = '"creationTimestamp":'
_MARKER = f'{_TIME}"{MARKER}"'
_RECORD_PATH = "/metadata/annotations/" + RECORD.replace("/", "~1")


def _without_values(text: str, number: int) -> str:
    """Returns CEL that replaces `maps[number]`, in `text`, with its redacted form."""
    found, clean = f"variables.maps[{number}]", f"variables.cleanMaps[{number}]"
    return f"size(variables.maps) > {number} ? {text}.replace({found}, {clean}, 1) : {text}"


_STRIPPING_VARIABLES = {
    "record": f"object.{_RECORD_FIELD}",
    # `compact` drops the white space between JSON tokens, and `before` unescapes `<redacted>`.
    "compact": f"variables.record.findAll(r'({_STRING}|[^\\s\"])+').join('')",
    "before": f"variables.compact.replace(r'{go_json(PLACEHOLDER)}', {_QUOTED_PLACEHOLDER})",
    # A label or key named `data` does not match, because its value is a string and not a map.
    "maps": f"variables.before.findAll(r'\"(data|stringData)\":{_FLAT_MAP}')",
    # Find each map's keys with one search, as a loop would cost too much for the largest Secrets.
    # Only a key can end in `":`, because each quote inside a value is escaped.
    "keys": "variables.maps.map(m, "
    "m.substring(m.indexOf('{')).findAll(r'\"[^\"\\\\]*\":(null)?').join(',') + '}')",
    "cleanMaps": "[0, 1].filter(i, i < size(variables.maps)).map(i, "
    "variables.maps[i].substring(0, variables.maps[i].indexOf('{') + 1) + variables.keys[i]"
    f".replace(':,', ':\"{PLACEHOLDER}\",').replace(':}}', ':\"{PLACEHOLDER}\"}}'))",
    # The text from "metadata" through its creationTimestamp, skipping any label of that name.
    "toTime": "variables.before.find("
    f'r\'"metadata":\\{{({_STRING}|{_FLAT_MAP}|[^"{{}}])*?{_TIME}(null|"[^"]*")\')',
    # If there is no creationTimestamp, it goes after this text, because kubectl sorts the keys.
    "toGap": f'variables.before.find(r\'"metadata":\\{{("annotations":{_FLAT_MAP},)?\')',
    # The record with creationTimestamp set to our marker, which keeps kubectl from applying it.
    "marked": "variables.toTime != '' ? variables.before.replace(variables.toTime, "
    f"variables.toTime.substring(0, variables.toTime.lastIndexOf('{_TIME}')) + '{_MARKER}', 1)"
    f" : variables.toGap == '' ? '{{\"metadata\":{{{_MARKER}}},' + variables.before.substring(1)"
    f" : variables.before.replace(variables.toGap, variables.toGap + '{_MARKER}'"
    " + (variables.before.indexOf(variables.toGap + '}') >= 0 ? '' : ','), 1)",
    "half": _without_values("variables.marked", 0),
    "after": _without_values("variables.half", 1),
    "isDue": "variables.before.startsWith('{') && variables.before.endsWith('}')"
    " && variables.after != variables.before"
    f" && variables.cleanMaps.exists(m, m.contains({_QUOTED_PLACEHOLDER}))",
    # Placeholders can be longer than the values, and annotations that are too long fail the write.
    "fits": "object.metadata.annotations.map(name, size(name)"
    " + size(bytes(object.metadata.annotations[name]))).sum() - size(bytes(variables.record))"
    f" + size(bytes(variables.after)) < {ANNOTATION_LIMIT}",
}
_PATCH = (
    "!variables.isDue ? [] : variables.fits"
    f" ? [JSONPatch{{op: 'replace', path: '{_RECORD_PATH}', value: variables.after + '\\n'}}]"
    f" : [JSONPatch{{op: 'remove', path: '{_RECORD_PATH}'}}]"
)


def stripping_policy(version: str) -> list[Object]:
    """Returns a policy that strips a Secret's record, or drops the record if it would not fit."""
    spec = {
        "reinvocationPolicy": "IfNeeded",
        "matchConditions": [
            {"name": "has-a-record", "expression": f"object.{_RECORD_FIELD} != ''"}
        ],
        "mutations": [{"patchType": "JSONPatch", "jsonPatch": {"expression": _PATCH}}],
    }
    kind, name = "MutatingAdmissionPolicy", "kubectl-safeapply-strip"
    return _policy_and_binding(kind, version, name, _STRIPPING_VARIABLES, spec, binding={})
