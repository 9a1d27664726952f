"""The merge for library callers: checked arguments, and a result of their own."""

from kubectl_safeapply.errors import InputError
from kubectl_safeapply.merge.built_in_kinds import as_declared
from kubectl_safeapply.merge.create_only import create_only_pointers, with_live_values
from kubectl_safeapply.merge.schema import UNKNOWN, Schema, compact_schema
from kubectl_safeapply.merge.secret_data import fold_string_data
from kubectl_safeapply.merge.three_way import merge
from kubectl_safeapply.objects import (
    RECORD,
    Json,
    NotJsonError,
    Object,
    as_map,
    is_secret,
    json_copy,
    without_path,
)


def three_way_merge(
    last_applied: Object | None, desired: Object, live: Object, openapi: Object | None = None
) -> Object:
    """The live object with `desired` applied, less what `last_applied` had and `desired` drops.

    `last_applied` is the parsed record, stripped or not, or None if there is none. `openapi` is an
    OpenAPI v3 document, in which the schema is found by `desired`'s apiVersion and kind; without
    one, lists are replaced whole. The result shares nothing with the arguments, which stay as they
    are. Raises InputError for an argument that is not a JSON object.
    """
    last = {} if last_applied is None else _copy_of(last_applied, "last_applied")
    desired, live = _copy_of(desired, "desired"), _copy_of(live, "live")
    desired = without_path(desired, ("metadata", "annotations", RECORD))
    for section in ("data", "stringData"):
        # Folding would read it as empty, and so remove every key.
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
