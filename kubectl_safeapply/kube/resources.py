"""API resource types, and the URL paths of their objects."""

from functools import lru_cache
from typing import NamedTuple
from urllib.parse import quote

from kubectl_safeapply.errors import InputError
from kubectl_safeapply.kube.objects import ObjectRef, metadata
from kubectl_safeapply.kube.paths import Object, as_list, as_map


class Resource(NamedTuple):
    group: str
    version: str
    kind: str
    plural: str
    namespaced: bool
    aliases: tuple[str, ...] = ()  # the short names, plus the singular if discovery gave it
    verbs: tuple[str, ...] = ()
    subresources: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()

    @classmethod
    def from_crd(cls, crd: Object, version: Object) -> "Resource":
        spec = as_map(crd.get("spec"))
        names = as_map(spec.get("names"))
        return cls(
            str(spec.get("group")),
            str(version.get("name")),
            str(names.get("kind")),
            str(names.get("plural")),
            namespaced=spec.get("scope") == "Namespaced",
            aliases=tuple(map(str, as_list(names.get("shortNames")))),
            subresources=tuple(as_map(version.get("subresources"))),
        )

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}" if self.group else self.version

    @property
    def group_kind(self) -> tuple[str, str]:
        return self.group, self.kind

    @property
    def names(self) -> tuple[str, ...]:
        """The plural, the lower-case kind and the aliases: each name that a user may type."""
        return (self.plural, self.kind.lower(), *self.aliases)

    def __str__(self) -> str:
        return f"{self.plural}.{self.group}" if self.group else self.plural

    def collection_path(self, namespace: str) -> str:
        scope = ["namespaces", namespace] if self.namespaced and namespace else []
        return group_version_path(self.api_version) + _path_of([*scope, self.plural])

    def address(self, namespace: str, name: str) -> "Address":
        return Address(self, namespace if self.namespaced else "", name)

    def address_of(self, obj: Object) -> "Address":
        return self.address(metadata(obj).get("namespace") or "", metadata(obj)["name"])


class Address(NamedTuple):
    resource: Resource
    namespace: str
    name: str
    subresource: str = ""

    @property
    def ref(self) -> ObjectRef:
        return ObjectRef(*self.resource.group_kind, self.namespace, self.name)

    @property
    def path(self) -> str:
        steps = [self.name, self.subresource] if self.subresource else [self.name]
        return self.resource.collection_path(self.namespace) + _path_of(steps)


def group_version_path(api_version: str) -> str:
    group, _, version = api_version.rpartition("/")
    return _path_of(["apis", group, version] if group else ["api", version])


def is_path_step(text: str) -> bool:
    """Whether the text is safe as one URL path segment. `..`, say, could reach another object.

    `%` is refused too, because the server decodes the path before routing, so `%2F` acts as `/`.
    """
    return text not in ("", ".", "..") and "/" not in text and "%" not in text


def _path_of(steps: list[str]) -> str:
    return "".join(map(_as_step, steps))


@lru_cache(maxsize=256)
def _as_step(text: str) -> str:
    if not is_path_step(text):
        raise InputError("a name or namespace may not be empty, '.' or '..', nor hold '/' or '%'")
    return "/" + quote(text, safe=":@", errors="surrogateescape")


NAMESPACES = Resource("", "v1", "Namespace", "namespaces", namespaced=False)
SECRETS = Resource("", "v1", "Secret", "secrets", namespaced=True)
CONFIG_MAPS = Resource("", "v1", "ConfigMap", "configmaps", namespaced=True)
ACCOUNTS = Resource("", "v1", "ServiceAccount", "serviceaccounts", namespaced=True)
CLAIMS = Resource("", "v1", "PersistentVolumeClaim", "persistentvolumeclaims", namespaced=True)
STORAGE_CLASSES = Resource(
    "storage.k8s.io", "v1", "StorageClass", "storageclasses", namespaced=False
)


def data_address(ref: ObjectRef) -> Address:
    """Returns the address of a Secret or a ConfigMap."""
    return (SECRETS if ref.kind == "Secret" else CONFIG_MAPS).address(ref.namespace, ref.name)
