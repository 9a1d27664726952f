"""What scrub and rekey did."""

from collections.abc import Sequence

from kubectl_safeapply.output.console import Console
from kubectl_safeapply.output.scans import print_summary, print_unreadable
from kubectl_safeapply.output.wording import DRY_RUN_SUFFIXES, counted
from kubectl_safeapply.results import Coverage, Rewrite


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
        else:
            action = verb if each.changed else "unchanged"
            console.line(f"{name} {action}{DRY_RUN_SUFFIXES[dry_run]}")


def print_scrub_summary(
    console: Console, rewrites: Sequence[Rewrite], coverage: Coverage, dry_run: str | None
) -> None:
    _print_totals(console, rewrites, coverage, "scrubbed", dry_run)
    if rewrites:
        console.note(
            "note: rotate the values that were exposed, as backups, logs and "
            "whoever could read the metadata may still have them"
        )


def print_rekey_summary(
    console: Console, rewrites: Sequence[Rewrite], coverage: Coverage, dry_run: str | None
) -> None:
    _print_totals(console, rewrites, coverage, "rekeyed", dry_run)
    if coverage.unreadable or any(each.error for each in rewrites):
        console.note("note: keep the old keys, as some envelopes may still need them")


def _print_totals(
    console: Console,
    rewrites: Sequence[Rewrite],
    coverage: Coverage,
    verb: str,
    dry_run: str | None,
) -> None:
    print_unreadable(console, coverage.unreadable)
    changed = sum(each.changed for each in rewrites)
    failed = sum(each.error is not None for each in rewrites)
    verdict = f"{verb} {counted(changed, 'record')}{DRY_RUN_SUFFIXES[dry_run]}"
    print_summary(console, coverage, verdict + (f", {failed:,} failed" if failed else ""))
