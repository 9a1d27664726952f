"""Polling, which unlike a watch needs no more rights than `get`."""

import time
from collections.abc import Iterator

from kubectl_safeapply.cluster.client import Client
from kubectl_safeapply.cluster.resources import Address
from kubectl_safeapply.errors import ObjectError
from kubectl_safeapply.objects import Object, as_list, condition, metadata

_FIRST_PAUSE, _LONGEST_PAUSE = 0.02, 1.0
_SECONDS_TO_ESTABLISH = 60.0


def polls(timeout: float) -> Iterator[None]:
    """Yields at once, then ever less often, and a last time when the time is up."""
    deadline, pause = time.monotonic() + timeout, _FIRST_PAUSE
    yield
    while (left := deadline - time.monotonic()) > 0:
        time.sleep(min(pause, left))
        pause = min(pause * 1.5, _LONGEST_PAUSE)
        yield


def wait_until_gone(client: Client, address: Address, uid: str, timeout: float) -> None:
    meta: Object = {}
    for _ in polls(timeout):
        meta = metadata(client.get(address, metadata_only=True) or {})
        if meta.get("uid") != uid:
            return
    held = ", ".join(as_list(meta.get("finalizers"))) or "its grace period"
    raise ObjectError(f"is still being deleted after {timeout:g}s, held by {held}")


def wait_until_established(client: Client, address: Address) -> None:
    for _ in polls(_SECONDS_TO_ESTABLISH):
        crd = client.get(address) or {}
        if condition(crd, "Established").get("status") == "True":
            return
        if (names := condition(crd, "NamesAccepted")).get("status") == "False":
            raise ObjectError(f"was stored, but is not served: {names.get('message')}")
    raise ObjectError(f"was stored, but is not served after {_SECONDS_TO_ESTABLISH:g}s")
