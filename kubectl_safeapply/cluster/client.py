"""A Kubernetes API client for objects as plain JSON."""

import json
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from kubectl_safeapply.cluster.api_error import ApiError
from kubectl_safeapply.errors import ClusterError, ObjectError
from kubectl_safeapply.kube.encodings import go_json
from kubectl_safeapply.kube.objects import holds_values, is_being_deleted, metadata
from kubectl_safeapply.kube.paths import Json, Object, as_list, as_map
from kubectl_safeapply.kube.resources import Address, Resource
from kubectl_safeapply.network.transport import Response, Transport
from kubectl_safeapply.secrecy.record.format import parse_json_object

_JSON = "application/json"
# These Accept headers offer no fallback to plain JSON, so the server never sends a Secret's data.
_METADATA = f"{_JSON};as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
_METADATA_LIST = f"{_JSON};as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
_MOST_RESTARTS = 5
# The server drops the connection on a larger request, which would look like a network error.
_LARGEST_REQUEST = 3 * 2**20
# The server parses an apply patch as YAML, in which these characters are invalid or break lines.
_NOT_YAML = re.compile("[\x7f-\x9f\ufeff\ufffe\uffff]")


class WriteOptions(NamedTuple):
    manager: str
    validation: str = "Strict"
    dry_run: bool = False

    @property
    def query(self) -> dict[str, str]:
        query = {"fieldManager": self.manager, "fieldValidation": self.validation}
        return query | ({"dryRun": "All"} if self.dry_run else {})


@holds_values
class Reply(NamedTuple):
    object: Object
    warnings: tuple[str, ...]  # as the server sent them, so they may quote values


@holds_values
class WatchEvent(NamedTuple):
    object: Object
    is_deletion: bool


