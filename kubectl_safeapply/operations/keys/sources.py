"""Where keys come from: `--key-file`, or else SAFEAPPLY_KEY_FILE, or else SAFEAPPLY_KEY."""

import os
import stat
from collections.abc import Callable

from kubectl_safeapply.errors import EnvelopeError, InputError
from kubectl_safeapply.manifests.parsed_file import decode
from kubectl_safeapply.secrecy.keys import Key, parse_keys
from kubectl_safeapply.secrecy.sealing import Sealing

_LARGEST_KEY_FILE = 2**20


def load_sealing(mode: str | None, key_file: str | None, warn: Callable[[str], None]) -> Sealing:
    mode = mode or os.environ.get("SAFEAPPLY_SECRETS") or None
    if mode == "strip":
        return Sealing("strip")
    if mode not in (None, "encrypt"):
        raise InputError("--secrets and SAFEAPPLY_SECRETS take strip or encrypt")
    keys = load_keys(key_file, warn)
    if mode and not keys:
        raise EnvelopeError(
            "encrypting needs a key; make one with `kubectl safeapply keygen --key-file FILE`, "
            "and give it by --key-file, SAFEAPPLY_KEY_FILE or SAFEAPPLY_KEY"
        )
    return Sealing("encrypt" if mode else None, keys)


def load_keys(key_file: str | None, warn: Callable[[str], None]) -> list[Key]:
    path = key_file or os.environ.get("SAFEAPPLY_KEY_FILE")
    if not path:
        return parse_keys(os.environ.get("SAFEAPPLY_KEY", ""), "SAFEAPPLY_KEY")
    try:
        with open(path, "rb") as file:
            content, mode = file.read(_LARGEST_KEY_FILE), os.fstat(file.fileno()).st_mode
    except OSError as error:
        # The name is left out, as a key is easily given in place of its file.
        raise EnvelopeError(f"cannot read the key file: {error.strerror}") from None
    if os.name == "posix" and stat.S_ISREG(mode) and mode & (stat.S_IRGRP | stat.S_IROTH):
        warn(f"others can read the key file {path}; run `chmod 600` on it")
    if keys := parse_keys(decode(content, path), path):
        return keys
    raise EnvelopeError(f"{path} holds no key; `kubectl safeapply keygen --key-file` adds one")
