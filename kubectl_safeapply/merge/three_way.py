"""The three-way merge: one pure function of record, manifest, live object and schema.

It reads only the record's keys, never its values, which is why the values can be removed.
Results share unchanged parts with the arguments, so nothing may be changed in place.
"""

from kubectl_safeapply.merge.built_in_kinds import with_added_tolerations
from kubectl_safeapply.merge.lists import by_slot, interleave
from kubectl_safeapply.merge.nulls import without_nulls
from kubectl_safeapply.merge.ownership import read_entries
from kubectl_safeapply.merge.schema import Schema
from kubectl_safeapply.merge.secret_data import fold_string_data
from kubectl_safeapply.objects import (
    Json,
    Object,
    as_list,
    as_map,
    without,
    without_path,
    without_server_metadata,
)


def merge(last: Object, desired: Object, live: Object, schema: Schema) -> Object:
    last, desired = (without_server_metadata(fold_string_data(obj)) for obj in (last, desired))
    # The record names the namespace even where the manifest leaves it to the context.
    last = without_path(last, ("metadata", "namespace"))
    for entry in read_entries(live, subresource="scale"):
        for path in entry.fields:
            # An autoscaler has taken the count over; removing it would scale to the default.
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
    # In kubectl's order, a new item goes first, but a map that replaces a dropped one goes last.
    dropped = len(present.keys() - wanted.keys()) - len(others) if schema.list_keys else 0
    replacements = [slot for slot in wanted if slot not in present][:dropped]
    return [
        _merge_value(recorded.get(slot), wanted[slot], present.get(slot), schema.item)
        if slot in wanted
        else present[slot]
        for slot in interleave(list(wanted), others, [*present, *replacements])
    ]


def _others_entries(last: Json, live: Json, schema: Schema) -> Json:
    """What stays of a field that the manifest drops: nothing, unless it is a shared collection."""
    if isinstance(live, dict) and schema.is_free_form and not schema.is_replaced_whole:
        return _merge_map(as_map(last), {}, live, schema)
    if isinstance(live, list) and schema.list_keys is not None:
        return _merge_list(as_list(last), [], live, schema)
    return None


def _with_one_source_each(merged: Json, desired: Json, schema: Schema) -> Json:
    """The variables with only the manifest's `value` or `valueFrom`, as the server refuses both."""
    if not isinstance(merged, list):
        return merged
    sources = {"value", "valueFrom"}
    wanted = by_slot(desired, schema)
    variables = []
    for slot, variable in by_slot(merged, schema).items():
        named = sources & as_map(without_nulls(wanted.get(slot))).keys()
        variables.append(without(variable, sources - named) if named else variable)
    return variables
