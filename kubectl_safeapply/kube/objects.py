"""Kubernetes objects as plain JSON: their identity, metadata and conditions."""

import re
from collections.abc import Iterable
from typing import NamedTuple, TypeVar

from kubectl_safeapply.kube.paths import Json, Object, as_list, as_map, get_at, without

# Metadata that only the server sets, but that a manifest exported with `kubectl get` has too.
SERVER_METADATA = frozenset(
    {
        "creationTimestamp",
        "deletionGracePeriodSeconds",
        "deletionTimestamp",
        "generation",
        "managedFields",
        "resourceVersion",
        "selfLink",
        "uid",
    }
)

STAND_IN = "stand-in:"  # the uid prefix of an object that `diff --base` builds from a manifest

_Class = TypeVar("_Class", bound=type)


def holds_values(cls: _Class) -> _Class:
    """Makes a class's `repr` show only its name, so that logs and debuggers leak no Secret."""
    setattr(cls, "__repr__", lambda _self: f"<{cls.__name__}>")  # noqa: B010
    return cls


class ObjectRef(NamedTuple):
    """An object's identity. It omits the API version because all versions serve the same object."""

    group: str
    kind: str
    namespace: str
    name: str

    @classmethod
    def of(cls, obj: Object) -> "ObjectRef":
        meta = metadata(obj)
        return cls(*kind_of(obj), meta.get("namespace") or "", meta.get("name", ""))

    @property
    def group_kind(self) -> tuple[str, str]:
        return self.group, self.kind

    def __str__(self) -> str:
        """The name as kubectl prints it: `deployment.apps/web`."""
        return f"{self.kind.lower()}{'.' if self.group else ''}{self.group}/{self.name}"

    def describe(self, *, with_namespace: bool) -> str:
        has_namespace = with_namespace and self.namespace
        return f"{self} in namespace {self.namespace}" if has_namespace else str(self)


def kind_of(obj: Object) -> tuple[str, str]:
    """Returns the object's API group and kind, to compare with the constants of `kube.kinds`."""
    return str(obj.get("apiVersion", "")).rpartition("/")[0], obj.get("kind", "")


def span_namespaces(refs: Iterable[ObjectRef]) -> bool:
    """Whether the objects are in more than one namespace. Cluster-scoped objects don't count."""
    return len({ref.namespace for ref in refs} - {""}) > 1


def is_secret(obj: Object) -> bool:
    return obj.get("kind") == "Secret" and obj.get("apiVersion") == "v1"


def metadata(obj: Object) -> Object:
    meta = obj.get("metadata")
    return meta if isinstance(meta, dict) else {}


def annotations(obj: Object) -> Object:
    # The helpers are inlined for speed: this runs dozens of times for each object.
    meta = obj.get("metadata")
    found = meta.get("annotations") if isinstance(meta, dict) else None
    return found if isinstance(found, dict) else {}


def labels(obj: Object) -> Object:
    return as_map(metadata(obj).get("labels"))


def data_of(obj: Object) -> Object:
    """Returns the `data` and `binaryData` of a Secret or ConfigMap as one map."""
    return as_map(obj.get("data")) | as_map(obj.get("binaryData"))


def conditions(obj: Object) -> list[Object]:
    return list(map(as_map, as_list(get_at(obj, ("status", "conditions")))))


def condition(obj: Object, name: str) -> Object:
    return next((each for each in conditions(obj) if each.get("type") == name), {})


def version_of(obj: Object | None) -> str | None:
    return metadata(obj or {}).get("resourceVersion")


def uid_of(obj: Object | None) -> str | None:
    return metadata(obj or {}).get("uid")


def is_being_deleted(obj: Object) -> bool:
    return "deletionTimestamp" in metadata(obj)


def identity_of(obj: Object) -> Object:
    meta = {key: value for key, value in metadata(obj).items() if key in ("name", "namespace")}
    return {"apiVersion": obj["apiVersion"], "kind": obj["kind"], "metadata": meta}


def with_metadata(obj: Object, **fields: Json) -> Object:
    return {**obj, "metadata": {**metadata(obj), **fields}}


def without_server_metadata(obj: Object) -> Object:
    if "metadata" not in obj:
        return obj
    return {**obj, "metadata": without(metadata(obj), SERVER_METADATA)}


def with_annotation(obj: Object, name: str, value: str | None) -> Object:
    """Returns a copy with the annotation set, or removed if `value` is None."""
    changed = without(annotations(obj), [name]) | ({} if value is None else {name: value})
    if changed:
        return with_metadata(obj, annotations=changed)
    return {**obj, "metadata": without(metadata(obj), ["annotations"])}


def name_before_hash(name: str) -> str | None:
    """Returns a name without kustomize's hash suffix, or None if it has no such suffix."""
    match = re.fullmatch(r"(.+)-[2456789bcdfghkmt]{10}", name)  # kustomize's hash alphabet
    return match[1] if match else None


def is_stand_in(obj: Object | None) -> bool:
    """Whether `diff --base` built the object from a manifest, in place of the live object."""
    return str(uid_of(obj)).startswith(STAND_IN)
