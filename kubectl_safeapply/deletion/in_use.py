"""The guards that spare a Secret, ConfigMap, ServiceAccount or claim that is still in use."""

import contextlib
from collections.abc import Iterable, Sequence

from kubectl_safeapply.cluster.api_error import ApiError
from kubectl_safeapply.deletion.gate import Case, Guard
from kubectl_safeapply.kube.kinds import CRON_JOB, DATA_KINDS, POD, REPLICA_SET
from kubectl_safeapply.kube.moved import number_of, numbers_in, source_of
from kubectl_safeapply.kube.objects import ObjectRef
from kubectl_safeapply.kube.paths import Object, scalars, without
from kubectl_safeapply.kube.workloads import WORKLOADS, workload_of


def is_needed(obj: Object, case: Case) -> str | None:
    """Returns a reason if the object is in use, even by a pod being replaced, or else None."""
    return _in_use_by(case.ties.users_of(ObjectRef.of(obj), case.going))


def is_still_used(obj: Object, case: Case) -> str | None:
    """Returns a reason if the object is in use, or else None."""
    ref, options = ObjectRef.of(obj), case.context.options
    # `Ties` ignores a kind that the user may not list. That is unsafe for pods after a wait, which
    # may end while old pods still run. So spare the object if pods can't be listed.
    if ref.group_kind in DATA_KINDS and options.waits:
        try:
            case.ties.users.of(ref, [POD])
        except ApiError as error:
            return f"a pod may still read it, and pods can't be listed: {error}"
    # Ignore pods that a rollout is about to replace. But if the run has already waited for that
    # rollout, a pod that is still there counts as using the object.
    lasting = [
        user
        for user in case.ties.users_of(ref, case.going)
        if not (replacer := case.ties.replacer_of(user, ref))
        or (options.waits and _is_awaited(replacer))
    ]
    why = _in_use_by(lasting)
    return why and f"{why}; `kubectl delete -n {ref.namespace} {ref}` deletes it all the same"


def is_superseded(obj: Object, case: Case) -> str | None:
    """Returns a reason if pods that are being replaced use the object, or else None.

    This guard must run after `is_still_used`, which spares the object if anything else uses it.
    """
    ref = ObjectRef.of(obj)
    users = case.ties.users_of(ref, case.going)
    if case.context.options.wait_ready:  # a dry run assumes that the wait would end those pods
        users = [user for user in users if not _is_awaited(case.ties.replacer_of(user, ref))]
    return _in_use_by(users)


def _is_awaited(workload: ObjectRef | None) -> bool:
    """Whether `--wait-ready` waits for the workload's old pods to be replaced."""
    return workload is not None and workload.group_kind != CRON_JOB


def _in_use_by(users: Sequence[Object]) -> str | None:
    for ref in map(ObjectRef.of, users):
        if ref.group_kind not in (POD, REPLICA_SET):
            return f"{ref} still uses it"
    return f"{min(map(workload_of, users))} is still running with it" if users else None


def was_named_by(unconfirmed: Iterable[Object]) -> Guard:
    """Returns a guard that spares each Secret and ConfigMap whose name occurs in `unconfirmed`.

    `unconfirmed` has the old versions of custom resources that this run changed, but whose status
    doesn't show that their controllers have seen the change. So the old data may still be in use.
    """
    # No schema says which fields refer to a Secret or ConfigMap, so every value counts.
    named_by = {
        str(value).rpartition("/")[2]: ObjectRef.of(obj)
        for obj in unconfirmed
        for _, value in scalars(without(obj, ["apiVersion", "kind", "metadata", "status"]))
    }

    def guard(obj: Object, _case: Case) -> str | None:
        ref = ObjectRef.of(obj)
        if ref.group_kind in DATA_KINDS and (resource := named_by.get(ref.name)):
            return (
                f"{resource} named it, and its status does not tell that it has seen the change; "
                "make sure of that before the next run, which prunes it"
            )
        return None

    return guard


def is_in_reserve(obj: Object, case: Case) -> str | None:
    """Spares a Secret that `--move-to-secrets` made for an input object that may still need it.

    Unlike most guards, this one spares without a warning.
    """
    if not (source := source_of(obj)) or source not in case.in_input:
        return None
    # `source` is the workload or ConfigMap that the values were moved out of. Keep the Secret if we
    # don't know that object's content, because the selector left it out or sops can't decrypt it.
    if case.ties.written.get(source, {}).keys() <= {"apiVersion", "kind", "metadata"}:
        return f"it holds the credentials of {source}, which stays"
    with contextlib.suppress(ApiError):  # `source_may_need_it` runs later, and reports the error
        return _why_source_needs_it(obj, case)
    return None


def source_may_need_it(obj: Object, case: Case) -> str | None:
    """Spares a `--move-to-secrets` Secret that its workload, or a revision of that, may need."""
    try:
        return _why_source_needs_it(obj, case)
    except ApiError as error:
        return f"{source_of(obj)} may still need it, which can't be checked: {error}"


def _why_source_needs_it(secret: Object, case: Case) -> str | None:
    ref, source, ties = ObjectRef.of(secret), source_of(secret), case.ties
    if not source or source.group_kind not in WORKLOADS or source in case.going:
        return None
    address = WORKLOADS[source.group_kind].resource.address(source.namespace, source.name)
    workload = ties.written.get(source, {})
    if "spec" not in workload:
        workload = case.context.session.client.get(address) or {}
    named = numbers_in(workload)
    # A workload's generated Secrets are numbered. Keep the highest-numbered Secret that it uses.
    # Keep those with higher numbers too, as another run may be about to switch the workload to one.
    if named and (number_of(ref, source) or 0) >= named[0]:
        return f"it holds the credentials of {source}, which stays"
    if workload and ties.revisions_naming(ref, source, case.going):
        return f"a revision of {source} names it"
    return None
