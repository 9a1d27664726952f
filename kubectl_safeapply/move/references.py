"""Making a pod read a Secret in place of a ConfigMap, and the other way round."""

from collections.abc import Iterator, Mapping

from kubectl_safeapply.kube.kinds import CONFIG_MAP
from kubectl_safeapply.kube.objects import ObjectRef
from kubectl_safeapply.kube.paths import Object, Path, as_list, as_map, get_at, replace_at, without
from kubectl_safeapply.kube.references import data_read_by
from kubectl_safeapply.kube.workloads import containers_in, pod_spec_path

# Maps each field that names a ConfigMap to the field that names a Secret in the same place.
_FIELDS = {"configMap": "secret", "configMapRef": "secretRef", "configMapKeyRef": "secretKeyRef"}


def reading_secrets(workload: Object, secrets: Mapping[str, str]) -> Object:
    """Makes the workload read Secrets instead. `secrets` maps ConfigMap names to Secret names."""
    changed = {}
    for path, place, field in _places(workload):
        if name := secrets.get(str(get_at(place, (field, "name")))):
            reference = without(place[field], ["name"]) | {_secret_name_field(path): name}
            # The null removes the live reference even if the last-applied annotation lacks it.
            # `envFrom` and projected sources need no null, as an apply replaces those lists whole.
            gone = {field: None} if "volumes" in path[-2:] or "valueFrom" in path else {}
            changed[path] = without(place, [field]) | gone | {_FIELDS[field]: reference}
    return replace_at(workload, changed)


def reading_config_maps(workload: Object, config_maps: Mapping[str, str]) -> Object:
    """The reverse of `reading_secrets`."""
    changed = {}
    for path, place, field in _places(workload):
        secret, key = _FIELDS[field], _secret_name_field(path)
        if name := config_maps.get(str(get_at(place, (secret, key)))):
            reference = without(place[secret], [key]) | {"name": name}
            changed[path] = without(place, [secret]) | {field: reference}
    return replace_at(workload, changed)


def _places(workload: Object) -> Iterator[tuple[Path, Object, str]]:
    """Yields (path, map, field) for each map in which `field` can refer to a ConfigMap."""

    def items(path: Path) -> list[Path]:
        return [(*path, index) for index in range(len(as_list(get_at(workload, path))))]

    root, containers = pod_spec_path(workload), containers_in(workload)
    volumes = items((*root, "volumes")) if root else []
    places = {
        "configMap": volumes + [at for v in volumes for at in items((*v, "projected", "sources"))],
        "configMapRef": [at for each in containers for at in items((*each, "envFrom"))],
        "configMapKeyRef": [(*at, "valueFrom") for c in containers for at in items((*c, "env"))],
    }
    for field, paths in places.items():
        yield from ((path, as_map(get_at(workload, path)), field) for path in paths)


def _secret_name_field(path: Path) -> str:
    return "secretName" if path[-2] == "volumes" else "name"


def config_maps_read_by(obj: Object) -> set[ObjectRef]:
    return {read.ref for read in data_read_by(obj) if read.ref.group_kind == CONFIG_MAP}
