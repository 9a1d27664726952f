"""Encrypts and decrypts the envelope, which holds the values that were stripped from a record.

To seal is to encrypt with AES-256-GCM. docs/reference/formats.md defines the format.
"""

import base64
import os
import re
from typing import NamedTuple

from kubectl_safeapply.errors import EnvelopeError
from kubectl_safeapply.kube.encodings import decode_base64, go_json
from kubectl_safeapply.kube.objects import ObjectRef, holds_values, metadata
from kubectl_safeapply.kube.paths import (
    Json,
    Object,
    Path,
    as_list,
    get_at,
    replace_at,
    without_path,
)
from kubectl_safeapply.secrecy.record.format import (
    MARKER_PATH,
    as_recorded,
    envelope_of,
    parse_json_object,
    redacted_paths,
    with_envelope,
    without_envelope,
    without_own_entries,
)
from kubectl_safeapply.secrecy.record.keys import (
    Key,
    Keyring,
    Recipients,
    identities_in,
    shared_keys_in,
    unwrap,
)

_VERSION_1 = r"(?P<head>v1\.[0-9a-f]{8})\.(?P<payload>.+)"
_VERSION_2 = r"(?P<head>v2\.[0-9a-f]{16})\.(?P<wrapped>[^.]+)\.(?P<payload>.+)"
_NONCE_BYTES = 12
_SMALLEST_PLAINTEXT = 1024


class MissingKeyError(EnvelopeError):
    """None of the given keys or age identities is the one that the envelope was sealed for."""


@holds_values
class _Envelope(NamedTuple):
    head: str  # the version, and the id of the key or of the recipients
    wrapped_key: bytes | None  # version 2 only: the payload's AES key, encrypted to the recipients
    payload: bytes


def seal(stripped: Object, recorded: Object, ref: ObjectRef, sealer: Key | Recipients) -> Object:
    """Adds an envelope to the `stripped` record. `recorded` is that record before stripping."""
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    paths = redacted_paths(stripped)
    if MARKER_PATH[-1] in metadata(recorded):
        paths.append(MARKER_PATH)
    plaintext = go_json([[path, get_at(recorded, path)] for path in paths]).encode()
    padded = plaintext.ljust(max(_SMALLEST_PLAINTEXT, 1 << (len(plaintext) - 1).bit_length()))
    key = sealer if isinstance(sealer, Key) else Key.generate()
    head, nonce = _head_of(sealer), os.urandom(_NONCE_BYTES)
    sealed = AESGCM(key.material).encrypt(nonce, padded, _associated_data(stripped, ref, head))
    wrapped = [sealer.wrap(key.material)] if isinstance(sealer, Recipients) else []
    parts = (base64.b64encode(part).decode() for part in (*wrapped, nonce + sealed))
    return with_envelope(stripped, ".".join([head, *parts]))


def unseal(record: Object, ref: ObjectRef, keys: Keyring) -> Object:
    """Decrypts the record of the object `ref` into its manifest, or raises EnvelopeError."""
    envelope, stripped = _parse(envelope_of(record)), without_envelope(record)
    material = _key_of(envelope, keys)

    from cryptography.exceptions import InvalidTag
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    nonce, sealed = envelope.payload[:_NONCE_BYTES], envelope.payload[_NONCE_BYTES:]
    try:
        associated = _associated_data(stripped, ref, envelope.head)
        values = _values_in(AESGCM(material).decrypt(nonce, sealed, associated), stripped)
    except (InvalidTag, ValueError):
        raise _damaged() from None
    return replace_at(without_path(without_own_entries(record), MARKER_PATH), values)


def is_sealed_with(record: Object, sealer: Key | Recipients) -> bool:
    return str(envelope_of(record)).startswith(f"{_head_of(sealer)}.")


def is_for_recipients(record: Object) -> bool:
    return str(envelope_of(record)).startswith("v2.")


def _head_of(sealer: Key | Recipients) -> str:
    return f"{'v1' if isinstance(sealer, Key) else 'v2'}.{sealer.id}"


def _key_of(envelope: _Envelope, keys: Keyring) -> bytes:
    if envelope.wrapped_key is not None:
        try:
            material = unwrap(envelope.wrapped_key, identities_in(keys))
        except ValueError:
            raise _damaged() from None
        needed = "to public keys, whose age identity"
    else:
        fitting = (key.material for key in shared_keys_in(keys) if _head_of(key) == envelope.head)
        material, needed = next(fitting, None), f"with key {envelope.head[3:]}, which"
    if material is None:
        lack = "is not among the keys given" if keys else "--key-file or SAFEAPPLY_KEY must give"
        raise MissingKeyError(f"the record is sealed {needed} {lack}")
    return material


def _values_in(plaintext: bytes, stripped: Object) -> dict[Path, Json]:
    """Parses a decrypted envelope. Raises ValueError unless it sets exactly the stripped fields."""
    # Anyone with the public key can seal an envelope, so accept only the stripped fields.
    places = {go_json(path): path for path in redacted_paths(stripped)}
    pairs = (parse_json_object(b'{"pairs":%s}' % plaintext) or {}).get("pairs")
    values: dict[Path, Json] = {}
    for pair in as_list(pairs):
        match pair:
            case [path, value] if path == list(MARKER_PATH):
                values[MARKER_PATH] = value
            case [path, str() | int() | float() as value] if go_json(path) in places:
                values[places[go_json(path)]] = value
            case _:
                raise ValueError
    if not values.keys() >= set(places.values()):
        raise ValueError
    return values


def _parse(envelope: Json) -> _Envelope:
    text = str(envelope)
    if re.match(r"v([3-9]|\d{2,3})\.", text):
        raise EnvelopeError("the record's envelope is in a newer format; upgrade kubectl safeapply")
    match = re.fullmatch(_VERSION_1, text) or re.fullmatch(_VERSION_2, text)
    if not match or (payload := decode_base64(match["payload"])) is None:
        raise _damaged()
    wrapped = match.groupdict().get("wrapped")
    return _Envelope(match["head"], (decode_base64(wrapped) or b"") if wrapped else None, payload)


def _damaged() -> EnvelopeError:
    return EnvelopeError(
        "the record's envelope does not open: it was tampered with, or moved from another object"
    )


def _associated_data(stripped: Object, ref: ObjectRef, head: str) -> bytes:
    return go_json([*head.split("."), *ref, as_recorded(stripped)]).encode()
