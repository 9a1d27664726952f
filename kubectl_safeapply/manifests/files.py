"""Finds and reads the local inputs of `-f`: files, directories, globs and standard input."""

import os
import re
import sys
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from functools import partial
from typing import BinaryIO

from kubectl_safeapply.errors import printable
from kubectl_safeapply.manifests import limits
from kubectl_safeapply.manifests.documents import Refusal

STDIN = "STDIN"
KUSTOMIZATIONS = ("kustomization.yaml", "kustomization.yml", "Kustomization")

_EXTENSIONS = (".json", ".yaml", ".yml")
_WILDCARD = re.compile(r"[*?[]")


class Skipped(Refusal):
    """A subfolder or kustomization that was not read. Apply ignores this, but audit reports it."""


def find_files(name: str, recursive: bool, failed: Callable[[Refusal], None]) -> Iterator[str]:
    """Yields the files of a path or glob in kubectl's order.

    Inside a folder, only YAML and JSON files count. `failed` is called for each path that is
    missing, unreadable or `Skipped`.
    """
    matches = [name] if os.path.lexists(name) else _glob(name)
    if not matches:
        why = (
            "no file matches this pattern" if _WILDCARD.search(name) else "the path does not exist"
        )
        failed(Refusal(printable(name), why))
    for match in matches:
        if os.path.isdir(match):
            yield from _walk(match, recursive, failed)
        else:
            yield match


def kustomization_in(directory: str) -> str | None:
    paths = (os.path.join(directory, name) for name in KUSTOMIZATIONS)
    return next(filter(os.path.isfile, paths), None)


def read_file(path: str) -> bytearray:
    source = printable(path)
    try:
        with open(path, "rb") as file:
            if os.fstat(file.fileno()).st_size > limits.MAX_BYTES:
                raise Refusal(source, limits.TOO_LARGE)
            return _read(file, source)
    except OSError as error:
        raise _unreadable(source, error) from None


def read_stdin() -> bytearray:
    if sys.stdin is None:
        raise Refusal(STDIN, "is closed; pipe the manifests in, or name a file")
    try:
        return _read(sys.stdin.buffer, STDIN)
    except OSError as error:
        raise _unreadable(STDIN, error) from None


def _read(stream: BinaryIO, source: str) -> bytearray:
    def chunks() -> Iterator[bytes]:
        while chunk := stream.read(limits.CHUNK_BYTES):
            yield chunk
            # On a terminal, a short read means Ctrl-D. Reading again would wait for a second one.
            if len(chunk) < limits.CHUNK_BYTES and stream.isatty():
                return

    return limits.join_within_limit(chunks(), source)


def _unreadable(source: str, error: OSError) -> Refusal:
    return Refusal(source, f"can't be read: {(error.strerror or 'unknown error').lower()}")


def _walk(folder: str, recursive: bool, failed: Callable[[Refusal], None]) -> Iterator[str]:
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: os.fsencode(entry.name))
    except OSError as error:
        failed(_unreadable(printable(folder), error))
        return
    for entry in entries:
        if entry.is_dir(follow_symlinks=False):
            if recursive:
                yield from _walk(entry.path, recursive, failed)
            else:
                failed(Skipped(printable(entry.path), "it is a subfolder; pass -R"))
        elif entry.name == "Kustomization":
            failed(Skipped(printable(entry.path), "it is a kustomization; give its folder to -k"))
        elif entry.name.endswith(_EXTENSIONS):
            yield os.path.normpath(entry.path) if folder == os.curdir else entry.path


def _glob(pattern: str) -> list[str]:
    """Expands a glob as Go does: wildcards match hidden files, and `[^` negates a class."""
    parent, last = os.path.split(pattern)
    folders = _glob(parent) if parent != pattern and _WILDCARD.search(parent) else [parent]
    matches: list[str] = []
    for folder in folders:
        try:
            names = sorted(os.listdir(folder or os.curdir), key=os.fsencode)
        except (OSError, ValueError):
            continue
        wanted = (name for name in names if fnmatchcase(name, last.replace("[^", "[!")))
        matches += map(partial(os.path.join, folder), wanted if last else [""])
    return matches
