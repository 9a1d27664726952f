import base64
import json
import os

import pyrage
import pytest
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from harness.age_keys import IDENTITY, RECIPIENT
from harness.builders import secret
from harness.finding import stripped_of
from harness.places import DATA
from kubectl_safeapply.errors import EnvelopeError
from kubectl_safeapply.kube.encodings import go_json
from kubectl_safeapply.kube.objects import ObjectRef
from kubectl_safeapply.secrecy.record.envelope import MissingKeyError, seal, unseal
from kubectl_safeapply.secrecy.record.format import (
    as_recorded,
    encode_record,
    envelope_of,
    with_envelope,
    without_envelope,
)
from kubectl_safeapply.secrecy.record.keys import Recipients, parse_keys

FIXTURE = DATA / "formats" / "v2"
MANIFEST = as_recorded(secret(namespace="shop", stringData={"a": "b"}))
REF, STRIPPED, KEYS = ObjectRef.of(MANIFEST), stripped_of(MANIFEST), parse_keys(IDENTITY, "")


def stored(name):
    return (FIXTURE / name).read_text("utf-8")


def test_a_stored_record_of_version_2_opens_whole_for_each_recipient():
    manifest, record = json.loads(stored("manifest.json")), json.loads(stored("sealed-record.json"))
    ann, bob = parse_keys(stored("identities.txt"), "identities.txt")
    for identity in (ann, bob):
        assert unseal(record, ObjectRef.of(manifest), [identity]) == manifest
    assert envelope_of(record).split(".")[1] == Recipients([bob.recipient, ann.recipient]).id
    assert encode_record(without_envelope(record)) == stored("stripped-record.json")
    assert encode_record(stripped_of(manifest)) == stored("stripped-record.json")


def by_the_docs(pairs):
    """An envelope as anyone with the public key could make it."""
    key, nonce = os.urandom(32), os.urandom(12)
    associated = go_json(["v2", "0" * 16, *REF, STRIPPED]).encode()
    payload = nonce + AESGCM(key).encrypt(nonce, json.dumps(pairs).encode(), associated)
    wrapped = pyrage.encrypt(key, [pyrage.x25519.Recipient.from_str(RECIPIENT)])
    parts = [base64.b64encode(part).decode() for part in (wrapped, payload)]
    return with_envelope(STRIPPED, ".".join(["v2", "0" * 16, *parts]))


def test_an_envelope_that_follows_the_docs_opens():
    assert unseal(by_the_docs([[["stringData", "a"], "b"]]), REF, KEYS) == MANIFEST


@pytest.mark.parametrize(
    "pairs",
    [
        [],
        "text",
        [[["stringData", "a"], "b"], [["kind"], "ClusterRoleBinding"]],
        [[["stringData", "a"], {"b": "c"}]],
        [[["stringData", "a"], float("nan")]],
        [[7, 8, 9]],
    ],
)
def test_a_forged_envelope_can_fill_only_the_placeholders(pairs):
    with pytest.raises(EnvelopeError, match="tampered"):
        unseal(by_the_docs(pairs), REF, KEYS)


def test_any_changed_part_or_another_object_is_told_from_a_missing_identity():
    record = seal(STRIPPED, MANIFEST, REF, Recipients([RECIPIENT]))
    version, listed, wrapped, payload = envelope_of(record).split(".")
    for parts in (
        ["0" * 16, wrapped, payload],
        [listed, wrapped[:-8], payload],
        [listed, "é", payload],
        [listed, wrapped, payload[:8]],
    ):
        with pytest.raises(EnvelopeError, match="tampered"):
            unseal(with_envelope(record, ".".join([version, *parts])), REF, KEYS)
    with pytest.raises(EnvelopeError, match="moved"):
        unseal(record, REF._replace(name="other"), KEYS)
    with pytest.raises(MissingKeyError):
        unseal(record, REF, parse_keys(stored("identities.txt"), ""))


@pytest.mark.parametrize(
    ("line", "message"),
    [(IDENTITY[:-1], "damaged"), (RECIPIENT, "is a public key")],
    ids=["identity", "recipient"],
)
def test_a_key_file_with_a_wrong_sort_of_line_says_so(line, message):
    with pytest.raises(EnvelopeError, match=f"keys: line 2 .*{message}") as raised:
        parse_keys(f"# mine\n{line}", "keys")
    assert line[-20:] not in str(raised.value)
