"""Gets or lists many objects in parallel, choosing the requests that cost the server least.

An ApiError is returned in place of the result, not raised: each caller handles it differently.
"""

import contextlib
from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial

from kubectl_safeapply.cluster.api_error import ApiError
from kubectl_safeapply.cluster.session import Session
from kubectl_safeapply.kube.objects import metadata
from kubectl_safeapply.kube.paths import Object
from kubectl_safeapply.kube.resources import Address, Resource
from kubectl_safeapply.parallel import Value, in_parallel

FEWEST_TO_LIST = 16
# Use one LIST instead of many GETs only if it returns at most this many objects per wanted object.
_MOST_LISTED_PER_WANTED = 3
# For fewer namespaces than this, a cluster-wide LIST saves few requests and may return far more.
_FEWEST_TO_LIST_ACROSS = 4

Place = tuple[Resource, str]  # a type and a namespace
Listings = dict[Place, list[Object] | ApiError]
LiveObjects = dict[Address, Object | ApiError | None]  # None for an object that does not exist


def list_all(
    session: Session,
    places: Iterable[Place],
    *,
    selector: str = "",
    fields: str = "",
    metadata_only: bool = False,
    warns: bool = False,
) -> Listings:
    """Lists the objects in each of `places`. With `warns`, the server's warnings are shown."""
    client = session.client if warns else session.client.without_warnings()
    ask = partial(client.list, selector=selector, fields=fields, metadata_only=metadata_only)
    wanted = list(dict.fromkeys(places))

    def list_each(some: list[Place]) -> Listings:
        found = in_parallel(lambda at: _or_refusal(lambda: list(ask(*at))), some, session.workers)
        return dict(zip(some, found, strict=True))

    spread = Counter(resource for resource, _ in wanted if metadata_only)
    wide = [(resource, "") for resource in spread if spread[resource] >= _FEWEST_TO_LIST_ACROSS]
    across, listings = list_each(wide), Listings()
    for resource, namespace in wanted:
        # Use the cluster-wide LIST if it succeeded. A role may allow only some namespaces, so if
        # that LIST was refused, each namespace is listed separately after this loop.
        if isinstance(every := across.get((resource, "")), list):
            here = [obj for obj in every if namespace in ("", metadata(obj).get("namespace"))]
            listings[resource, namespace] = here
    listings |= list_each([place for place in wanted if place not in listings])
    return {place: listings[place] for place in wanted}


def get_all(session: Session, addresses: Iterable[Address]) -> LiveObjects:
    """Reads the object at each address. Uses one LIST where much of a collection is wanted."""
    client, found = session.client, LiveObjects()
    by_place: dict[Place, list[Address]] = {}
    for address in addresses:
        by_place.setdefault(address[:2], []).append(address)

    def get(address: Address) -> None:
        found[address] = _or_refusal(partial(client.get, address))

    def list_if_cheap(group: list[Address]) -> None:
        with contextlib.suppress(ApiError):
            total = client.count(*group[0][:2])
            if total is not None and total <= _MOST_LISTED_PER_WANTED * len(group):
                listed = client.list(*group[0][:2]) if total else ()
                by_name = {metadata(obj)["name"]: obj for obj in listed}
                found.update({address: by_name.get(address.name) for address in group})

    large = [group for group in by_place.values() if len(group) >= FEWEST_TO_LIST]
    single = [each for group in by_place.values() if len(group) < FEWEST_TO_LIST for each in group]
    reads = [partial(list_if_cheap, group) for group in large] + [partial(get, a) for a in single]
    in_parallel(lambda read: read(), reads, session.workers)
    unlisted = [address for group in large for address in group if address not in found]
    in_parallel(get, unlisted, session.workers)
    return found


def _or_refusal(read: Callable[[], Value]) -> Value | ApiError:
    try:
        return read()
    except ApiError as error:
        return error
