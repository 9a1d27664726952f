"""The keys that seal and open envelopes: shared AES keys, and key pairs of the tool age.

age calls a public key a *recipient*, and a private key an *identity*.
"""

import base64
import hashlib
import os
import re
from collections.abc import Iterable, Sequence

from kubectl_safeapply.errors import EnvelopeError
from kubectl_safeapply.kube.encodings import decode_base64

IDENTITY_PREFIX = "AGE-SECRET-KEY-"
# pyrage doesn't support post-quantum keys, and we don't run age's plugins.
UNUSABLE_PREFIXES = ("AGE-SECRET-KEY-PQ-", "AGE-PLUGIN-")
_KEY_BYTES = 32


class Key:
    """A shared AES-256 key. Not a NamedTuple, because its `repr` would then show the key."""

    def __init__(self, material: bytes) -> None:
        self.material = material
        self.id = hashlib.sha256(b"kubectl-safeapply key id\0" + material).hexdigest()[:8]

    @classmethod
    def generate(cls) -> "Key":
        return cls(os.urandom(_KEY_BYTES))

    def to_text(self) -> str:
        return base64.b64encode(self.material).decode()


class Identity:
    """An age private key. Not a NamedTuple, because its `repr` would then show the key."""

    def __init__(self, text: str, place: str) -> None:
        """Parses `text`. An error names only the `place` that it came from, never the text."""
        from pyrage import IdentityError, x25519

        try:
            self.key = x25519.Identity.from_str(text)
        except (IdentityError, ValueError):
            raise EnvelopeError(f"{place} is a damaged or unsupported age identity") from None
        self.recipient = str(self.key.to_public())


class Recipients:
    """The age public keys to seal to. `id` is a hash of the set, which each envelope stores."""

    def __init__(self, texts: Iterable[str]) -> None:
        self.texts = sorted(set(texts))
        listed = "\0".join(["kubectl-safeapply recipients id", *self.texts])
        self.id = hashlib.sha256(listed.encode()).hexdigest()[:16]

    def wrap(self, data_key: bytes) -> bytes:
        from pyrage import encrypt, x25519

        return bytes(encrypt(data_key, [x25519.Recipient.from_str(each) for each in self.texts]))


def unwrap(wrapped: bytes, identities: Sequence[Identity]) -> bytes | None:
    """Decrypts an envelope's key, or returns None if no identity fits. Damage raises ValueError."""
    if not identities:
        return None
    from pyrage import DecryptError, decrypt

    try:
        return bytes(decrypt(wrapped, [each.key for each in identities]))
    except (DecryptError, OSError) as error:
        if "no matching keys" in str(error).lower():
            return None
        raise ValueError from None


# The first shared key is used to seal. Shared keys open v1 envelopes, and identities open v2 ones.
Keyring = Sequence[Key | Identity]


def shared_keys_in(keys: Keyring) -> list[Key]:
    return [key for key in keys if isinstance(key, Key)]


def identities_in(keys: Keyring) -> list[Identity]:
    return [key for key in keys if isinstance(key, Identity)]


def parse_keys(text: str, origin: str) -> list[Key | Identity]:
    """Parses base64 keys and age identities, split by spaces or commas. `#` starts a comment."""
    return [
        _parse_key(word, f"{origin}: line {number}")
        for number, line in enumerate(text.removeprefix("\ufeff").splitlines(), start=1)
        for word in line.partition("#")[0].replace(",", " ").split()
        if not word.upper().startswith(UNUSABLE_PREFIXES)  # sops may use them from the same file
    ]


def _parse_key(word: str, place: str) -> Key | Identity:
    if word.upper().startswith(IDENTITY_PREFIX):
        return Identity(word, place)
    material = decode_base64(word)
    if material is not None and len(material) == _KEY_BYTES:
        return Key(material)
    if word.startswith("age1"):
        raise EnvelopeError(f"{place} is a public key, which opens nothing; give it to --recipient")
    raise EnvelopeError(
        f"{place} is not a key, which is {_KEY_BYTES} bytes in base64 or an age identity; "
        "`kubectl safeapply keygen` makes one"
    )


def parse_recipients(texts: Iterable[str], origin: str) -> list[str]:
    """Parses age public keys. Errors never quote the input, which could be a private key."""
    words = [word for text in texts for word in text.replace(",", " ").split()]
    if any(IDENTITY_PREFIX in word.upper() for word in words):
        raise EnvelopeError(
            f"{origin} holds an age identity, which is a private key; give its public key, "
            "which `age-keygen -y` prints, and replace the identity if others may have seen it"
        )
    if not words:
        raise EnvelopeError(f"{origin} names no recipient; check for an unset variable")
    return [_parse_recipient(word, f"{origin}: recipient {n}") for n, word in enumerate(words, 1)]


def _parse_recipient(word: str, place: str) -> str:
    from pyrage import RecipientError, encrypt, x25519

    # Plugin and post-quantum keys start with `age1TYPE1`. An ordinary key has no second `1`.
    if other := re.match(r"age1([a-z][a-z0-9.+-]{1,20})1\w{50}", word):
        sort = "a post-quantum key" if other[1] in ("pq", "tagpq") else "a key of an age plugin"
        raise EnvelopeError(
            f"{place} is {sort}, which the plugin can't seal to; "
            "give one that `age-keygen` makes without -pq"
        )
    try:
        recipient = x25519.Recipient.from_str(word)
        encrypt(b"", [recipient])  # pyrage panics here if no private key can match the public one
    except BaseException as error:
        is_panic = type(error).__name__ == "PanicException"
        if not is_panic and not isinstance(error, RecipientError | UnicodeError):
            raise
        raise EnvelopeError(
            f"{place} is not an age public key, which is `age1` and 58 more characters; "
            "SSH keys are not supported"
        ) from None
    return str(recipient)
