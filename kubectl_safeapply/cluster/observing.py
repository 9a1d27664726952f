"""Follows objects as they change: by a watch where that is allowed, and otherwise by polling."""

import contextlib
import threading
import time
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from kubectl_safeapply.cluster.api_error import ApiError
from kubectl_safeapply.cluster.client import Client
from kubectl_safeapply.errors import ObjectError, SafeApplyError
from kubectl_safeapply.kube.objects import condition, holds_values, metadata, uid_of, version_of
from kubectl_safeapply.kube.paths import Object, as_list
from kubectl_safeapply.kube.resources import Address, Resource
from kubectl_safeapply.parallel import in_parallel

_FIRST_PAUSE, _LONGEST_PAUSE = 0.02, 1.0
_SECONDS_TO_ESTABLISH = 60.0
_SECONDS_PER_WATCH = 30
_SECONDS_BEFORE_WATCHING_AGAIN = 1.0
# A proxy can silently buffer a watch's events, so watched objects are also polled, but less often.
_PAUSE_WHILE_WATCHED = 5.0


def polls(timeout: float) -> Iterator[None]:
    """Paces a polling loop: yields at once, and then after growing pauses until the timeout."""
    deadline, pause = time.monotonic() + timeout, _FIRST_PAUSE
    yield
    while (left := deadline - time.monotonic()) > 0:
        time.sleep(min(pause, left))
        pause = min(pause * 1.5, _LONGEST_PAUSE)
        yield


def wait_until_gone(client: Client, address: Address, uid: str, timeout: float) -> None:
    """Waits until the object with this `uid` is gone. Raises ObjectError at the timeout."""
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


@holds_values
class Sighting(NamedTuple):
    object: Object  # the last state that is known
    is_gone: bool = False
    error: ApiError | None = None  # why the latest read failed


class Observer:
    """Watches and polls objects. It never reports a state older than the one given in `known`."""

    def __init__(self, client: Client, known: Mapping[Address, Object], workers: int) -> None:
        self._client = client.without_warnings()
        self._known = dict(known)
        self._workers = workers
        self._started = time.monotonic()
        self._read_at: dict[Address, float] = {}
        self._from_watches: dict[Address, Sighting] = {}
        self._watched: set[tuple[Resource, str]] = set()
        self._stopped = threading.Event()

    def poll(self, addresses: Collection[Address]) -> dict[Address, Sighting]:
        """Returns the latest state of each object that has a new watch event or was due a GET."""
        found = {each: reported for each in addresses if (reported := self._pop_watch_event(each))}
        due = [each for each in addresses if each not in found and self._is_due(each)]
        found |= zip(due, in_parallel(self._read, due, self._workers), strict=True)
        self._read_at |= dict.fromkeys(found, time.monotonic())
        self._known |= {address: sighting.object for address, sighting in found.items()}
        return found

    def forget(self, addresses: Collection[Address]) -> None:
        """Makes the next `poll` GET these objects, and discards their pending watch events."""
        for address in addresses:
            self._read_at.pop(address, None)
            self._from_watches.pop(address, None)

    def watch(self, addresses: Collection[Address]) -> None:
        """Starts watching these objects, with one watch for each type and namespace."""
        names: dict[tuple[Resource, str], set[str]] = {}
        for address in addresses:
            names.setdefault(address[:2], set()).add(address.name)
        for each in names.items():
            threading.Thread(target=self._keep_watching, args=each, daemon=True).start()

    def may_watch(self, address: Address) -> bool:
        try:
            self._client.watch(*address[:2], name=address.name, seconds=1)
        except SafeApplyError:
            return False
        return True

    def stop(self) -> None:
        self._stopped.set()

    def _pop_watch_event(self, address: Address) -> Sighting | None:
        """Pops an object's latest watch event. Returns None unless it is newer than `_known`."""
        reported = self._from_watches.pop(address, None)
        return reported if reported and _is_newer(reported.object, self._known[address]) else None

    def _is_due(self, address: Address) -> bool:
        now = time.monotonic()
        growing = min((now - self._started) / 3, _LONGEST_PAUSE)
        pause = _PAUSE_WHILE_WATCHED if address[:2] in self._watched else growing
        return address not in self._read_at or now >= self._read_at[address] + pause

    def _read(self, address: Address) -> Sighting:
        try:
            live = self._client.get(address)
        except ApiError as error:
            return Sighting(self._known[address], error=error)
        if live:
            known = self._known[address]
            return Sighting(known if _is_newer(known, live) else live)
        last = self._last_state(address)
        reported = self._pop_watch_event(address)
        return reported if reported and reported.is_gone else Sighting(last, is_gone=True)

    def _last_state(self, address: Address) -> Object:
        """Returns a deleted object's final state from a watch, or else its last known state."""
        known = self._known[address]
        with contextlib.suppress(SafeApplyError):
            since = version_of(known) or ""
            for event in self._client.watch(
                *address[:2], name=address.name, since=since, seconds=2
            ):
                if event.is_deletion and uid_of(event.object) == uid_of(known):
                    return event.object
        return known

    def _keep_watching(self, place: tuple[Resource, str], names: set[str]) -> None:
        # A role with resourceNames allows only a watch that selects a single object by name.
        name = next(iter(names)) if len(names) == 1 else ""
        while True:
            try:
                events = self._client.watch(*place, name=name, seconds=_SECONDS_PER_WATCH)
                self._watched.add(place)
                for obj, is_deletion in events:
                    if self._stopped.is_set():
                        return
                    if metadata(obj).get("name") in names:
                        self._from_watches[place[0].address_of(obj)] = Sighting(obj, is_deletion)
            except SafeApplyError as error:
                if isinstance(error, ApiError) and error.code in (403, 405):
                    return
            finally:
                self._watched.discard(place)
            if self._stopped.wait(_SECONDS_BEFORE_WATCHING_AGAIN):
                return


def _is_newer(obj: Object, than: Object) -> bool:
    """Whether `obj` has the higher resourceVersion. False if either version is not a number."""
    try:
        return int(version_of(obj) or "") > int(version_of(than) or "")
    except ValueError:  # an aggregated API may use any string
        return False
