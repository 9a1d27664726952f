"""Keys for the envelope, and the text that holds them."""

import base64
import hashlib
import os
from collections.abc import Sequence

from kubectl_safeapply.errors import EnvelopeError
from kubectl_safeapply.merge.secret_data import decode_base64

_KEY_BYTES = 32


class Key:
    """A class and not a tuple, so that no repr shows it."""

    def __init__(self, material: bytes) -> None:
        self.material = material
        self.id = hashlib.sha256(b"kubectl-safeapply key id\0" + material).hexdigest()[:8]

    @classmethod
    def generate(cls) -> "Key":
        return cls(os.urandom(_KEY_BYTES))

    def to_text(self) -> str:
        return base64.b64encode(self.material).decode()


# The first key seals; all of them open.
Keyring = Sequence[Key]


def parse_keys(text: str, origin: str) -> list[Key]:
    """Keys in base64, one to a line or between commas. `#` starts a comment."""
    keys = []
    for number, line in enumerate(text.removeprefix("\ufeff").splitlines(), start=1):
        for word in line.partition("#")[0].replace(",", " ").split():
            material = decode_base64(word)
            if material is None or len(material) != _KEY_BYTES:
                raise EnvelopeError(
                    f"{origin}: line {number} is not a key, which is {_KEY_BYTES} bytes in base64; "
                    "`kubectl safeapply keygen` makes one"
                )
            keys.append(Key(material))
    return keys
