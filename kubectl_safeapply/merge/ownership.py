"""Reads and writes `metadata.managedFields`, which says which manager owns which field."""

import json
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from kubectl_safeapply.kube.objects import metadata, with_metadata
from kubectl_safeapply.kube.paths import Json, Object, Path, as_list, as_map, format_step, get_at
from kubectl_safeapply.kube.schemas import ItemKey, Schema, member_key

# Like a Path, but an item of a keyed list is named by its merge key, because its index can change.
FieldPath = tuple[str | int | ItemKey, ...]


class Entry(NamedTuple):
    header: Object  # the managedFields entry without its `fieldsV1`
    fields: frozenset[FieldPath]

    @property
    def manager(self) -> str:
        return str(self.header.get("manager", ""))

    @property
    def is_apply(self) -> bool:
        return self.header.get("operation") == "Apply"

    @property
    def version(self) -> str:
        return str(self.header.get("apiVersion", ""))

    @property
    def time(self) -> str:
        return str(self.header.get("time", ""))

    def is_apply_by(self, manager: str) -> bool:
        return self.is_apply and self.manager == manager and not self.header.get("subresource")

    def to_json(self) -> Object:
        tree: Object = {}
        for path in sorted(self.fields, key=len, reverse=True):
            node = tree
            for step in path:
                node = node.setdefault(_encode_step(step), {})
            if node:
                node["."] = {}
        return {**self.header, "fieldsType": "FieldsV1", "fieldsV1": tree}


def raw_entries(obj: Object) -> list[Object]:
    return [as_map(entry) for entry in as_list(metadata(obj).get("managedFields"))]


def read_entries(obj: Object, *, subresource: str | None = "") -> list[Entry]:
    """Returns the entries for `subresource`. Pass "" for the main resource, or None for all."""
    return [
        Entry(
            {key: value for key, value in entry.items() if key != "fieldsV1"},
            frozenset(_paths(as_map(entry.get("fieldsV1")), ())),
        )
        for entry in raw_entries(obj)
        if subresource in (None, entry.get("subresource", ""))
    ]


def joined(entries: Iterable[Entry]) -> list[Entry]:
    """Merges entries that have the same owner, as the server would keep only the last of them."""
    by_owner: dict[tuple[object, ...], Entry] = {}
    for entry in entries:
        owner = (entry.manager, entry.is_apply, entry.version, entry.header.get("subresource"))
        by_owner[owner] = entry._replace(fields=entry.fields | by_owner.get(owner, entry).fields)
    return list(by_owner.values())


def with_entries(obj: Object, entries: list[Entry]) -> Object:
    listed = [entry.to_json() for entry in entries if entry.fields]
    return with_metadata(obj, managedFields=listed) if listed else obj


def is_applied_by(obj: Object, manager: str) -> bool:
    # Pass no fields to `Entry`, as they are slow to decode and not needed here.
    return any(Entry(header, frozenset()).is_apply_by(manager) for header in raw_entries(obj))


def owners(entries: list[Entry], path: FieldPath) -> list[Entry]:
    """Returns the entries that own a field, or the atomic list around it, newest first."""
    whole = next((path[:at] for at, step in enumerate(path) if isinstance(step, int)), path)
    found = [entry for entry in entries if whole in entry.fields]
    return sorted(found, key=lambda entry: entry.time, reverse=True)


def last_writer(obj: Object, path: Path) -> str | None:
    """Returns the manager that last set a field, or None. `path` has indexes, not merge keys."""

    # This walks the raw entries, because decoding them all would be slow.
    def owns(tree: Object) -> bool:
        for at, step in enumerate(path):
            if not tree:
                return at > 0  # the field is inside an atomic list or map
            if isinstance(step, str):
                below = tree.get(f"f:{step}")
            else:
                item = as_map(get_at(obj, path[: at + 1])).items()
                keys = (
                    key for key in tree if key[0] == "k" and json.loads(key[2:]).items() <= item
                )
                below = tree.get(next(keys, ""))
            if below is None:
                return False
            tree = as_map(below)
        return True

    entries = [entry for entry in raw_entries(obj) if owns(as_map(entry.get("fieldsV1")))]
    return max(entries, key=lambda entry: str(entry.get("time")), default={}).get("manager")


def last_written(obj: Object, field: str) -> str:
    """Returns the newest `time` of the entries that own anything in a top-level field, or ""."""
    entries = (each for each in raw_entries(obj) if f"f:{field}" in as_map(each.get("fieldsV1")))
    return max((str(each.get("time", "")) for each in entries), default="")


def prefixes(path: FieldPath) -> list[FieldPath]:
    return [path[:length] for length in range(1, len(path) + 1)]


