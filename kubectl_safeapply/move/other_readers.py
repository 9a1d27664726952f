"""Signs that a ConfigMap has a reader which the move can't rewrite, such as a controller."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence

from kubectl_safeapply.errors import printable
from kubectl_safeapply.kube.annotations import RECORD
from kubectl_safeapply.kube.kinds import CRD, SECRET
from kubectl_safeapply.kube.objects import ObjectRef, annotations, labels
from kubectl_safeapply.kube.paths import Json, Object, Path, as_list, as_map, get_at, scalars
from kubectl_safeapply.kube.workloads import pod_spec_path

_SAYS_CONFIG_MAP = (
    r"(?i:config[-_]?map)|(?<![A-Za-z])(?:cm(?![a-z])|CM(?![A-Z]))|[a-z]C[Mm](?![a-z])"
)
# A flag or a setting with its value, as in `--configmap=web` or `configMap: web`.
_SETTING = (
    r"""(?<![\w.-])([\w.-]{2,80})["']?(?:[ \t]*[=:][ \t]*|[ \t]+)["']?(?=([\w.,/$()-]{1,999}))"""
)
_RELOADS_CONFIG_MAPS = "configmap.reloader.stakater.com/auto"
# Labels and annotations that only describe an object. No controller selects ConfigMaps by them.
_DESCRIPTIVE = (
    r"(?:app\.kubernetes\.io|(?:meta\.)?helm\.sh|checksum|argocd\.argoproj\.io|kubectl-safeapply"
    r"|(?:kubectl|applyset|(?:internal\.)?config)\.kubernetes\.io|config\.k8s\.io"
    r"|(?:kustomize|helm)\.toolkit\.fluxcd\.io)/.*|kubernetes\.io/(?:change-cause|description)"
    r"|app|k8s-app|chart|component|description|heritage|name|release|tier|version"
)


class Mentions:
    """An index of the objects that name the `wanted` ConfigMaps in a field, variable or flag."""

    def __init__(self, objects: Iterable[Object], wanted: Collection[ObjectRef]) -> None:
        names = {ref.name for ref in wanted}
        self._by_name: dict[str, dict[str, ObjectRef]] = {}  # ConfigMap name -> namespace -> object
        for obj in objects if names else ():
            ref = ObjectRef.of(obj)
            for text in () if ref.group_kind in (CRD, SECRET) else _config_maps_named_in(obj):
                space, _, name = text.strip().rpartition("/")
                if name in names:
                    # Take a variable such as `$(POD_NAMESPACE)` as the object's own namespace.
                    space = space if re.fullmatch(r"[a-z0-9-]+", space) else ref.namespace
                    self._by_name.setdefault(name, {}).setdefault(space, ref)

    def of(self, config_map: ObjectRef) -> ObjectRef | None:
        """Returns the first object that names the ConfigMap, or None. Namespace "" matches any."""
        found, namespace = self._by_name.get(config_map.name, {}), config_map.namespace
        in_reach = (
            ref for space, ref in found.items() if not namespace or space in ("", namespace)
        )
        return next(in_reach, None)


def _config_maps_named_in(obj: Object) -> Iterator[str]:
    for path, value in scalars(obj):
        if type(value) is str and path[0] != "status" and path[-1] != RECORD:
            if "\n" not in value and re.search(_SAYS_CONFIG_MAP, _words_around(obj, path)):
                space = as_map(get_at(obj, path[:-1])).get("namespace")
                yield from (f"{space}/{each}" if space else each for each in value.split(","))
            if re.search(_SAYS_CONFIG_MAP, value):
                for name, names in re.findall(_SETTING, value):
                    yield from names.split(",") if re.search(_SAYS_CONFIG_MAP, name) else ()


def _words_around(obj: Object, path: Path) -> str:
    """Returns the words near the value at `path` that may say that it names a ConfigMap.

    They are the last two field names, a sibling `kind`, and the variable's name, the preceding flag
    or the RBAC rule's `resources`.
    """
    parent, last = get_at(obj, path[:-1]), path[-1]
    fields = [step for step in path if isinstance(step, str)][-2:]
    words: list[Json] = [*fields, as_map(parent).get("kind")]
    if last == "key":  # a `key`, as in `configMapKeyRef`, is not the ConfigMap's name
        return ""
    if last == "value":
        words.append(parent.get("name"))
    elif fields[-1] == "resourceNames":
        words += as_list(get_at(obj, (*path[:-2], "resources")))
    elif isinstance(last, int) and last and re.fullmatch(r"--?[\w.-]+", str(parent[last - 1])):
        words.append(parent[last - 1])
    return " ".join(map(str, words))


def sign_of_controller(config_map: Object, readers: Sequence[Object]) -> str | None:
    """Returns why a label or annotation suggests that a controller reads the ConfigMap, or None."""
    templates = (get_at(each, (pod_spec_path(each) or ())[:-1]) for each in readers)
    shared = {name for each in (*readers, *templates) for name in _metadata_keys(as_map(each))}
    if _RELOADS_CONFIG_MAPS in shared:
        return f"a reader has {_RELOADS_CONFIG_MAPS}, which restarts it for ConfigMaps only"
    own = (name for name in _metadata_keys(config_map) if not re.fullmatch(_DESCRIPTIVE, name))
    mark = next((name for name in own if name not in shared), None)
    return mark and f"a controller may find it by {printable(mark)}, which none of its readers has"


def _metadata_keys(obj: Object) -> list[str]:
    return sorted(labels(obj) | annotations(obj))
