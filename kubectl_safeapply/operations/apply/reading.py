"""Reading the input's live objects ahead of their stages, with as few requests as is fair."""

import contextlib
from collections.abc import Callable, Sequence
from functools import partial

from kubectl_safeapply.cluster.api_error import ApiError
from kubectl_safeapply.cluster.client import Client
from kubectl_safeapply.cluster.resources import Address, Resource
from kubectl_safeapply.objects import Object, metadata
from kubectl_safeapply.parallel import in_parallel

FEWEST_TO_LIST = 16
# A list may bring this many objects for each one that the input names.
_MOST_LISTED_PER_NAMED = 3

LiveObjects = dict[Address, Object | None]


def read_ahead(client: Client, addresses: Sequence[Address], workers: int) -> LiveObjects:
    """Reads the live objects. Unreadable ones are left out, as a stage may yet grant the right."""
    found: LiveObjects = {}
    groups: dict[tuple[Resource, str], list[Address]] = {}
    for address in addresses:
        groups.setdefault(address[:2], []).append(address)
    lists = [group for group in groups.values() if len(group) >= FEWEST_TO_LIST]
    singles = [each for group in groups.values() if len(group) < FEWEST_TO_LIST for each in group]

    def get(address: Address) -> None:
        found[address] = client.get(address)

    def attempt(read: Callable[[], None]) -> None:
        with contextlib.suppress(ApiError):
            read()

    reads = [partial(_list, client, group, found) for group in lists]
    in_parallel(attempt, reads + [partial(get, address) for address in singles], workers)
    unlisted = [address for group in lists for address in group if address not in found]
    in_parallel(attempt, [partial(get, address) for address in unlisted], workers)
    return found


def _list(client: Client, group: list[Address], found: LiveObjects) -> None:
    resource, namespace = group[0][:2]
    total = client.count(resource, namespace)
    if total is None or total > _MOST_LISTED_PER_NAMED * len(group):
        return
    by_name: dict[str, Object | None] = {address.name: None for address in group}
    for obj in client.list(resource, namespace) if total else ():
        if (name := metadata(obj)["name"]) in by_name:
            by_name[name] = obj
    found.update({address: by_name[address.name] for address in group})
