"""The objects of a file of `-f` that sops encrypted."""

from kubectl_safeapply.manifests import sops
from kubectl_safeapply.manifests.document import Document
from kubectl_safeapply.manifests.manifest import Manifest, Unpack, unchecked_manifests
from kubectl_safeapply.manifests.parsed_file import ParsedFile
from kubectl_safeapply.manifests.refusal import Refusal
from kubectl_safeapply.objects import as_map, get_at, scalars


def job_for(file: ParsedFile) -> sops.Encrypted | None:
    """None if there is nothing in it for us to decrypt."""
    if not any(sops.mac_of(each.value) for each in _with_content(file)):
        return None
    macs = [get_at(document.value, ("sops", "mac")) for document in file.documents]
    if any(mac != macs[0] for mac in macs):
        why = "a sops-encrypted file is joined to other documents; give each file its own -f"
        raise Refusal(file.source, why)
    return sops.Encrypted(file.source, file.text.encode(), "json" if file.is_json else "yaml")


def opened(written: ParsedFile, clear: ParsedFile, unpack: Unpack) -> list[Manifest]:
    """Places are those of the file as written, whose fields sops leaves where they are."""
    manifests: list[Manifest] = []
    for original, document in zip(_with_content(written), _with_content(clear), strict=True):
        if sops.is_for_an_operator(document.value):
            # Decrypted, its values would be stored in an object that is no Secret.
            manifests += written.manifests(original.value, original, unpack)
            continue
        for manifest in written.manifests(document.value, original, unpack):
            encrypted = manifest.part_of(original.value)
            # An empty string is one that sops leaves alone.
            changed = (at for at, value in scalars(manifest.body) if get_at(encrypted, at) != value)
            manifest.decrypted = set(changed)
            manifests.append(manifest)
    return manifests


def locked(file: ParsedFile) -> list[Manifest]:
    documents = _with_content(file)
    manifests = [
        m for each in documents for m in file.manifests(each.value, each, unchecked_manifests)
    ]
    for manifest in manifests:
        manifest.lock()
    return manifests


def _with_content(file: ParsedFile) -> list[Document]:
    """sops makes a document of a `---` at the end, which holds only its own settings."""
    return [each for each in file.documents if as_map(each.value).keys() - {"sops"}]
