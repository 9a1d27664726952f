"""Nulls in a manifest. Most mean "absent", but server-side apply stores some custom resources'."""

from kubectl_safeapply.kube.paths import Json, Path, children
from kubectl_safeapply.kube.schemas import Schema


def without_nulls(value: Json) -> Json:
    """The value without null fields. In a value that is written whole, null means "absent"."""
    if isinstance(value, dict):
        return {key: without_nulls(child) for key, child in value.items() if child is not None}
    if isinstance(value, list):
        return [without_nulls(item) for item in value]
    return value


def with_only_storable_nulls(value: Json, schema: Schema, path: Path = ()) -> Json:
    """The value with nulls only where the field is `nullable` or the schema says nothing."""
    if schema.built_in or path == ("metadata",):
        return without_nulls(value)
    if isinstance(value, list):
        return [with_only_storable_nulls(item, schema.item, (*path, 0)) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        key: with_only_storable_nulls(child, schema.field(key), (*path, key))
        for key, child in value.items()
        if child is not None or can_be_null(schema.field(key))
    }


def can_be_null(field: Schema) -> bool:
    return not field.built_in and (not field.is_known or bool(field.node.get("nullable")))


def null_paths(obj: Json, path: Path = ()) -> set[Path]:
    """The paths of the nulls, apart from those in the parts that the server writes."""
    return {
        found
        for step, child in children(obj)
        if path or step not in ("metadata", "status")
        for found in ([(*path, step)] if child is None else null_paths(child, (*path, step)))
    }
