"""Kubernetes objects as plain JSON: their identity, and paths to their fields."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, TypeVar, cast

Json = Any
Object = dict[str, Any]
Path = tuple[str | int, ...]

RECORD = "kubectl.kubernetes.io/last-applied-configuration"
CHANGE_CAUSE = "kubernetes.io/change-cause"
RESTART_PENDING = "kubectl-safeapply/restart-pending"
# Of `--move-to-secrets`: the user's opt-out, the mark on a source, and the one on its Secret.
MAY_MOVE = "kubectl-safeapply/move-to-secret"
MOVED = "kubectl-safeapply/moved"
MOVED_FROM = "kubectl-safeapply/moved-from"
MOVED_REVISION = "kubectl-safeapply/moved-revision"  # counts the changes of a Job's values
PART_OF = "applyset.kubernetes.io/part-of"  # the label of an ApplySet's members

# Our walks are recursive, so nothing deeper is let in.
MAX_DEPTH = 200

# Metadata that only the server sets. Exported manifests carry it.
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

_PLAIN_KEY = re.compile(r"[\w-]+", re.ASCII)

_Class = TypeVar("_Class", bound=type)
_Node = TypeVar("_Node")


def holds_values(cls: _Class) -> _Class:
    """Gives a class a `repr` with no fields, as loggers and debuggers print that unasked."""
    setattr(cls, "__repr__", lambda _self: f"<{cls.__name__}>")  # noqa: B010
    return cls


class NotJsonError(ValueError):
    """A value is not JSON. The text follows the name of what was copied, and quotes nothing."""


class ObjectRef(NamedTuple):
    """An object's identity. It has no version, as every version shows the same object."""

    group: str
    kind: str
    namespace: str
    name: str

    @classmethod
    def of(cls, obj: Object) -> "ObjectRef":
        meta = metadata(obj)
        group = str(obj.get("apiVersion", "")).rpartition("/")[0]
        return cls(group, obj.get("kind", ""), meta.get("namespace") or "", meta.get("name", ""))

    @property
    def group_kind(self) -> tuple[str, str]:
        return self.group, self.kind

    def __str__(self) -> str:
        """The name as kubectl prints it: `deployment.apps/web`."""
        return f"{self.kind.lower()}{'.' if self.group else ''}{self.group}/{self.name}"

    def describe(self, *, with_namespace: bool) -> str:
        has_namespace = with_namespace and self.namespace
        return f"{self} in namespace {self.namespace}" if has_namespace else str(self)


def span_namespaces(refs: Iterable[ObjectRef]) -> bool:
    """Whether a message must name the namespace to tell which of these objects it means."""
    return len({ref.namespace for ref in refs} - {""}) > 1


RBAC_GROUP = "rbac.authorization.k8s.io"
ADMISSION_GROUP = "admissionregistration.k8s.io"
SECRET = ("", "Secret")
CONFIG_MAP = ("", "ConfigMap")
NAMESPACE = ("", "Namespace")
CLAIM = ("", "PersistentVolumeClaim")
POD = ("", "Pod")
JOB = ("batch", "Job")
DEPLOYMENT = ("apps", "Deployment")
DAEMON_SET = ("apps", "DaemonSet")
STATEFUL_SET = ("apps", "StatefulSet")
CRD = ("apiextensions.k8s.io", "CustomResourceDefinition")
VOLUME = ("", "PersistentVolume")
SERVICE = ("", "Service")
# These hold other writers' values, which exist nowhere else.
DATA_KINDS = (SECRET, CONFIG_MAP)
# What these hold goes with them, so they are deleted only on request, and never recreated.
PROTECTED_KINDS = (NAMESPACE, CRD, VOLUME, CLAIM)
DATA_SECTIONS = ("data", "binaryData")


def is_secret(obj: Object) -> bool:
    return obj.get("kind") == "Secret" and obj.get("apiVersion") == "v1"


def as_map(value: Json) -> Object:
    return value if isinstance(value, dict) else {}


def as_list(value: Json) -> list[Json]:
    return value if isinstance(value, list) else []


def metadata(obj: Object) -> Object:
    meta = obj.get("metadata")
    return meta if isinstance(meta, dict) else {}


def annotations(obj: Object) -> Object:
    return as_map(metadata(obj).get("annotations"))


def labels(obj: Object) -> Object:
    return as_map(metadata(obj).get("labels"))


def conditions(obj: Object) -> list[Object]:
    return list(map(as_map, as_list(get_at(obj, ("status", "conditions")))))


def condition(obj: Object, name: str) -> Object:
    return next((each for each in conditions(obj) if each.get("type") == name), {})


def has_ended(obj: Object) -> bool:
    """Whether it is a Pod or a Job that will run no more."""
    if ObjectRef.of(obj).group_kind == JOB:
        return any(condition(obj, name).get("status") == "True" for name in ("Complete", "Failed"))
    return obj.get("kind") == "Pod" and get_at(obj, ("status", "phase")) in ("Succeeded", "Failed")


