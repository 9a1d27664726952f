"""Rewrites the API server's error messages so that they can't show a sensitive value.

An error can quote values that we never saw, so its text is never passed on. The new message is
built from the status code, the reason, field paths, and phrases that are known to hold no value.
Only the reason that a webhook or a policy gives is passed on, through `AdmissionFilter`.
"""

import re

from kubectl_safeapply.kube.paths import Object, as_list, as_map
from kubectl_safeapply.predict.validation import looks_like_a_field_name
from kubectl_safeapply.secrecy.mask.admission import AdmissionFilter

# The patterns are compiled on first use, because most runs get no error from the server.
_NAME = r"[\w:.@/+-]{0,253}"
_FIELD = r"[\w.-]+(?:\[[\w./-]{0,253}\][\w.-]*)*"
_IMMUTABLE = (
    r"(?:field|[Vv]alue) is immutable(?: when `immutable` is set)?"
    r"|is immutable(?: after creation)?"
    r"|may not change once set"
    r"|cannot change roleRef"
    r"|updates to statefulset spec for fields other than [\w', ]+ are forbidden"
    r"|updates to \w+ are forbidden"
    r"|pod updates may not (?:change fields|add or remove containers)"
    r"|existing toleration can not be modified"
    r"|must be less than or equal to previous value"
    r"|must not update from a positive integer to nil value"
    r"|only (?:deletion is|additions (?:to spec.nodeSelector )?are) allowed"
    r"|can only be modified in tandem with spec.parallelism"
    r"|failed rule: self == oldSelf"
    r"|(?:may not|cannot) be changed"
)
_RULE = (
    _IMMUTABLE + r"|`selector` does not match template `labels`"
    r"|must be (?:greater|less) than (?:or equal to )?(?:-?\d{1,5}\b|[a-z-]+ limit)"
    r"|must be between \d+ and \d+, inclusive"
    r"|(?:must be no more than|must have at most|may not be more than) \d+ [a-z]{4,10}"
    r"|a lowercase RFC 1123 (?:subdomain|label) must consist of lower case alphanumeric characters"
    r"|(?:a valid (?:label|config key|environment variable name)|name part) must [a-z ]{10,70}"
    r"|may not (?:be specified when `\w+`(?: `\w+`)? is (?:not empty|'\w+'))"
    r"|may not specify more than \d[a-z ]+"
    r"|must be of type (?:string|integer|number|boolean|object|array)"
    r"|should (?:match|be one of|be (?:greater|less) than|be at least \d+ chars long)"
    r"|provided (?:IP|port) is already allocated"
)
_SUPPORTED = r'supported values: ("[\w./-]*"(?:, "[\w./-]*")*)$'
_CAUSES = {
    "FieldValueRequired": "is required",
    "FieldValueDuplicate": "is a duplicate",
    "FieldValueNotFound": "names something that does not exist",
    "FieldValueNotSupported": "has an unsupported value",
    "FieldValueForbidden": "is not allowed",
    "FieldValueTooLong": "is too long",
    "FieldValueTooMany": "has too many items",
    "FieldValueTypeInvalid": "has the wrong type",
}
_BY_ADMISSION = (
    rf'^admission webhook "{_NAME}" denied the request'
    rf"|ValidatingAdmissionPolicy '{_NAME}' with binding '{_NAME}' denied request"
    rf'|violates PodSecurity "{_NAME}"'
)
_DENIAL = rf'(?s)\A(?:[\w.-]+ "{_NAME}" is forbidden: )?({_BY_ADMISSION}):\s*(\S.*)'
_KNOWN_SENTENCES = (
    rf'User "{_NAME}" cannot \w+ resource "{_NAME}" in API group "{_NAME}"'
    rf'(?: in the namespace "{_NAME}"| at the cluster scope)?'
    rf'|^[\w.-]+ "{_NAME}" (?:not found|already exists)$'
    rf"|{_BY_ADMISSION}"
    rf'|failed calling webhook "{_NAME}"'
    rf"|(?:exceeded|failed) quota: [a-z0-9.-]+"
    rf"|unable to create new content in namespace [a-z0-9-]+ because it is being terminated"
    rf'|(?:unknown|duplicate) field "{_FIELD}"'
    r"|into Go struct field [\w.]+ of type [\w.\[\]*]+"
    r"|quantities must match the regular expression"
    r"|illegal base64 data"
    r"|the object has been modified|^Apply failed with \d+ conflicts?"
    r"|the server could not find the requested resource"
    r"|[Rr]equest (?:entity )?(?:is )?too large"
)


