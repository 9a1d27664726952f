"""Records, as a stream that `-f -` can read."""

from collections.abc import Sequence

from kubectl_safeapply.objects import span_namespaces
from kubectl_safeapply.output.console import Console
from kubectl_safeapply.output.documents import to_json, to_yaml
from kubectl_safeapply.output.scans import print_unreadable
from kubectl_safeapply.results import LastApplied, Unreadable


def print_view_problems(
    console: Console, views: Sequence[LastApplied], unreadable: Sequence[Unreadable]
) -> None:
    print_unreadable(console, unreadable)
    with_namespace = span_namespaces(view.ref for view in views)
    for view in views:
        name = view.ref.describe(with_namespace=with_namespace)
        if view.warning:
            console.warn(f"{name}: {view.warning}")
        if view.error:
            console.error(f"{name}: {view.error}")
    if not views and not unreadable:
        console.note("No resources found")


def print_records(console: Console, views: Sequence[LastApplied], *, as_json: bool) -> None:
    records = [view.manifest for view in views if view.manifest is not None]
    if as_json:
        console.document("".join(map(to_json, records)))
    else:
        console.document("---\n".join(map(to_yaml, records)))
