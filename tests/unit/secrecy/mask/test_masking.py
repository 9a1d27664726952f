import base64
import gzip
import json

import pytest

from harness.builders import RECORD, config_map, deployment, secret, widget
from harness.canaries import assert_no_canary, b64
from harness.finding import change_of, clues, masked_of
from kubectl_safeapply.kube.annotations import SENSITIVE
from kubectl_safeapply.kube.objects import ObjectRef
from kubectl_safeapply.kube.paths import format_path
from kubectl_safeapply.secrecy.detect.findings import Findings
from kubectl_safeapply.secrecy.detect.knowledge import Knowledge, parse_fields
from kubectl_safeapply.secrecy.mask.objects import mask_object, mask_record
from kubectl_safeapply.secrecy.record.envelope import seal
from kubectl_safeapply.secrecy.record.format import as_recorded, encode_record, read_record, strip
from kubectl_safeapply.secrecy.record.keys import Key

R, BEFORE, AFTER = "<redacted>", "<redacted> (before)", "<redacted> (after)"
KAPP, QBEC = "kapp.k14s.io/original", "qbec.io/last-applied"
KUBECFG = "kubecfg.ksonnet.io/last-applied-configuration"
SECRET = secret(stringData={"a": "CANARY"})
SETTINGS = config_map(data={"a": "CANARY", "b": "plain"})
STRIPPED_SETTINGS = encode_record(strip(SETTINGS, [("data", "a")]))
WEB = deployment(env={"API_TOKEN": "CANARY"})
TOKEN_PATH = "spec.template.spec.containers[0].env[0].value"


def packed(obj):
    """As qbec and kubecfg keep a manifest."""
    return base64.b64encode(gzip.compress(json.dumps(obj).encode() + b"\n")).decode()


def leaks(obj, fields=()):
    found = Findings.of_live(obj, Knowledge(fields)).leaks()
    return {name: list(map(format_path, paths)) for name, paths in found.items()}


# The host, the annotation, its text, and the paths: none where the text is no manifest.
LEAKS = {
    "kubectl": (secret, RECORD, json.dumps(SECRET), ["stringData.a"]),
    "kapp": (secret, KAPP, json.dumps(SECRET), ["stringData.a"]),
    "qbec": (secret, QBEC, packed(SECRET), ["stringData.a"]),
    "kubecfg": (deployment, KUBECFG, packed(WEB), [TOKEN_PATH]),
    "a copy on another kind": (config_map, RECORD, json.dumps(SECRET), ["stringData.a"]),
    "a copy with no kind": (secret, RECORD, '{"data":{"a":"CANARY"}}', ["data.a"]),
    "a cut record": (secret, RECORD, json.dumps(SECRET)[:-2], []),
    "a cut copy": (secret, KAPP, json.dumps(SECRET)[:-2], []),
    "kapp's diff": (secret, f"{KAPP}-diff", "- type: test\n  path: /data\n  value: CANARY\n", []),
}


@pytest.mark.parametrize(("host", "name", "text", "paths"), LEAKS.values(), ids=LEAKS)
def test_a_value_in_an_annotation_is_found_and_masked(host, name, text, paths):
    obj = host(annotations={name: text, "owner": "shop"})
    assert leaks(obj) == {name: paths}
    masked = masked_of(obj)
    assert masked["metadata"]["annotations"]["owner"] == "shop"
    assert text not in masked["metadata"]["annotations"].values()
    assert_no_canary(json.dumps([masked, change_of(obj, obj)]), "a masked copy")


@pytest.mark.parametrize(
    "obj",
    [
        config_map(annotations={RECORD: json.dumps(SETTINGS), QBEC: packed(SETTINGS)}),
        config_map(annotations={RECORD: STRIPPED_SETTINGS}),
        secret(annotations={RECORD: encode_record(strip(SECRET, [("stringData", "a")]))}),
        secret(annotations={RECORD: "", "a": "{", "b": "H4sIé", "c": 1, f"{KAPP}-diff": "[]\n"}),
    ],
)
def test_other_annotations_are_clean(obj):
    assert leaks(obj) == {}


