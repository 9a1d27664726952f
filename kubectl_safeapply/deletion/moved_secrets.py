"""The guards that spare a moved Secret for the sake of its source, and of that one's revisions."""

import contextlib

from kubectl_safeapply.cluster.api_error import ApiError
from kubectl_safeapply.deletion.gate import Case
from kubectl_safeapply.kube.moved import number_of, numbers_in, source_of
from kubectl_safeapply.kube.objects import ObjectRef
from kubectl_safeapply.kube.paths import Object
from kubectl_safeapply.kube.workloads import WORKLOADS


def is_in_reserve(obj: Object, case: Case) -> str | None:
    """Spares a Secret of an object of the input. That is the normal course, and needs no word."""
    if not (source := source_of(obj)) or source not in case.in_input:
        return None
    # The selector has left the source out, or sops could open only its name.
    if case.ties.written.get(source, {}).keys() <= {"apiVersion", "kind", "metadata"}:
        return f"it holds the credentials of {source}, which stays"
    with contextlib.suppress(ApiError):  # the next guard says why
        return _why_it_is_kept(obj, case)
    return None


def serves_what_stays(obj: Object, case: Case) -> str | None:
    try:
        return _why_it_is_kept(obj, case)
    except ApiError as error:
        return f"{source_of(obj)} may still need it, which can't be checked: {error}"


def _why_it_is_kept(secret: Object, case: Case) -> str | None:
    ref, source, ties = ObjectRef.of(secret), source_of(secret), case.ties
    if not source or source.group_kind not in WORKLOADS or source in case.going:
        return None
    address = WORKLOADS[source.group_kind].resource.address(source.namespace, source.name)
    workload = ties.written.get(source, {})
    if "spec" not in workload:
        workload = case.context.session.client.get(address) or {}
    named = numbers_in(workload)
    # Another run may have just made a higher one, and be about to name it.
    if named and (number_of(ref, source) or 0) >= named[0]:
        return f"it holds the credentials of {source}, which stays"
    if workload and ties.revisions_naming(ref, source, case.going):
        return f"a revision of {source} names it"
    return None
