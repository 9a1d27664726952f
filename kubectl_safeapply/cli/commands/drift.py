from dataclasses import dataclass

from kubectl_safeapply.cli.flags.selection import SELECTION, SelectionFlags, TableOrJsonFlag
from kubectl_safeapply.cli.flags.shared import KeyFlag
from kubectl_safeapply.cli.parsing import command
from kubectl_safeapply.operations.keys.sources import load_keys
from kubectl_safeapply.operations.records.drift import find_drift
from kubectl_safeapply.output.console import Console
from kubectl_safeapply.output.drift import print_drift


@dataclass(repr=False, eq=False)
class DriftFlags(SelectionFlags, KeyFlag, TableOrJsonFlag):
    pass


@command("drift", usage=f"drift {SELECTION} [options]", error_code=2)
def drift(console: Console, flags: DriftFlags) -> int:
    """Find fields that have changed since the last apply, with no files.

    Secret values are compared if the record is encrypted and the key is given. With no type it
    reads every kind. The exit code is 0 if nothing has drifted, 1 if something has, and 2 on an
    error.

    Examples:
      kubectl safeapply drift deployments,secrets -n shop
      kubectl safeapply drift -A --key-file safeapply.key -o json
    """
    selection, keys = flags.selection(), load_keys(flags.key_file, console.warn)
    with flags.session(console) as session:
        drifts, coverage = find_drift(session, selection, keys, console.listener)
    print_drift(console, drifts, coverage, as_json=flags.output == "json")
    if coverage.failed or any(each.error for each in drifts):
        return 2
    return int(any(each.has_drifted for each in drifts))
