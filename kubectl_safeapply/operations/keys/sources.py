"""Where keys and recipients come from: a flag, or else the environment. Never the cluster."""

import os
import stat
from collections.abc import Callable, Sequence

from kubectl_safeapply.errors import EnvelopeError, InputError
from kubectl_safeapply.manifests.parsed_file import decode
from kubectl_safeapply.secrecy.records.age import UNUSABLE_PREFIXES, Recipients, parse_recipients
from kubectl_safeapply.secrecy.records.keys import Keyring, parse_keys, shared_keys_in
from kubectl_safeapply.secrecy.records.sealing import Sealing

_LARGEST_KEY_FILE = 2**20
_NEEDS_A_KEY = (
    "encrypting needs a key; make one with `kubectl safeapply keygen --key-file FILE`, and give it "
    "by --key-file, SAFEAPPLY_KEY_FILE or SAFEAPPLY_KEY; or give age public keys by --recipient"
)
_NEEDS_RECIPIENTS = (
    "an age identity only opens records; to seal them, name all who may open them by --recipient, "
    "SAFEAPPLY_RECIPIENTS or the rules file"
)


def load_sealing(
    mode: str | None,
    key_file: str | None,
    warn: Callable[[str], None],
    recipients: Sequence[str] = (),
    recipients_of_rules: Sequence[str] = (),
) -> Sealing:
    if mode == "strip" and recipients:
        raise InputError("--recipient seals the values and --secrets strip drops them; give one")
    if mode == "strip":
        return Sealing("strip")
    if recipients:
        recipients = parse_recipients(recipients, "--recipient")
    elif listed := os.environ.get("SAFEAPPLY_RECIPIENTS"):
        recipients = parse_recipients([listed], "SAFEAPPLY_RECIPIENTS")
    recipients = recipients or recipients_of_rules
    mode = mode or ("encrypt" if recipients else os.environ.get("SAFEAPPLY_SECRETS")) or None
    if mode == "strip":
        return Sealing("strip")
    if mode not in (None, "encrypt"):
        raise InputError("--secrets and SAFEAPPLY_SECRETS take strip or encrypt")
    keys = load_keys(key_file, warn)
    if recipients:
        return Sealing("encrypt", keys, Recipients(recipients))
    if mode and not shared_keys_in(keys):
        raise EnvelopeError(_NEEDS_RECIPIENTS if keys else _NEEDS_A_KEY)
    return Sealing("encrypt" if mode else None, keys)


def load_keys(key_file: str | None, warn: Callable[[str], None]) -> Keyring:
    path = key_file or os.environ.get("SAFEAPPLY_KEY_FILE")
    if not path:
        return _usable_keys(os.environ.get("SAFEAPPLY_KEY", ""), "SAFEAPPLY_KEY")
    try:
        with open(path, "rb") as file:
            content, mode = file.read(_LARGEST_KEY_FILE), os.fstat(file.fileno()).st_mode
    except OSError as error:
        # The name is left out, as a key is easily given in place of its file.
        raise EnvelopeError(f"cannot read the key file: {error.strerror}") from None
    if os.name == "posix" and stat.S_ISREG(mode) and mode & (stat.S_IRGRP | stat.S_IROTH):
        warn(f"others can read the key file {path}; run `chmod 600` on it")
    if keys := _usable_keys(decode(content, path), path):
        return keys
    raise EnvelopeError(f"{path} holds no key; `kubectl safeapply keygen --key-file` adds one")


def _usable_keys(text: str, origin: str) -> Keyring:
    keys = parse_keys(text, origin)
    if not keys and any(prefix in text.upper() for prefix in UNUSABLE_PREFIXES):
        raise EnvelopeError(
            f"{origin} holds only post-quantum or plugin identities of age, which the plugin "
            "can't use; add one that `age-keygen` makes without -pq"
        )
    return keys
