"""Optimistic concurrency: writes an object only if it is unchanged, and retries on conflicts."""

import random
import time
from collections.abc import Callable
from typing import Literal

from kubectl_safeapply.cluster.api_error import ApiError
from kubectl_safeapply.cluster.client import Client, Reply, WriteOptions
from kubectl_safeapply.errors import ObjectError
from kubectl_safeapply.kube.objects import version_of
from kubectl_safeapply.kube.paths import Object
from kubectl_safeapply.kube.resources import Address
from kubectl_safeapply.merge.comparison import same
from kubectl_safeapply.merge.json_patch import conditional_patch, content
from kubectl_safeapply.parallel import Value

_MOST_CONFLICTS = 30


class ObjectChangedError(ObjectError):
    """The object was not written, because it has changed since it was read."""


class UnconfirmedWriteError(ObjectError):
    """A write returned an error but may have been stored, and reading the object failed too."""


class ConditionalWriter:
    """Writes one object. Pass each write to `retry`, which repeats it if the object has changed."""

    def __init__(self, client: Client, address: Address, live: Object | None) -> None:
        self._client = client
        self._address = address
        self._conflicts = 0
        self.live = live
        self.original = live  # the last state that was read before any of our writes took effect
        self.may_have_written = False
        # The precondition of each write. "version" requires an unchanged resourceVersion.
        # "content" requires an unchanged `content(live)`, so a status update is not a conflict.
        self.condition: Literal["version", "content"] = "version"

    def patch(self, target: Object, options: WriteOptions) -> Reply:
        live = self.live or {}
        by_content = self.condition == "content" and same(live.get("status"), target.get("status"))
        patch = conditional_patch(live, target, ignore_status=by_content)
        return self._client.patch(self._address, patch, options)

    def retry(
        self,
        attempt: Callable[[Object | None], Value],
        after: Callable[[ApiError], bool] = lambda _error: True,
    ) -> Value:
        """Calls `attempt(live)`. After a conflict, reads the object again and repeats the call.

        An ApiError is retried only if `after(error)` is true. Too many conflicts raise ObjectError.
        If we can't find out whether a failed write was stored, raises UnconfirmedWriteError.
        """
        while True:
            try:
                return attempt(self.live)
            except ObjectChangedError:
                self._read_again()
            except ApiError as error:
                if not (after(error) and self._should_retry(error)):
                    raise

    def edit(self, change: Callable[[Object], Object], options: WriteOptions) -> None:
        """Patches the object to `change(live)`, with retries. Skips a missing object."""

        def attempt(live: Object | None) -> None:
            if live and not same(target := change(live), live):
                self.accept(self.patch(target, options))

        self.retry(attempt)

    def accept(self, reply: Reply) -> None:
        self.live, self.may_have_written = reply.object, True

    def _should_retry(self, error: ApiError) -> bool:
        """Returns whether to retry a failed write. Refreshes `live` if it may be outdated."""
        self.may_have_written |= error.may_have_acted
        # A server-side apply has no precondition for "still absent" or for "same content". When we
        # need one of those, treat a field manager conflict as a sign that the object has changed.
        relies_on_conflicts = self.live is None or self.condition == "content"
        is_conflict = error.may_be_stale or (error.is_field_conflict and relies_on_conflicts)
        if not (is_conflict or error.is_field_conflict or error.may_have_acted):
            return False
        self._back_off()
        before, self.live = self.live, self._read_after(error)
        if not self.may_have_written:
            self.original = self.live
        has_same_content = same(before and content(before), self.live and content(self.live))
        if not is_conflict:
            return not has_same_content
        if self.condition == "version" and version_of(before) == version_of(self.live):
            return False
        if before and has_same_content:
            # The write failed though at most the status has changed, so try the other precondition.
            self.condition = "content" if self.condition == "version" else "version"
        return True

    def _read_again(self) -> None:
        self._back_off()
        self.live = self._client.get(self._address)
        if not self.may_have_written:
            self.original = self.live

    def _back_off(self) -> None:
        self._conflicts += 1
        if self._conflicts > _MOST_CONFLICTS:
            raise ObjectError(
                f"other writers changed it during each of {_MOST_CONFLICTS} attempts; try again"
            )
        if self._conflicts > 2:
            time.sleep(random.uniform(0, 0.02 * self._conflicts))

    def _read_after(self, error: ApiError) -> Object | None:
        try:
            return self._client.get(self._address)
        except ApiError:
            if not error.may_have_acted:
                raise
        raise UnconfirmedWriteError(
            f"{error}; the write may have taken effect all the same, so run the command again"
        )
