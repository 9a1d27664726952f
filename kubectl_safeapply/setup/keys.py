"""Loads encryption keys and age recipients, never from the cluster, and adds keys to key files."""

import contextlib
import os
import stat
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from kubectl_safeapply.errors import EnvelopeError, InputError
from kubectl_safeapply.manifests.parsed_file import decode
from kubectl_safeapply.secrecy.record.keys import (
    UNUSABLE_PREFIXES,
    Key,
    Keyring,
    Recipients,
    parse_keys,
    parse_recipients,
    shared_keys_in,
)
from kubectl_safeapply.secrecy.record.sealing import Sealing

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
    """Decides from flags, environment and rules whether values are stripped or encrypted."""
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
    """Returns the keys of `key_file`, SAFEAPPLY_KEY_FILE or SAFEAPPLY_KEY; empty if none is set."""
    path = key_file or os.environ.get("SAFEAPPLY_KEY_FILE")
    if not path:
        return _usable_keys(os.environ.get("SAFEAPPLY_KEY", ""), "SAFEAPPLY_KEY")
    try:
        with open(path, "rb") as file:
            content, mode = file.read(_LARGEST_KEY_FILE), os.fstat(file.fileno()).st_mode
    except OSError as error:
        # The path is not printed, because the user may have passed the key itself by mistake.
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


def add_key(name: str) -> list[str]:
    """Adds a new key at the top of the file. Returns the ids of its non-age keys, newest first."""
    if not os.path.basename(name):
        raise InputError("--key-file needs the name of a file; check for an unset variable")
    # Resolve symlinks, or the rename would replace the link and not the real file.
    path, key = Path(os.path.realpath(name)), Key.generate()
    try:
        with _locked(path.parent) as folder:
            if os.path.lexists(path) and not path.is_file():
                raise InputError(f"{name} is not a regular file")
            text = decode(path.read_bytes(), name) if path.exists() else ""
            older = parse_keys(text, f"{name} is left as it is")
            line_end = "\r\n" if "\r\n" in text else "\n"
            _write_atomically(path, f"{key.to_text()}{line_end}{text}".encode())
            os.fsync(folder)
    except OSError as error:
        raise EnvelopeError(f"cannot write the key file: {error.strerror}") from None
    return [each.id for each in (key, *shared_keys_in(older))]


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[int]:
    """Locks the key file's folder, because the file itself gets replaced and may not exist yet."""
    if os.name != "posix":
        raise InputError("here keygen cannot lock a file; leave --key-file out, and save the key")
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield descriptor
    finally:
        os.close(descriptor)


def _write_atomically(path: Path, content: bytes) -> None:
    # The name is fixed, so that the next run removes a temporary file that a killed run has left.
    draft = path.with_name(f".{path.name}.keygen")
    draft.unlink(missing_ok=True)
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            if path.exists() and os.geteuid() == 0:
                # Under `sudo`, keep the file's owner, or that user could no longer read the file.
                os.fchown(file.fileno(), path.stat().st_uid, path.stat().st_gid)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
