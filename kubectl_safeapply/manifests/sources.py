"""Reads the inputs that `-f` and `-k` name, and returns their manifests."""

import csv
import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from kubectl_safeapply.errors import InputError, printable
from kubectl_safeapply.kube.paths import Object, as_map
from kubectl_safeapply.manifests import decrypting, files, sops
from kubectl_safeapply.manifests.decrypting import refuse_ciphertext
from kubectl_safeapply.manifests.documents import Refusal, Warn
from kubectl_safeapply.manifests.manifest import (
    Manifest,
    Unpack,
    checked_manifests,
    exported_manifests,
)
from kubectl_safeapply.manifests.parsed_file import Fetch, ParsedFile, decode, parse_source

KUSTOMIZE = "kustomize.config.k8s.io/"
_EMPTY = (
    "has no objects, so --prune would delete all that it should hold; "
    "check the command that made it, or leave it out of the input"
)


def read_manifests(
    filenames: Sequence[str],
    *,
    recursive: bool = False,
    kustomization: str | None = None,
    kustomize_flags: Sequence[str] = (),
    warn: Warn,
    unpack: Unpack = checked_manifests,
    will_prune: bool = False,
    may_lack_key: bool = False,
) -> list[Manifest]:
    """Returns every object of the input, in order, or raises an InputError.

    With `may_lack_key`, a missing sops key is no error. An object that we can't decrypt is then
    returned with only its apiVersion, kind, name and namespace; see `Manifest.lock`.
    """
    if kustomization is not None:
        if filenames:
            raise InputError("only one of -f or -k can be specified")
        if recursive:
            raise InputError("the -k flag can't be used with -f or -R")
        from kubectl_safeapply.manifests.built import read_kustomization

        return read_kustomization(kustomization, kustomize_flags, warn, unpack, may_lack_key)
    given = []
    for name in file_names(filenames):
        found = list(_files(name, recursive, warn))
        if will_prune and not found:
            raise Refusal(printable(name), _EMPTY)
        given += found
    encrypted = {file: job for file in given if (job := decrypting.job_for(file))}
    texts = sops.decrypt_all(list(encrypted.values()), may_lack_key=may_lack_key)
    clear, manifests = dict(zip(encrypted, texts, strict=True)), []
    for file in given:
        if file not in clear:
            in_file = list(file.all_manifests(unpack))
            refuse_ciphertext(in_file, file.text)
        elif (text := clear[file]) is None:
            in_file = decrypting.locked_manifests(file)
        else:
            opened = parse_source(f"{file.source} (decrypted)", partial(bytes, text), warn)
            in_file = decrypting.decrypted_manifests(file, opened, unpack)
            refuse_ciphertext(in_file, opened.text)
        if will_prune and not in_file:
            raise Refusal(file.source, _EMPTY)
        manifests += in_file
    return manifests


def read_base(path: str, recursive: bool, kustomize_flags: Sequence[str]) -> list[Manifest]:
    """Reads the file, folder or kustomization of `--base`. It never warns, and needs no key."""
    read = partial(read_manifests, warn=lambda _text: None, may_lack_key=True)
    if files.kustomization_in(path):
        return read([], kustomization=path, kustomize_flags=kustomize_flags)
    quoted = path.replace('"', '""')  # the value of -f is parsed as CSV
    return read([f'"{quoted}"'], recursive=recursive)


def _files(name: str, recursive: bool, warn: Warn) -> Iterator[ParsedFile]:
    for source, fetch in _sources([name], recursive, _raise_if_error):
        if os.path.basename(source) == ".sops.yaml":
            warn(f"{source} is skipped, as it holds the settings of sops and no manifest")
        else:
            _refuse_other_tools_file(file := parse_source(source, fetch, warn))
            yield file


def read_export(
    filenames: Sequence[str],
    *,
    recursive: bool,
    warn: Warn,
    unreadable: Callable[[str, str], None] | None = None,
) -> Iterator[Manifest]:
    """Yields the objects of exports and backups, file by file, without validating or decrypting.

    `unreadable(place, why)` is called for each path that is skipped or can't be read. Without that
    callback, a path that can't be read raises an error.
    """

    def failed(refusal: Refusal) -> None:
        return unreadable(refusal.place, refusal.why) if unreadable else _raise_if_error(refusal)

    for source, fetch in _sources(file_names(filenames), recursive, failed):
        try:
            file = parse_source(source, fetch, warn)
        except Refusal as refusal:
            failed(refusal)
            continue
        for document in file.documents:
            value = document.value
            if _is_a_kustomization(file, as_map(value)):
                name = os.path.basename(os.path.dirname(os.path.abspath(source)))
                identity = {"apiVersion": KUSTOMIZE, "kind": "Kustomization"}
                value = as_map(value) | identity | {"metadata": {"name": name}}
            yield from file.manifests(value, document, exported_manifests)


def read_texts(filenames: Sequence[str], *, recursive: bool) -> list[tuple[str, str]]:
    """Returns (name, text) for each input. Two URLs can have the same name, so this is no dict."""
    sources = _sources(file_names(filenames), recursive, _raise_if_error)
    return [(source, decode(fetch(), source)) for source, fetch in sources]


def _refuse_other_tools_file(file: ParsedFile) -> None:
    """Refuses a kustomization or Chart.yaml, so that the files beside it aren't applied raw."""
    name = os.path.basename(file.source)
    for value in (as_map(document.value) for document in file.documents):
        if _is_a_kustomization(file, value):
            raise Refusal(file.source, "is a kustomization, not a manifest; give its folder to -k")
        if name == "Chart.yaml" and "kind" not in value:
            raise Refusal(file.source, "is a Helm chart's; pipe `helm template` to `-f -`")


def _is_a_kustomization(file: ParsedFile, value: Object) -> bool:
    if "apiVersion" in value:
        return str(value["apiVersion"]).startswith(KUSTOMIZE)
    return os.path.basename(file.source) in files.KUSTOMIZATIONS


def _raise_if_error(refusal: Refusal) -> None:
    if not isinstance(refusal, files.Skipped):
        raise refusal from None


def file_names(filenames: Sequence[str]) -> list[str]:
    names = [name for value in filenames for name in _split(value)]
    if names.count("-") > 1:
        raise InputError("standard input can be read only once; give `-f -` once")
    return names


def _sources(
    names: Sequence[str], recursive: bool, failed: Callable[[Refusal], None]
) -> Iterator[tuple[str, Fetch]]:
    """Yields each file's or URL's name for messages, and a function that reads its content."""
    for name in names:
        if name == "-":
            yield files.STDIN, files.read_stdin
        elif name.startswith(("http://", "https://")):
            from kubectl_safeapply.manifests import urls

            yield urls.source_name(name), partial(urls.download, name)
        else:
            for path in files.find_files(name, recursive, failed):
                yield printable(path), partial(files.read_file, path)


def _split(value: str) -> list[str]:
    """Splits the value of -f as kubectl does: as one line of CSV."""
    if "\n" in value:
        raise InputError("-f takes a name, not text of several lines; pipe manifests to `-f -`")
    try:
        names = next(csv.reader([value], strict=True))
    except csv.Error:
        raise InputError("the value of -f has a misplaced quote or line break") from None
    if not names or not all(names):
        raise InputError("-f has an empty file name; check for a stray comma or an unset variable")
    return names
