"""`--report`: each object's outcome as JSON, however the run ends."""

import contextlib
import json
import os
from collections.abc import Iterator, Sequence

from kubectl_safeapply.errors import InputError, SafeApplyError
from kubectl_safeapply.objects import Object
from kubectl_safeapply.output.documents import to_json
from kubectl_safeapply.results import Outcome


@contextlib.contextmanager
def reporting(path: str | None, dry_run: str | None) -> Iterator[list[Outcome]]:
    """Yields the list to fill."""
    outcomes: list[Outcome] = []
    if path is None:
        yield outcomes
        return
    if _holds_something_else(path):
        raise InputError(
            f"--report would overwrite {path}, which is not a report; name another file"
        )
    # A file that can't be written must stop the run now.
    _write(path, "a", "")
    error = None
    try:
        yield outcomes
    except BaseException as failure:
        error = str(failure) if isinstance(failure, SafeApplyError) else "the run was cut short"
        raise
    finally:
        _write(path, "w", to_json(_report(outcomes, error, dry_run)))


def _holds_something_else(path: str) -> bool:
    """Such as a manifest or a key, under whatever spelling of its name."""
    try:
        if not os.path.isfile(path) or not os.path.getsize(path):
            return False
        with open(path, "rb") as file:
            content = json.load(file)
    except (OSError, ValueError, RecursionError):
        return True
    return not (isinstance(content, dict) and content.keys() >= _report([], None, None).keys())


def _write(path: str, mode: str, text: str) -> None:
    try:
        with open(path, mode, encoding="utf-8", errors="backslashreplace") as file:
            file.write(text)
    except OSError as error:
        raise InputError(f"cannot write the report {path}: {error.strerror}") from None


def _report(outcomes: Sequence[Outcome], error: str | None, dry_run: str | None) -> Object:
    objects = [
        {
            **outcome.result.ref._asdict(),
            "apiVersion": outcome.result.api_version,
            "action": outcome.result.action,
            "serverSide": outcome.result.server_side,
            "restarted": outcome.restarted,
            "ready": outcome.ready,
            "error": outcome.result.error,
            "warnings": list(outcome.result.warnings),
        }
        for outcome in outcomes
    ]
    succeeded = not error and not any(outcome.result.error for outcome in outcomes)
    return {"succeeded": succeeded, "dryRun": dry_run, "error": error, "objects": objects}
