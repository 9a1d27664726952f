"""The phases of an apply or a diff, in order. Objects are planned before any is written."""

from collections.abc import Callable, Sequence

from kubectl_safeapply.manifests.manifest import Manifest
from kubectl_safeapply.options import Context
from kubectl_safeapply.results import DetailedResult
from kubectl_safeapply.run.act import act
from kubectl_safeapply.run.check import check, rehearse
from kubectl_safeapply.run.plan import plan_run
from kubectl_safeapply.run.read import index, read_cluster, read_input
from kubectl_safeapply.run.show import Results
from kubectl_safeapply.write.history import History, Indexed


def run(
    context: Context, manifests: Sequence[Manifest], report: Callable[[list[DetailedResult]], None]
) -> None:
    """Applies the manifests or, in a dry run, works out what applying them would do.

    `report` is called twice with all results so far: after the last wave, because a long wait may
    follow, and at the end. The second call is made even if the run fails after reading the input.
    """
    given = read_input(context, manifests, reads_ahead=True)
    history = History(given.targets)
    results = Results(given, history, context)

    def show() -> None:
        report(results.masked())

    try:
        live = read_cluster(context, given)
        known = index(given, live)
        history.add([Indexed(known)])
        plan = plan_run(context, given, live, known)
        if context.options.dry_run:
            rehearse(plan, history, after_the_waves=show)
        else:
            check(plan, history)
            act(plan, history, after_the_waves=show)
    finally:
        show()
