import base64
import json

import pytest

from harness.builders import MARKER, RECORD, config_map, secret
from harness.canaries import assert_no_canary
from harness.finding import find_sensitive
from harness.places import DATA
from kubectl_safeapply.errors import EnvelopeError, ObjectError
from kubectl_safeapply.kube.objects import ObjectRef
from kubectl_safeapply.manifests.sources import read_manifests
from kubectl_safeapply.secrecy.record.envelope import MissingKeyError, is_sealed_with, seal, unseal
from kubectl_safeapply.secrecy.record.format import (
    ANNOTATION_LIMIT,
    as_recorded,
    encode_record,
    envelope_of,
    fits,
    is_stripped,
    parse_json_object,
    same_record,
    strip,
    with_envelope,
    without_envelope,
)
from kubectl_safeapply.secrecy.record.keys import Key, parse_keys
from kubectl_safeapply.secrecy.record.sealing import Sealing

DIALECT = json.loads((DATA / "yaml-dialect.json").read_text("utf-8"))
KEY, OTHER_KEY = Key(bytes(32)), Key(bytes(range(32)))
REF = ObjectRef("", "Secret", "shop", "db")


def records(value="CANARY1", **fields):
    """Stripped and whole."""
    recorded = as_recorded(secret(namespace="shop", stringData={"a": value}, **fields))
    return strip(recorded, find_sensitive(recorded)), recorded


STRIPPED, RECORDED = records()
SEALED = seal(STRIPPED, RECORDED, REF, KEY)


@pytest.mark.parametrize("case", [c for c in DIALECT if "record" in c], ids=lambda c: c["name"])
def test_a_record_has_the_bytes_that_kubectl_writes(tmp_path, case):
    path = tmp_path / "w.yaml"
    path.write_bytes(f"apiVersion: x/v1\nkind: W\nmetadata:\n  name: w\n{case['yaml']}".encode())
    (manifest,) = read_manifests([str(path)], warn=pytest.fail)
    head = '{"apiVersion":"x/v1","kind":"W","metadata":{"annotations":{},"name":"w"},"value":'
    body = {key: manifest.body[key] for key in ("value", "metadata", "kind", "apiVersion")}
    assert encode_record(strip(as_recorded(body), [])) == f"{head}{case['record']}}}\n"


def test_a_record_holds_no_record_and_no_null_annotation():
    recorded = as_recorded(config_map(annotations={RECORD: "{}", "a": None}))
    assert recorded == config_map(annotations={"a": ""})


def test_a_stripped_record_keeps_the_shape_and_gains_the_marker():
    assert encode_record(STRIPPED) == (
        '{"apiVersion":"v1","kind":"Secret","metadata":{"annotations":{},'
        f'"creationTimestamp":"{MARKER}","name":"db","namespace":"shop"}},'
        '"stringData":{"a":"<redacted>"}}\n'
    )


@pytest.mark.parametrize(
    "text",
    ["", "[]", "{", '{"a":NaN}', '{"a":1e999}', r'{"a":"\ud800"}', '{"a":"\ud800"}', b"\xff"]
    + ['{"a":' + "[" * depth + "]" * depth + "}" for depth in (300, 100_000)],
    ids=lambda text: ascii(text)[:20],
)
def test_a_record_that_could_not_be_written_back_counts_as_none(text):
    assert parse_json_object(text) is None


def test_records_compare_without_the_empty_annotations():
    assert same_record(config_map(), config_map(annotations={}))
    assert not same_record(config_map(a=1), config_map(a=True))


def test_the_limit_counts_the_bytes_of_all_names_and_values():
    room = ANNOTATION_LIMIT - len(RECORD) - 3
    assert fits({"a": "é"}, "x" * room)
    assert not fits({"a": "é"}, "x" * (room + 1))


@pytest.mark.parametrize(
    "value", ["CANARY", "", 'é\n"<\0 ', "<redacted>", 1e-7, True, [1, {"a": 2}]]
)
@pytest.mark.parametrize("metadata", [{}, {"creationTimestamp": None}])
def test_an_envelope_gives_the_manifest_back(value, metadata):
    recorded = records(value)[1]
    recorded["metadata"] |= metadata
    text = encode_record(seal(strip(recorded, find_sensitive(recorded)), recorded, REF, KEY))
    assert_no_canary(text, "the record")
    opened = unseal(parse_json_object(text), REF, [OTHER_KEY, KEY])
    assert encode_record(opened) == encode_record(recorded)


def test_sealing_twice_gives_two_envelopes():
    assert seal(STRIPPED, RECORDED, REF, KEY) != SEALED


def test_an_envelope_shows_only_a_power_of_two_of_the_size():
    def size(length):
        envelope = envelope_of(seal(*records("x" * length), REF, KEY))
        return len(base64.b64decode(envelope.split(".")[2])) - 12 - 16

    assert list(map(size, (0, 1, 900, 1100, 2000, 2100))) == [1024, 1024, 1024, 2048, 2048, 4096]


@pytest.mark.parametrize("keys", [[], [OTHER_KEY]])
def test_a_missing_key_is_named_by_its_id(keys):
    with pytest.raises(MissingKeyError, match=KEY.id):
        unseal(SEALED, REF, keys)


@pytest.mark.parametrize("field", ObjectRef._fields)
def test_an_envelope_does_not_open_on_another_object(field):
    with pytest.raises(EnvelopeError, match="moved from another object"):
        unseal(SEALED, REF._replace(**{field: "other"}), [KEY])