def causes_of(status: Object) -> list[Object]:
    return [as_map(cause) for cause in as_list(as_map(status.get("details")).get("causes"))]


def says_immutable(status: Object) -> bool:
    """Whether a Status says that the request would change an immutable field."""
    # Require a field: an admission policy's denial can say "immutable" too, but names no field.
    return status.get("reason") == "Invalid" and any(
        cause.get("field") and re.search(_IMMUTABLE, _after_value(str(cause.get("message"))))
        for cause in causes_of(status)
    )


def blames_other_objects(status: Object) -> bool:
    """Whether the error comes from a webhook or a policy, or from a port or IP that is taken."""
    phrases = r"|failed calling webhook|conversion webhook for|failed to allocate|already allocated"
    return bool(re.search(_BY_ADMISSION + phrases, str(status.get("message"))))


def causes_in_brief(status: Object) -> str:
    """Returns `field: short message` for each cause, unmasked, or "" if any cause has no field."""
    causes = [(cause.get("field"), str(cause.get("message"))) for cause in causes_of(status)]
    if not all(field for field, _ in causes):
        return ""
    return "; ".join(f"{field}: {_in_brief(message)}" for field, message in causes)


def _in_brief(message: str) -> str:
    first_line = message.partition("\n")[0]
    return re.sub(r"^[\w ]+: [\w.&\[\]]*[{\[].*[}\]]: ", "", first_line, count=1)


def safe_refusal(code: int, status: Object, admission: AdmissionFilter | None) -> str:
    """Describes an error without any value. The `admission` filter masks a webhook's reason."""
    message = str(status.get("message", ""))[:4096]
    if admission and (denial := re.search(_DENIAL, message)):
        return f"{denial[1]}: {admission(denial[2])}"
    parts = [_without_stray_key(sentence) for sentence in re.findall(_KNOWN_SENTENCES, message)]
    parts += filter(None, map(_safe_cause, causes_of(status)))
    # Drop parts that contain a long value. Short values, like user names, would match by chance.
    long = [value for value in admission.values if len(value) >= 12] if admission else []
    kept = [part for part in dict.fromkeys(parts) if not any(value in part for value in long)]
    return "; ".join(kept[:10]) or (
        f"the server answered {code}; its message is withheld, as it may quote a sensitive value"
    )


def _without_stray_key(sentence: str) -> str:
    """Hides the name in `unknown field "…"` unless it looks like a field's name.

    YAML can parse part of an unquoted password as a key, like the `x9` in `{password: ab,x9}`.
    """
    match = re.fullmatch(r'unknown field "(?:(.*)\.)?(.*)"', sentence)
    if not match or looks_like_a_field_name(match[2]):
        return sentence
    return f"unknown field in {match[1] or 'the object'}, whose name is not shown"


def _safe_cause(cause: Object) -> str | None:
    field, message = str(cause.get("field", "")), str(cause.get("message", ""))
    if cause.get("reason") == "FieldManagerConflict":
        manager = re.match(rf'conflict with "{_NAME}"', message)
        path = re.sub(r"\[=.*", "[]", field).lstrip(".")
        return f"{path}: {manager[0] if manager else 'conflict'}"
    if not (path_match := re.match(_FIELD, field)):
        return None
    rule = re.search(_RULE, _after_value(message)) or re.search(_SUPPORTED, message)
    verdict = _CAUSES.get(str(cause.get("reason")), "is invalid")
    return f"{path_match[0]} {verdict}" + (f": {rule[0]}" if rule else "")


def _after_value(message: str) -> str:
    """Returns `detail` from a cause's message of the form `Invalid value: VALUE: detail`."""
    return re.sub(r'^[\w ]+: (?:"(?:[^"\\]|\\.)*"|.*\}): ', "", message, count=1)
