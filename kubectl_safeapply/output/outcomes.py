"""An apply's outcomes: kubectl's lines, or objects."""

from collections.abc import Sequence

from kubectl_safeapply.output.console import Console
from kubectl_safeapply.output.formats import Format
from kubectl_safeapply.output.wording import DRY_RUN_SUFFIXES
from kubectl_safeapply.results import Outcome

_APPLIED = ("created", "configured", "unchanged", "recreated")


def print_outcomes(
    console: Console,
    outcomes: Sequence[Outcome],
    output: Format,
    *,
    dry_run: str | None = None,
    server_side: bool = False,
) -> None:
    say = console.note if output.prints_objects else console.line
    for outcome in outcomes:
        result = outcome.result
        print_problems(console, outcome)
        if result.action in ("failed", "unfinished"):
            continue
        if output.output == "name":
            if result.action != "deferred":
                console.line(str(result.ref))
            continue
        verbs = [] if result.object else [_verb(result.action, server_side)]
        for verb in verbs + ["restarted"] * outcome.restarted:
            say(f"{result.ref} {verb}{DRY_RUN_SUFFIXES[dry_run]}")
    if objects := [outcome.result.object for outcome in outcomes if outcome.result.object]:
        named = sum(outcome.result.action != "pruned" for outcome in outcomes)
        console.document(output.render(objects, as_list=named > 1))
    if dry_run == "server":
        print_unchecked(console, outcomes)
    unfinished = sum(outcome.result.action == "unfinished" for outcome in outcomes)
    if 0 < unfinished < len(outcomes):
        console.note(
            f"note: {unfinished} of {len(outcomes)} objects are not known to be applied; "
            "run the command again to finish"
        )
    console.finish()  # a long wait may follow


def print_readiness(console: Console, outcomes: Sequence[Outcome]) -> None:
    for outcome in outcomes:
        if outcome.ready is False:
            print_problems(console, outcome)


def print_problems(console: Console, outcome: Outcome) -> None:
    for text in outcome.result.warnings:
        (console.warn_from_server if text in outcome.server_warnings else console.warn)(text)
    if outcome.result.error:
        console.error(outcome.result.error)


def print_unchecked(console: Console, outcomes: Sequence[Outcome]) -> None:
    if count := sum(
        each.checked_locally and each.result.action != "unchanged" for each in outcomes
    ):
        console.note(
            f"note: {count} of the objects need a Namespace or CRD from this input, so only their "
            "schemas were checked; CEL rules, admission and other validation are left to the server"
        )


def _verb(action: str, server_side: bool) -> str:
    if server_side and action in _APPLIED:
        return "serverside-applied"
    return "configured" if action == "recreated" else action