def flipped(at):
    head, _, payload = envelope_of(SEALED).rpartition(".")
    raw = bytearray(base64.b64decode(payload))
    raw[at] ^= 1
    return with_envelope(SEALED, f"{head}.{base64.b64encode(raw).decode()}")


@pytest.mark.parametrize(
    "record",
    [
        *map(flipped, (0, 20, -1)),
        SEALED | {"type": "other"},
        SEALED | {"stringData": {"b": "<redacted>"}},
        with_envelope(SEALED, f"v1.{KEY.id}.AAAA"),
        with_envelope(SEALED, envelope_of(SEALED)[:-1]),
    ],
)
def test_a_changed_envelope_or_record_does_not_open(record):
    with pytest.raises(EnvelopeError, match="tampered with"):
        unseal(record, REF, [KEY])


def test_a_newer_format_asks_for_an_upgrade():
    with pytest.raises(EnvelopeError, match="upgrade"):
        unseal(with_envelope(SEALED, "v3.anything"), REF, [KEY])


@pytest.mark.parametrize(
    "form", ["{}\n{}", "\ufeff{}\r\n\r\n {} \r\n", "{},{}", "# new\n{} # x\n{}\n"]
)
def test_keys_are_read_in_order_however_they_were_saved(form):
    keys = parse_keys(form.format(KEY.to_text(), OTHER_KEY.to_text()), "keys")
    assert [key.material for key in keys] == [KEY.material, OTHER_KEY.material]


@pytest.mark.parametrize("line", ["CANARY", "CANARY00", KEY.to_text()[:-1]])
def test_a_malformed_key_is_named_by_its_line(line):
    with pytest.raises(EnvelopeError, match="keys: line 2 is not a key") as error:
        parse_keys(f"{KEY.to_text()}\n{line}", "keys")
    assert line not in str(error.value)


SAME, CHANGED, RELABELLED = records(), records("CANARY2"), records(labels={"a": "b"})
# Mode, keys, old record, new records; then what becomes of the envelope, and the warning.
NEXT = {
    "a key alone seals nothing": (None, [KEY], STRIPPED, SAME, "none", None),
    "encrypt seals with the first key": ("encrypt", [OTHER_KEY, KEY], None, SAME, OTHER_KEY, None),
    "strip unseals": ("strip", [KEY], SEALED, SAME, "none", None),
    "unchanged values keep the envelope": ("encrypt", [OTHER_KEY, KEY], SEALED, SAME, "old", None),
    "sealed stays sealed": (None, [KEY], SEALED, CHANGED, KEY, None),
    "a new label needs a new envelope": (None, [KEY], SEALED, RELABELLED, KEY, None),
    "no key and no change": (None, [], SEALED, SAME, "old", None),
    "another key and no change": (None, [OTHER_KEY], SEALED, SAME, "old", None),
    "another key and a change": (None, [OTHER_KEY], SEALED, CHANGED, OTHER_KEY, "sealed anew"),
    "a damaged envelope": (None, [KEY], flipped(20), SAME, KEY, "tampered"),
    "too large": ("encrypt", [KEY], None, records("x" * 140_000), "none", "would not fit"),
    "nothing sensitive": ("encrypt", [KEY], SEALED, records(None), "none", None),
}


@pytest.mark.parametrize(
    ("mode", "keys", "old", "new", "outcome", "warns"), NEXT.values(), ids=NEXT
)
def test_the_next_record_keeps_gains_or_loses_its_envelope(mode, keys, old, new, outcome, warns):
    record, warning = Sealing(mode, keys).next_record(
        *new, REF, old, other_annotations={}, object_changes=new is not SAME
    )
    assert warns in warning if warns else warning is None
    if isinstance(outcome, Key):
        assert is_sealed_with(record, outcome)
        assert unseal(record, REF, keys) == new[1]
    else:
        assert record == (old if outcome == "old" else new[0])


@pytest.mark.parametrize("old", [None, SEALED])
def test_encrypting_with_no_key_is_an_error(old):
    with pytest.raises(EnvelopeError, match="needs a key"):
        Sealing("encrypt").next_record(*SAME, REF, old, other_annotations={}, object_changes=True)


@pytest.mark.parametrize(
    ("keys", "new", "others"),
    [
        ([], CHANGED, {}),
        ([], RELABELLED, {}),
        ([KEY], SAME, {"a": "x" * (ANNOTATION_LIMIT - 1000)}),
    ],
    ids=["no key and a new value", "no key and a new label", "no room"],
)
def test_an_envelope_is_never_dropped_unasked(keys, new, others):
    with pytest.raises(ObjectError, match="--secrets strip"):
        Sealing(None, keys).next_record(
            *new, REF, SEALED, other_annotations=others, object_changes=True
        )


def stored(name):
    return (DATA / "formats" / "v1" / name).read_text("utf-8")


def test_a_stored_stripped_record_of_format_1_is_what_we_write():
    manifest = json.loads(stored("manifest.json"))
    assert is_stripped(parse_json_object(stored("stripped-record.json")))
    written = encode_record(strip(as_recorded(manifest), find_sensitive(manifest)))
    assert written == stored("stripped-record.json")


def test_a_stored_sealed_record_of_format_1_opens_whole():
    record = parse_json_object(stored("sealed-record.json"))
    ref = ObjectRef(**json.loads(stored("identity.json")))
    keys = parse_keys(stored("keys.txt"), "keys.txt")
    assert unseal(record, ref, keys) == json.loads(stored("manifest.json"))
    assert encode_record(without_envelope(record)) == stored("stripped-record.json")
