"""The one way to delete an object of the user's: past its guards, and only as they saw it."""

from collections.abc import Sequence
from typing import NamedTuple

from kubectl_safeapply.cluster.api_error import ApiError
from kubectl_safeapply.cluster.resources import Address
from kubectl_safeapply.errors import ObjectError
from kubectl_safeapply.objects import (
    DATA_KINDS,
    Object,
    holds_values,
    is_being_deleted,
    uid_of,
    version_of,
)
from kubectl_safeapply.operations.apply.guards import RECREATION, Case, Guard

_MOST_ATTEMPTS = 30


@holds_values
class Gate(NamedTuple):
    guards: Sequence[Guard]
    case: Case

    def reason_to_spare(self, obj: Object) -> str | None:
        return next(filter(None, (guard(obj, self.case) for guard in self.guards)), None)

    def delete_unless_spared(self, address: Address, obj: Object) -> str | None:
        """Deletes an object, or returns why it is spared. If it has changed, it is judged again."""
        context = self.case.context
        for _ in range(_MOST_ATTEMPTS):
            if why := self.reason_to_spare(obj):
                return why
            try:
                context.writer.delete(address, self._request(address, obj))
                return None
            except ApiError as error:
                if error.code != 409:
                    raise
                now = context.session.client.get(address)
                if now is None or (is_being_deleted(now) and uid_of(now) == uid_of(obj)):
                    return None
                if version_of(now) == version_of(obj):
                    raise
                obj = now
        raise ObjectError(f"other writers changed it during each of {_MOST_ATTEMPTS} attempts")

    def _request(self, address: Address, obj: Object) -> Object:
        options = self.case.context.options
        cascade, grace_period = options.deletion.cascade, options.deletion.grace_period
        if self.guards is RECREATION and address.ref.group_kind in DATA_KINDS:
            cascade = "background"  # its readers must not wait for the garbage collector
        return {
            "preconditions": {"uid": uid_of(obj), "resourceVersion": version_of(obj)},
            "propagationPolicy": cascade.title(),
            **({"gracePeriodSeconds": grace_period} if grace_period >= 0 else {}),
        }
