"""Files that sops encrypted: decrypted in memory, and never applied as they are."""

import re
from collections.abc import Callable

from kubectl_safeapply.manifests import programs
from kubectl_safeapply.manifests.parsed_file import ParsedFile
from kubectl_safeapply.manifests.refusal import Refusal
from kubectl_safeapply.objects import Json, Object, Path, as_map, get_at, is_secret, scalars

_PREFIX = "ENC[AES256_GCM,"
# kustomize's secretGenerator encodes what it finds, encrypted or not.
_PREFIX_IN_BASE64 = "RU5DW0FFUzI1Nl9HQ00s"
_CIPHERTEXT = re.escape(_PREFIX) + r"data:[^,]*,iv:[^,]+,tag:[^,]+,type:\w+\]\s*"

_CHANGED = "the file was changed after it was encrypted; restore it, and edit it only with sops"
_BY_EXIT_CODE = {
    25: _CHANGED,
    51: _CHANGED,
    52: _CHANGED,
    128: "none of your keys opens it; set SOPS_AGE_KEY_FILE, or log in to its key service",
}


def is_encrypted(file: ParsedFile) -> bool:
    return any(_has_sops_block(document.value) for document in file.documents)


def decrypt(file: ParsedFile) -> bytes:
    values = [as_map(document.value) for document in file.documents]
    macs = [as_map(value.get("sops")).get("mac") for value in values]
    if any(mac != macs[0] for mac in macs):
        raise Refusal(
            file.source,
            "a sops-encrypted file is joined to other documents; give each file its own -f",
        )
    if any(value.get("kind") == "SopsSecret" for value in values):
        # Decrypting it would store its values, in the clear, in an object that is no Secret.
        raise Refusal(
            file.source,
            "a SopsSecret is for its operator to decrypt; it holds no clear value, "
            "so use `kubectl apply`",
        )
    form = "json" if file.is_json else "yaml"
    done = programs.run(
        ["sops", "--decrypt", "--input-type", form, "--output-type", form, "/dev/stdin"],
        file.source,
        purpose="this file is encrypted, and decrypting it",
        stdin=file.text.encode(),
    )
    if done.code:
        unknown = f"it exited with code {done.code}; run `sops --decrypt` on the file to see why"
        why = _BY_EXIT_CODE.get(done.code, unknown)
        raise Refusal(file.source, f"sops could not decrypt this file: {why}")
    return done.output


def decrypted_paths(clear: Object, encrypted: Json) -> set[Path]:
    """Whatever is not just as it was written. An empty string is one that sops leaves alone."""
    return {path for path, value in scalars(clear) if get_at(encrypted, path) != value}


def may_hold_ciphertext(text: str) -> bool:
    """A quick test that spares most files the walk of `refuse_encrypted`."""
    return _PREFIX in text or _PREFIX_IN_BASE64 in text or "sops" in text


def refuse_encrypted(body: Object, where: Callable[[Path], str]) -> None:
    path = ("sops",) if _has_sops_block(body) else _first_ciphertext(body)
    if path:
        raise Refusal(
            where(path),
            "this object is still encrypted by sops; decrypt it first, "
            "or give its file to -f just as sops wrote it",
        )


def _has_sops_block(value: Json) -> bool:
    return "mac" in as_map(as_map(value).get("sops"))


def _first_ciphertext(body: Object) -> Path | None:
    if is_secret(body):
        for key, value in as_map(body.get("data")).items():
            if isinstance(value, str) and value.startswith(_PREFIX_IN_BASE64):
                return "data", key
    for path, value in scalars(body):
        if isinstance(value, str) and re.fullmatch(_CIPHERTEXT, value):
            return path
    return None
