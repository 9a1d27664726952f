import json

import pytest

from harness.builders import MARKER, config_map, deployment, secret
from harness.canaries import assert_no_canary, b64
from harness.finding import find_sensitive
from harness.places import DATA
from kubectl_safeapply.errors import InputError
from kubectl_safeapply.manifests.sources import read_manifests
from kubectl_safeapply.secrecy.detect.findings import Findings
from kubectl_safeapply.secrecy.detect.input_checks import input_problems
from kubectl_safeapply.secrecy.mask.admission import AdmissionFilter
from kubectl_safeapply.secrecy.mask.refusals import safe_refusal, says_immutable

BAD_SECRETS = DATA / "bad-secrets"
CAUSES = {
    "bad-base64": "data.A is not valid base64; encode it, or move it to stringData",
    "int-label": "metadata.labels.a is a number, but must be a string; put it in quotes",
    "int-stringData": "stringData.A is a number, but must be a string; put it in quotes",
    "map-value": "stringData.A is a map, but must be a string",
    "misindented": "A is an unknown field; check its spelling and indentation",
    "no-kind": "kind is not set",
    "typo-field": "stringdata is an unknown field; did you mean stringData?",
    "value-as-key": "stringData.(a key that is not shown) is invalid as a key",
    "yaml-alias": "alias",
    "yaml-braces": "quotes",
    "yaml-quote": "quot",
    "yaml-tag": "tag",
}


def problems(obj):
    return "\n".join(map(str, input_problems(obj, find_sensitive(obj))))


@pytest.mark.parametrize("path", sorted(BAD_SECRETS.iterdir()), ids=lambda path: path.stem)
def test_a_mistyped_secret_is_refused_by_its_cause(path):
    try:
        (manifest,) = read_manifests([str(path)], warn=pytest.fail)
        text = problems(manifest.body)
    except InputError as error:
        text = str(error).replace(str(path), "")
    assert CAUSES[path.stem] in text
    assert_no_canary(text, "the message")


@pytest.mark.parametrize(
    "key", ["A=CANARY1", "A:CANARY1", "A CANARY1", "CANARY/1", "CANARY" * 45, "..CANARY"]
)
@pytest.mark.parametrize("value", ["x", None, 1])
def test_an_invalid_key_of_a_secret_is_never_shown(key, value):
    text = problems(secret(stringData={key: value}))
    assert "is invalid as a key" in text
    assert_no_canary(text, "the message")


@pytest.mark.parametrize(
    "stray",
    [{"CANARY1": "x"}, {"CANARYnew": "x"}, {"8675309": 1}, {"hunter": None}, {"A:CANARY": ""}],
)
def test_an_unknown_field_that_may_be_a_value_is_not_shown(stray):
    assert problems(secret(**stray)).startswith("(a key that is not shown) is an unknown field")


@pytest.mark.parametrize("name", ["password", "DB_PASSWORD", "StringData", "clusterIPs", "api-key"])
def test_an_unknown_field_that_is_made_of_words_is_named(name):
    assert problems(secret(**{name: "x"})).startswith(f"{name} is an unknown field")


@pytest.mark.parametrize(
    ("obj", "cause"),
    [
        ({"metadata": {"creationTimestamp": MARKER}}, "marks a record whose values were removed"),
        (config_map(annotations={"kubectl-safeapply/sealed": "x"}), "belongs inside a record"),
        (secret(stringData={"a": "<redacted>"}), "stringData.a is the placeholder"),
        (deployment(env={"A_TOKEN": "<redacted> (after)"}), "value is the placeholder"),
        (deployment(env={"UPSTREAM": "<redacted>"}), "value is the placeholder"),
        (config_map(annotations={"a": 1}), "metadata.annotations.a is a number"),
        (
            secret(type="kubernetes.io/dockercfg", stringData={".dockercfg": "CANARY"}),
            'stringData[".dockercfg"] is invalid JSON',
        ),
    ],
)
def test_input_that_would_destroy_or_echo_a_value_is_refused(obj, cause):
    assert cause in problems(obj)


def test_sound_input_has_no_problem():
    assert problems(secret(data={"tls.key": b64("x") + "\n"}, stringData={"a": ""})) == ""
    assert problems(config_map(data={"a": "use <redacted>"})) == ""


def invalid(field, message, reason="FieldValueInvalid"):
    causes = [{"field": field, "message": message, "reason": reason}]
    return {"reason": "Invalid", "message": f"{field}: {message}", "details": {"causes": causes}}


ECHO = json.dumps(json.dumps(secret(stringData={"a": "CANARY field is immutable"})))
IMMUTABLE = invalid("spec.template", 'Invalid value: {"env":"CANARY"}: field is immutable')
REFUSALS = [
    (IMMUTABLE, "spec.template is invalid: field is immutable"),
    (invalid("data[A=CANARY]", 'Invalid value: "A=CANARY": x'), "data is invalid"),
    (invalid(f"data[{'CANARY' * 45}]", "Invalid value"), "data is invalid"),
    (invalid("data[tls.key]", "", "FieldValueRequired"), "data[tls.key] is required"),
    (
        invalid("patch", f"Invalid value: {ECHO}: illegal base64 data at input byte 6"),
        "illegal base64 data; patch is invalid",
    ),
    (
        invalid("spec.a", 'Unsupported value: "CANARY": supported values: "x", "y"'),
        'spec.a is invalid: supported values: "x", "y"',
    ),
    (
        invalid('.spec.tags[="CANARY"]', 'conflict with "flux" using v1', "FieldManagerConflict"),
        'spec.tags[]: conflict with "flux"',
    ),
    ({"message": 'namespaces "shop" not found'}, 'namespaces "shop" not found'),
    (
        {"message": 'admission webhook "a.b" denied the request: CANARY is weak'},
        'admission webhook "a.b" denied the request',
    ),
    ({"message": 'decoding: unknown field "spec.replica"'}, 'unknown field "spec.replica"'),
    (
        {"message": 'decoding: unknown field "spec.env[0].CANARY1"'},
        "unknown field in spec.env[0], whose name is not shown",
    ),
    (
        {"message": "expected string, got CANARY", "details": "CANARY"},
        "the server answered 422; its message is withheld, as it may quote a sensitive value",
    ),
]


@pytest.mark.parametrize(("status", "text"), REFUSALS)
def test_a_refusal_says_what_to_fix_without_knowing_the_values(status, text):
    assert safe_refusal(422, status, None) == text


def test_a_known_phrase_that_holds_a_value_is_left_out():
    status = {"message": 'namespaces "CANARY123456" not found'}
    words = AdmissionFilter(Findings({}), [secret(stringData={"a": "CANARY123456"})])
    assert "withheld" in safe_refusal(404, status, words)


def test_only_the_servers_own_words_blame_an_immutable_field():
    assert says_immutable(IMMUTABLE)
    assert not says_immutable(invalid("patch", f"Invalid value: {ECHO}: bad"))
    assert not says_immutable(invalid("", "field is immutable"))
