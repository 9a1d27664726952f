"""The names and marks of the Secrets that `--move-to-secrets` makes."""

import re

from kubectl_safeapply.kube.annotations import MOVED_FROM, SHOWN_KEYS, listed_parts
from kubectl_safeapply.kube.encodings import decode_base64, fold_string_data
from kubectl_safeapply.kube.kinds import CONFIG_MAP, DATA_SECTIONS, SECRET
from kubectl_safeapply.kube.objects import ObjectRef, annotations, data_of, is_secret
from kubectl_safeapply.kube.paths import Object, without
from kubectl_safeapply.kube.references import uses_of
from kubectl_safeapply.kube.workloads import WORKLOADS

# Of the variables that a move adds. No program reads such a name as one of its settings.
ADDED_PREFIX = "SAFEAPPLY_"
_LONGEST_NAME = 253
_KINDS = {str(ObjectRef(*kind, "", "")): kind for kind in (*WORKLOADS, ("", "PodTemplate"))}
_KINDS["configmap/"] = CONFIG_MAP


def secret_of(source: ObjectRef, number: int = 0) -> ObjectRef:
    ending = f"-{source.kind.lower()}-credentials" + (f"-{number}" if number else "")
    name = source.name[: _LONGEST_NAME - len(ending)].rstrip(".-") + ending
    return ObjectRef(*SECRET, source.namespace, name)


def number_of(secret: ObjectRef, source: ObjectRef) -> int | None:
    """Which of the source's Secrets it is. That is 0 if it has no number, and None for another."""
    digits = re.search(r"-([0-9]{1,9})$", secret.name)
    number = int(digits[1]) if digits else 0
    return number if secret == secret_of(source, number) else None


def source_of(secret: Object) -> ObjectRef | None:
    kind, slash, name = str(annotations(secret).get(MOVED_FROM)).partition("/")
    found = _KINDS.get(kind + slash) if is_secret(secret) else None
    return ObjectRef(*found, ObjectRef.of(secret).namespace, name) if found else None


def holds_a_config_map(obj: Object) -> bool:
    return SHOWN_KEYS in annotations(obj) and is_secret(obj)


def as_config_map(secret: Object) -> Object:
    """A stored Secret as a ConfigMap with the same metadata. What is not UTF-8 is binaryData."""
    secret, texts = fold_string_data(secret), {}
    for key, value in data_of(secret).items():
        content = decode_base64(str(value or "")) or b""
        if (text := content.decode(errors="replace")).encode() == content:
            texts[key] = text
    sections = {"data": texts, "binaryData": without(data_of(secret), texts)}
    filled = {name: section for name, section in sections.items() if section}
    return without(secret, ["data"]) | {"kind": "ConfigMap"} | filled


def numbers_in(workload: Object) -> list[int]:
    """The numbers of the workload's own Secrets that it names, highest first."""
    numbers = (number_of(used, ObjectRef.of(workload)) for used in uses_of(workload))
    return sorted((number for number in numbers if number is not None), reverse=True)


def shown_keys(secret: Object) -> list[str]:
    return listed_parts(str(annotations(secret).get(SHOWN_KEYS) or ""))


def with_string_data(config_map: Object) -> Object:
    """The Secret that `as_config_map` was given, as people would write it."""
    sections = {"stringData": config_map.get("data"), "data": config_map.get("binaryData")}
    filled = {name: section for name, section in sections.items() if section}
    return without(config_map, DATA_SECTIONS) | {"kind": "Secret"} | filled
