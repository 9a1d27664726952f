"""Schemas that need no server: a Secret's, and that of a CRD in the input."""

from kubectl_safeapply.merge.schema import Schema
from kubectl_safeapply.objects import SERVER_METADATA, Object, as_list, as_map, get_at

_META = "io.k8s.apimachinery.pkg.apis.meta.v1.ObjectMeta"
_STRING = {"type": "string"}
_BOOLEAN = {"type": "boolean"}
_STRING_MAP = {"type": "object", "additionalProperties": _STRING}
_MERGED_LIST = {"type": "array", "x-kubernetes-patch-strategy": "merge"}
_OWNER = {
    **dict.fromkeys(["apiVersion", "kind", "name", "uid"], _STRING),
    **dict.fromkeys(["blockOwnerDeletion", "controller"], _BOOLEAN),
}
_DEFINITIONS = {
    _META: {
        "type": "object",
        "properties": {
            **{name: {} for name in SERVER_METADATA},
            **dict.fromkeys(["name", "generateName", "namespace"], _STRING),
            **dict.fromkeys(["labels", "annotations"], _STRING_MAP),
            "finalizers": {**_MERGED_LIST, "items": _STRING},
            "ownerReferences": {
                **_MERGED_LIST,
                "x-kubernetes-patch-merge-key": "uid",
                "items": {"type": "object", "properties": _OWNER},
            },
        },
    }
}


def _resource(root: Object, *, built_in: bool) -> Schema:
    head = {
        "apiVersion": _STRING,
        "kind": _STRING,
        "metadata": {"$ref": f"#/components/schemas/{_META}"},
    }
    node = {"type": "object", **root, "properties": as_map(root.get("properties")) | head}
    return Schema(node, _DEFINITIONS, built_in=built_in)


SECRET_SCHEMA = _resource(
    {
        "properties": {
            "data": {"type": "object", "additionalProperties": {**_STRING, "format": "byte"}},
            "stringData": _STRING_MAP,
            "type": _STRING,
            "immutable": _BOOLEAN,
        }
    },
    built_in=True,
)


def served_version(crd: Object, version: str) -> Object | None:
    for entry in map(as_map, as_list(get_at(crd, ("spec", "versions")))):
        if entry.get("name") == version and entry.get("served"):
            return entry
    return None


def crd_schema(version_entry: Object) -> Schema:
    return _resource(as_map(get_at(version_entry, ("schema", "openAPIV3Schema"))), built_in=False)
