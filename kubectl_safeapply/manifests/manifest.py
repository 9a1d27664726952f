"""`Manifest`, and the functions that extract manifests from a document and validate them."""

import json
from collections.abc import Callable, Collection, Iterable, Iterator

from kubectl_safeapply.errors import InputError
from kubectl_safeapply.kube.objects import ObjectRef, identity_of, labels, metadata
from kubectl_safeapply.kube.paths import (
    Json,
    NotJsonError,
    Object,
    Path,
    as_list,
    as_map,
    get_at,
    json_copy,
    scalars,
    without,
)
from kubectl_safeapply.manifests import sops
from kubectl_safeapply.manifests.documents import BadNode, Refusal
from kubectl_safeapply.manifests.json_reader import OUT_OF_RANGE, check_characters
from kubectl_safeapply.manifests.models import is_model, without_models
from kubectl_safeapply.manifests.yaml_scalars import go_number

Locate = Callable[[Path], str]  # gives the file and line of a path in a document
Unpack = Callable[[Json, Locate], Iterator["Manifest"]]

_LIST_FIELDS = frozenset({"apiVersion", "kind", "metadata", "items"})


class Manifest:
    """One object of the input, which knows the place (file and line) of each of its fields.

    `body` is plain JSON, and shares no map or list with another manifest.
    """

    def __init__(self, body: Object, locate: Locate, prefix: Path = ()) -> None:
        self.body = body
        self.is_yaml = False
        self.lacks_key = False  # whether sops encrypted it and we have no key
        self.ciphertext: Object | None = None  # the encrypted object, if we have no key
        self.decrypted: Collection[Path] | None = None  # the fields that sops decrypted
        # `is_blank_at(path)` tells whether nothing is written after a key, as in `password:`.
        # The path starts at the document's root, which may be a List around this object.
        self.is_blank_at: Callable[[Path], bool] = lambda _path: False
        # Returns the section and name of each blank data key that kustomize has dropped.
        self.dropped_blanks: Callable[[], Iterable[tuple[str, str]]] = lambda: ()
        # `find_text(place, text, skip)` returns the file:line of `text` inside a value. `place` is
        # the file:line of the value's key, and `skip` is the number of earlier matches to skip.
        self.find_text: Callable[[str, str, int], str | None] = lambda *_: None
        self._locate = locate
        self._prefix = prefix

    def where(self, path: Path = ()) -> str:
        """Returns the place of a field's key, such as `db.yaml:7`, or of its nearest parent."""
        return self._locate((*self._prefix, *path))

    def where_in(self, path: Path, start: int, end: int) -> str:
        """Returns the file and line of the characters `start:end` of the string at `path`."""
        value, place = str(get_at(self.body, path)), self.where(path)
        wanted = value[start:end].strip().partition("\n")[0]
        return self.find_text(place, wanted, value[:start].count(wanted)) or place

    def relocate(self, locate: Callable[[], str]) -> None:
        """Makes `where` return `locate()` for every field. `locate` runs only when `where` does."""
        self._locate = lambda _path: locate()

    def is_blank(self, path: Path) -> bool:
        """Whether a field may be empty by accident, as when `password: $UNSET` became `password:`.

        A null counts too, because kustomize and other tools print a blank that way.
        """
        value = as_map(get_at(self.body, path[:-1])).get(str(path[-1]), False)
        # Check non-empty maps and lists too: a kustomize patch may have filled a blank field.
        may_be_blank = not value or isinstance(value, dict | list)
        return value is None or (may_be_blank and self.is_blank_at((*self._prefix, *path)))

    def lock(self) -> None:
        """Marks the object as one that we can't decrypt, and moves its body to `ciphertext`.

        `body` keeps only apiVersion, kind, name and namespace. It becomes {} if any of these is
        encrypted, or if any but the namespace is missing.
        """
        identity = identity_of({"apiVersion": None, "kind": None} | self.body)
        is_readable = all(
            (identity["apiVersion"], identity["kind"], metadata(identity).get("name"))
        )
        is_readable &= not any(sops.is_ciphertext(value) for _, value in scalars(identity))
        self.ciphertext = self.ciphertext or without(self.body, ["sops"])
        self.body, self.lacks_key = identity if is_readable else {}, True

    @property
    def has_unknown_labels(self) -> bool:
        """Whether the labels are unknown for lack of a sops key, so no selector can be tested."""
        return self.lacks_key or bool(self.ciphertext and sops.PREFIX in str(labels(self.body)))

    def use_ciphertext(self) -> None:
        """Puts back the encrypted body that `lock` removed, so that `--base` can compare it."""
        if self.ciphertext and self.body:
            self.body, self.lacks_key = self.ciphertext, False
            sealed = (at for at, value in scalars(self.body) if sops.PREFIX in str(value))
            self.decrypted = {*(self.decrypted or ()), *sealed}

    def part_of(self, document: Json) -> Json:
        """Returns this object from `document`, a copy of its source such as the encrypted one."""
        return get_at(document, self._prefix)

    def key_may_be_a_value(self, path: Path) -> bool:
        """Whether a key may really be part of a value, as `two` is in `{password: one,two}`."""
        neighbours = (key for key in as_map(get_at(self.body, path[:-1])) if key != path[-1])
        line = self.where(path)
        return self.is_yaml and any(self.where((*path[:-1], key)) == line for key in neighbours)


