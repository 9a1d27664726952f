"""An apply's results: kubectl's lines, or objects."""

from collections.abc import Sequence

from kubectl_safeapply.output.console import Console
from kubectl_safeapply.output.formats import Format
from kubectl_safeapply.output.wording import DRY_RUN_SUFFIXES
from kubectl_safeapply.results import DetailedResult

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
        if result.action in ("failed", "unfinished"):
            continue
        if output.output == "name":
            if result.action != "deferred":
                console.line(str(result.ref))
            continue
        verbs = [] if result.object else [_verb(result.action, server_side)]
        for verb in verbs + ["restarted"] * detail.restarted:
            say(f"{result.ref} {verb}{DRY_RUN_SUFFIXES[dry_run]}")
    if objects := [detail.masked for detail in details if detail.masked]:
        named = sum(detail.result.action != "pruned" for detail in details)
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


def print_readiness(console: Console, details: Sequence[DetailedResult]) -> None:
    for detail in details:
        if detail.ready is False:
            print_problems(console, detail)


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
