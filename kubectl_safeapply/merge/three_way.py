"""The three-way merge of the last-applied record, the manifest and the live object.

From the record it needs only the keys and what identifies list items, so the rest can be redacted.
Results share unchanged parts with the arguments, so nothing may be changed in place.
`three_way_merge` is the public form of `merge`, and checks and copies its arguments first.
"""

from kubectl_safeapply.errors import InputError
from kubectl_safeapply.kube.annotations import RECORD
from kubectl_safeapply.kube.encodings import fold_string_data
from kubectl_safeapply.kube.objects import is_secret, without_server_metadata
from kubectl_safeapply.kube.paths import (
    Json,
    NotJsonError,
    Object,
    as_list,
    as_map,
    json_copy,
    without,
    without_path,
)
from kubectl_safeapply.kube.schemas import UNKNOWN, Schema, compact_schema
from kubectl_safeapply.merge.create_only import create_only_pointers, with_live_values
from kubectl_safeapply.merge.lists import by_slot, interleave
from kubectl_safeapply.merge.normal_forms import without_nulls
from kubectl_safeapply.merge.ownership import read_entries
from kubectl_safeapply.merge.special_fields import as_declared, with_added_tolerations


def merge(last: Object, desired: Object, live: Object, schema: Schema) -> Object:
    last, desired = (without_server_metadata(fold_string_data(obj)) for obj in (last, desired))
    # The record has a namespace even if the manifest has none. Don't remove the live namespace.
    last = without_path(last, ("metadata", "namespace"))
    for entry in read_entries(live, subresource="scale"):
        for path in entry.fields:
            # An autoscaler now owns `replicas`. Removing the field would reset it to the default.
            last = without_path(last, tuple(map(str, path)))
    return _merge_map(last, with_added_tolerations(desired, live, last), live, schema)


def _merge_value(last: Json, desired: Json, live: Json, schema: Schema) -> Json:
    if isinstance(desired, dict) and isinstance(live, dict) and not schema.is_replaced_whole:
        return _merge_map(as_map(last), desired, live, schema)
    if isinstance(desired, list) and isinstance(live, list) and schema.list_keys is not None:
        return _merge_list(as_list(last), desired, live, schema)
    return without_nulls(desired)


def _merge_map(last: Object, desired: Object, live: Object, schema: Schema) -> Object:
    if schema.retains_keys and desired:
        live = {key: value for key, value in live.items() if key in desired}
    merged = dict(live)
    for key in last | desired:
        field = schema.field(key)
        if desired.get(key) is not None:
            merged[key] = _merge_value(last.get(key), desired[key], live.get(key), field)
            if key == "env" and field.list_keys == ("name",):
                merged[key] = _with_one_source_each(merged[key], desired[key], field)
        elif key in live and (others := _others_entries(last.get(key), live[key], field)):
            merged[key] = others
        else:
            merged.pop(key, None)
    return merged


def _merge_list(
    last: list[Json], desired: list[Json], live: list[Json], schema: Schema
) -> list[Json]:
    recorded, wanted, present = (by_slot(items, schema) for items in (last, desired, live))
    our_keys = {key for key, _ in recorded | wanted}
    others = [slot for slot in present if slot[0] not in our_keys]
    # As in kubectl, a new item goes before other writers' items. But for each item that we drop,
    # one new item counts as its replacement, and is ordered as if it were last in the live list.
    dropped = len(present.keys() - wanted.keys()) - len(others) if schema.list_keys else 0
    replacements = [slot for slot in wanted if slot not in present][:dropped]
    return [
        _merge_value(recorded.get(slot), wanted[slot], present.get(slot), schema.item)
        if slot in wanted
        else present[slot]
        for slot in interleave(list(wanted), others, [*present, *replacements])
    ]


def _others_entries(last: Json, live: Json, schema: Schema) -> Json:
    """For a map or list that the manifest drops, returns other writers' entries. Falsy if none."""
    if isinstance(live, dict) and schema.is_free_form and not schema.is_replaced_whole:
        return _merge_map(as_map(last), {}, live, schema)
    if isinstance(live, list) and schema.list_keys is not None:
        return _merge_list(as_list(last), [], live, schema)
    return None


def _with_one_source_each(merged: Json, desired: Json, schema: Schema) -> Json:
    """Keeps only the manifest's choice of `value` or `valueFrom`, as a variable can't have both."""
    if not isinstance(merged, list):
        return merged
    sources = {"value", "valueFrom"}
    wanted = by_slot(desired, schema)
    variables = []
    for slot, variable in by_slot(merged, schema).items():
        named = sources & as_map(without_nulls(wanted.get(slot))).keys()
        variables.append(without(variable, sources - named) if named else variable)
    return variables


def three_way_merge(
    last_applied: Object | None, desired: Object, live: Object, openapi: Object | None = None
) -> Object:
    """Returns `live` with `desired` applied, and without the fields that only `last_applied` has.

    `last_applied` is the parsed last-applied annotation, stripped or not, or None. `openapi` is an
    OpenAPI v3 document, in which the schema is found by `desired`'s apiVersion and kind; without
    one, lists are replaced whole. The result shares nothing with the arguments, which stay as they
    are. Raises InputError for an argument that is not a JSON object.
    """
    last = {} if last_applied is None else _copy_of(last_applied, "last_applied")
    desired, live = _copy_of(desired, "desired"), _copy_of(live, "live")
    desired = without_path(desired, ("metadata", "annotations", RECORD))
    for section in ("data", "stringData"):
        # `fold_string_data` would treat a non-dict as empty, and the merge would remove every key.
        if is_secret(desired) and not isinstance(desired.get(section), dict | None):
            raise InputError(f"desired: a Secret's {section} must be a dict")
    try:
        schema = UNKNOWN if openapi is None else _schema_of(desired, openapi)
        pointers = create_only_pointers(desired)
        last, desired = as_declared(last, desired), as_declared(desired)
        wanted = with_live_values(fold_string_data(desired), live, pointers, schema)
        return merge(last, wanted, live, schema)
    except UnicodeEncodeError:
        raise InputError("a Secret's stringData holds a lone surrogate, not text") from None
    except (AttributeError, LookupError, TypeError, ValueError):
        raise InputError("openapi, or live's metadata.managedFields, is malformed") from None


def _schema_of(desired: Object, openapi: Object) -> Schema:
    if not as_map(as_map(openapi).get("components")).get("schemas"):
        raise InputError("openapi must be an OpenAPI v3 document, a dict with components.schemas")
    compact = compact_schema(openapi, str(desired.get("apiVersion")), str(desired.get("kind")))
    return UNKNOWN if compact is None else Schema.from_compact(compact)


def _copy_of(obj: Json, name: str) -> Object:
    if not isinstance(obj, dict):
        raise InputError(f"{name} must be a dict, not {type(obj).__name__}")
    try:
        return as_map(json_copy(obj))
    except NotJsonError as error:
        raise InputError(f"{name} {error}") from None
