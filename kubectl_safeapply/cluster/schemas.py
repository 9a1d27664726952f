"""Merge schemas from the server's OpenAPI v3 documents, cached under their content hashes."""

import threading
from urllib.parse import parse_qs, urlsplit

from kubectl_safeapply.cluster.api_error import ApiError
from kubectl_safeapply.cluster.cache import Cache
from kubectl_safeapply.cluster.client import Client
from kubectl_safeapply.errors import ObjectError
from kubectl_safeapply.kube.kinds import SECRET, is_built_in
from kubectl_safeapply.kube.paths import Object, get_at
from kubectl_safeapply.kube.resources import Resource, group_version_path
from kubectl_safeapply.kube.schemas import SECRET_SCHEMA, UNKNOWN, Schema, compact_schema

_ROOT = "/openapi/v3"


class Schemas:
    def __init__(self, client: Client, cache: Cache) -> None:
        self._client = client
        self._cache = cache
        self._schemas: dict[Resource, Schema] = {}
        self._documents: dict[tuple[str, str], Object] = {}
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
        url = get_at(self._document(_ROOT), ("paths", path[1:], "serverRelativeURL"))
        content_hash = parse_qs(urlsplit(url or "").query).get("hash", [""])[0]
        key = f"schema {path} {content_hash} {resource.kind}"
        compact = self._cache.read(key)
        if compact is None:
            hashed = self._document(_ROOT + path, content_hash) if content_hash else {}
            document = hashed or self._document(_ROOT + path)
            compact = compact_schema(document, resource.api_version, resource.kind)
            if compact and hashed:
                self._cache.write(key, compact)
        if compact:
            return Schema.from_compact(compact)
        if is_built_in(resource.group):
            # Without it, lists would be replaced whole, and other writers' entries lost.
            raise ObjectError(
                f"the server gives no OpenAPI v3 schema for {resource.kind}, which the merge "
                f"needs; it takes Kubernetes 1.25 or newer and the right to get {_ROOT}"
            )
        return UNKNOWN

    def _document(self, path: str, content_hash: str = "") -> Object:
        """An OpenAPI document, or {} if it can't be had. An outdated hash gets a redirect."""
        with self._locks.setdefault((path, content_hash), threading.Lock()):
            if (path, content_hash) not in self._documents:
                try:
                    query = {"hash": content_hash} if content_hash else None
                    self._documents[path, content_hash] = self._client.read(path, query)
                except ApiError as error:
                    if error.may_pass:
                        raise ObjectError(f"cannot read {path}: {error.in_full()}") from None
                    self._documents[path, content_hash] = {}
            return self._documents[path, content_hash]
