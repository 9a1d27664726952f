"""The admission policy that strips any writer's record on a Secret, inside the API server.

CEL cannot parse JSON, so the record is cut up with regular expressions that take each string whole.
The server charges a search by the length of the text times that of the pattern. For a record at the
size limit, a pattern may have about 150 characters, and each needs a variable of its own.
`contains` is charged in the same way, and `indexOf` is not.
"""

from kubectl_safeapply.objects import RECORD, Object
from kubectl_safeapply.operations.guard.parts import RECORD_OF, policy_and_binding
from kubectl_safeapply.secrecy.records.go_json import go_json
from kubectl_safeapply.secrecy.records.record import ANNOTATION_LIMIT, MARKER, PLACEHOLDER

VERSIONS = ("v1", "v1beta1")

_STRING = r'"(\\.|[^"\\])*"'
_FLAT_MAP = rf'\{{({_STRING}|[^"{{}}[])*\}}'
_QUOTED_PLACEHOLDER = f"'\"{PLACEHOLDER}\"'"
_TIME = '"creationTimestamp":'
_MARKER = f'{_TIME}"{MARKER}"'
_RECORD_PATH = "/metadata/annotations/" + RECORD.replace("/", "~1")


def _without_values(text: str, number: int) -> str:
    found, clean = f"variables.maps[{number}]", f"variables.cleanMaps[{number}]"
    return f"size(variables.maps) > {number} ? {text}.replace({found}, {clean}, 1) : {text}"


_VARIABLES = {
    "record": f"object.{RECORD_OF}",
    # With no white space between tokens, and with the placeholder as we spell it.
    "compact": f"variables.record.findAll(r'({_STRING}|[^\\s\"])+').join('')",
    "before": f"variables.compact.replace(r'{go_json(PLACEHOLDER)}', {_QUOTED_PLACEHOLDER})",
    # A label or a key may be called `data` too, but its value is a string.
    "maps": f"variables.before.findAll(r'\"(data|stringData)\":{_FLAT_MAP}')",
    # Inside a value each quote is escaped, so only a key can end in `":`. A loop over the keys
    # would cost too much for the largest Secrets.
    "keys": "variables.maps.map(m, "
    "m.substring(m.indexOf('{')).findAll(r'\"[^\"\\\\]*\":(null)?').join(',') + '}')",
    "cleanMaps": "[0, 1].filter(i, i < size(variables.maps)).map(i, "
    "variables.maps[i].substring(0, variables.maps[i].indexOf('{') + 1) + variables.keys[i]"
    f".replace(':,', ':\"{PLACEHOLDER}\",').replace(':}}', ':\"{PLACEHOLDER}\"}}'))",
    # From the start of the metadata to its own creationTimestamp, past any label of that name.
    "toTime": "variables.before.find("
    f'r\'"metadata":\\{{({_STRING}|{_FLAT_MAP}|[^"{{}}])*?{_TIME}(null|"[^"]*")\')',
    # Where the marker belongs if there is none, as kubectl sorts keys.
    "toGap": f'variables.before.find(r\'"metadata":\\{{("annotations":{_FLAT_MAP},)?\')',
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
    spec = {
        "reinvocationPolicy": "IfNeeded",
        "matchConditions": [{"name": "has-a-record", "expression": f"object.{RECORD_OF} != ''"}],
        "mutations": [{"patchType": "JSONPatch", "jsonPatch": {"expression": _PATCH}}],
    }
    kind, name = "MutatingAdmissionPolicy", "kubectl-safeapply-strip"
    return policy_and_binding(kind, version, name, _VARIABLES, spec, binding={})