def manifests_from_objects(objects: Iterable[object]) -> list[Manifest]:
    """Validates and copies the dicts or `kubernetes` models that a Python caller passed."""
    is_single = isinstance(objects, dict | str | bytes) or is_model(objects)
    if is_single or not isinstance(objects, Iterable):
        raise InputError("objects must be a list of objects; put a single one in a list")
    return [
        each for at, obj in enumerate(objects) for each in _checked_copies(obj, f"objects[{at}]")
    ]


def _checked_copies(obj: object, place: str) -> Iterator[Manifest]:
    try:
        body = json_copy(without_models(obj, place), go_number)
        check_characters(json.dumps(body, ensure_ascii=False))
    except OverflowError:
        raise Refusal(place, f"holds infinity or NaN, or {OUT_OF_RANGE}") from None
    except (BadNode, NotJsonError) as error:
        raise Refusal(place, str(error)) from None
    for manifest in checked_manifests(body, lambda _path: place):
        sops.refuse_encrypted(manifest.body, manifest.where)
        yield manifest


def checked_manifests(document: Json, locate: Locate) -> Iterator[Manifest]:
    for manifest in _objects_in(document, locate):
        _check_identity(manifest)
        yield manifest


def manifests_to_mask(document: Json, locate: Locate) -> Iterator[Manifest]:
    """Yields the objects for `mask`. Each needs only a kind, so that we can recognize Secrets."""
    for manifest in _objects_in(document, locate):
        _check_text(manifest, ("kind",))
        yield manifest


def _objects_in(document: Json, locate: Locate) -> Iterator[Manifest]:
    for path, body in _flatten(document, ()):
        if not isinstance(body, dict):
            raise Refusal(locate(path), _why_no_object(body))
        yield Manifest(body, locate, path)


def unchecked_manifests(document: Json, locate: Locate) -> Iterator[Manifest]:
    return (Manifest(as_map(body), locate, path) for path, body in _flatten(document, ()))


def exported_manifests(document: Json, locate: Locate) -> Iterator[Manifest]:
    """Yields each object that has metadata. A missing apiVersion, kind or name becomes empty."""
    roots: Iterable[tuple[Path, Json]] = [((), document)]
    if isinstance(document, list):
        roots = (((index,), item) for index, item in enumerate(document))
    for root_path, root in roots:
        for path, body in _flatten(root, root_path):
            if isinstance(body, dict) and isinstance(meta := body.get("metadata"), dict):
                for parent, key in (body, "apiVersion"), (body, "kind"), (meta, "name"):
                    parent[key] = _as_text(parent.get(key))
                if "namespace" in meta:
                    meta["namespace"] = _as_text(meta["namespace"])
                yield Manifest(body, locate, path)


