"""Keeps a Job with a short `ttlSecondsAfterFinished` from vanishing before we see its outcome."""

import contextlib
import math
from collections.abc import Iterable, Iterator

from kubectl_safeapply.cluster.client import Client, WriteOptions
from kubectl_safeapply.cluster.observing import Observer
from kubectl_safeapply.errors import SafeApplyError
from kubectl_safeapply.kube.objects import uid_of
from kubectl_safeapply.options import Context
from kubectl_safeapply.wait.judging import Awaited, time_to_live

_SECONDS_TO_BE_SEEN = 10
_TIME_TO_LIVE = "ttlSecondsAfterFinished"


@contextlib.contextmanager
def raised_job_ttls(
    awaited: Iterable[Awaited], observer: Observer, client: Client, context: Context
) -> Iterator[None]:
    """Raises the short TTL of each Job that RBAC forbids us to watch, and restores it on exit.

    Polling could miss the end of such a Job. A finalizer would also keep the Job, but would stay
    for ever if this run were killed.
    """
    raised = min(math.ceil(context.options.timeout), 86_400) + _SECONDS_TO_BE_SEEN

    def set_time_to_live(job: Awaited, seconds: int) -> None:
        patch = {"metadata": {"uid": uid_of(job.state)}, "spec": {_TIME_TO_LIVE: seconds}}
        client.patch(job.address, patch, WriteOptions(context.options.updater))

    def put_back(job: Awaited, seconds: int) -> None:
        try:
            set_time_to_live(job, seconds)
        except SafeApplyError as error:
            with contextlib.suppress(SafeApplyError):
                if time_to_live(client.get(job.address) or {}) != raised:
                    return
            context.listener.warn(
                f"{job.name}: its {_TIME_TO_LIVE} was raised to {raised} for the wait, and could "
                f"not be put back to {seconds}: {error}; set it with `kubectl patch`"
            )

    with contextlib.ExitStack() as stack:
        for each in awaited:
            seconds = time_to_live(each.state)
            if seconds is None or seconds >= _SECONDS_TO_BE_SEEN:
                continue
            if not observer.may_watch(each.address):
                stack.callback(put_back, each, seconds)
                # Ignore a failure: if the Job then vanishes, we report that we missed its outcome.
                with contextlib.suppress(SafeApplyError):
                    set_time_to_live(each, raised)
        yield
