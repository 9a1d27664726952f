"""Keys for the envelope, and the text that holds them."""

import base64
import hashlib
import os
from collections.abc import Sequence

from kubectl_safeapply.errors import EnvelopeError
from kubectl_safeapply.merge.secret_data import decode_base64
from kubectl_safeapply.secrecy.records.age import IDENTITY_PREFIX, UNUSABLE_PREFIXES, Identity

_KEY_BYTES = 32


class Key:
    """A shared key. It is a class and not a tuple, so that no repr shows it."""

    def __init__(self, material: bytes) -> None:
        self.material = material
        self.id = hashlib.sha256(b"kubectl-safeapply key id\0" + material).hexdigest()[:8]

    @classmethod
    def generate(cls) -> "Key":
        return cls(os.urandom(_KEY_BYTES))

    def to_text(self) -> str:
        return base64.b64encode(self.material).decode()


# The first shared key seals. All of them open version 1, and the identities version 2.
Keyring = Sequence[Key | Identity]


def shared_keys_in(keys: Keyring) -> list[Key]:
    return [key for key in keys if isinstance(key, Key)]


def identities_in(keys: Keyring) -> list[Identity]:
    return [key for key in keys if isinstance(key, Identity)]


def parse_keys(text: str, origin: str) -> list[Key | Identity]:
    """Keys in base64 and age identities, one to a line or between commas. `#` starts a comment."""
    return [
        _parse_key(word, f"{origin}: line {number}")
        for number, line in enumerate(text.removeprefix("\ufeff").splitlines(), start=1)
        for word in line.partition("#")[0].replace(",", " ").split()
        if not word.upper().startswith(UNUSABLE_PREFIXES)  # sops may share the file, and use them
    ]


def _parse_key(word: str, place: str) -> Key | Identity:
    if word.upper().startswith(IDENTITY_PREFIX):
        try:
            return Identity(word)
        except ValueError:
            raise EnvelopeError(f"{place} is a damaged or unsupported age identity") from None
    material = decode_base64(word)
    if material is not None and len(material) == _KEY_BYTES:
        return Key(material)
    if word.startswith("age1"):
        raise EnvelopeError(f"{place} is a public key, which opens nothing; give it to --recipient")
    raise EnvelopeError(
        f"{place} is not a key, which is {_KEY_BYTES} bytes in base64 or an age identity; "
        "`kubectl safeapply keygen` makes one"
    )
