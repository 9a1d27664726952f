"""Builds JSON Patches that the server refuses if the object has changed since it was read."""

from collections.abc import Iterator

from kubectl_safeapply.kube.objects import metadata
from kubectl_safeapply.kube.paths import Json, Object, without
from kubectl_safeapply.kube.pointers import format_pointer
from kubectl_safeapply.merge.comparison import same

# The server takes at most 10,000 operations in a patch. So a map that needs more than this many is
# sent whole, unless it is the root or `metadata`.
_MOST_OPERATIONS_PER_MAP = 200
_GUARDED_METADATA = ("uid", "labels", "annotations", "finalizers", "ownerReferences")


def content(obj: Object) -> Object:
    """Returns the parts of an object that a status update does not change."""
    guarded = {key: metadata(obj).get(key) for key in _GUARDED_METADATA}
    return without(obj, ["status"]) | {"metadata": guarded}


def conditional_patch(live: Object, target: Object, *, ignore_status: bool = False) -> list[Object]:
    """Returns a patch from `live` to `target` that requires `live`'s resourceVersion.

    With `ignore_status`, it tests `content(live)` instead, so a status update is no conflict.
    """
    changes = list(_changes(live, target, ()))
    if not ignore_status:
        version = metadata(live)["resourceVersion"]
        return [*changes, _operation("add", ("metadata", "resourceVersion"), version)]
    # `get` gives None for an absent field, and a JSON Patch `test` for null passes on such a field.
    meta = metadata(live)
    tests = [_operation("test", ("metadata", key), meta.get(key)) for key in _GUARDED_METADATA]
    for key in without(target | live, ["apiVersion", "kind", "metadata", "status"]):
        tests.append(_operation("test", (key,), live.get(key)))
    return [*tests, *changes]


def _changes(live: Json, target: Json, path: tuple[str, ...]) -> Iterator[Object]:
    if same(live, target):
        return
    if isinstance(live, dict) and isinstance(target, dict) and "" not in live | target:
        removed = [key for key in live if key not in target]
        operations = [{"op": "remove", "path": format_pointer((*path, key))} for key in removed]
        for key, value in target.items():
            if key in live:
                operations += _changes(live[key], value, (*path, key))
            else:
                operations.append(_operation("add", (*path, key), value))
        if len(operations) <= _MOST_OPERATIONS_PER_MAP or path in ((), ("metadata",)):
            yield from operations
            return
    yield _operation("add", path, target)


def _operation(verb: str, path: tuple[str, ...], value: Json) -> Object:
    return {"op": verb, "path": format_pointer(path), "value": value}
