"""The envelope: a record's sensitive values under AES-256-GCM. docs/formats.md has the format."""

import base64
import json
import os
import re

from kubectl_safeapply.errors import EnvelopeError
from kubectl_safeapply.merge.secret_data import decode_base64
from kubectl_safeapply.objects import (
    Json,
    Object,
    ObjectRef,
    get_at,
    metadata,
    replace_at,
    scalars,
    without_path,
)
from kubectl_safeapply.secrecy.go_json import go_json
from kubectl_safeapply.secrecy.keys import Key, Keyring
from kubectl_safeapply.secrecy.record import (
    MARKER_PATH,
    PLACEHOLDER,
    as_recorded,
    envelope_of,
    with_envelope,
    without_envelope,
    without_own_entries,
)

_ENVELOPE = re.compile(r"v1\.([0-9a-f]{8})\.(.+)")
_NONCE_BYTES = 12
_SMALLEST_PLAINTEXT = 1024


class MissingKeyError(EnvelopeError):
    """The envelope may be sound, but its key is not among ours."""


def seal(stripped: Object, recorded: Object, ref: ObjectRef, key: Key) -> Object:
    """The stripped record with an envelope, from which `unseal` gives `recorded` back."""
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    paths = [path for path, value in scalars(stripped) if value == PLACEHOLDER]
    if MARKER_PATH[-1] in metadata(recorded):
        paths.append(MARKER_PATH)
    plaintext = go_json([[path, get_at(recorded, path)] for path in paths]).encode()
    padded = plaintext.ljust(max(_SMALLEST_PLAINTEXT, 1 << (len(plaintext) - 1).bit_length()))
    nonce = os.urandom(_NONCE_BYTES)
    sealed = AESGCM(key.material).encrypt(nonce, padded, _associated_data(stripped, ref, key))
    return with_envelope(stripped, f"v1.{key.id}.{base64.b64encode(nonce + sealed).decode()}")


def unseal(record: Object, ref: ObjectRef, keys: Keyring) -> Object:
    """The manifest as it was applied. `ref` is the object that the record was found on."""
    key_id, payload = _parts(envelope_of(record))
    key = next((key for key in keys if key.id == key_id), None)
    if key is None:
        raise MissingKeyError(
            f"the record is sealed with key {key_id}, which "
            + ("is not among the keys given" if keys else "--key-file or SAFEAPPLY_KEY must give")
        )

    from cryptography.exceptions import InvalidTag
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    stripped = without_envelope(record)
    nonce, sealed = payload[:_NONCE_BYTES], payload[_NONCE_BYTES:]
    try:
        padded = AESGCM(key.material).decrypt(nonce, sealed, _associated_data(stripped, ref, key))
    except (InvalidTag, ValueError):
        raise _damaged() from None
    values = {tuple(path): value for path, value in json.loads(padded)}
    return replace_at(without_path(without_own_entries(record), MARKER_PATH), values)


def sealing_key_id(record: Object) -> str:
    return _parts(envelope_of(record))[0]


def _parts(envelope: Json) -> tuple[str, bytes]:
    if re.match(r"v([2-9]|\d{2,3})\.", str(envelope)):
        raise EnvelopeError("the record's envelope is in a newer format; upgrade kubectl safeapply")
    match = _ENVELOPE.fullmatch(str(envelope))
    if not match or (payload := decode_base64(match[2])) is None:
        raise _damaged()
    return match[1], payload


def _damaged() -> EnvelopeError:
    return EnvelopeError(
        "the record's envelope does not open: it was tampered with, or moved from another object"
    )


def _associated_data(stripped: Object, ref: ObjectRef, key: Key) -> bytes:
    return go_json(["v1", key.id, *ref, as_recorded(stripped)]).encode()
