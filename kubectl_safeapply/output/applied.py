"""An apply's results: kubectl's lines, or objects."""

from collections.abc import Sequence

from kubectl_safeapply.output.console import Console
from kubectl_safeapply.output.formats import Format
from kubectl_safeapply.output.wording import DRY_RUN_SUFFIXES
from kubectl_safeapply.results import DetailedResult, Result

_APPLIED = ("created", "configured", "unchanged", "recreated")


def print_results(
    console: Console,
    details: Sequence[DetailedResult],
    output: Format,
    *,
    dry_run: str | None = None,
    server_side: bool = False,
) -> None:
    say = console.note if output.prints_objects else console.line
    for detail in details:
        result = detail.result
        print_problems(console, detail)
        if result.action in ("failed", "skipped", "unfinished"):
            continue
        if result.action == "recreated":
            was = "would be" if dry_run else "was"
            console.note(f"note: {result.ref} {was} deleted and created again")
        if output.output == "name":
            if result.action not in ("deferred", "restarted"):
                console.line(str(result.ref))
            continue
        has_verb = not result.object and result.action != "restarted"
        verbs = [_verb(result.action, server_side)] * has_verb
        for verb in verbs + ["restarted"] * detail.restarted:
            say(f"{result.ref} {verb}{DRY_RUN_SUFFIXES[dry_run]}")
    if objects := [detail.masked for detail in details if detail.masked]:
        named = sum(detail.result.action not in ("restarted", "skipped") for detail in details)
        console.document(output.render(objects, as_list=named > 1))
    if dry_run == "server":
        print_unchecked(console, details)
    unfinished = sum(detail.result.action == "unfinished" for detail in details)
    if 0 < unfinished < len(details):
        console.note(
            f"note: {unfinished} of {len(details)} objects are not known to be applied; "
            "run the command again to finish"
        )
    console.finish()  # a long wait may follow


def print_later_results(
    console: Console,
    printed: Sequence[DetailedResult],
    details: Sequence[DetailedResult],
    output: Format,
    dry_run: str | None,
) -> None:
    """Prints what the wait and the prune have added to the results that were printed before.

    The wait changes results in place, and the prune appends its own.
    """
    for before, after in zip(printed, details, strict=False):
        if after.result.error and not before.result.error:
            console.error(after.result.error)
    print_results(console, details[len(printed) :], output, dry_run=dry_run)


def print_deleted(console: Console, result: Result, dry_run: str | None) -> None:
    if result.error:
        console.error(result.error)
    else:
        console.line(f"{result.ref} deleted{DRY_RUN_SUFFIXES[dry_run]}")
        console.finish()


def print_problems(console: Console, detail: DetailedResult) -> None:
    for text in detail.result.warnings:
        (console.warn_from_server if text in detail.server_warnings else console.warn)(text)
    if detail.result.error:
        console.error(detail.result.error)


def print_unchecked(console: Console, details: Sequence[DetailedResult]) -> None:
    if count := sum(each.checked_locally and each.result.action != "unchanged" for each in details):
        console.note(
            f"note: {count} of the objects need a Namespace or CRD from this input, so only their "
            "schemas were checked; CEL rules, admission and other validation are left to the server"
        )


def _verb(action: str, server_side: bool) -> str:
    if server_side and action in _APPLIED:
        return "serverside-applied"
    return "configured" if action == "recreated" else action
