"""The one way to delete an object of the user's: past its guards, and only as they saw it."""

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
    """What the guards know, beside the object's present state."""

    context: Context
    ties: Ties
    chosen: Object  # the state in which the object was chosen to be deleted
    unlocked: Collection[tuple[str, str]] = ()  # the kinds of --prune-allowlist
    in_input: Collection[ObjectRef] = ()
    spared: Collection[ObjectRef] = ()  # so far in this run
    going: Collection[ObjectRef] = ()  # what this run has deleted, or is about to


# A guard looks at one state of an object, and gives its reason to spare it, or None.
Guard = Callable[[Object, Case], str | None]


class Spared(NamedTuple):
    """Why an object is not deleted. Code goes by the guard; the words are for people."""

    guard: Guard
    why: str


def reason_to_spare(obj: Object, guards: Sequence[Guard], case: Case) -> Spared | None:
    return next((Spared(guard, why) for guard in guards if (why := guard(obj, case))), None)


def delete_unless_spared(
    address: Address, obj: Object, guards: Sequence[Guard], case: Case
) -> Spared | None:
    """Deletes an object, or returns why it is spared. If it has changed, it is judged again."""
    client, options = case.context.session.client, case.context.options

    def attempt(now: Object | None) -> Spared | None:
        is_going = now is not obj and is_being_deleted(now or {}) and uid_of(now) == uid_of(obj)
        if now is None or is_going:
            return None
        spared = reason_to_spare(now, guards, case)
        if not spared and options.dry_run != "client":
            client.delete(address, _request(now, options))
        return spared

    # After any other refusal, only the caller can tell whether it is safe to go on.
    return ConditionalWriter(client, address, obj).retry(attempt, lambda error: error.code == 409)


def _request(obj: Object, options: ApplyOptions) -> Object:
    grace_period = options.deletion.grace_period
    return {
        "preconditions": {"uid": uid_of(obj), "resourceVersion": version_of(obj)},
        "propagationPolicy": options.deletion.cascade.title(),
        **({"gracePeriodSeconds": grace_period} if grace_period >= 0 else {}),
        **({"dryRun": ["All"]} if options.dry_run else {}),
    }