def keyed_path(obj: Object, path: Path, schema: Schema) -> FieldPath:
    """Returns the path with each index into a keyed list replaced by the item's merge key."""
    return tuple(
        schema.at(path[:at]).key_of(get_at(obj, path[: at + 1]))
        if isinstance(step, int) and schema.at(path[:at]).list_keys is not None
        else step
        for at, step in enumerate(path)
    )


def format_field_path(path: FieldPath) -> str:
    """Formats a path as `spec.containers[name=app].image`. A set's member is shown as `[]`."""
    # Leave out a set's member, because it is a value and could be sensitive.
    steps = (
        "[" + ",".join(f"{name}={value}" for name, value in step if name) + "]"
        if isinstance(step, tuple)
        else format_step(step)
        for step in path
    )
    return "".join(steps).removeprefix(".")


def decode_step(text: str) -> str | int | ItemKey:
    """Parses a key of `fieldsV1`, such as `f:spec` or `k:{"name":"app"}`."""
    kind, body = text[0], text[2:]
    if kind == "f":
        return body
    if kind == "k":
        return tuple(sorted(json.loads(body).items()))
    return int(body) if kind == "i" else member_key(json.loads(body))


def _encode_step(step: str | int | ItemKey) -> str:
    if not isinstance(step, tuple):
        return f"f:{step}" if isinstance(step, str) else f"i:{step}"
    key = dict(step)
    return f"v:{key['']}" if "" in key else f"k:{json.dumps(key, separators=(',', ':'))}"


def _paths(tree: Object, path: FieldPath) -> Iterator[FieldPath]:
    if path and (not tree or "." in tree):
        yield path
    for step, below in tree.items():
        if step != ".":
            yield from _paths(below, (*path, decode_step(step)))


class Locator:
    """Looks up managedFields paths in one object. A null counts as absent unless `finds_nulls`."""

    def __init__(self, obj: Object, *, finds_nulls: bool = False) -> None:
        self._obj = obj
        self._finds_nulls = finds_nulls
        self._indexes: dict[tuple[Path, tuple[str, ...]], dict[ItemKey, int]] = {}

    def __contains__(self, path: FieldPath) -> bool:
        return self.find(path) is not None

    def find(self, path: FieldPath) -> tuple[Path, Json] | None:
        """Returns the field's path with list indexes, and its value, or None if it is absent."""
        at: Path = ()
        node: Json = self._obj
        for step in path:
            found = self._position(at, as_list(node), step) if isinstance(step, tuple) else step
            places = as_map(node) if isinstance(found, str) else range(len(as_list(node)))
            if found is None or found not in places:
                return None
            if node[found] is None and not self._finds_nulls:
                return None
            at, node = (*at, found), node[found]
        return at, node

    def paths_of(self, fields: Iterable[FieldPath]) -> list[Path]:
        return [found[0] for found in map(self.find, fields) if found]

    def _position(self, at: Path, items: list[Json], key: ItemKey) -> int | None:
        names = tuple(name for name, _ in key)
        if (at, names) not in self._indexes:
            self._indexes[at, names] = {
                _key_of_item(item, names): position for position, item in enumerate(items)
            }
        index = self._indexes[at, names]
        # A manifest may omit a key field that has a default, so also try the key minus each field.
        partial = (key[:left_out] + key[left_out + 1 :] for left_out in range(len(key)))
        return next((index[each] for each in (key, *partial) if each and each in index), None)


def _key_of_item(item: Json, names: tuple[str, ...]) -> ItemKey:
    if names == ("",):
        return member_key(item)
    # Without this default, a port with no protocol would also match the same port on UDP.
    fields = {"protocol": "TCP", **as_map(item)}
    return tuple(
        (name, fields[name]) for name in names if isinstance(fields.get(name), str | int | float)
    )


def extract(live: Object, fields: Iterable[FieldPath], schema: Schema) -> Object:
    """Returns `live` cut down to `fields`, for use in place of a last-applied record."""
    locator = Locator(live, finds_nulls=not schema.built_in)
    tree: dict[str | int, Json] = {}
    for path in locator.paths_of(fields):
        node = tree
        for step in path:
            node = node.setdefault(step, {})
    return as_map(_select(live, tree, schema)) if tree else {}


def _select(node: Json, tree: dict[Json, Json], schema: Schema) -> Json:
    # The owner of a map or list owns its contents too only if the map or list is atomic.
    if not tree and (schema.is_owned_whole if schema.is_known else isinstance(node, list)):
        return node
    if isinstance(node, dict):
        return {key: _select(node[key], below, schema.field(key)) for key, below in tree.items()}
    if not isinstance(node, list):
        return node
    if schema.list_keys == ():
        return [node[index] for index in sorted(tree)]
    items = []
    for index in sorted(tree):
        keys: Object = {name: {} for name in schema.list_keys or () if name in as_map(node[index])}
        items.append(_select(node[index], keys | tree[index], schema.item))
    return items
