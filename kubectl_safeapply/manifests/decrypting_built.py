"""Decrypts the sops-encrypted values in the output of kustomize.

kustomize reorders and adds fields, which breaks sops's checksum of the whole file (its MAC). So we
send sops only the encrypted values, with `--ignore-mac`. sops still authenticates each value.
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

# sops's settings for which fields to encrypt. We drop them, as every field we send is encrypted.
_FIELD_SELECTORS = r"(?:un)?encrypted_\w+"
# The keys of sops's metadata in an env file, except for the `_FIELD_SELECTORS` settings.
_DOTENV_METADATA = (
    r"sops_(?:\w+__list_\d+.*|mac|mac_only_encrypted|lastmodified|version|shamir_threshold)"
)
_DOTENV_SOPS_KEYS = f"{_DOTENV_METADATA}|sops_{_FIELD_SELECTORS}"

_ONLY_DATA_KEY = r"data: ENC\[.*\s+sops:"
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
class _SopsRun(NamedTuple):
    """One run of sops. `job` is its input, and `values` turns its output into {path: value}."""

    job: sops.Encrypted
    values: Callable[[bytes], dict[Path, Json]]


def decrypt_built(
    manifests: Sequence[Manifest], build: str, sources: KustomizationFiles, *, may_lack_key: bool
) -> None:
    """Decrypts kustomize's objects in place.

    With `may_lack_key`, a missing key or sops program is no error; see `Manifest.lock`.
    """
    runs = [(each, run) for each in manifests for run in _runs_for(each, build, sources)]
    texts = sops.decrypt_all([run.job for _, run in runs], may_lack_key=may_lack_key)
    for (manifest, run), text in zip(runs, texts, strict=True):
        if text is None:
            manifest.lock()
        elif not manifest.lacks_key:
            values = run.values(text)
            manifest.body = replace_at(manifest.body, values)
            manifest.decrypted = {*(manifest.decrypted or ()), *values}


def _runs_for(manifest: Manifest, build: str, sources: KustomizationFiles) -> Iterator[_SopsRun]:
    """Yields the runs of sops that the object needs, and removes sops's metadata from its body."""
    body, ref = manifest.body, ObjectRef.of(manifest.body)
    source = f"{build}: {ref}"
    if sops.mac_of(body):
        manifest.body = _without_comments(without(body, ["sops"]))
        yield _for_resource(manifest.body, body["sops"], source)
    elif ref.group_kind in DATA_KINDS and not sops.is_for_an_operator(body):
        entries = _texts_by_key(body)
        if "sops_mac" in entries:
            own = [key for key in entries if re.fullmatch(_DOTENV_SOPS_KEYS, key)]
            manifest.body = body | {"data": without(body["data"], own)}
            yield _for_env_file(body, entries, source)
        for key, content in entries.items():
            if is_secret(body) and sops.PREFIX in content and not sops.is_ciphertext(content):
                yield _for_file(body, key, content, f"{source}: {key}")
            elif sops.is_whole_file(content) and sources.is_file_of_a_config_map(content):
                raise Refusal(f"{source}: {key}", _FILE_IN_A_CONFIG_MAP)


def _for_resource(body: Object, settings: Object, source: str) -> _SopsRun:
    """Prepares the decryption of an object that comes from an encrypted manifest file."""
    paths = [path for path, value in scalars(body) if sops.is_ciphertext(value)]
    kept = {key: each for key, each in settings.items() if not re.match(_FIELD_SELECTORS, key)}
    document = _only_ciphertext(body) | {"sops": kept | {"encrypted_regex": "^"}}

    def values(text: bytes) -> dict[Path, Json]:
        return dict(zip(paths, (value for _, value in scalars(json.loads(text))), strict=True))

    return _SopsRun(sops.Encrypted(source, json.dumps(document).encode(), "json", False), values)


def _for_env_file(body: Object, entries: dict[str, str], source: str) -> _SopsRun:
    """Prepares the decryption of a generator's `envs` file, whose lines are now keys of `data`."""
    lines = [
        f"{key}={content}\n"
        for key, content in entries.items()
        if sops.is_ciphertext(content) or re.fullmatch(_DOTENV_METADATA, key)
    ]

    def values(text: bytes) -> dict[Path, Json]:
        pairs = (line.partition(b"=") for line in re.split(rb"\r?\n", text) if line)
        return {("data", key.decode()): _as_data_value(body, value) for key, _, value in pairs}

    return _SopsRun(sops.Encrypted(source, "".join(lines).encode(), "dotenv", False), values)


def _for_file(body: Object, key: str, content: str, source: str) -> _SopsRun:
    """Prepares the decryption of a file in a generator's `files`. Its MAC is still valid."""
    form = _form_of(content)
    # Like Flux, convert the file to the format of `key`'s extension, unless the file is binary.
    wanted = next((each for end, each in _FORMS.items() if key.endswith(end)), form)
    if form == "yaml" and not key.endswith(tuple(_FORMS)) and re.match(_ONLY_DATA_KEY, content):
        wanted = "binary"

    def values(text: bytes) -> dict[Path, Json]:
        # A JSON file `{"data": ...}` is mistaken for binary, so sops unwraps it. Wrap it again.
        if form == "binary" and key.endswith(".json") and text.lstrip()[:1] not in (b"{", b"["):
            document = json.dumps({"data": text.decode(errors="replace")}, indent="\t")
            text = f"{document}\n".encode()
        return {("data", key): _as_data_value(body, text)}

    output_form = "" if form in ("binary", wanted) else wanted
    return _SopsRun(sops.Encrypted(source, content.encode(), form, output_form=output_form), values)


def _form_of(content: str) -> str:
    if re.match(r'\s*\{\s*"data"\s*:\s*"[^"]*"\s*,\s*"sops"', content):
        return "binary"
    if content.lstrip().startswith("{"):
        return "json"
    if re.search(r"(?m)^\[sops\]", content):
        return "ini"
    return "dotenv" if re.search(r"(?m)^sops_mac=", content) else "yaml"


def _texts_by_key(body: Object) -> dict[str, str]:
    """Returns the decoded text of each key in `data`, and in a ConfigMap's `binaryData`."""
    encoded = as_map(body.get("data" if is_secret(body) else "binaryData"))
    plain = {} if is_secret(body) else as_map(body.get("data"))
    return {key: str(text) for key, text in plain.items()} | {
        key: sops.text_in(value) for key, value in encoded.items()
    }


def _as_data_value(body: Object, content: bytes) -> str:
    return (base64.b64encode(content) if is_secret(body) else content).decode()


def _only_ciphertext(node: Json) -> Json:
    """Returns a copy with only the encrypted values. List indexes may change; sops ignores them."""
    if isinstance(node, dict):
        return {key: kept for key, child in node.items() if (kept := _only_ciphertext(child))}
    if isinstance(node, list):
        return list(filter(None, map(_only_ciphertext, node)))
    return node if sops.is_ciphertext(node) else None


def _without_comments(node: Json) -> Json:
    """Returns a copy without the list items in which sops stores encrypted YAML comments."""
    if isinstance(node, dict):
        return {key: _without_comments(child) for key, child in node.items()}
    if isinstance(node, list):
        items = (e for e in node if not (sops.is_ciphertext(e) and e.endswith("type:comment]")))
        return list(map(_without_comments, items))
    return node