def _as_text(value: Json) -> str:
    return "" if value is None or isinstance(value, dict | list) else str(value)


def _flatten(node: Json, path: Path) -> Iterator[tuple[Path, Json]]:
    if not _is_list_object(node):
        yield path, node
        return
    item_kind = _as_text(node.get("kind")).removesuffix("List")
    for index, item in enumerate(as_list(node.get("items"))):
        # The server omits apiVersion and kind from the items of a typed list, such as SecretList.
        if item_kind and isinstance(item, dict) and not item.get("kind"):
            item["kind"] = item_kind
            item["apiVersion"] = item.get("apiVersion") or node.get("apiVersion")
        yield from _flatten(item, (*path, "items", index))


def _is_list_object(node: Json) -> bool:
    """Whether a node is a List. Custom resources can have `items` too, or kinds like AllowList."""
    if not isinstance(node, dict):
        return False
    named_as_list = _as_text(node.get("kind")).endswith("List")
    if isinstance(node.get("items"), list):
        return named_as_list or not metadata(node).get("name")
    # A List with an unknown field is not taken as empty, as the field may be a misspelt `items`.
    is_empty = node.get("items") is None and node.keys() <= _LIST_FIELDS
    return named_as_list and is_empty and (node["kind"] == "List" or not metadata(node).get("name"))


def _why_no_object(value: Json) -> str:
    hint = "it must be a map with apiVersion, kind and metadata"
    if isinstance(value, list):
        hint = "separate objects with ---, or make them the items of a `kind: List`"
    return f"this is {_type_name(value)}, not a Kubernetes object; {hint}"


def _check_identity(manifest: Manifest) -> None:
    body = manifest.body
    _check_text(manifest, ("apiVersion",))
    _check_text(manifest, ("kind",))
    if body["kind"] == "List":
        raise Refusal(manifest.where(("items",)), "a List must hold its objects as a list in items")
    meta = body.get("metadata")
    if meta is not None and not isinstance(meta, dict):
        why = f"metadata is {_type_name(meta)}, but must be a map"
        raise Refusal(manifest.where(("metadata",)), why)
    meta = meta or {}
    if meta.get("generateName") and not meta.get("name"):
        raise Refusal(
            manifest.where(("metadata", "generateName")),
            "generateName can't be applied; set metadata.name, or use `kubectl create`",
        )
    for key in ("name", "namespace"):
        if key == "namespace" and meta.get(key) in (None, ""):
            continue
        _check_text(manifest, ("metadata", key))
        if meta[key] in (".", "..") or "/" in meta[key] or "%" in meta[key]:
            why = f"metadata.{key} may not be '.' or '..', nor contain '/' or '%'"
            raise Refusal(manifest.where(("metadata", key)), why)


def _check_text(manifest: Manifest, path: tuple[str, ...]) -> None:
    value = get_at(manifest.body, path)
    if value and isinstance(value, str):
        return
    if value is None or value == "":
        why = "is not set; add it, or check its spelling and indentation"
    else:
        hint = "" if isinstance(value, dict | list) else "; put it in quotes"
        why = f"is {_type_name(value)}, but must be a string{hint}"
    raise Refusal(manifest.where(path), f"{'.'.join(path)} {why}")


def _type_name(value: Json) -> str:
    names = {dict: "a map", list: "a list", str: "text", bool: "a boolean", type(None): "empty"}
    return names.get(type(value), "a number")


def refs_of(manifests: Iterable[Manifest], namespace: str) -> set[ObjectRef]:
    """Returns each object's ref with and without a namespace, as it may be cluster-scoped."""
    refs = (ObjectRef.of(manifest.body) for manifest in manifests)
    return {ref._replace(namespace=at) for ref in refs for at in ("", ref.namespace or namespace)}