def controller_of(obj: Object) -> Object | None:
    """The entry of `ownerReferences` that names the object's controller."""
    owners = map(as_map, as_list(metadata(obj).get("ownerReferences")))
    return next((owner for owner in owners if owner.get("controller")), None)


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


def without(mapping: Object, keys: Iterable[str]) -> Object:
    kept = dict(mapping)
    for key in keys:
        kept.pop(key, None)
    return kept


def without_path(obj: Object, path: Path) -> Object:
    """A copy without one key of a map, at any depth."""
    parent = get_at(obj, path[:-1])
    if path[-1] not in as_map(parent):
        return obj
    return replace_at(obj, {path[:-1]: without(parent, [str(path[-1])])})


def without_server_metadata(obj: Object) -> Object:
    if "metadata" not in obj:
        return obj
    return {**obj, "metadata": without(metadata(obj), SERVER_METADATA)}


def with_annotation(obj: Object, name: str, value: str | None) -> Object:
    """A copy with the annotation set, or removed for None."""
    changed = without(annotations(obj), [name]) | ({} if value is None else {name: value})
    if changed:
        return with_metadata(obj, annotations=changed)
    return {**obj, "metadata": without(metadata(obj), ["annotations"])}


def get_at(node: Json, path: Path) -> Json:
    """The value at a path, or None."""
    for step in path:
        if isinstance(node, dict):
            node = node.get(step)
        elif isinstance(node, list) and isinstance(step, int) and step < len(node):
            node = node[step]
        else:
            return None
    return node


def replace_at(node: _Node, values: Mapping[Path, Json]) -> _Node:
    """A copy with values set at paths whose parents exist. It shares what it leaves alone."""
    if () in values:
        return cast(_Node, values[()])
    if not values:
        return node
    by_step: dict[Any, dict[Path, Json]] = {}
    for path, value in values.items():
        by_step.setdefault(path[0], {})[path[1:]] = value
    copy = cast(Json, node).copy()
    for step, below in by_step.items():
        copy[step] = replace_at(get_at(node, (step,)), below)
    return cast(_Node, copy)


def children(node: Json) -> Iterable[tuple[Any, Json]]:
    if isinstance(node, dict):
        return node.items()
    return enumerate(node) if isinstance(node, list) else ()


def json_copy(
    node: object, number: Callable[[Any], Json] = lambda value: value, depth: int = 0
) -> Json:
    """Plain JSON in which every map and list has one parent, which `deepcopy` would not give."""
    if node is None or isinstance(node, bool):
        return node
    if isinstance(node, str):
        return str.__str__(node)  # str(node) would give an enum's name in place of its value
    if isinstance(node, int | float):
        return number(int(node) if isinstance(node, int) else node)
    if depth >= MAX_DEPTH:
        raise NotJsonError(f"is nested deeper than the limit of {MAX_DEPTH} levels")
    if isinstance(node, list | tuple):
        return [json_copy(item, number, depth + 1) for item in node]
    if not isinstance(node, dict):
        raise NotJsonError(
            f"holds a value of type {type(node).__name__}, which is not JSON; "
            "use dicts, lists, strings, numbers, booleans and None"
        )
    if not all(isinstance(key, str) for key in node):
        raise NotJsonError("holds a key that is not a string")
    return {str.__str__(key): json_copy(value, number, depth + 1) for key, value in node.items()}


def is_too_deep(value: Json) -> bool:
    """Whether a value is nested too deeply for our recursive walks. This one is a loop."""
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(MAX_DEPTH):
        if not level:
            return False
        level = [
            child
            for node in level
            for child in (node.values() if isinstance(node, dict) else node)
            if type(child) is dict or type(child) is list
        ]
    return bool(level)


def scalars(node: Json, path: Path = ()) -> Iterator[tuple[Path, Json]]:
    """Yields the path and value of every scalar below a node, except nulls."""
    if isinstance(node, dict | list):
        for step, child in children(node):
            yield from scalars(child, (*path, step))
    elif node is not None:
        yield path, node


def by_names(obj: Object, path: Path) -> Path:
    """The path with each list item's name in place of its position, which can change."""
    return tuple(
        step if isinstance(step, str) else str(as_map(get_at(obj, path[: at + 1])).get("name"))
        for at, step in enumerate(path)
    )


def format_path(path: Path) -> str:
    """A path as text: `spec.containers[0].image`, or `data["tls.key"]` for an unusual key."""
    return "".join(map(format_step, path)).removeprefix(".")


def format_step(step: str | int) -> str:
    if isinstance(step, str) and _PLAIN_KEY.fullmatch(step):
        return f".{step}"
    return f"[{json.dumps(step, ensure_ascii=False)}]"
