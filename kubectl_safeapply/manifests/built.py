"""Reads `-k`: builds the kustomization, checks its files and decrypts the result."""

from collections.abc import Iterator, Sequence
from functools import partial

from kubectl_safeapply.errors import printable
from kubectl_safeapply.kube.objects import ObjectRef
from kubectl_safeapply.manifests import files, kustomize, sops
from kubectl_safeapply.manifests.decrypting import refuse_ciphertext
from kubectl_safeapply.manifests.decrypting_built import decrypt_built
from kubectl_safeapply.manifests.documents import Refusal, Warn
from kubectl_safeapply.manifests.kustomization_files import KustomizationFiles
from kubectl_safeapply.manifests.manifest import Manifest, Unpack, exported_manifests
from kubectl_safeapply.manifests.origins import Origins, find_text
from kubectl_safeapply.manifests.parsed_file import ParsedFile, parse_source

_KIND_IS_ENCRYPTED = (
    "a resource's kind is encrypted, so kustomize can't work on it; "
    "encrypt it with --encrypted-regex '^(data|stringData)$'"
)


def read_kustomization(
    directory: str, flags: Sequence[str], warn: Warn, unpack: Unpack, may_lack_key: bool
) -> list[Manifest]:
    built, origins = _build(directory, flags, warn)
    manifests, sources = list(built.all_manifests(unpack)), KustomizationFiles(directory)
    sources.refuse_clear_values()
    sources.refuse_dropped_values(manifests)
    for manifest in manifests:
        manifest.is_blank_at = partial(sources.is_blank_at, manifest.body)
        manifest.dropped_blanks = partial(sources.dropped_blanks, manifest.body)
        manifest.is_yaml = False  # no `{a: b,c}` mix-ups: kustomize prints one key per line
        manifest.relocate(partial(origins.place_of, ObjectRef.of(manifest.body)))
        if sops.is_ciphertext(manifest.body["kind"]):
            raise Refusal(built.source, _KIND_IS_ENCRYPTED)
    decrypt_built(manifests, built.source, sources, may_lack_key=may_lack_key)
    refuse_ciphertext(manifests, built.text, is_built=True)
    return manifests


def _build(directory: str, flags: Sequence[str], warn: Warn) -> tuple[ParsedFile, Origins]:
    origins = Origins(directory, flags)
    fetch = partial(kustomize.build, directory, flags, warn)
    return parse_source(origins.build_name, fetch, warn), origins


def read_built_export(directory: str, flags: Sequence[str], warn: Warn) -> Iterator[Manifest]:
    """Like `read_export`, for a kustomization. Messages point to line 1 of each object's file."""
    built, origins = _build(directory, flags, warn)
    own_file = files.kustomization_in(directory) or built.source

    def place_of(ref: ObjectRef) -> str:
        return f"{origins.files().get(ref, printable(own_file))}:1"

    for manifest in built.all_manifests(exported_manifests):
        manifest.relocate(partial(place_of, ObjectRef.of(manifest.body)))
        manifest.find_text = partial(find_text, directory)
        yield manifest
