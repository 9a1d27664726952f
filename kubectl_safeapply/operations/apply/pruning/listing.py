"""Finding the objects that a prune or a teardown must consider."""

from collections.abc import Sequence

from kubectl_safeapply.cluster.api_error import ApiError
from kubectl_safeapply.cluster.client import Client
from kubectl_safeapply.cluster.resources import Address, Resource
from kubectl_safeapply.errors import ObjectError
from kubectl_safeapply.objects import Object, metadata
from kubectl_safeapply.operations.apply.safe_results import advice_on_rights, is_unknown
from kubectl_safeapply.operations.options import ApplyOptions
from kubectl_safeapply.parallel import in_parallel

# With fewer namespaces, a list of the whole cluster saves little and may bring far more.
_FEWEST_TO_LIST_ACROSS = 4

Place = tuple[Resource, str]  # a type and a namespace
Listed = dict[Address, Object]  # each object's metadata


class Lister:
    def __init__(self, client: Client, selector: str, options: ApplyOptions, workers: int) -> None:
        self._client = client
        self._selector = selector
        self._options = options
        self._workers = workers
        self.unknown: list[Address] = []  # where a read-only plan may not look

    def list_all(self, places: Sequence[Place]) -> Listed:
        """Lists the objects in all places. An ObjectError names a type that can't be listed."""
        namespaces: dict[Resource, set[str]] = {}
        for resource, namespace in places:
            namespaces.setdefault(resource, set()).add(namespace)
        wide = [each for each in namespaces.items() if len(each[1]) >= _FEWEST_TO_LIST_ACROSS]
        answers = in_parallel(lambda each: self._list_across(*each), wide, self._workers)
        done = {each[0] for each, found in zip(wide, answers, strict=True) if found is not None}
        rest = [place for place in places if place[0] not in done]
        answers += in_parallel(self._list_in, rest, self._workers)
        return {address: obj for found in answers for address, obj in (found or {}).items()}

    def _list_across(self, resource: Resource, namespaces: set[str]) -> Listed | None:
        """Lists a type cluster-wide. None if that fails, as a role may allow only namespaces."""
        try:
            found = self._list(resource, "")
        except ApiError:
            return None
        return {address: obj for address, obj in found.items() if address.namespace in namespaces}

    def _list_in(self, place: Place) -> Listed:
        resource, namespace = place
        try:
            return self._list(resource, namespace)
        except ApiError as error:
            if is_unknown(error, self._options):
                self.unknown.append(resource.address(namespace, "*"))
                return {}
            advice = advice_on_rights(error, self._options)
            raise ObjectError(f"{resource} can't be listed: {error}{advice}") from None

    def _list(self, resource: Resource, namespace: str) -> Listed:
        found = self._client.list(resource, namespace, selector=self._selector, metadata_only=True)
        return {resource.address_of(obj): obj for obj in found}


def each_once(listed: Listed) -> Listed:
    """The objects with one entry for each uid, as two groups can serve one object."""
    return dict({metadata(obj)["uid"]: (address, obj) for address, obj in listed.items()}.values())
