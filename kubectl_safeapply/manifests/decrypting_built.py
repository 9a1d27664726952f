"""Decrypting the output of kustomize.

kustomize reorders and adds fields, which sops's checksum of the whole file (its MAC) forbids. So
sops gets only the encrypted values of a built object, and checks each of them alone.
"""

import base64
import json
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from kubectl_safeapply.kube.kinds import DATA_KINDS
from kubectl_safeapply.kube.objects import ObjectRef, holds_values, is_secret
from kubectl_safeapply.kube.paths import Json, Object, Path, as_map, replace_at, scalars, without
from kubectl_safeapply.manifests import sops
from kubectl_safeapply.manifests.documents import Refusal
from kubectl_safeapply.manifests.kustomization_files import KustomizationFiles
from kubectl_safeapply.manifests.manifest import Manifest

# These settings choose the fields to encrypt. All that sops gets from us is encrypted.
_CHOICE_OF_FIELDS = r"(?:un)?encrypted_\w+"
# sops's own lines in an env file.
_OF_DOTENV = (
    r"sops_(?:\w+__list_\d+.*|mac|mac_only_encrypted|lastmodified|version|shamir_threshold)"
)
_CHOICE_IN_DOTENV = f"sops_{_CHOICE_OF_FIELDS}"

_ONLY_DATA = r"data: ENC\[.*\s+sops:"
_FORMS = {
    ".yaml": "yaml",
    ".yml": "yaml",
    ".json": "json",
    ".dockerconfigjson": "json",
    ".env": "dotenv",
    ".ini": "ini",
}
_FILE_IN_A_CONFIG_MAP = (
    "the file is encrypted by sops, and would be applied as ciphertext; use a secretGenerator to "
    f"have it decrypted, or give this generator the annotation {sops.DECRYPT}: disabled"
)


@holds_values
class _Part(NamedTuple):
    """One run of sops, and how its output becomes values of an object."""

    job: sops.Encrypted
    values: Callable[[bytes], dict[Path, Json]]


def decrypt_built(
    manifests: Sequence[Manifest], build: str, sources: KustomizationFiles, *, may_lack_key: bool
) -> None:
    """Decrypts the objects that kustomize has built, in place."""
    parts = [
        (manifest, part) for manifest in manifests for part in _parts_of(manifest, build, sources)
    ]
    texts = sops.decrypt_all([part.job for _, part in parts], may_lack_key=may_lack_key)
    for (manifest, part), text in zip(parts, texts, strict=True):
        if text is None:
            manifest.lock()
        elif not manifest.is_locked:
            values = part.values(text)
            manifest.body = replace_at(manifest.body, values)
            manifest.decrypted = {*(manifest.decrypted or ()), *values}


def _parts_of(manifest: Manifest, build: str, sources: KustomizationFiles) -> Iterator[_Part]:
    """Takes sops's own entries out of the object, too."""
    body, ref = manifest.body, ObjectRef.of(manifest.body)
    source = f"{build}: {ref}"
    if sops.mac_of(body):
        manifest.body = _without_comments(without(body, ["sops"]))
        yield _resource(manifest.body, body["sops"], source)
    elif ref.group_kind in DATA_KINDS and not sops.is_for_an_operator(body):
        entries = _entries(body)
        if "sops_mac" in entries:
            own = [key for key in entries if re.fullmatch(f"{_OF_DOTENV}|{_CHOICE_IN_DOTENV}", key)]
            manifest.body = body | {"data": without(body["data"], own)}
            yield _variables(body, entries, source)
        for key, content in entries.items():
            if is_secret(body) and sops.PREFIX in content and not sops.is_ciphertext(content):
                yield _file(body, key, content, f"{source}: {key}")
            elif sops.is_whole_file(content) and sources.is_file_of_a_config_map(content):
                raise Refusal(f"{source}: {key}", _FILE_IN_A_CONFIG_MAP)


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
    form = _form_of(content)
    # As in Flux, the key's extension gives the format. A file that was encrypted whole stays as is.
    wanted = next((each for end, each in _FORMS.items() if key.endswith(end)), form)
    if form == "yaml" and not key.endswith(tuple(_FORMS)) and re.match(_ONLY_DATA, content):
        wanted = "binary"

    def values(text: bytes) -> dict[Path, Json]:
        # sops writes any file of unknown format just as it writes JSON whose only key is `data`.
        if form == "binary" and key.endswith(".json") and text.lstrip()[:1] not in (b"{", b"["):
            document = json.dumps({"data": text.decode(errors="replace")}, indent="\t")
            text = f"{document}\n".encode()
        return {("data", key): _stored(body, text)}

    output_form = "" if form in ("binary", wanted) else wanted
    return _Part(sops.Encrypted(source, content.encode(), form, output_form=output_form), values)


def _form_of(content: str) -> str:
    if re.match(r'\s*\{\s*"data"\s*:\s*"[^"]*"\s*,\s*"sops"', content):
        return "binary"
    if content.lstrip().startswith("{"):
        return "json"
    if re.search(r"(?m)^\[sops\]", content):
        return "ini"
    return "dotenv" if re.search(r"(?m)^sops_mac=", content) else "yaml"


def _entries(body: Object) -> dict[str, str]:
    """The text of each key. A ConfigMap has a file in `binaryData` if that is not UTF-8."""
    encoded = as_map(body.get("data" if is_secret(body) else "binaryData"))
    plain = {} if is_secret(body) else as_map(body.get("data"))
    return {key: str(text) for key, text in plain.items()} | {
        key: sops.text_in(value) for key, value in encoded.items()
    }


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
