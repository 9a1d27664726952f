"""Adding a key to a key file, so that no crash and no second run can lose one."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from kubectl_safeapply.errors import EnvelopeError, InputError
from kubectl_safeapply.manifests.parsed_file import decode
from kubectl_safeapply.secrecy.records.keys import Key, parse_keys, shared_keys_in


def add_key(name: str) -> list[str]:
    """Puts a new key first. Returns the ids of the file's keys."""
    if not os.path.basename(name):
        raise InputError("--key-file needs the name of a file; check for an unset variable")
    # To rename over a link would leave the real file behind.
    path, key = Path(os.path.realpath(name)), Key.generate()
    try:
        with _locked(path.parent) as folder:
            if os.path.lexists(path) and not path.is_file():
                raise InputError(f"{name} is not a regular file")
            text = decode(path.read_bytes(), name) if path.exists() else ""
            older = parse_keys(text, f"{name} is left as it is")
            line_end = "\r\n" if "\r\n" in text else "\n"
            _replace(path, f"{key.to_text()}{line_end}{text}".encode())
            os.fsync(folder)
    except OSError as error:
        raise EnvelopeError(f"cannot write the key file: {error.strerror}") from None
    return [each.id for each in (key, *shared_keys_in(older))]


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[int]:
    """Locks the key file's folder, as the file may not exist yet, and is replaced."""
    if os.name != "posix":
        raise InputError("here keygen cannot lock a file; leave --key-file out, and save the key")
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield descriptor
    finally:
        os.close(descriptor)


def _replace(path: Path, content: bytes) -> None:
    # Always the same name, so that the next run clears away what a killed one has left.
    draft = path.with_name(f".{path.name}.keygen")
    draft.unlink(missing_ok=True)
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            if path.exists() and os.geteuid() == 0:
                # Under sudo, the owner would lose the right to read it.
                os.fchown(file.fileno(), path.stat().st_uid, path.stat().st_gid)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
