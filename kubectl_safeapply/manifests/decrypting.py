"""Turns sops-encrypted files that were given to `-f` into manifests."""

from kubectl_safeapply.kube.objects import is_secret
from kubectl_safeapply.kube.paths import as_map, get_at, scalars
from kubectl_safeapply.manifests import sops
from kubectl_safeapply.manifests.documents import Document, Refusal
from kubectl_safeapply.manifests.files import STDIN
from kubectl_safeapply.manifests.manifest import Manifest, Unpack, unchecked_manifests
from kubectl_safeapply.manifests.parsed_file import ParsedFile

_NOT_BY_PIPE = "give a kustomization to -k, or each file as sops wrote it to -f"


def job_for(file: ParsedFile) -> sops.Encrypted | None:
    """Returns what sops needs to decrypt the file, or None if it needs no decrypting."""
    if not any(sops.mac_of(each.value) for each in _with_content(file)):
        return None
    is_piped = file.source == STDIN or file.source.startswith("/dev/")
    macs = [get_at(document.value, ("sops", "mac")) for document in file.documents]
    if any(mac != macs[0] for mac in macs):
        advice = _NOT_BY_PIPE if is_piped else "give each file its own -f"
        raise Refusal(file.source, f"a sops-encrypted file is joined to other documents; {advice}")
    if_changed = f"it was changed after it was encrypted; {_NOT_BY_PIPE}" if is_piped else ""
    form = "json" if file.is_json else "yaml"
    return sops.Encrypted(file.source, file.text.encode(), form, if_changed=if_changed)


def decrypted_manifests(written: ParsedFile, clear: ParsedFile, unpack: Unpack) -> list[Manifest]:
    """Returns the decrypted objects in `clear`, with line numbers from the original, `written`."""
    manifests: list[Manifest] = []
    for original, document in zip(_with_content(written), _with_content(clear), strict=True):
        if sops.is_for_an_operator(document.value):
            # Keep it encrypted, or its values would be stored in the clear outside a Secret.
            manifests += written.manifests(original.value, original, unpack)
            continue
        for manifest in written.manifests(document.value, original, unpack):
            encrypted = manifest.part_of(original.value)
            # sops leaves some values unencrypted, such as "". So record as decrypted only the
            # values that differ from the encrypted file.
            changed = (at for at, value in scalars(manifest.body) if get_at(encrypted, at) != value)
            manifest.decrypted = set(changed)
            manifests.append(manifest)
    return manifests


def locked_manifests(file: ParsedFile) -> list[Manifest]:
    """Returns the objects of a file that we can't decrypt, with only their identifying fields."""
    manifests: list[Manifest] = []
    for document in _with_content(file):
        manifests += file.manifests(document.value, document, unchecked_manifests)
    for manifest in manifests:
        manifest.lock()
    return manifests


def _with_content(file: ParsedFile) -> list[Document]:
    """Returns the documents that have a key besides `sops`.

    If a file ends in `---`, sops encrypts the empty last document into one with only that key.
    """
    return [each for each in file.documents if as_map(each.value).keys() - {"sops"}]


def refuse_ciphertext(manifests: list[Manifest], text: str, *, is_built: bool = False) -> None:
    may_hold_some = sops.may_hold_ciphertext(text)
    for manifest in manifests:
        if may_hold_some or (is_secret(manifest.body) and "data" in manifest.body):
            sops.refuse_encrypted(manifest.body, manifest.where, is_built=is_built)
