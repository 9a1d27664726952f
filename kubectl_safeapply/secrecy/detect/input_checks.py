"""Checks a manifest, before any write, for mistakes that would leak or destroy a value."""

import json
import re
from collections.abc import Iterator, Mapping

from kubectl_safeapply.kube.annotations import (
    CHANGE_CAUSE,
    CREATE_ONLY,
    KEEP,
    MAY_MOVE,
    MOVED,
    MOVED_FROM,
    PUBLIC,
    READY_WHEN,
    RECREATE,
    RESTART_PENDING,
    SENSITIVE,
    SHOWN_KEYS,
    WAVE,
    invalid_annotations,
)
from kubectl_safeapply.kube.encodings import decode_base64, fold_string_data, text_of_base64
from kubectl_safeapply.kube.kinds import CONFIG_MAP, DATA_KINDS
from kubectl_safeapply.kube.objects import annotations, is_secret, kind_of
from kubectl_safeapply.kube.paths import Json, Object, Path, as_map, get_at, scalars
from kubectl_safeapply.kube.pointers import annotated_pointers, paths_below
from kubectl_safeapply.kube.schemas import SECRET_SCHEMA
from kubectl_safeapply.kube.workloads import containers_in
from kubectl_safeapply.predict.validation import Problem, decoding_problems
from kubectl_safeapply.secrecy.detect.findings import Findings
from kubectl_safeapply.secrecy.record.format import (
    GUESSED,
    MARKER_PATH,
    PLACEHOLDER,
    SEALED,
    is_stripped,
)
from kubectl_safeapply.secrecy.rules.guesser import BUILT_IN
from kubectl_safeapply.secrecy.rules.hits import Sensitive

POINTER_ANNOTATIONS = (SENSITIVE, PUBLIC, CREATE_ONLY)
_ANNOTATIONS = (*POINTER_ANNOTATIONS, WAVE, RECREATE, KEEP, READY_WHEN, MAY_MOVE)
_IN_EXPORTS = (RESTART_PENDING, MOVED, MOVED_FROM, SHOWN_KEYS, "kubectl-safeapply/moved-revision")

_SECRET_KEY = re.compile(r"(?!\.$|\.\.)[-._a-zA-Z0-9]{1,253}")
_LARGEST_DATA = 2**20
_JSON_KEYS = {
    "kubernetes.io/dockerconfigjson": ".dockerconfigjson",
    "kubernetes.io/dockercfg": ".dockercfg",
}
_NOT_A_KEY = (
    "is invalid as a key: use letters, digits, '-', '_' and '.', "
    "and write each entry as `KEY: value`"
)
_IS_MASKED = (
    f"has the placeholder {PLACEHOLDER} in place of a credential; apply the original manifest or, "
    f"if the text is meant, list the field in the annotation {PUBLIC}"
)
_TOO_LARGE = "is invalid, as it is too large: its values may have 1 MiB in all; split it"
_USE_THE_SOURCE = "apply the original manifest, or the output of `view-last-applied --reveal`"


def input_problems(manifest: Object, sensitive: Mapping[Path, Sensitive]) -> Iterator[Problem]:
    if is_stripped(manifest):
        yield Problem(MARKER_PATH, f"marks a record whose values were removed; {_USE_THE_SOURCE}")
    for name in annotations(manifest):
        path = ("metadata", "annotations", name)
        if name in (SEALED, GUESSED):
            yield Problem(path, f"belongs inside a record, not in a manifest; {_USE_THE_SOURCE}")
        elif name.startswith("kubectl-safeapply/") and name not in (*_ANNOTATIONS, *_IN_EXPORTS):
            known = ", ".join(_ANNOTATIONS)
            yield Problem(path, f"is unknown; the plugin's annotations are {known}")
    for name, fault in invalid_annotations(manifest):
        yield Problem(("metadata", "annotations", name), fault)
    text = repr(manifest)
    if len(text) > _LARGEST_DATA // 4:  # less can't be too large, even at four bytes a character
        yield from _size_problems(manifest)
    # Masking also hides random-looking values whose names suggest no credential. So refuse a bare
    # placeholder in any ConfigMap value, `env`, `args` or `command`, not just in `sensitive`.
    if PLACEHOLDER in text:
        bare = (at for at, value in _settings(manifest) if value == PLACEHOLDER)
        generated = {at: Sensitive("generated") for at in bare if not _is_public(manifest, at)}
        sensitive = {**generated, **sensitive}
    # A placeholder shows that this is masked output. Further errors would only be noise.
    if placeholder := next(placeholder_problems(manifest, sensitive), None):
        yield placeholder
    elif is_secret(manifest):
        yield from _secret_problems(manifest)
    else:
        meta = SECRET_SCHEMA.field("metadata")
        for name in ("labels", "annotations"):
            value = manifest["metadata"].get(name)
            yield from decoding_problems(value, meta.field(name), ("metadata", name))


