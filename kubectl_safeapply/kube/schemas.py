"""OpenAPI v3 schemas, and what they say about how to merge each field.

A schema comes from the server's OpenAPI document or from a CRD. The Secret's is defined here.
"""

import json
from collections.abc import Callable, Iterable
from functools import cached_property

from kubectl_safeapply.kube.objects import SERVER_METADATA
from kubectl_safeapply.kube.paths import Json, Object, as_list, as_map, get_at

# A list item's merge key, as sorted (field, value) pairs. For a member of a set, the field is "".
ItemKey = tuple[tuple[str, Json], ...]

# The prefix `io.k8s.` is not enough: schemas of CRDs in a `*.k8s.io` group start with it too.
_BUILT_IN_PREFIXES = (
    "io.k8s.api.",
    "io.k8s.apimachinery.",
    "io.k8s.apiextensions-apiserver.",
    "io.k8s.kube-aggregator.",
)
_PROSE = frozenset({"description", "example", "externalDocs", "x-kubernetes-validations"})


class Schema:
    """The schema of one field. Where nothing is known, maps merge and lists are replaced."""

    def __init__(
        self, node: Object, definitions: Object | None = None, *, built_in: bool = False
    ) -> None:
        self.definitions = definitions or {}
        self.type_name = _referenced_name(node) or ""
        self.node = {**as_map(self.definitions.get(self.type_name)), **node}
        self.built_in = built_in or self.type_name.startswith(_BUILT_IN_PREFIXES)
        self.properties = as_map(self.node.get("properties"))
        self._strategy = str(self.node.get("x-kubernetes-patch-strategy", "")).split(",")
        self._fields: dict[str | None, Schema] = {}

    @classmethod
    def from_compact(cls, compact: Object) -> "Schema":
        return cls({"$ref": compact["root"]}, compact["schemas"])

    def field(self, name: str) -> "Schema":
        if not self.node:
            return self
        slot = name if name in self.properties else None
        if slot not in self._fields:
            node = self.node.get("additionalProperties") if slot is None else self.properties[name]
            self._fields[slot] = self._child(as_map(node))
        return self._fields[slot]

    @cached_property
    def item(self) -> "Schema":
        node = as_map(self.node.get("items"))
        if self.retains_keys:
            node = {**node, "x-kubernetes-patch-strategy": "retainKeys"}
        return self._child(node)

    def at(self, path: Iterable[object]) -> "Schema":
        schema = self
        for step in path:
            schema = schema.field(step) if isinstance(step, str) else schema.item
        return schema

    def _child(self, node: Object) -> "Schema":
        return Schema(node, self.definitions, built_in=self.built_in)

    @property
    def short_name(self) -> str:
        return self.type_name.rpartition(".")[2]

    @property
    def is_known(self) -> bool:
        return bool(self.node)

    @property
    def is_free_form(self) -> bool:
        """Whether the schema lists no properties, as for `labels`, whose keys the user chooses."""
        return not self.properties

    @property
    def is_replaced_whole(self) -> bool:
        return "replace" in self._strategy

    @property
    def retains_keys(self) -> bool:
        """Whether the merge drops every key that the manifest lacks, as it does in a volume."""
        return "retainKeys" in self._strategy

    @property
    def is_owned_whole(self) -> bool:
        """Whether managedFields is known to treat this map or list as a single value."""
        if self.node.get("type") == "array":
            return self.list_keys is None
        return self.node.get("x-kubernetes-map-type") == "atomic"

    @property
    def is_quantity(self) -> bool:
        return self.type_name.endswith(".resource.Quantity")

    @property
    def default(self) -> Json:
        value = self.node.get("default")
        # Built-in schemas list Go's zero values as defaults, but those only mean "unset".
        return (value or None) if self.built_in else value

    @cached_property
    def list_keys(self) -> tuple[str, ...] | None:
        """A list's merge keys: () for a set, or None if the list is replaced whole."""
        map_keys = tuple(sorted(as_list(self.node.get("x-kubernetes-list-map-keys"))))
        if "merge" in self._strategy:
            merge_key = self.node.get("x-kubernetes-patch-merge-key")
            return map_keys or ((merge_key,) if merge_key else ())
        # kubectl replaces a built-in list that has no patch strategy, whatever its list type.
        if not self.built_in and self.node.get("x-kubernetes-list-type") in ("map", "set"):
            return map_keys
        return None

    def key_of(self, item: Json) -> ItemKey:
        if not self.list_keys or not isinstance(item, dict):
            return member_key(item)
        pairs = []
        for name in self.list_keys:
            value = item.get(name)
            if value is None or value == "":
                value = self.item.field(name).default or value
            if value is not None:
                pairs.append((name, repr(value) if isinstance(value, dict | list) else value))
        return tuple(pairs)


def member_key(value: Json) -> ItemKey:
    return (("", json.dumps(value, sort_keys=True)),)


def compact_schema(openapi: Object, api_version: str, kind: str) -> Object | None:
    """Returns the OpenAPI definitions that a kind uses, without `_PROSE`. None if not found."""
    group, _, version = api_version.rpartition("/")
    wanted = {"group": group, "version": version, "kind": kind}
    definitions = as_map(as_map(openapi.get("components")).get("schemas"))
    for root, node in definitions.items():
        if wanted in as_list(node.get("x-kubernetes-group-version-kind")):
            kept: Object = {}
            pending = [root]
            while pending:
                name = pending.pop()
                if name not in kept:
                    kept[name] = _without_prose(definitions.get(name, {}), pending)
            return {"root": root, "schemas": kept}
    return None


def _without_prose(node: Json, references: list[str]) -> Json:
    if not isinstance(node, dict):
        return node
    kept = {key: value for key, value in node.items() if key not in _PROSE}
    if name := _referenced_name(node):
        references.append(name)
    if properties := kept.get("properties"):
        kept["properties"] = {
            key: _without_prose(child, references) for key, child in properties.items()
        }
    for key in kept.keys() & {"items", "additionalProperties"}:
        kept[key] = _without_prose(kept[key], references)
    return kept


def _referenced_name(node: Object) -> str | None:
    for candidate in (node, *as_list(node.get("allOf"))):
        if "$ref" in candidate:
            return str(candidate["$ref"]).rpartition("/")[2]
    return None


UNKNOWN = Schema({})
# Schemas are fetched lazily, as a fetch can cost a request and most unchanged objects need none.
LazySchema = Callable[[], Schema]


def no_schema() -> Schema:
    return UNKNOWN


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
