"""A Job that Kubernetes deletes as soon as it ends leaves no outcome for `get` to find."""

import contextlib
import math
from collections.abc import Iterable, Iterator

from kubectl_safeapply.cluster.client import Client, WriteOptions
from kubectl_safeapply.cluster.observing import Observer
from kubectl_safeapply.errors import SafeApplyError
from kubectl_safeapply.objects import metadata
from kubectl_safeapply.operations.apply.readiness.judging import Awaited, time_to_live
from kubectl_safeapply.operations.options import ApplyOptions

_SECONDS_TO_BE_SEEN = 10


@contextlib.contextmanager
def keeping_fleeting_jobs(
    awaited: Iterable[Awaited], observer: Observer, client: Client, options: ApplyOptions
) -> Iterator[None]:
    """Gives a longer life to each that may not be watched, for the time of the wait.

    A finalizer would keep it too, but for ever if this run is killed.
    """

    def set_time_to_live(job: Awaited, seconds: int | None) -> None:
        uid = metadata(job.state)["uid"]
        patch = {"metadata": {"uid": uid}, "spec": {"ttlSecondsAfterFinished": seconds}}
        # If this fails, the wait reports an outcome that it has missed.
        with contextlib.suppress(SafeApplyError):
            client.patch(job.address, patch, WriteOptions(options.updater))

    with contextlib.ExitStack() as stack:
        for each in awaited:
            seconds = time_to_live(each.state)
            is_fleeting = seconds is not None and seconds < _SECONDS_TO_BE_SEEN
            if is_fleeting and not observer.may_watch(each.address):
                stack.callback(set_time_to_live, each, seconds)
                set_time_to_live(
                    each, min(math.ceil(options.timeout), 86_400) + _SECONDS_TO_BE_SEEN
                )
        yield
