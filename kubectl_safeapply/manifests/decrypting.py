"""From what sops has encrypted to manifests: the files of `-f`, and the output of kustomize.

kustomize reorders and adds fields, which sops's checksum of the whole file (its MAC) forbids. So
of a built object, sops gets only the encrypted values, and checks each of them alone.
"""

import base64
import json
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from kubectl_safeapply.kube.encodings import text_of_base64
from kubectl_safeapply.kube.kinds import DATA_KINDS
from kubectl_safeapply.kube.objects import ObjectRef, holds_values, is_secret
from kubectl_safeapply.kube.paths import (
    Json,
    Object,
    Path,
    as_map,
    get_at,
    replace_at,
    scalars,
    without,
)
from kubectl_safeapply.manifests import sops
from kubectl_safeapply.manifests.documents import Document, Refusal
from kubectl_safeapply.manifests.manifest import Manifest, Unpack, unchecked_manifests
from kubectl_safeapply.manifests.parsed_file import ParsedFile

# These settings choose the fields to encrypt. All that sops gets from us is encrypted.
_CHOICE_OF_FIELDS = r"(?:un)?encrypted_\w+"
# sops's own lines in an env file.
_OF_DOTENV = (
    r"sops_(?:\w+__list_\d+.*|mac|mac_only_encrypted|lastmodified|version|shamir_threshold)"
)
_CHOICE_IN_DOTENV = f"sops_{_CHOICE_OF_FIELDS}"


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
    manifests: list[Manifest] = []
    for document in _with_content(file):
        manifests += file.manifests(document.value, document, unchecked_manifests)
    for manifest in manifests:
        manifest.lock()
    return manifests


def _with_content(file: ParsedFile) -> list[Document]:
    """sops makes a document of a `---` at the end, which holds only its own settings."""
    return [each for each in file.documents if as_map(each.value).keys() - {"sops"}]


@holds_values
class _Part(NamedTuple):
    """One run of sops, and how its output becomes values of an object."""

    job: sops.Encrypted
    values: Callable[[bytes], dict[Path, Json]]


def decrypt_built(manifests: Sequence[Manifest], build: str, *, may_lack_key: bool) -> None:
    """Decrypts the objects that kustomize has built, in place."""
    parts = [(manifest, part) for manifest in manifests for part in _parts_of(manifest, build)]
    texts = sops.decrypt_all([part.job for _, part in parts], may_lack_key=may_lack_key)
    for (manifest, part), text in zip(parts, texts, strict=True):
        if text is None:
            manifest.lock()
        elif not manifest.is_locked:
            values = part.values(text)
            manifest.body = replace_at(manifest.body, values)
            manifest.decrypted = {*(manifest.decrypted or ()), *values}


def _parts_of(manifest: Manifest, build: str) -> Iterator[_Part]:
    """Takes sops's own entries out of the object, too."""
    body, source = manifest.body, f"{build}: {ObjectRef.of(manifest.body)}"
    if sops.mac_of(body):
        manifest.body = _without_comments(without(body, ["sops"]))
        yield _resource(manifest.body, body["sops"], source)
    elif ObjectRef.of(body).group_kind in DATA_KINDS:
        entries = {key: _content(body, key) for key in as_map(body.get("data"))}
        if "sops_mac" in entries:
            own = [key for key in entries if re.fullmatch(f"{_OF_DOTENV}|{_CHOICE_IN_DOTENV}", key)]
            manifest.body = body | {"data": without(body["data"], own)}
            yield _variables(body, entries, source)
        for key, content in entries.items() if is_secret(body) else ():
            if sops.PREFIX in content and not sops.is_ciphertext(content):
                yield _file(body, key, content, f"{source}: {key}")


def _resource(body: Object, settings: Object, source: str) -> _Part:
    paths = [path for path, value in scalars(body) if sops.is_ciphertext(value)]
    kept = {key: each for key, each in settings.items() if not re.match(_CHOICE_OF_FIELDS, key)}
    document = _only_ciphertext(body) | {"sops": kept | {"encrypted_regex": "^"}}

    def values(text: bytes) -> dict[Path, Json]:
        return dict(zip(paths, (value for _, value in scalars(json.loads(text))), strict=True))

    return _Part(sops.Encrypted(source, json.dumps(document).encode(), "json", False), values)


def _variables(body: Object, entries: dict[str, str], source: str) -> _Part:
    """A generator's `envs`. Each line of the file, sops's own too, has become a key."""
    lines = [
        f"{key}={content}\n"
        for key, content in entries.items()
        if sops.is_ciphertext(content) or re.fullmatch(_OF_DOTENV, key)
    ]

    def values(text: bytes) -> dict[Path, Json]:
        pairs = (line.partition(b"=") for line in re.split(rb"\r?\n", text) if line)
        return {("data", key.decode()): _stored(body, value) for key, _, value in pairs}

    return _Part(sops.Encrypted(source, "".join(lines).encode(), "dotenv", False), values)


def _file(body: Object, key: str, content: str, source: str) -> _Part:
    """An entry of a generator's `files`. It arrives as sops wrote it, so its MAC holds."""
    form = "yaml"
    if re.match(r'\s*\{\s*"data"\s*:\s*"[^"]*"\s*,\s*"sops"', content):
        form = "binary"
    elif content.lstrip().startswith("{"):
        form = "json"
    elif re.search(r"(?m)^\[sops\]", content):
        form = "ini"
    elif re.search(r"(?m)^sops_mac=", content):
        form = "dotenv"

    def values(text: bytes) -> dict[Path, Json]:
        # sops writes any file of unknown format just as it writes JSON whose only key is `data`.
        if form == "binary" and key.endswith(".json") and text.lstrip()[:1] not in (b"{", b"["):
            document = json.dumps({"data": text.decode(errors="replace")}, indent="\t")
            text = f"{document}\n".encode()
        return {("data", key): _stored(body, text)}

    return _Part(sops.Encrypted(source, content.encode(), form), values)


def _content(body: Object, key: str) -> str:
    text = str(get_at(body, ("data", key)))
    return text_of_base64(text) if is_secret(body) else text


def _stored(body: Object, content: bytes) -> str:
    return (base64.b64encode(content) if is_secret(body) else content).decode()


def _only_ciphertext(node: Json) -> Json:
    """A value is bound to the keys above it, but not to its position in a list."""
    if isinstance(node, dict):
        return {key: kept for key, child in node.items() if (kept := _only_ciphertext(child))}
    if isinstance(node, list):
        return list(filter(None, map(_only_ciphertext, node)))
    return node if sops.is_ciphertext(node) else None


def _without_comments(node: Json) -> Json:
    """sops keeps a comment in a list as an item, which it turns back only for its own output."""
    if isinstance(node, dict):
        return {key: _without_comments(child) for key, child in node.items()}
    if isinstance(node, list):
        items = (e for e in node if not (sops.is_ciphertext(e) and e.endswith("type:comment]")))
        return list(map(_without_comments, items))
    return node
