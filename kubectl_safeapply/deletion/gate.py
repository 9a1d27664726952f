"""Deletes a user's object, but only if it hasn't changed since each `Guard` checked it."""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from kubectl_safeapply.cluster.conditional_write import ConditionalWriter
from kubectl_safeapply.deletion.ties import Ties
from kubectl_safeapply.kube.objects import (
    ObjectRef,
    holds_values,
    is_being_deleted,
    uid_of,
    version_of,
)
from kubectl_safeapply.kube.paths import Object
from kubectl_safeapply.kube.resources import Address
from kubectl_safeapply.options import ApplyOptions, Context


@holds_values
class Case(NamedTuple):
    """What a guard is told about the run, in addition to the object that it checks."""

    context: Context
    ties: Ties
    chosen: Object  # the object as it was when the run selected it for deletion
    unlocked: Collection[tuple[str, str]] = ()  # the kinds that --prune-allowlist names
    in_input: Collection[ObjectRef] = ()
    spared: Collection[ObjectRef] = ()  # the objects that this run has so far decided to keep
    going: Collection[ObjectRef] = ()  # what this run has deleted, or is about to


# A guard returns its reason to spare (not delete) an object, or None if it has no objection.
Guard = Callable[[Object, Case], str | None]


class Spared(NamedTuple):
    """Why an object is not deleted: the guard that objected, and its message for the user."""

    guard: Guard
    why: str


def reason_to_spare(obj: Object, guards: Sequence[Guard], case: Case) -> Spared | None:
    return next((Spared(guard, why) for guard in guards if (why := guard(obj, case))), None)


def delete_unless_spared(
    address: Address, obj: Object, guards: Sequence[Guard], case: Case
) -> Spared | None:
    """Deletes the object, if it is still there. If a guard objects, returns its reason instead.

    After a conflict, the guards run again on the new state. A dry run only predicts the result.
    """
    client, options = case.context.session.client, case.context.options

    def attempt(now: Object | None) -> Spared | None:
        is_going = now is not obj and is_being_deleted(now or {}) and uid_of(now) == uid_of(obj)
        if now is None or is_going:
            return None
        spared = reason_to_spare(now, guards, case)
        if not spared and options.dry_run != "client":
            client.delete(address, _delete_options(now, options))
        return spared

    # Retry only a conflict. After any other error, the caller must decide whether to go on.
    return ConditionalWriter(client, address, obj).retry(attempt, lambda error: error.code == 409)


def _delete_options(obj: Object, options: ApplyOptions) -> Object:
    grace_period = options.deletion.grace_period
    return {
        "preconditions": {"uid": uid_of(obj), "resourceVersion": version_of(obj)},
        "propagationPolicy": options.deletion.cascade.title(),
        **({"gracePeriodSeconds": grace_period} if grace_period >= 0 else {}),
        **({"dryRun": ["All"]} if options.dry_run else {}),
    }
