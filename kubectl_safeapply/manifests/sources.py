"""From the values of `-f` and `-k` to manifests."""

import csv
import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from kubectl_safeapply.errors import InputError, printable
from kubectl_safeapply.manifests import files, limits, sops
from kubectl_safeapply.manifests.document import Warn
from kubectl_safeapply.manifests.manifest import (
    Locate,
    Manifest,
    checked_manifests,
    exported_manifests,
)
from kubectl_safeapply.manifests.parsed_file import ParsedFile, decode
from kubectl_safeapply.manifests.refusal import Refusal
from kubectl_safeapply.objects import Json, as_map

_Fetch = Callable[[], bytes | bytearray]
_Unpack = Callable[[Json, Locate], Iterator[Manifest]]

_KUSTOMIZATIONS = ("kustomization.yaml", "kustomization.yml", "Kustomization")
_EMPTY = (
    "has no objects, so --prune would delete all that it should hold; "
    "check the command that made it, or leave it out of the input"
)


def read_manifests(
    filenames: Sequence[str],
    *,
    recursive: bool = False,
    kustomization: str | None = None,
    warn: Warn,
    unpack: _Unpack = checked_manifests,
    will_prune: bool = False,
) -> list[Manifest]:
    """Every object of the input, in order. The first fault is an InputError."""
    if kustomization is not None:
        if filenames:
            raise InputError("only one of -f or -k can be specified")
        if recursive:
            raise InputError("the -k flag can't be used with -f or -R")
        from kubectl_safeapply.manifests import kustomize

        source = kustomize.source_name(kustomization)
        built = _parse(source, partial(kustomize.build, kustomization, warn), warn)
        manifests = list(_manifests(built, built, unpack))
        for manifest in manifests:
            # kustomize prints `null` for a key that has nothing after it.
            manifest.is_blank_at = lambda _path: None
        return manifests

    manifests = []
    for name in _names(filenames):
        found = list(_read(name, recursive, warn, unpack, will_prune=will_prune))
        if will_prune and not found:
            raise Refusal(printable(name), _EMPTY)
        manifests += found
    return manifests


def _read(
    name: str, recursive: bool, warn: Warn, unpack: _Unpack, *, will_prune: bool
) -> Iterator[Manifest]:
    for source, fetch in _sources(name, recursive, _raise):
        if os.path.basename(source) == ".sops.yaml":
            warn(f"{source} is skipped, as it holds the settings of sops and no manifest")
            continue
        written = clear = _parse(source, fetch, warn)
        _refuse_other_tools_file(written)
        if sops.is_encrypted(written):
            clear = _parse(f"{source} (decrypted)", partial(sops.decrypt, written), warn)
        manifests = list(_manifests(clear, written, unpack))
        if will_prune and not manifests:
            raise Refusal(source, _EMPTY)
        yield from manifests


def read_export(
    filenames: Sequence[str],
    *,
    recursive: bool,
    warn: Warn,
    unreadable: Callable[[str, str], None],
) -> Iterator[Manifest]:
    """The objects of exports and backups, unchecked and undecrypted, one file at a time."""

    def failed(refusal: Refusal) -> None:
        unreadable(refusal.place, refusal.why)

    sources = (each for name in _names(filenames) for each in _sources(name, recursive, failed))
    for source, fetch in sources:
        try:
            file = _parse(source, fetch, warn)
        except Refusal as refusal:
            failed(refusal)
            continue
        for document in file.documents:
            yield from exported_manifests(document.value, partial(file.where, document))


def read_texts(filenames: Sequence[str], *, recursive: bool) -> list[str]:
    sources = (each for name in _names(filenames) for each in _sources(name, recursive, _raise))
    return [decode(fetch(), source) for source, fetch in sources]


def _refuse_other_tools_file(file: ParsedFile) -> None:
    """To skip it would apply its folder without the changes that the tool makes."""
    name = os.path.basename(file.source)
    for value in (as_map(document.value) for document in file.documents):
        is_kustomization = str(value.get("apiVersion")).startswith("kustomize.config.k8s.io/")
        if is_kustomization or (name in _KUSTOMIZATIONS and "apiVersion" not in value):
            raise Refusal(file.source, "is a kustomization, not a manifest; give its folder to -k")
        if name == "Chart.yaml" and "kind" not in value:
            raise Refusal(file.source, "is a Helm chart's; pipe `helm template` to `-f -`")


def _raise(refusal: Refusal) -> None:
    if not isinstance(refusal, files.SkippedFolder):
        raise refusal from None


def _names(filenames: Sequence[str]) -> list[str]:
    names = [name for value in filenames for name in _split(value)]
    if names.count("-") > 1:
        raise InputError("standard input can be read only once; give `-f -` once")
    return names


def _sources(
    name: str, recursive: bool, failed: Callable[[Refusal], None]
) -> Iterator[tuple[str, _Fetch]]:
    if name == "-":
        yield files.STDIN, files.read_stdin
    elif name.startswith(("http://", "https://")):
        from kubectl_safeapply.manifests import urls

        yield urls.source_name(name), partial(urls.download, name)
    else:
        for path in files.find_files(name, recursive, failed):
            yield printable(path), partial(files.read_file, path)


def _split(value: str) -> list[str]:
    """kubectl reads the value of -f as one line of CSV."""
    if "\n" in value:
        raise InputError("-f takes a name, not text of several lines; pipe manifests to `-f -`")
    try:
        names = next(csv.reader([value], strict=True))
    except csv.Error:
        raise InputError("the value of -f has a misplaced quote or line break") from None
    if not names or not all(names):
        raise InputError("-f has an empty file name; check for a stray comma or an unset variable")
    return names


def _parse(source: str, fetch: _Fetch, warn: Warn) -> ParsedFile:
    try:
        return ParsedFile(decode(fetch(), source), source, warn)
    except MemoryError:
        pass
    # Out here the traceback has let go of what filled the memory.
    raise Refusal(source, limits.OUT_OF_MEMORY)


def _manifests(clear: ParsedFile, written: ParsedFile, unpack: _Unpack) -> Iterator[Manifest]:
    """Places are those of the file as written, whose fields sops leaves where they are."""
    was_encrypted, is_aligned = clear is not written, len(written.documents) == len(clear.documents)
    if not is_aligned:
        written = clear
    suspect = sops.may_hold_ciphertext(clear.text)
    for document, original in zip(clear.documents, written.documents, strict=True):
        for manifest in unpack(document.value, partial(written.where, original)):
            manifest.is_yaml = not written.is_json
            manifest.is_blank_at = partial(written.is_blank_at, original)
            if was_encrypted:
                encrypted = manifest.part_of(original.value) if is_aligned else None
                manifest.decrypted = sops.decrypted_paths(manifest.body, encrypted)
            if suspect:
                sops.refuse_encrypted(manifest.body, manifest.where)
            yield manifest