def test_a_flag_reaches_a_copy_of_its_kind_on_another():
    host = secret(annotations={KAPP: json.dumps(SETTINGS)})
    assert leaks(host, parse_fields(["ConfigMap:/data/a"])) == {KAPP: ["data.a"]}


def test_what_the_record_redacts_is_a_leak_in_the_copy_of_another_tool():
    obj = config_map(annotations={RECORD: STRIPPED_SETTINGS, KAPP: json.dumps(SETTINGS)})
    assert leaks(obj) == {KAPP: ["data.a"]}
    assert_no_canary(json.dumps([masked_of(obj), change_of(obj, None)]), "a masked copy")


@pytest.mark.parametrize(
    ("mask", "annotations"),
    [
        (clues([("data", "a")]), {RECORD: json.dumps(SETTINGS)}),
        (clues(), {RECORD: json.dumps(SETTINGS), SENSITIVE: "/data/a"}),
        (clues(records=[json.loads(STRIPPED_SETTINGS)]), {RECORD: json.dumps(SETTINGS)}),
        (clues(), {RECORD: STRIPPED_SETTINGS}),
    ],
)
def test_a_named_field_is_masked_in_the_object_and_in_its_record(mask, annotations):
    obj = config_map(annotations=annotations, data=dict(SETTINGS["data"]))
    masked = mask_object(Findings(obj, clues=mask))
    assert masked["data"] == read_record(masked)["data"] == {"a": R, "b": "plain"}
    assert obj["data"] == SETTINGS["data"]


def test_a_masked_record_has_no_envelope():
    stripped = strip(as_recorded(SECRET), [("stringData", "a")])
    sealed = encode_record(seal(stripped, SECRET, ObjectRef.of(SECRET), Key.generate()))
    assert mask_record(Findings(secret(annotations={RECORD: sealed}))) == stripped


def test_a_change_shows_which_keys_changed_came_and_went():
    before = secret(data={"same": b64("1"), "changed": b64("2"), "gone": b64("3")})
    after = secret(data={"same": b64("1"), "changed": b64("4"), "new": b64("5")})
    assert change_of(before, after) == (
        secret(data={"same": R, "changed": BEFORE, "gone": R}),
        secret(data={"same": R, "changed": AFTER, "new": R}),
    )


def test_a_creation_and_a_deletion_have_one_masked_side():
    assert change_of(None, SECRET) == (None, secret(stringData={"a": R}))
    assert change_of(SECRET, None) == (secret(stringData={"a": R}), None)


def test_a_variable_that_only_moved_has_not_changed():
    before = deployment(env={"A_TOKEN": "1", "B_TOKEN": "2"})
    after = deployment(env={"MODE": "x", "B_TOKEN": "3", "A_TOKEN": "1"})
    assert change_of(before, after) == (
        deployment(env={"A_TOKEN": R, "B_TOKEN": BEFORE}),
        deployment(env={"MODE": "x", "B_TOKEN": AFTER, "A_TOKEN": R}),
    )


@pytest.mark.parametrize("note", [{SENSITIVE: "/data/a"}, {RECORD: STRIPPED_SETTINGS}])
def test_a_field_that_one_side_calls_sensitive_is_hidden_on_both(note):
    knowing = config_map(annotations=note, data={"a": "CANARY2", "b": "plain"})
    for pair in (knowing, SETTINGS), (SETTINGS, knowing):
        sides = [side["data"] for side in change_of(*pair)]
        assert sides == [{"a": BEFORE, "b": "plain"}, {"a": AFTER, "b": "plain"}]


def test_an_embedded_secret_that_loses_its_kind_is_hidden_on_both_sides():
    before, after = (widget("x.io", spec=SECRET | {"kind": kind}) for kind in ("Secret", "secret"))
    assert_no_canary(json.dumps(change_of(before, after)), "a masked change")
