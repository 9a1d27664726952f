"""For `diff --base`: a client that answers forbidden reads with stand-ins.

The *base* is the manifests that were applied last. A *stand-in* is an object that is built from its
manifest in the base, and used in place of the live object.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

from kubectl_safeapply.cluster.api_error import ApiError
from kubectl_safeapply.cluster.client import Client, selector_of_name
from kubectl_safeapply.kube.objects import ObjectRef, holds_values
from kubectl_safeapply.kube.paths import Object, as_map
from kubectl_safeapply.kube.resources import Address, Resource
from kubectl_safeapply.kube.selectors import parse_selector
from kubectl_safeapply.network.transport import Transport


@holds_values
class StandIns:
    """The stand-ins for the base's objects, each built on first use. Any thread may use it.

    `known(ref)` tells whether the base or the input accounts for an object. If reading such an
    object is forbidden, the client returns its stand-in, or None if the base lacks the object.
    `sealed` lists the input's objects that sops can't decrypt. For those, the client returns the
    stand-in even if it can read the live object.
    """

    def __init__(
        self,
        objects: Mapping[ObjectRef, Callable[[], Object]] | None = None,
        known: Callable[[ObjectRef], bool] | None = None,
        sealed: Collection[ObjectRef] = (),
    ) -> None:
        self.objects, self.known, self.sealed = objects or {}, known, sealed
        self.is_partial = False  # whether the base may lack objects that were applied
        self.asked_for: set[ObjectRef] = set()  # the objects that were looked up in the base
        self.unlistable: set[tuple[str, ...]] = set()  # (group, kind, namespace) of refused LISTs

    def get(self, ref: ObjectRef) -> Object | None:
        self.asked_for.add(ref)
        return self.objects[ref]() if ref in self.objects else None

    def in_place_of(self, live: Object) -> Object:
        ref = ObjectRef.of(live)
        return as_map(self.get(ref)) if ref in self.sealed and ref in self.objects else live


class ClientWithStandIns(Client):
    """A client that tries a LIST if a GET is forbidden, and uses `base` if both are forbidden."""

    def __init__(self, transport: Transport, warn: Callable[[str], None], base: StandIns) -> None:
        super().__init__(transport, warn)
        self._base = base

    def without_warnings(self) -> Client:
        return ClientWithStandIns(self._transport, lambda _text: None, self._base)

    def get(self, address: Address, *, metadata_only: bool = False) -> Object | None:
        base, ref = self._base, address.ref
        try:
            live = super().get(address, metadata_only=metadata_only)
            return live and base.in_place_of(live)
        except ApiError as error:
            if error.code != 403 or not (base.known and base.known(ref)):
                raise
        try:
            if ref[:3] not in base.unlistable:
                named = super().list(*address[:2], fields=selector_of_name(ref.name))
                return next(map(base.in_place_of, named), None)
        except ApiError as error:
            if error.code != 403:
                raise
            base.unlistable.add(ref[:3])
        return base.get(ref)

    def list(self, resource: Resource, namespace: str, **how: Any) -> Iterator[Object]:
        base, place = self._base, (*resource.group_kind, namespace)
        try:
            return iter([*map(base.in_place_of, super().list(resource, namespace, **how))])
        except ApiError as error:
            wanted = [ref for ref in base.objects if ref[:3] == place and not how.get("fields")]
            # The base can answer if it has objects of this kind here, or for a prune's LIST, which
            # is metadata-only. It can't answer a search for the pods that use an object.
            base_can_answer = wanted or how.get("metadata_only")
            if error.code != 403 or not base_can_answer or (resource.namespaced and not namespace):
                raise
        base.unlistable.add(place)
        found = (self.get(resource.address(ref.namespace, ref.name)) for ref in wanted)
        return filter(parse_selector(how.get("selector", "")), filter(None, found))
