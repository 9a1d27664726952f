"""Builds the Secrets of a move, and tells which ConfigMaps can't become a Secret."""

import re
from collections.abc import Sequence

from kubectl_safeapply.kube.annotations import CREATE_ONLY, PUBLIC, SENSITIVE, WAVE, wave_of
from kubectl_safeapply.kube.encodings import encode_base64
from kubectl_safeapply.kube.kinds import CONFIG_MAP, DATA_SECTIONS
from kubectl_safeapply.kube.moved import secret_of
from kubectl_safeapply.kube.objects import (
    ObjectRef,
    annotations,
    kind_of,
    labels,
    with_annotation,
    with_metadata,
)
from kubectl_safeapply.kube.paths import Object, as_map, without
from kubectl_safeapply.kube.references import data_read_by

# Annotations that tell a tool how to apply, keep or show an object. The move's Secret copies them.
_COPIED = (
    r"kubectl-safeapply/(keep|recreate|public|sensitive)|argocd\.argoproj\.io/(?!tracking-id).*"
    r"|((meta\.)?helm\.sh|kustomize\.toolkit\.fluxcd\.io)/.*"
)
_CONFIG_MAP_FIELDS = {"apiVersion", "kind", "metadata", "immutable", *DATA_SECTIONS}


def is_valid(config_map: Object) -> bool:
    """Whether the ConfigMap has only known fields, string values, and no key in both sections."""
    # The server never validates a replaced ConfigMap, so a typo like `dta` would empty its Secret.
    text, binary = sections = [config_map.get(name) or {} for name in DATA_SECTIONS]
    is_text = all(
        type(each) is dict and all(isinstance(value, str | None) for value in each.values())
        for each in sections
    )
    return is_text and config_map.keys() <= _CONFIG_MAP_FIELDS and text.keys().isdisjoint(binary)


def why_no_secret_will_do(config_map: Object, readers: Sequence[Object]) -> str | None:
    if not is_valid(config_map):
        return "the ConfigMap is not valid"
    binary = as_map(config_map.get("binaryData"))
    for reader in readers if binary else ():
        for ref, keys, _ in data_read_by(reader, as_variables=True):
            if ref == ObjectRef.of(config_map) and (keys is None or keys & binary.keys()):
                return f"{ObjectRef.of(reader)} would get its binaryData as variables from a Secret"
    return None


def secret_for_config_map(config_map: Object, readers: Sequence[Object] = ()) -> Object:
    text, binary = (as_map(config_map.get(name)) for name in DATA_SECTIONS)
    data = {key: value and encode_base64(value) for key, value in text.items()} | binary
    secret = secret_for(config_map, secret_of(ObjectRef.of(config_map)).name, data, readers)
    secret = with_tool_annotations(config_map, secret)
    if (pointers := annotations(config_map).get(CREATE_ONLY)) is not None:
        in_data = re.sub(r"(?<![^,\s])/binaryData\b", "/data", str(pointers))
        secret = with_annotation(secret, CREATE_ONLY, in_data)
    if not data and config_map.get("data") is None:
        # Leave a blank or missing `data` blank or missing. The check against emptying a live Secret
        # by accident would take `{}` as deliberate.
        secret = without(secret, ["data"]) | ({"data": None} if "data" in config_map else {})
    return secret | {"immutable": True} if config_map.get("immutable") else secret


def secret_for(source: Object, name: str, data: Object, readers: Sequence[Object] = ()) -> Object:
    """Returns a Secret with the source's labels, in the earliest wave of `source` and `readers`."""
    meta = {"name": name, "namespace": ObjectRef.of(source).namespace, "labels": labels(source)}
    filled = {field: value for field, value in meta.items() if value}
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": filled, "data": data}
    wave = min(map(wave_of, (source, *readers)))
    return with_annotation(secret, WAVE, str(wave) if wave else None)


def with_tool_annotations(source: Object, secret: Object) -> Object:
    marks = {
        name: text for name, text in annotations(source).items() if re.fullmatch(_COPIED, name)
    }
    if kind_of(source) != CONFIG_MAP:
        marks = without(marks, [PUBLIC, SENSITIVE])  # these two point at the workload's fields
    return with_metadata(secret, annotations=annotations(secret) | marks) if marks else secret