def _settings(manifest: Object) -> Iterator[tuple[Path, Json]]:
    """Yields a ConfigMap's values, and the `env`, `args` and `command` of containers."""
    if kind_of(manifest) == CONFIG_MAP:
        yield from scalars(manifest.get("data"), ("data",))
    for path, container in containers_in(manifest).items():
        for field in ("env", "args", "command"):
            yield from scalars(container.get(field), (*path, field))


def placeholder_problems(
    manifest: Object, sensitive: Mapping[Path, Sensitive]
) -> Iterator[Problem]:
    for path in sorted(sensitive, key=str):
        found, value = sensitive[path], get_at(manifest, path)
        if path[-1] == CHANGE_CAUSE:
            continue  # the `scrub` command leaves a harmless placeholder in this annotation
        if not found.spans and str(value).startswith(PLACEHOLDER):
            yield Problem(path, f"is the placeholder {PLACEHOLDER}, not a value; {_USE_THE_SOURCE}")
            continue
        if found.detector == "secret" and path[-2:-1] == ("data",):
            value = text_of_base64(str(value))
        if is_masked_text(value, found) and not _is_public(manifest, path):
            yield Problem(path, _IS_MASKED)


def masked_over_live(manifest: Findings, live: Findings) -> Iterator[Problem]:
    """Yields a problem for each field where a placeholder would overwrite a live credential."""
    for path, found in live.fields.items():
        old, new = get_at(live.obj, path), get_at(manifest.obj, path)
        if isinstance(new, str) and new.count(PLACEHOLDER) > str(old).count(PLACEHOLDER):
            is_lost = any(str(part) not in new for part in found.parts_of(old))
            if is_lost and path[-1] != CHANGE_CAUSE and not _is_public(manifest.obj, path):
                yield Problem(path, _IS_MASKED)


def _is_public(manifest: Object, path: Path) -> bool:
    folded = ("data", *path[1:]) if is_secret(manifest) and path[0] == "stringData" else path
    return folded in paths_below(fold_string_data(manifest), annotated_pointers(manifest, PUBLIC))


def is_masked_text(value: Json, found: Sensitive | None = None) -> bool:
    """Whether a text has `<redacted>` in place of a credential, rather than just mentioning it."""
    if not isinstance(value, str) or PLACEHOLDER not in value:
        return False
    # Unless `found` is a guess, it covers the whole value. That value may be a config file in which
    # only the credentials were masked, so let the rules find where those credentials were.
    within = found if found and found.is_guess else BUILT_IN.in_text(value)
    return within is not None and any(PLACEHOLDER in part for part in within.parts_of(value))


def _size_problems(manifest: Object) -> Iterator[Problem]:
    """Yields a problem if the data of a Secret or ConfigMap exceeds 1 MiB."""
    if kind_of(manifest) not in DATA_KINDS:
        return
    folded = fold_string_data(manifest)
    size = 0
    for section in ("data", "binaryData"):
        is_base64 = is_secret(manifest) or section == "binaryData"
        for value in map(str, filter(None, as_map(folded.get(section)).values())):
            if is_base64:
                size += len("".join(value.split()).rstrip("=")) * 3 // 4
            else:
                size += len(value.encode())
    # The message omits the size, which could give away the length of a value.
    if size > _LARGEST_DATA:
        yield Problem((), _TOO_LARGE)


def _secret_problems(secret: Object) -> Iterator[Problem]:
    bad_keys = dict.fromkeys(
        (section, key)
        for section in ("data", "stringData")
        for key in as_map(secret.get(section))
        if not _SECRET_KEY.fullmatch(key)
    )
    for path in bad_keys:
        yield Problem(path, _NOT_A_KEY, hides_key=True)
    # Check even without strict validation, because the typo `stringdata` would empty the Secret.
    for problem in decoding_problems(secret, SECRET_SCHEMA):
        if problem.path in bad_keys:
            continue
        if problem.path[0] == "data" and problem.text.endswith("base64"):
            problem = problem._replace(text=f"{problem.text}; encode it, or move it to stringData")
        yield problem
    key = _JSON_KEYS.get(str(secret.get("type")))
    if key and isinstance(value := get_at(fold_string_data(secret), ("data", key)), str):
        try:
            json.loads(decode_base64(value) or b"")
        except (ValueError, RecursionError):
            section = "stringData" if key in as_map(secret.get("stringData")) else "data"
            yield Problem((section, key), "is invalid JSON")
