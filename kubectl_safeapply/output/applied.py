"""Prints an apply's results as kubectl's lines or as objects, and writes the `--report` file."""

import contextlib
import json
import os
from collections.abc import Iterator, Sequence

from kubectl_safeapply.errors import InputError, SafeApplyError
from kubectl_safeapply.kube.objects import span_namespaces
from kubectl_safeapply.output.console import DRY_RUN_SUFFIXES, Console
from kubectl_safeapply.output.documents import Format, OwnDocument, to_json
from kubectl_safeapply.results import DetailedResult, Result, folded

_APPLIED = ("created", "configured", "unchanged", "recreated")


def print_results(
    console: Console,
    details: Sequence[DetailedResult],
    output: Format,
    dry_run: str | None,
    server_side: bool | None = None,
    printed: Sequence[DetailedResult] = (),
) -> None:
    """Prints the results in `details`. A run may call this several times, as the list grows.

    `printed` is the previous call's `details`. For those objects, only a new error is printed.
    """
    for before, after in zip(printed, details, strict=False):
        if after.result.error and not before.result.error:
            console.error(after.result.error)
    details = details[len(printed) :]
    print_routine_warnings(console, details)
    say = console.note if output.prints_objects else console.line
    for detail in details:
        result = detail.result
        print_problems(console, detail)
        if result.action in ("failed", "skipped", "unfinished", "unknown", "superseded"):
            continue
        if result.action == "recreated":
            was = "would be" if dry_run else "was"
            console.note(f"note: {result.ref} {was} deleted and created again")
        if output.output == "name":
            if result.action not in ("deferred", "restarted"):
                console.line(str(result.ref))
            continue
        if not result.object and result.action != "restarted":
            say(f"{result.ref} {_verb(result.action, server_side)}{DRY_RUN_SUFFIXES[dry_run]}")
        if detail.restarted:
            say(f"{result.ref} restarted{DRY_RUN_SUFFIXES[dry_run]}")
    if objects := [detail.masked for detail in details if detail.masked]:
        uncounted = ("restarted", "skipped", "superseded")
        count = sum(detail.result.action not in uncounted for detail in details)
        console.document(output.render(objects, as_list=count > 1))
    print_superseded(console, details)
    if dry_run == "server":
        print_unchecked(console, details)
    unfinished = sum(detail.result.action == "unfinished" for detail in details)
    if unfinished and any(detail.result.action in _APPLIED for detail in details):
        has_failed = any(detail.result.error for detail in details)
        advice = "mend the error first" if has_failed else "run the command again to finish"
        console.note(
            f"note: {unfinished} of {len(details)} objects are not known to be applied; {advice}"
        )
    console.finish()  # flush now, as a long wait may follow


def print_deleted(console: Console, result: Result, dry_run: str | None) -> None:
    if result.error:
        console.error(result.error)
    else:
        console.line(f"{result.ref} deleted{DRY_RUN_SUFFIXES[dry_run]}")
        console.finish()


def print_problems(console: Console, detail: DetailedResult) -> None:
    """Prints an object's error and warnings, except those that `print_routine_warnings` prints."""
    for text in detail.result.warnings:
        if text == detail.doubt:
            console.note(f"note: {text}")
        elif text not in map(": ".join, detail.routine):
            (console.warn_from_server if text in detail.server_warnings else console.warn)(text)
    if detail.result.error:
        console.error(detail.result.error)


def print_routine_warnings(console: Console, details: Sequence[DetailedResult]) -> None:
    for subject, text in folded(pair for detail in details for pair in detail.routine):
        console.warn(f"{subject}: {text}")


def print_superseded(console: Console, details: Sequence[DetailedResult]) -> None:
    with_namespace = span_namespaces(each.result.ref for each in details)
    refs = [each.result.ref for each in details if each.result.action == "superseded"]
    if names := ", ".join(ref.describe(with_namespace=with_namespace) for ref in refs):
        console.note(
            f"note: superseded, and pruned by the first run after the old pods have gone: {names}"
        )


def print_unchecked(console: Console, details: Sequence[DetailedResult]) -> None:
    if count := sum(each.checked_locally and each.result.action != "unchanged" for each in details):
        console.note(
            f"note: {count} of the objects need a Namespace or CRD from this input, so only their "
            "schemas were checked; CEL rules, admission and other validation are left to the server"
        )


def _verb(action: str, server_side: bool | None) -> str:
    if server_side and action in _APPLIED:
        return "serverside-applied"
    return "configured" if action == "recreated" else action


@contextlib.contextmanager
def reporting(path: str | None, dry_run: str | None) -> Iterator[list[DetailedResult]]:
    """Yields a list to fill with results, and writes them to `path` however the block ends."""
    details: list[DetailedResult] = []
    if path is None:
        yield details
        return
    if _holds_something_else(path):
        raise InputError(
            f"--report would overwrite {path}, which is not a report; name another file"
        )
    # Fail before anything is applied if the file can't be written.
    _write(path, "a", "")
    failure = None
    try:
        yield details
    except BaseException as error:
        failure = error
        raise
    finally:
        _write(path, "w", to_json(report_of(details, failure, dry_run)))


def _holds_something_else(path: str) -> bool:
    """Whether the file holds something other than a report, such as a manifest or a key."""
    try:
        if not os.path.isfile(path) or not os.path.getsize(path):
            return False
        with open(path, "rb") as file:
            content = json.load(file)
    except (OSError, ValueError, RecursionError):
        return True
    return not (isinstance(content, dict) and content.keys() >= report_of([], None, None).keys())


def _write(path: str, mode: str, text: str) -> None:
    try:
        with open(path, mode, encoding="utf-8", errors="backslashreplace") as file:
            file.write(text)
    except OSError as error:
        raise InputError(f"cannot write the report {path}: {error.strerror}") from None


def report_of(
    details: Sequence[DetailedResult], failure: BaseException | None, dry_run: str | None
) -> OwnDocument:
    """Returns the JSON report of a run. `failure` is the exception that ended it, if any."""
    error = None
    if failure:
        error = str(failure) if isinstance(failure, SafeApplyError) else "the run was cut short"
    objects = [
        {
            **detail.result.ref._asdict(),
            "apiVersion": detail.result.api_version,
            "action": detail.result.action,
            "serverSide": detail.result.server_side,
            "restarted": detail.restarted,
            "ready": detail.ready,
            "error": detail.result.error,
            "warnings": list(detail.result.warnings),
            "notes": list(detail.notes),
        }
        for detail in details
    ]
    succeeded = not error and not any(detail.result.error for detail in details)
    return OwnDocument(
        {"succeeded": succeeded, "dryRun": dry_run, "error": error, "objects": objects}
    )
