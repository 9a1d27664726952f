"""Prints the results of `view-last-applied`, `scrub` and `rekey`."""

from collections import Counter
from collections.abc import Sequence

from kubectl_safeapply.kube.objects import span_namespaces
from kubectl_safeapply.output.console import DRY_RUN_SUFFIXES, Console, counted
from kubectl_safeapply.output.documents import to_json, to_yaml
from kubectl_safeapply.output.scans import print_summary, print_unreadable
from kubectl_safeapply.results import Coverage, LastApplied, Rewrite, Unreadable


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
        console.document("".join(to_json(record, indent=2) for record in records))
    else:
        console.document("---\n".join(map(to_yaml, records)))


def print_rewrites(
    console: Console,
    rewrites: Sequence[Rewrite],
    verb: str,
    dry_run: str | None,
    *,
    with_namespace: bool,
) -> None:
    for each in sorted(rewrites, key=lambda each: each.ref):
        ref = each.ref
        name = f"{ref.namespace}: {ref}" if with_namespace and ref.namespace else str(ref)
        for text in each.server_warnings:
            console.warn_from_server(text)
        for text in each.warnings:
            console.warn(f"{name}: {text}")
        if each.error:
            console.error(f"{name}: {each.error}")
        elif each.changed or not each.is_deletion:
            action = ("deleted" if each.is_deletion else verb) if each.changed else "unchanged"
            console.line(f"{name} {action}{DRY_RUN_SUFFIXES[dry_run]}")
    if any(each.is_deletion and each.changed for each in rewrites):
        can = "could then" if dry_run else "can"
        console.note(f"note: `kubectl rollout undo` {can} no longer go back to those revisions")


def print_rewrite_totals(
    console: Console,
    rewrites: Sequence[Rewrite],
    coverage: Coverage,
    verb: str,
    dry_run: str | None,
) -> None:
    print_unreadable(console, coverage.unreadable)
    changed = Counter(each.is_deletion for each in rewrites if each.changed)
    failed = sum(each.error is not None for each in rewrites)
    deleted = f" and deleted {counted(changed[True], 'revision')}" if changed[True] else ""
    verdict = f"{verb} {counted(changed[False], 'record')}{deleted}{DRY_RUN_SUFFIXES[dry_run]}"
    print_summary(console, coverage, verdict + (f", {failed:,} failed" if failed else ""))
