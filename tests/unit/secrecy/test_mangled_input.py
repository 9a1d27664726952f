"""Damaged files and annotations give our own errors or none, and never show a value."""

import base64
import json
import random
import traceback

from harness.builders import RECORD, deployment, secret
from harness.canaries import assert_no_canary
from harness.finding import change_of, find_sensitive, masked_of
from kubectl_safeapply.errors import EnvelopeError, InputError
from kubectl_safeapply.kube.objects import ObjectRef
from kubectl_safeapply.kube.paths import children, replace_at
from kubectl_safeapply.kube.schemas import SECRET_SCHEMA
from kubectl_safeapply.manifests.sources import read_manifests
from kubectl_safeapply.merge.three_way import merge
from kubectl_safeapply.secrecy.detect.findings import Findings
from kubectl_safeapply.secrecy.detect.input_checks import input_problems
from kubectl_safeapply.secrecy.detect.knowledge import Knowledge
from kubectl_safeapply.secrecy.record.envelope import seal, unseal
from kubectl_safeapply.secrecy.record.format import (
    as_recorded,
    encode_record,
    is_own_record,
    parse_json_object,
    read_record,
    strip,
)
from kubectl_safeapply.secrecy.record.keys import Key, parse_keys
from kubectl_safeapply.secrecy.record.sealing import Sealing

KEY = Key(base64.b64decode("CANARY00" * 5 + "AAA="))
RECORDED = as_recorded(secret(stringData={"a": "CANARY1"}, labels={"b": "c"}))
STRIPPED = strip(RECORDED, find_sensitive(RECORDED))
REF = ObjectRef.of(RECORDED)
SEALED = seal(STRIPPED, RECORDED, REF, KEY)
PIECES = [*"{}[]:,\"'\\\n\r\t -#&*!|>%@`?=.\0é\u2028\ufeff", "---\n", ": ", "<<: ", "!!int ", "\\u"]


def mangled(text, count):
    rng = random.Random(5)
    for _ in range(count):
        result = text
        for _ in range(rng.randint(1, 3)):
            at = rng.randint(0, len(result))
            piece = rng.choice(["", rng.choice(PIECES)])
            result = result[:at] + piece + result[at + rng.choice([0, 1, 1, 4, 30]) :]
        yield result


def misshapen(node, path=()):
    """Each field in turn, as each other type."""
    for step, child in children(node):
        yield from misshapen(child, (*path, step))
        for other in None, 1, True, "x", "<redacted>", [], [None, [1]], {}, {"name": {}}:
            yield {(*path, step): other}


def assert_safe(error):
    """With its causes, as an uncaught error would be printed, but for the lines of source."""
    printed = traceback.format_exception(type(error), error, None)
    assert_no_canary("".join(line for line in printed if not line.startswith("  ")), "an error")


def test_any_record_can_be_read_merged_scanned_and_masked():
    texts = list(mangled(encode_record(STRIPPED), 500))
    for record in SEALED, strip(deployment(env={"A": "x"}), [("spec", "selector")]):
        texts += [json.dumps(replace_at(record, change)) for change in misshapen(record)]
    for text in texts:
        live = secret(annotations={RECORD: text}, data={"a": "CANARY00"})
        record = read_record(live)
        merged = merge(record or {}, RECORDED, live, SECRET_SCHEMA)
        assert base64.b64decode(merged["data"]["a"]) == b"CANARY1"
        assert find_sensitive(RECORDED, records=[record]).keys() >= {("stringData", "a")}
        outputs = [
            list(Findings.of_live(live, Knowledge()).leaks()),
            is_own_record(record or {}, live),
            masked_of(live),
            change_of(live, merged),
            Sealing(None, [KEY]).next_record(
                STRIPPED, RECORDED, REF, record, other_annotations={}, object_changes=True
            ),
        ]
        assert_no_canary(json.dumps(outputs), "the output")


def test_a_mangled_envelope_opens_whole_or_not_at_all():
    texts = [json.dumps(replace_at(SEALED, change)) for change in misshapen(SEALED)]
    refused = 0
    for record in filter(
        None, map(parse_json_object, [*texts, *mangled(encode_record(SEALED), 1000)])
    ):
        try:
            assert as_recorded(unseal(record, REF, [KEY])) == RECORDED
        except EnvelopeError as error:
            refused += 1
            assert_safe(error)
    assert refused > 500


def test_a_mangled_key_file_gives_keys_or_our_error():
    refused = 0
    for text in mangled(f"{KEY.to_text()}\n{KEY.to_text()}\n", 1000):
        try:
            assert all(len(key.material) == 32 for key in parse_keys(text, "keys"))
        except EnvelopeError as error:
            refused += 1
            assert_safe(error)
    assert refused > 500


YAML = """apiVersion: v1
kind: Secret
metadata: {name: s}
stringData:
  a: CANARY1
  b: "CANARY2"
  c: |
    CANARY3
    CANARY4
  d: &d 'CANARY5'
  e: *d
data: {f: CANARY00}
"""


def test_a_mangled_manifest_gives_objects_or_our_error(tmp_path):
    path = tmp_path / "s.yaml"
    refused = 0
    for text in [*mangled(YAML, 2000), *mangled(json.dumps(RECORDED, indent=1), 500)]:
        path.write_bytes(text.encode())
        messages = []
        try:
            for manifest in read_manifests([str(path)], warn=messages.append):
                for problem in input_problems(manifest.body, find_sensitive(manifest.body)):
                    messages.append(f"{manifest.where(problem.path)}: {problem}")
        except InputError as error:
            refused += 1
            assert_safe(error)
        assert_no_canary("\n".join(messages), f"a message about {text!r}")
    assert refused > 500
