"""The names and annotations of the Secrets that `--move-to-secrets` generates.

A Secret's *source* is the workload or ConfigMap that its values were moved out of.
"""

import re

from kubectl_safeapply.kube.annotations import MOVED_FROM, SHOWN_KEYS, listed_parts
from kubectl_safeapply.kube.encodings import decode_base64, fold_string_data
from kubectl_safeapply.kube.kinds import CONFIG_MAP, DATA_KINDS, DATA_SECTIONS, SECRET
from kubectl_safeapply.kube.objects import (
    ObjectRef,
    annotations,
    data_of,
    is_secret,
    name_before_hash,
)
from kubectl_safeapply.kube.paths import Object, without
from kubectl_safeapply.kube.references import uses_of
from kubectl_safeapply.kube.workloads import WORKLOADS

# The prefix of env variables that a move adds, so that they don't clash with the container's own.
ADDED_PREFIX = "SAFEAPPLY_"
_LONGEST_NAME = 253
_KINDS = {str(ObjectRef(*kind, "", "")): kind for kind in (*WORKLOADS, ("", "PodTemplate"))}
_KINDS["configmap/"] = CONFIG_MAP


def secret_of(source: ObjectRef, number: int = 0) -> ObjectRef:
    ending = f"-{source.kind.lower()}-credentials" + (f"-{number}" if number else "")
    name = source.name[: _LONGEST_NAME - len(ending)].rstrip(".-") + ending
    return ObjectRef(*SECRET, source.namespace, name)


def number_of(secret: ObjectRef, source: ObjectRef) -> int | None:
    """Returns N for the Secret `secret_of(source, N)`, or None for any other Secret."""
    digits = re.search(r"-([0-9]{1,9})$", secret.name)
    number = int(digits[1]) if digits else 0
    return number if secret == secret_of(source, number) else None


def ref_before_hash(ref: ObjectRef) -> ObjectRef | None:
    """Strips kustomize's hash from a ConfigMap's or Secret's ref. Returns None if there is no hash.

    The Secret `app-HASH-configmap-credentials`, made by moving a ConfigMap, gives ConfigMap `app`.
    """
    unmoved = ref.name.removesuffix("-configmap-credentials")
    if ref.group_kind not in DATA_KINDS or not (name := name_before_hash(unmoved)):
        return None
    return ref._replace(name=name, kind=ref.kind if unmoved == ref.name else "ConfigMap")


def source_of(secret: Object) -> ObjectRef | None:
    kind, slash, name = str(annotations(secret).get(MOVED_FROM)).partition("/")
    found = _KINDS.get(kind + slash) if is_secret(secret) else None
    return ObjectRef(*found, ObjectRef.of(secret).namespace, name) if found else None


def is_moved_config_map(obj: Object) -> bool:
    return SHOWN_KEYS in annotations(obj) and is_secret(obj)


def as_config_map(secret: Object) -> Object:
    """Converts a Secret to a ConfigMap. Values that are not UTF-8 go into `binaryData`."""
    secret, texts = fold_string_data(secret), {}
    for key, value in data_of(secret).items():
        content = decode_base64(str(value or "")) or b""
        if (text := content.decode(errors="replace")).encode() == content:
            texts[key] = text
    sections = {"data": texts, "binaryData": without(data_of(secret), texts)}
    filled = {name: section for name, section in sections.items() if section}
    return without(secret, ["data"]) | {"kind": "ConfigMap"} | filled


def numbers_in(workload: Object) -> list[int]:
    """Returns each N for which the workload uses `secret_of(workload, N)`, highest first."""
    numbers = (number_of(used, ObjectRef.of(workload)) for used in uses_of(workload))
    return sorted((number for number in numbers if number is not None), reverse=True)


def shown_keys(secret: Object) -> list[str]:
    return listed_parts(str(annotations(secret).get(SHOWN_KEYS) or ""))


def with_string_data(config_map: Object) -> Object:
    """Converts a ConfigMap to a Secret, with `data` as `stringData` and `binaryData` as `data`."""
    sections = {"stringData": config_map.get("data"), "data": config_map.get("binaryData")}
    filled = {name: section for name, section in sections.items() if section}
    return without(config_map, DATA_SECTIONS) | {"kind": "Secret"} | filled
