"""Writing only onto the state that was read, and reading again when that has moved on."""

import random
import time

from kubectl_safeapply.cluster.api_error import ApiError
from kubectl_safeapply.cluster.client import Client, Reply, WriteOptions
from kubectl_safeapply.cluster.resources import Address
from kubectl_safeapply.errors import ObjectError
from kubectl_safeapply.merge.comparison import same
from kubectl_safeapply.merge.json_patch import content, guarded_patch
from kubectl_safeapply.objects import Object, metadata

_MOST_CONFLICTS = 30


class Guarded:
    """One object's latest known state. Callers compute from `live`, write, and `recover`."""

    def __init__(self, client: Client, address: Address, live: Object | None) -> None:
        self.client = client
        self.address = address
        self.live = live
        # Writes of its status keep changing the resourceVersion, so only content can guard.
        self.is_busy = False
        self.may_have_written = False  # the reply to a write was lost
        self._conflicts = 0

    def patch(self, target: Object, options: WriteOptions) -> Reply:
        live = self.live or {}
        ignore_status = self.is_busy and same(live.get("status"), target.get("status"))
        patch = guarded_patch(live, target, ignore_status=ignore_status)
        return self.client.patch(self.address, patch, options)

    def recover(self, error: ApiError) -> bool:
        """Reads again, and tells whether the refusal came from a state that had moved on."""
        self.may_have_written |= error.may_have_acted
        conflict_guards = self.live is None or self.is_busy
        is_conflict = error.may_be_stale or (error.is_field_conflict and conflict_guards)
        if not (is_conflict or error.may_have_acted):
            return False
        self._conflicts += 1
        if self._conflicts > _MOST_CONFLICTS:
            raise ObjectError(
                f"other writers changed it during each of {_MOST_CONFLICTS} attempts; try again"
            )
        if self._conflicts > 2:
            time.sleep(random.uniform(0, 0.02 * self._conflicts))
        before, self.live = self.live, self._read_after(error)
        if not is_conflict:
            return not same(before and content(before), self.live and content(self.live))
        if version_of(before) == version_of(self.live) and not self.is_busy:
            return False
        if before and self.live and same(content(before), content(self.live)):
            self.is_busy = not self.is_busy
        return True

    def _read_after(self, error: ApiError) -> Object | None:
        try:
            return self.client.get(self.address)
        except ApiError:
            if not error.may_have_acted:
                raise
        raise ObjectError(
            f"{error}; the write may have taken effect all the same, so run the command again"
        )


def version_of(obj: Object | None) -> str | None:
    return metadata(obj or {}).get("resourceVersion")
