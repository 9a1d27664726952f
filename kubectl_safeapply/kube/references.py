"""Finds the objects that an object refers to, and the Secret and ConfigMap keys that pods read."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from kubectl_safeapply.kube.kinds import ACCOUNT, CLAIM, CONFIG_MAP, CRD, DATA_KINDS, SECRET
from kubectl_safeapply.kube.objects import ObjectRef, annotations
from kubectl_safeapply.kube.paths import Json, Object, as_list, as_map, children, get_at, without
from kubectl_safeapply.kube.workloads import CONTAINERS, pod_spec_path

# The fields through which a running pod reads data. `imagePullSecrets` is read only to pull images.
_REFERENCES = {
    **dict.fromkeys(["secret", "secretRef", "secretKeyRef"], SECRET),
    **dict.fromkeys(["azureFile", "nodePublishSecretRef"], SECRET),
    **dict.fromkeys(["configMap", "configMapRef", "configMapKeyRef"], CONFIG_MAP),
}
# Patterns for the fields that refer to each kind, such as `imagePullSecrets` or `secretName`.
_FIELDS = {
    SECRET: r"secret(s|-?name|ref|keyref)?$",
    CONFIG_MAP: r"configmap(s|name|ref|keyref)?$",
    ACCOUNT: r"serviceaccount(name|ref)?$",
    CLAIM: r"^claimname$",
}
_BY_KIND_FIELD = {kind[1]: (kind,) for kind in _FIELDS}
_ACCOUNT_OF_TOKEN = "kubernetes.io/service-account.name"


class Read(NamedTuple):
    ref: ObjectRef
    keys: frozenset[str] | None  # None means all keys
    is_optional: bool


def data_read_by(obj: Object, *, as_variables: bool = False) -> Iterator[Read]:
    """Yields each Secret and ConfigMap that an object's pods read. `as_variables` skips volumes."""
    if not (path := pod_spec_path(obj)):
        return
    pod_spec, namespace = as_map(get_at(obj, path)), ObjectRef.of(obj).namespace
    containers = [each for field in CONTAINERS for each in as_list(pod_spec.get(field))]
    yield from _reads(containers, namespace, None)
    mounts = [mount for each in containers for mount in as_list(as_map(each).get("volumeMounts"))]
    for volume in () if as_variables else map(as_map, as_list(pod_spec.get("volumes"))):
        own = [mount for mount in map(as_map, mounts) if mount.get("name") == volume.get("name")]
        files = {_first_step(mount.get("subPath")) for mount in own}
        yield from _reads(volume, namespace, files if files and "" not in files else None)


def uses_of(obj: Object) -> dict[ObjectRef, bool]:
    """Returns the Secrets, ConfigMaps, ServiceAccounts and PVCs that `obj`, of any kind, refers to.

    Each maps to True unless all references to it are `optional`. Schemas don't mark references, so
    this goes by field names. The namespace is "" if neither the reference nor `obj` has one.
    """
    ref = ObjectRef.of(obj)
    if account := annotations(obj).get(_ACCOUNT_OF_TOKEN):
        return {ObjectRef(*ACCOUNT, ref.namespace, str(account)): True}
    if ref.group_kind in (*DATA_KINDS, CRD):
        return {}
    path, uses = pod_spec_path(obj), dict[ObjectRef, bool]()
    body = get_at(obj, path) if path else without(obj, ["kind", "status"])
    for used, is_needed in _named_below(body, "", ref.namespace, is_needed=True):
        uses[used] = is_needed or uses.get(used, False)
    return uses


def _named_below(
    node: Json, field: str, namespace: str, *, is_needed: bool
) -> Iterator[tuple[ObjectRef, bool]]:
    """Yields (reference, is required) below a node. `field` is the nearest map key above it."""
    kinds, name = _kinds_named_by(field), node
    if isinstance(node, dict):
        # If neither `kind` nor the field's name gives the kind, a map with `name` and `key` may
        # refer to a Secret or to a ConfigMap, so yield both.
        kinds = _BY_KIND_FIELD.get(str(node.get("kind"))) or kinds or DATA_KINDS * ("key" in node)
        name, is_needed = node.get("name"), not node.get("optional")
        namespace = str(node.get("namespace") or namespace)
    if isinstance(name, str):
        yield from ((ObjectRef(*kind, namespace, name), is_needed) for kind in kinds)
    for key, child in children(node):
        # A PersistentVolume is bound to the claim in its `claimRef`, but does not depend on it.
        if key not in ("metadata", "claimRef"):
            below = key if isinstance(key, str) else field
            yield from _named_below(child, below, namespace, is_needed=is_needed)


@lru_cache(maxsize=1024)
def _kinds_named_by(field: str) -> tuple[tuple[str, str], ...]:
    return tuple(kind for kind, pattern in _FIELDS.items() if re.search(pattern, field, re.I))


def _reads(node: Json, namespace: str, files: set[str] | None) -> Iterator[Read]:
    """Yields the Secrets and ConfigMaps that a pod reads through the fields below a node.

    `files` holds the first segment of each `subPath` of a volume that is mounted only by `subPath`.
    It is None if all keys may be read.
    """
    for field, child in children(node):
        source = as_map(child)
        if field in _REFERENCES and (name := source.get("name") or source.get("secretName")):
            ref = ObjectRef(*_REFERENCES[field], namespace, str(name))
            yield Read(ref, _keys(source, files), bool(source.get("optional")))
        if isinstance(child, dict | list):
            yield from _reads(child, namespace, files)


def _keys(source: Object, files: set[str] | None) -> frozenset[str] | None:
    if "key" in source:
        return frozenset([str(source["key"])])
    if items := list(map(as_map, as_list(source.get("items")))):
        mounted = (each for each in items if not files or _first_step(each.get("path")) in files)
        return frozenset(str(each.get("key")) for each in mounted)
    return frozenset(files) if files else None


def _first_step(path: Json) -> str:
    """Returns a path's first segment, or "" if it means the whole volume, like `.` or `..data`."""
    step = next((step for step in str(path or "").split("/") if step not in ("", ".")), "")
    return "" if step.startswith("..") else step
