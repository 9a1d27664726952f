"""Which types the server has. Each group is asked on its own, so a broken one blocks no other."""

import re
from functools import cached_property
from typing import NamedTuple

from kubectl_safeapply.cluster.api_error import ApiError
from kubectl_safeapply.cluster.cache import Cache
from kubectl_safeapply.cluster.client import Client
from kubectl_safeapply.kube.kinds import is_built_in
from kubectl_safeapply.kube.paths import Object, as_list
from kubectl_safeapply.kube.resources import Resource, group_version_path, is_path_step
from kubectl_safeapply.parallel import in_parallel

_CACHE_SECONDS = 6 * 3600


class Catalog(NamedTuple):
    resources: list[Resource]  # each type once, at its preferred version, in the server's order
    unreadable: dict[str, ApiError]  # by group and version


class Discovery:
    def __init__(self, client: Client, cache: Cache, server: str, workers: int) -> None:
        self._client = client
        self._cache = cache
        self._server = server
        self._workers = workers
        self._catalog: Catalog | None = None

    def find(self, api_version: str, kind: str) -> Resource | None:
        return self.find_all(api_version, [kind]).get(kind)

    def find_all(self, api_version: str, kinds: list[str]) -> dict[str, Resource]:
        """The resources by kind. Only built-in ones are cached, as a CRD's scope can change."""
        group, slash, version = api_version.rpartition("/")
        if not is_path_step(version) or (slash and not is_path_step(group)):
            return {}
        key = f"discovery {self._server} {api_version}"
        if is_built_in(group) and (cached := self._cache.read(key, max_age=_CACHE_SECONDS)):
            known = {resource.kind: resource for resource in _resources(api_version, cached)}
            if known.keys() >= set(kinds):
                return known
        entries = self._entries(api_version)
        if entries and is_built_in(group):
            self._cache.write(key, entries)
        return {resource.kind: resource for resource in _resources(api_version, entries)}

    def catalog(self) -> Catalog:
        if self._catalog is None:
            self._catalog = self._read_catalog()
        return self._catalog

    def forget_catalog(self) -> None:
        """Makes the next `catalog` ask the server again, as a CRD has changed."""
        self._catalog = None

    def find_by_name(self, text: str) -> Resource | None:
        """The resource that a name such as `deploy` or `deployments.v1.apps` means to kubectl."""
        # The core group's real names beat all others, so those need no other group to be read.
        for resource in self._core:
            if text.lower() in (resource.plural, resource.kind.lower()):
                return resource
        name, dot, qualifier = text.lower().partition(".")
        resources = self.catalog().resources
        # A real name beats another type's short name.
        named = [each for each in resources if name in (each.plural, each.kind.lower())]
        for resource in named + [each for each in resources if name in each.aliases]:
            if not dot or f"{resource.group}.".startswith(f"{qualifier}."):
                return resource
            version, _, group = qualifier.partition(".")
            if group == resource.group:
                return self.find(f"{group}/{version}" if group else version, resource.kind)
        return None

    @cached_property
    def minor_version(self) -> int:
        """The server's minor version: 34 for Kubernetes 1.34. Some providers write `34+`."""
        version = self._client.read("/version")
        minor = re.match(r"\d+", str(version.get("emulationMinor") or version.get("minor")))
        return int(minor[0]) if minor else 0

    @cached_property
    def _core(self) -> list[Resource]:
        return _resources("v1", self._entries("v1"))

    def _read_catalog(self) -> Catalog:
        versions = ["v1"]
        for group in as_list(self._client.read("/apis").get("groups")):
            served = [group.get("preferredVersion"), *as_list(group.get("versions"))]
            versions += dict.fromkeys(each["groupVersion"] for each in served if each)
        unreadable = {}

        def read(api_version: str) -> list[Resource]:
            try:
                return _resources(api_version, self._entries(api_version))
            except ApiError as error:
                unreadable[api_version] = error
                return []

        types: dict[str, Resource] = {}
        for resources in in_parallel(read, versions, self._workers):
            for resource in resources:
                types.setdefault(str(resource), resource)
        return Catalog(list(types.values()), unreadable)

    def _entries(self, api_version: str) -> list[Object]:
        try:
            return as_list(self._client.read(group_version_path(api_version)).get("resources"))
        except ApiError as error:
            if error.is_not_found:
                return []
            raise


def _resources(api_version: str, entries: list[Object]) -> list[Resource]:
    group, _, version = api_version.rpartition("/")
    parts = [entry["name"].partition("/") for entry in entries]
    return [
        Resource(
            group,
            version,
            entry["kind"],
            entry["name"],
            namespaced=entry["namespaced"],
            aliases=tuple(filter(None, [entry.get("singularName"), *entry.get("shortNames", ())])),
            verbs=tuple(as_list(entry.get("verbs"))),
            subresources=tuple(sub for name, _, sub in parts if sub and name == entry["name"]),
            categories=tuple(as_list(entry.get("categories"))),
        )
        for entry in entries
        if "/" not in entry["name"]
    ]
