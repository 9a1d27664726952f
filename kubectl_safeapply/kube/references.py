"""The Secrets and ConfigMaps that a pod names, and which of their keys it reads."""

from collections.abc import Iterator
from typing import NamedTuple

from kubectl_safeapply.kube.kinds import CONFIG_MAP, SECRET
from kubectl_safeapply.kube.objects import ObjectRef
from kubectl_safeapply.kube.paths import Json, Object, as_list, as_map, children, get_at
from kubectl_safeapply.kube.workloads import CONTAINERS, pod_spec_path

# The fields through which a pod reads data. A running pod has no use for a new pull secret.
_REFERENCES = {
    **dict.fromkeys(["secret", "secretRef", "secretKeyRef"], SECRET),
    **dict.fromkeys(["azureFile", "nodePublishSecretRef"], SECRET),
    **dict.fromkeys(["configMap", "configMapRef", "configMapKeyRef"], CONFIG_MAP),
}


class Read(NamedTuple):
    ref: ObjectRef
    keys: frozenset[str] | None  # None for all
    is_optional: bool


def data_read_by(obj: Object, *, as_variables: bool = False) -> Iterator[Read]:
    """What a Pod reads, or the pods of a workload. Nothing for any other kind."""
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


def objects_used_by(obj: Object) -> set[ObjectRef]:
    """The data that a pod reads, and its pull secrets, as a container that restarts pulls again."""
    pod_spec = as_map(get_at(obj, pod_spec_path(obj) or ()))
    namespace = ObjectRef.of(obj).namespace
    return {read.ref for read in data_read_by(obj)} | {
        ObjectRef(*SECRET, namespace, as_map(each).get("name", ""))
        for each in as_list(pod_spec.get("imagePullSecrets"))
    }


def reads_key(obj: Object, data: ObjectRef, key: str, *, as_variable: bool = False) -> bool:
    """Whether the pod of a workload of any kind reads a key of a Secret or ConfigMap."""
    reads = data_read_by(obj, as_variables=as_variable)
    return any(read.ref == data and (read.keys is None or key in read.keys) for read in reads)


def _reads(node: Json, namespace: str, files: set[str] | None) -> Iterator[Read]:
    """Yields the data read below a node. `files` are a volume's subPaths, if each mount has one."""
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
    """The first step of a subPath. It is empty for the whole volume, and for `..data`."""
    step = next((step for step in str(path or "").split("/") if step not in ("", ".")), "")
    return "" if step.startswith("..") else step
