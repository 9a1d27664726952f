"""Runs sops without writing files, and detects leftover ciphertext so that it is not applied."""

import contextlib
import json
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from kubectl_safeapply.errors import printable
from kubectl_safeapply.kube.encodings import decode_base64
from kubectl_safeapply.kube.objects import ObjectRef, annotations, holds_values, is_secret
from kubectl_safeapply.kube.paths import Json, Object, Path, as_map, scalars, without
from kubectl_safeapply.manifests import programs
from kubectl_safeapply.manifests.documents import Refusal
from kubectl_safeapply.parallel import in_parallel
from kubectl_safeapply.predict.validation import compile_re2

PREFIX = "ENC[AES256_GCM,"
# Either the start or the end of `ENC[...]` is enough, so that damaged ciphertext matches too.
_CIPHERTEXT = r"ENC\[AES256_GCM,[^\n]*\s*|[^\n]*,iv:[^,\s]+,tag:[^,\s]+,type:\w+\]\s*"
_EMBEDDED_CIPHERTEXT = r"ENC\[AES256_GCM,data:[^,\s]*,iv:[^,\s]+,tag:[^,\s]+,type:\w+\]"
_EMBEDDED_MAC = r"""mac["']? *[:=] ?["']?ENC\["""
_PARALLEL_RUNS = 8

_CHANGED = "the file was changed after it was encrypted; restore it, and edit it only with sops"
_CHANGED_BY_A_BUILD = (
    "its values come from two encrypted files, as with an encrypted patch over an encrypted base, "
    "or one was edited without sops; keep all of an object's encrypted values in one file, and in "
    "an env file start each line with its key"
)
DECRYPT = "kustomize.toolkit.fluxcd.io/decrypt"
_CANNOT_CONVERT, _NO_KEY = 4, 128
_BY_EXIT_CODE = {
    25: _CHANGED,
    51: _CHANGED,
    52: _CHANGED,
    _NO_KEY: "none of your keys opens it; set SOPS_AGE_KEY or SOPS_AGE_KEY_FILE, or log in to "
    "its key service",
}


@holds_values
class Encrypted(NamedTuple):
    """The input and the settings for one run of `sops --decrypt`."""

    source: str
    text: bytes
    form: str  # json, yaml, dotenv, ini or binary
    checks_mac: bool = True
    output_form: str = ""  # the format to convert to, if any
    if_changed: str = ""  # replaces the message for a file that was changed after encryption


def decrypt_all(jobs: Sequence[Encrypted], *, may_lack_key: bool) -> list[bytes | None]:
    """Returns each job's clear text. With `may_lack_key`, gives None if sops or the key is missing.

    The first job runs alone with the terminal, so that sops can ask for a passphrase and an agent
    can cache the passphrase. The other jobs run in parallel without the terminal. If one of them
    finds no working key, it runs again with the terminal.
    """
    if not jobs:
        return []
    try:
        first = _run(jobs[0], has_terminal=True)
    except programs.MissingProgram:
        if may_lack_key:
            return [None] * len(jobs)
        raise
    texts = [_clear_text(jobs[0], first, may_lack_key)]
    tried = in_parallel(lambda job: _run(job, has_terminal=False), jobs[1:], _PARALLEL_RUNS)
    for job, done in zip(jobs[1:], tried, strict=True):
        again = _run(job, has_terminal=True) if done.code == _NO_KEY and _has_terminal() else done
        texts.append(_clear_text(job, again, may_lack_key))
    return texts


def _has_terminal() -> bool:
    with contextlib.suppress(OSError), open("/dev/tty", "rb"):
        return True
    return False


def _run(job: Encrypted, *, has_terminal: bool) -> programs.Finished:
    # Undo Windows line ends, because sops can't read its own env files if they have CRLF.
    text = job.text.replace(b"\r\n", b"\n") if job.text.endswith(b"\r\n") else job.text
    flags = ["--input-type", job.form, "--output-type", job.output_form or job.form]
    return programs.run(
        ["sops", "--decrypt", *flags, *(() if job.checks_mac else ["--ignore-mac"]), "/dev/stdin"],
        job.source,
        purpose="it is encrypted, and decrypting it",
        stdin=text,
        has_terminal=has_terminal,
    )


