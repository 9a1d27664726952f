"""`--report`: each object's result as JSON, however the run ends."""

import contextlib
import json
import os
from collections.abc import Iterator, Sequence

from kubectl_safeapply.errors import InputError, SafeApplyError
from kubectl_safeapply.objects import Object
from kubectl_safeapply.output.documents import OwnDocument, to_json
from kubectl_safeapply.results import DetailedResult


@contextlib.contextmanager
def reporting(path: str | None, dry_run: str | None) -> Iterator[list[DetailedResult]]:
    """Yields a list to fill with results, and writes the report from it at the end."""
    details: list[DetailedResult] = []
    if path is None:
        yield details
        return
    if _holds_something_else(path):
        raise InputError(
            f"--report would overwrite {path}, which is not a report; name another file"
        )
    # A file that can't be written must stop the run now.
    _write(path, "a", "")
    error = None
    try:
        yield details
    except BaseException as failure:
        error = what_ended(failure)
        raise
    finally:
        _write(path, "w", to_json(OwnDocument(report_of(details, error, dry_run))))


def what_ended(failure: BaseException) -> str:
    return str(failure) if isinstance(failure, SafeApplyError) else "the run was cut short"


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


def report_of(details: Sequence[DetailedResult], error: str | None, dry_run: str | None) -> Object:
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
        }
        for detail in details
    ]
    succeeded = not error and not any(detail.result.error for detail in details)
    return {"succeeded": succeeded, "dryRun": dry_run, "error": error, "objects": objects}