class Client:
    """Sends API requests. A refusal raises ApiError. The server's warnings on GETs go to `warn`."""

    def __init__(self, transport: Transport, warn: Callable[[str], None]) -> None:
        self._transport = transport
        self._warn = warn

    def without_warnings(self) -> "Client":
        return Client(self._transport, lambda _text: None)

    def read(self, path: str, query: dict[str, str] | None = None, accept: str = _JSON) -> Object:
        response = self._transport.request("GET", path, query=query, accept=accept)
        for warning in response.warnings:
            self._warn(warning)
        return self._decode(response)

    def _read_object(self, path: str, query: dict[str, str] | None, accept: str) -> Object:
        return self._require_api_object(self.read(path, query, accept))

    def get(self, address: Address, *, metadata_only: bool = False) -> Object | None:
        try:
            obj = self._read_object(address.path, None, _METADATA if metadata_only else _JSON)
        except ApiError as error:
            if error.is_not_found:
                return None
            raise
        return _set_type(obj, address.resource) if metadata_only else obj

    def count(self, resource: Resource, namespace: str) -> int | None:
        """Returns the number of objects in a collection, or None if the server does not tell."""
        page = self._read_object(
            resource.collection_path(namespace), {"limit": "1"}, _METADATA_LIST
        )
        rest = metadata(page).get("remainingItemCount") if metadata(page).get("continue") else 0
        return None if rest is None else len(as_list(page.get("items"))) + int(rest)

    def list(
        self,
        resource: Resource,
        namespace: str,
        *,
        selector: str = "",
        fields: str = "",
        metadata_only: bool = False,
        page_size: int = 500,
    ) -> Iterator[Object]:
        """Yields each object once, fetching page by page. An empty namespace means all of them."""
        path = resource.collection_path(namespace)
        asked = {"limit": str(page_size), "labelSelector": selector, "fieldSelector": fields}
        first = {name: text for name, text in asked.items() if text}
        query, restarts = first, 0
        seen: set[tuple[str, str]] = set()
        while True:
            try:
                page = self._read_object(path, query, _METADATA_LIST if metadata_only else _JSON)
            except ApiError as error:
                if error.code != 410 or restarts == _MOST_RESTARTS:
                    raise
                query, restarts = first, restarts + 1  # the `continue` token has expired
                continue
            for item in as_list(page.pop("items", None)):
                identity = metadata(item).get("namespace", ""), metadata(item).get("name", "")
                if identity not in seen:
                    seen.add(identity)
                    yield _set_type(item, resource)
            if not (token := metadata(page).get("continue")):
                return
            query = first | {"continue": token}

    def watch(
        self, resource: Resource, namespace: str, *, seconds: int, name: str = "", since: str = ""
    ) -> Iterator[WatchEvent]:
        """Streams events after resourceVersion `since`, or else starts with existing objects."""
        query = {"watch": "true", "timeoutSeconds": str(seconds)}
        if name:
            query["fieldSelector"] = selector_of_name(name)
        if since:
            query["resourceVersion"] = since
        answer = self._transport.stream(resource.collection_path(namespace), query)
        if isinstance(answer, Response):
            raise ApiError(answer)
        return (
            WatchEvent(as_map(event.get("object")), event["type"] == "DELETED")
            for event in map(parse_json_object, answer)
            if event and event.get("type") in ("ADDED", "MODIFIED", "DELETED")
        )

    def create(self, address: Address, obj: Object, options: WriteOptions) -> Reply:
        path = address.resource.collection_path(address.namespace)
        return self._write("POST", path, go_json(obj), _JSON, options.query)

    def patch(self, address: Address, patch: Json, options: WriteOptions) -> Reply:
        """Sends `patch` as a merge patch if it is a dict, and otherwise as a JSON Patch."""
        content_type = f"application/{'merge' if isinstance(patch, dict) else 'json'}-patch+json"
        # The server compares a `test` operation's value byte for byte, so encode as Go does.
        return self._write("PATCH", address.path, go_json(patch), content_type, options.query)

    def apply(self, address: Address, obj: Object, options: WriteOptions, *, force: bool) -> Reply:
        text = _NOT_YAML.sub(lambda match: f"\\u{ord(match[0]):04x}", go_json(obj))
        query = options.query | {"force": str(force).lower()}
        return self._write("PATCH", address.path, text, "application/apply-patch+yaml", query)

    def delete(self, address: Address, options: Object) -> None:
        """Deletes an object if it exists. `options` are DeleteOptions with a uid precondition."""
        # The server reads `dryRun` from the body, but its audit log shows only the query.
        query = {"dryRun": "All"} if "dryRun" in options else {}
        try:
            self._write("DELETE", address.path, go_json(options), _JSON, query)
        except ApiError as error:
            uid = options["preconditions"]["uid"]
            has_acted = error.may_have_acted and self._is_deleted(address, uid)
            if not (error.is_not_found or has_acted):
                raise

    def _is_deleted(self, address: Address, uid: str) -> bool:
        try:
            live = self.get(address, metadata_only=True) or {}
        except ApiError:
            return False
        return metadata(live).get("uid") != uid or is_being_deleted(live)

    def _write(
        self, method: str, path: str, text: str, content_type: str, query: dict[str, str]
    ) -> Reply:
        if len(body := text.encode()) > _LARGEST_REQUEST:
            raise ObjectError("is too large: the server takes at most 3 MiB in a request; split it")
        response = self._transport.request(
            method, path, query=query, body=body, content_type=content_type
        )
        return Reply(self._require_api_object(self._decode(response)), response.warnings)

    def _decode(self, response: Response) -> Object:
        if not 200 <= response.status < 300:
            raise ApiError(response)
        try:
            document = json.loads(response.body)
        except (ValueError, RecursionError):
            document = None
        if not isinstance(document, dict):
            raise self._not_the_api_error()
        return document

    def _require_api_object(self, document: Object) -> Object:
        """Raises unless `document` is an API object. A gateway may answer 200 with other JSON."""
        if not document.keys() & {"kind", "metadata"}:
            raise self._not_the_api_error()
        return document

    def _not_the_api_error(self) -> ClusterError:
        return ClusterError(
            f"the answer from {self._transport.server} is not the Kubernetes API's; "
            "check the server's address and any proxy"
        )


def selector_of_name(name: str) -> str:
    return "metadata.name=" + re.sub(r"[\\,=]", r"\\\g<0>", name)


def _set_type(obj: Object, resource: Resource) -> Object:
    """Sets `apiVersion` and `kind` in place.

    List items omit these fields, and a metadata-only read has the kind PartialObjectMetadata.
    """
    obj.update(apiVersion=resource.api_version, kind=resource.kind)
    return obj