def _clear_text(job: Encrypted, done: programs.Finished, may_lack_key: bool) -> bytes | None:
    if done.code == _NO_KEY and may_lack_key:
        return None
    if done.code:
        unknown = f"it exited with code {done.code}; run `sops --decrypt` on the file to see why"
        why = _BY_EXIT_CODE.get(done.code, unknown)
        if why is _CHANGED:
            why = job.if_changed or (why if job.checks_mac else _CHANGED_BY_A_BUILD)
        elif done.code == _CANNOT_CONVERT and job.output_form:
            form = job.output_form
            why = f"its content can't be written as {form}, which the key's name asks for"
        raise Refusal(job.source, f"sops could not decrypt it: {why}")
    return done.output


def is_ciphertext(value: Json) -> bool:
    return isinstance(value, str) and bool(re.fullmatch(_CIPHERTEXT, value))


def mac_of(document: Json) -> Json:
    """Returns the sops checksum (MAC), or None if the document has none or must stay encrypted."""
    return None if is_for_an_operator(document) else as_map(as_map(document).get("sops")).get("mac")


def wrongly_unencrypted(document: Object) -> Iterator[Path]:
    """Yields the paths of clear values that an encrypted file's own settings say to encrypt."""
    settings = as_map(document.get("sops"))
    # We can't check sops's `*_comment_regex` settings, because our YAML reader drops comments.
    if mac_of(document) and not any(key.endswith("comment_regex") for key in settings):
        for path, value in scalars(without(document, ["sops"])):
            if value != "" and not is_ciphertext(value) and _is_to_be_encrypted(path, settings):
                yield path


def _is_to_be_encrypted(path: Path, settings: Object) -> bool:
    keys = [step for step in path if isinstance(step, str)]
    for rule in ("encrypted", "unencrypted"):
        suffix, regex = (str(settings.get(f"{rule}_{way}") or "") for way in ("suffix", "regex"))
        if suffix or regex:
            pattern = compile_re2(regex) if regex else re.compile(f"{re.escape(suffix)}$")
            return bool(pattern) and any(map(pattern.search, keys)) == (rule == "encrypted")
    return True


def is_for_an_operator(document: Json) -> bool:
    """Whether the object must stay encrypted: a SopsSecret, or Flux's `decrypt: disabled`."""
    is_marked = str(annotations(as_map(document)).get(DECRYPT)).lower() == "disabled"
    return is_marked or as_map(document).get("kind") == "SopsSecret"


def text_in(encoded: Json) -> str:
    """Decodes a file from base64 to text, even if it is UTF-16 or has a byte order mark."""
    content = decode_base64(str(encoded)) or b""
    return content.decode(json.detect_encoding(content), errors="replace")


def is_whole_file(text: str) -> bool:
    """Whether the text is an entire sops file, with its checksum, and not just a value."""
    return PREFIX in text and bool(re.search(_EMBEDDED_MAC, text))


def may_hold_ciphertext(text: str) -> bool:
    """A quick test for whether a file's text may hold ciphertext. It can't see into base64."""
    return PREFIX in text or "sops" in text


def refuse_encrypted(body: Object, where: Callable[[Path], str], *, is_built: bool = False) -> None:
    if is_for_an_operator(body):
        return
    if path := ("sops",) if mac_of(body) else next(_ciphertexts(body), None):
        advice = (
            "kustomize has parted a value from its file's `sops` block, as a List, a replacement "
            "or a merging generator does; give the value an object or an env file of its own"
            if is_built
            else "give its file to -f just as sops wrote it, or its kustomization to -k"
        )
        name = printable(str(ObjectRef.of(body))) if is_built else "this object"
        raise Refusal(where(path), f"{name} is still encrypted by sops; {advice}")


def _ciphertexts(body: Object) -> Iterator[Path]:
    """Yields the paths that hold ciphertext.

    Objects other than Secrets may carry a whole sops file as a value. Such a value does not count.
    """
    in_secret = is_secret(body)
    for path, value in scalars(body):
        text = text_in(value) if in_secret and path[0] == "data" else ""
        text = text or str(value)
        if PREFIX in text or ",tag:" in text:
            is_carried = not in_secret and is_whole_file(text)
            if is_ciphertext(text) or (re.search(_EMBEDDED_CIPHERTEXT, text) and not is_carried):
                yield path
