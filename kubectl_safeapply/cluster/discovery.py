"""API discovery and OpenAPI schemas, and the disk cache for both."""

import contextlib
import hashlib
import json
import os
import re
import threading
import time
from functools import cached_property
from typing import NamedTuple
from urllib.parse import parse_qs, urlsplit

from kubectl_safeapply._version import VERSION
from kubectl_safeapply.cluster.api_error import ApiError
from kubectl_safeapply.cluster.client import Client
from kubectl_safeapply.cluster.observing import polls
from kubectl_safeapply.errors import ObjectError
from kubectl_safeapply.kube.kinds import SECRET, is_built_in
from kubectl_safeapply.kube.paths import Json, Object, as_list, get_at
from kubectl_safeapply.kube.resources import Resource, group_version_path, is_path_step
from kubectl_safeapply.kube.schemas import SECRET_SCHEMA, UNKNOWN, Schema, compact_schema
from kubectl_safeapply.parallel import in_parallel

_CACHE_SECONDS = 6 * 3600
_SECONDS_TO_PUBLISH = 10.0
_OPENAPI = "/openapi/v3"


class Cache:
    """A disk cache for discovery and schemas, never for objects. I/O errors are ignored."""

    def __init__(self, folder: str | None = None) -> None:
        default = os.environ.get("KUBECACHEDIR") or os.path.expanduser("~/.kube/cache")
        self._folder = os.path.join(folder or default, "safeapply")

    def read(self, key: str, *, max_age: float = float("inf")) -> Json:
        with contextlib.suppress(OSError), open(self._path(key), "rb") as file:
            checksum, _, payload = file.read().partition(b"\n")
            age = time.time() - os.fstat(file.fileno()).st_mtime
            if checksum == _digest(key, payload).encode() and age < max_age:
                return json.loads(payload)
        return None

    def write(self, key: str, value: Json) -> None:
        payload = json.dumps(value, separators=(",", ":")).encode()
        draft = f"{self._path(key)}.{os.urandom(8).hex()}"
        try:
            os.makedirs(self._folder, mode=0o700, exist_ok=True)
            with open(draft, "xb") as file:
                file.write(_digest(key, payload).encode() + b"\n" + payload)
            os.replace(draft, self._path(key))
        except OSError:
            with contextlib.suppress(OSError):
                os.unlink(draft)

    def _path(self, key: str) -> str:
        return os.path.join(self._folder, _digest(key))


def _digest(key: str, payload: bytes = b"") -> str:
    return hashlib.sha256(json.dumps([VERSION, key]).encode() + payload).hexdigest()


class Catalog(NamedTuple):
    resources: list[Resource]  # each type once, at its preferred version, in the server's order
    unreadable: dict[str, ApiError]  # keyed by apiVersion


class Discovery:
    """Finds resource types. API groups are read separately, so a broken group blocks no others."""

    def __init__(self, client: Client, cache: Cache, server: str, workers: int) -> None:
        self._client = client
        self._cache = cache
        self._server = server
        self._workers = workers
        self._catalog: Catalog | None = None

    def find(self, api_version: str, kind: str) -> Resource | None:
        return self.find_all(api_version, [kind]).get(kind)

    def find_all(self, api_version: str, kinds: list[str]) -> dict[str, Resource]:
        """Returns all of an API version's resources by kind, or {} if the version is not served."""
        group, slash, version = api_version.rpartition("/")
        if not is_path_step(version) or (slash and not is_path_step(group)):
            return {}
        key = f"discovery {self._server} {api_version}"
        # Only built-in groups are cached, because a CRD's scope can change.
        # If the cached list lacks any of `kinds`, ask the server again.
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
        """Makes the next `catalog` ask the server again. Call it after changing a CRD."""
        self._catalog = None

    def find_by_name(self, text: str) -> Resource | None:
        """Resolves a name such as `deploy` or `deployments.v1.apps` as kubectl does."""
        # A plural or kind of the core group always wins, so try those before reading all groups.
        for resource in self._core:
            if text.lower() in (resource.plural, resource.kind.lower()):
                return resource
        name, dot, qualifier = text.lower().partition(".")
        resources = self.catalog().resources
        # A plural or kind wins over another type's short name.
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
        """The server's minor version, such as 34 for `1.34` or `1.34+`, or 0 if it gives none."""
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


class Schemas:
    """Loads each kind's schema from the server's OpenAPI v3 documents, or from the disk cache."""

    def __init__(self, client: Client, cache: Cache) -> None:
        self._client = client
        self._cache = cache
        self._schemas: dict[Resource, Schema] = {}
        self._documents: dict[tuple[str, str], Object] = {}
        self._deadlines: dict[str, float] = {}  # keyed by API path: when to stop waiting
        self._locks: dict[tuple[str, str], threading.Lock] = {}

    def of(self, resource: Resource) -> Schema:
        if resource.group_kind == SECRET:
            return SECRET_SCHEMA
        if resource not in self._schemas:
            with self._locks.setdefault((resource.api_version, resource.kind), threading.Lock()):
                if resource not in self._schemas:
                    self._schemas[resource] = self._load(resource)
        return self._schemas[resource]

    def _load(self, resource: Resource) -> Schema:
        path = group_version_path(resource.api_version)
        if not (compact := self._compact(resource)) and not is_built_in(resource.group):
            # A new CRD's schema appears about a second after the CRD is served, so wait for it.
            deadline = self._deadlines.setdefault(path, time.monotonic() + _SECONDS_TO_PUBLISH)
            for _ in polls(deadline - time.monotonic()):
                for stale in (_OPENAPI, _OPENAPI + path):
                    self._documents.pop((stale, ""), None)
                if compact := self._compact(resource):
                    break
        if compact:
            return Schema.from_compact(compact)
        if is_built_in(resource.group):
            # With no schema, lists would be replaced whole, and other writers' entries lost.
            raise ObjectError(
                f"the server gives no OpenAPI v3 schema for {resource.kind}, which the merge "
                f"needs; it takes Kubernetes 1.25 or newer and the right to get {_OPENAPI}"
            )
        return UNKNOWN

    def _compact(self, resource: Resource) -> Json:
        path = group_version_path(resource.api_version)
        url = get_at(self._document(_OPENAPI), ("paths", path[1:], "serverRelativeURL"))
        content_hash = parse_qs(urlsplit(url or "").query).get("hash", [""])[0]
        key = f"schema {path} {content_hash} {resource.kind}"
        compact = self._cache.read(key)
        if compact is None:
            hashed = self._document(_OPENAPI + path, content_hash) if content_hash else {}
            document = hashed or self._document(_OPENAPI + path)
            compact = compact_schema(document, resource.api_version, resource.kind)
            if compact and hashed:
                self._cache.write(key, compact)
        return compact

    def _document(self, path: str, content_hash: str = "") -> Object:
        """Returns an OpenAPI document, or {} if the GET is refused or `content_hash` is stale.

        An error that may be temporary, such as a 5xx, raises ObjectError.
        """
        with self._locks.setdefault((path, content_hash), threading.Lock()):
            if (document := self._documents.get((path, content_hash))) is None:
                try:
                    query = {"hash": content_hash} if content_hash else None
                    document = self._client.read(path, query)
                except ApiError as error:
                    if error.is_transient:
                        raise ObjectError(f"cannot read {path}: {error.in_full()}") from None
                self._documents[path, content_hash] = document = document or {}
            return document
