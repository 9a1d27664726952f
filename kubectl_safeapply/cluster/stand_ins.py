"""For `diff --base`: what was applied last stands in for the live objects that can't be read."""

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

from kubectl_safeapply.cluster.api_error import ApiError
from kubectl_safeapply.cluster.client import Client
from kubectl_safeapply.kube.objects import ObjectRef, holds_values
from kubectl_safeapply.kube.paths import Object
from kubectl_safeapply.kube.resources import Address, Resource
from kubectl_safeapply.kube.selectors import parse_selector
from kubectl_safeapply.network.transport import Transport


@holds_values
class StandIns:
    """`objects` makes each of the base's objects on demand. Any thread may use it.

    The base answers for what `known` accepts, and says that it is absent if it lacks it. It
    answers for the `sealed` objects even if they can be read, as the input has only ciphertext.
    """

    def __init__(
        self,
        objects: Mapping[ObjectRef, Callable[[], Object]] | None = None,
        known: Callable[[ObjectRef], bool] | None = None,
        sealed: Collection[ObjectRef] = (),
    ) -> None:
        self.objects, self.known, self.sealed = objects or {}, known, sealed
        self.asked_for: set[ObjectRef] = set()

    def get(self, ref: ObjectRef) -> Object | None:
        self.asked_for.add(ref)
        return self.objects[ref]() if ref in self.objects else None


class ClientWithStandIns(Client):
    def __init__(self, transport: Transport, warn: Callable[[str], None], base: StandIns) -> None:
        super().__init__(transport, warn)
        self._base = base

    def without_warnings(self) -> Client:
        return ClientWithStandIns(self._transport, lambda _text: None, self._base)

    def get(self, address: Address, *, metadata_only: bool = False) -> Object | None:
        try:
            if address.ref not in self._base.sealed:
                return super().get(address, metadata_only=metadata_only)
        except ApiError as error:
            if error.code != 403 or not (self._base.known and self._base.known(address.ref)):
                raise
        return self._base.get(address.ref)

    def list(self, resource: Resource, namespace: str, **how: Any) -> Iterator[Object]:
        base, place = self._base, (*resource.group_kind, namespace)
        wanted = [ref for ref in base.objects if place in (ref[:3], (*ref[:2], ""))]
        try:
            live = [*super().list(resource, namespace, **how)]
            yield from (obj for obj in live if ObjectRef.of(obj) not in base.sealed)
            wanted = [ref for ref in wanted if ref in base.sealed]
        except ApiError as error:
            # The base tells what a prune would find, but not which pods or others use an object.
            is_told = wanted or how.get("metadata_only")
            if error.code != 403 or not is_told or (resource.namespaced and not namespace):
                raise
        # A role may be allowed to get what it may not list.
        found = (self.get(resource.address(ref.namespace, ref.name)) for ref in wanted)
        if not how.get("fields"):
            yield from filter(parse_selector(how.get("selector", "")), filter(None, found))
