from typing import Any

from kubectl_safeapply.cli.command import command
from kubectl_safeapply.cli.connecting import global_flags, open_session
from kubectl_safeapply.cli.selection_flags import (
    SELECTION,
    selection_flags,
    selection_from,
    table_or_json_flag,
)
from kubectl_safeapply.cli.shared_flags import key_file_flag
from kubectl_safeapply.operations.drift import find_drift
from kubectl_safeapply.operations.key_sources import load_keys
from kubectl_safeapply.output.console import Console
from kubectl_safeapply.output.drift import print_drift


@command("drift", usage=f"drift {SELECTION} [options]", error_code=2)
@selection_flags
@key_file_flag
@table_or_json_flag
@global_flags
def drift(console: Console, /, **flags: Any) -> int:
    """Find fields that have changed since the last apply, with no files.

    Secret values are compared if the record is encrypted and the key is given. With no type it
    reads every kind. The exit code is 0 if nothing has drifted, 1 if something has, and 2 on an
    error.

    Examples:
      kubectl safeapply drift deployments,secrets -n shop
      kubectl safeapply drift -A --key-file safeapply.key -o json
    """
    selection, keys = selection_from(flags), load_keys(flags["key_file"], console.warn)
    with open_session(console, flags) as session:
        drifts, coverage = find_drift(session, selection, keys, console.listener)
    print_drift(console, drifts, coverage, as_json=flags["output"] == "json")
    if coverage.failed or any(each.error for each in drifts):
        return 2
    return int(any(each.has_drifted for each in drifts))
