"""Compares desired and live values, allowing for the server's defaults and normalisation."""

import enum
from collections.abc import Iterator
from functools import lru_cache

from kubectl_safeapply.kube.paths import Json, Object, as_map, children
from kubectl_safeapply.kube.schemas import Schema
from kubectl_safeapply.merge.lists import by_slot
from kubectl_safeapply.merge.normal_forms import can_be_null, is_omitted, parse_quantity
from kubectl_safeapply.merge.ownership import FieldPath, decode_step, raw_entries

_DEFAULTED_WHEN_EMPTY = frozenset(
    {"apiGroup", "caBundle", "clusterIP", "imagePullPolicy", "protocol", "sessionAffinity", "type"}
)
# Fields that the server defaults in items of lists with no merge key. OpenAPI omits these defaults.
_DEFAULTED_IN_LISTS = _DEFAULTED_WHEN_EMPTY | {
    *("apiVersion", "divisor", "expirationSeconds", "kind", "port", "scope", "status", "volumeMode")
}


class Difference(enum.Enum):
    CHANGED = "changed"
    MISSING = "missing"
    UNVERIFIED = "unverified"


def same(left: Json, right: Json) -> bool:
    """Whether two JSON values are equal. Unlike `==`, it tells true from 1 and false from 0."""
    return left is right or (left == right and _same_booleans(left, right))


def _same_booleans(left: Json, right: Json) -> bool:
    if isinstance(left, dict | list):
        return left is right or all(
            type(child) is str or _same_booleans(child, right[step])
            for step, child in children(left)
        )
    return isinstance(left, bool) == isinstance(right, bool)


def matches_without_schema(desired: Object, live: Object) -> bool:
    """Whether `live` surely matches `desired`, given that `desired` is what was last applied.

    This shortcut needs no schema. If the object has just one field manager, managedFields shows
    which maps and lists merge by key. Any field that only `live` has there is a server default.
    """
    writers = [entry for entry in raw_entries(live) if entry.get("subresource") != "status"]
    fields = as_map(writers[0].get("fieldsV1")) if len(writers) == 1 else {}
    shared: Object = {"f:metadata": {"f:labels": {".": {}}, "f:annotations": {".": {}}}}
    return _holds(desired, live, fields | shared)


def _holds(desired: Json, live: Json, fields: Object) -> bool:
    if not fields or type(desired) is not type(live):
        return same(desired, live)
    if isinstance(desired, dict):
        for key, value in desired.items():
            stored = live.get(key)
            # Fast path: most fields are equal strings, and a run with no changes is mostly here.
            if type(value) is str and value == stored:
                continue
            if not _holds(value, stored, fields.get(f"f:{key}", {})):
                return False
        return True
    if same(desired, live):
        return True
    if not isinstance(desired, list) or len(desired) != len(live):
        return False
    keyed = {_item_key(step): below for step, below in fields.items() if step.startswith("k:")}
    names = [name for name, _ in next(iter(keyed), ())]
    return all(
        _holds(item, stored, keyed.get(tuple((n, as_map(stored).get(n)) for n in names), {}))
        for item, stored in zip(desired, live, strict=True)
    )


@lru_cache(maxsize=4096)
def _item_key(step: str) -> Json:
    return decode_step(step)


def is_settled(merged: Json, live: Json, schema: Schema) -> bool:
    """Whether writing `merged` would surely leave `live` unchanged. False if in doubt."""
    if same(merged, live):
        return True
    if isinstance(merged, dict) and isinstance(live, dict):
        return all(
            is_settled(merged.get(key), live.get(key), schema.field(key)) for key in merged | live
        )
    if isinstance(merged, list) and isinstance(live, list):
        return len(merged) == len(live) and all(
            is_settled(item, stored, schema.item) for item, stored in zip(merged, live, strict=True)
        )
    if merged is None:
        return same(schema.default, live)
    if live is None:
        is_collection = schema.node.get("type") == "array" or "additionalProperties" in schema.node
        return schema.built_in and is_collection and merged in ([], {})
    return _same_quantity(merged, live, schema)


def differences(
    wanted: Json, live: Json, schema: Schema, *, unknown: str | None = None, path: FieldPath = ()
) -> Iterator[tuple[FieldPath, Difference]]:
    """Yields each field of `wanted` that is missing or different in `live`.

    `unknown` is a placeholder such as `<redacted>`. A field that has this value in `wanted` can't
    be compared, so it is UNVERIFIED if `live` has the field.
    """
    if wanted is None:
        return
    if isinstance(wanted, dict) and (isinstance(live, dict) or (wanted and schema.is_free_form)):
        for key, value in wanted.items():
            field, stored = schema.field(key), as_map(live).get(key)
            if stored is not None or not is_omitted(key, value, schema):
                yield from differences(value, stored, field, unknown=unknown, path=(*path, key))
    elif (
        isinstance(wanted, list) and isinstance(live, list | None) and schema.list_keys is not None
    ):
        present = by_slot(live or [], schema)
        for slot, item in by_slot(wanted, schema).items():
            at = (*path, slot[0])
            if slot in present:
                yield from differences(item, present[slot], schema.item, unknown=unknown, path=at)
            else:
                yield at, Difference.MISSING
    elif isinstance(wanted, list) and isinstance(live, list) and len(wanted) == len(live):
        for index, (item, stored) in enumerate(zip(wanted, live, strict=True)):
            yield from differences(item, stored, schema.item, unknown=unknown, path=(*path, index))
    elif live is None:
        yield path, Difference.MISSING
    elif wanted == unknown:
        yield path, Difference.UNVERIFIED
    elif not same(wanted, live) and not _same_quantity(wanted, live, schema):
        gets_a_default = schema.built_in and wanted == "" and path[-1] in _DEFAULTED_WHEN_EMPTY
        if not gets_a_default:
            yield path, Difference.CHANGED


def is_defaulted(path: FieldPath, schema: Schema) -> bool:
    """Whether the server fills in a default for this field when a list item omits the field."""
    field = schema.at(path)
    return field.default is not None or (field.built_in and path[-1] in _DEFAULTED_IN_LISTS)


def _same_quantity(left: Json, right: Json, schema: Schema) -> bool:
    if not schema.is_quantity:
        return False
    amount = parse_quantity(left)
    return amount is not None and amount == parse_quantity(right)


def with_defaults(value: Json, schema: Schema) -> Json:
    """Returns a custom resource with its schema's defaults added and invalid nulls dropped."""
    if isinstance(value, list):
        return [with_defaults(item, schema.item) for item in value]
    if not isinstance(value, dict) or not schema.is_known:
        return value
    defaults = {key: schema.field(key).default for key in schema.properties if key not in value}
    defaults = {key: default for key, default in defaults.items() if default is not None}
    return {
        key: with_defaults(child, schema.field(key))
        for key, child in (value | defaults).items()
        if child is not None or can_be_null(schema.field(key))
    }
