from kubectl_safeapply.cli.flags.selection import SELECTION, SelectionFlags, TableOrJsonFlag
from kubectl_safeapply.cli.flags.shared import KeyFlag, StrictFlag
from kubectl_safeapply.cli.flags.types import switch
from kubectl_safeapply.cli.parsing import command
from kubectl_safeapply.operations.keys.sources import load_keys
from kubectl_safeapply.operations.records.drift import find_drift
from kubectl_safeapply.output.console import Console
from kubectl_safeapply.output.drift import gaps_in, print_drift
from kubectl_safeapply.output.scans import fails_strictly


class DriftFlags(SelectionFlags, KeyFlag, StrictFlag, TableOrJsonFlag):
    show_unverified: bool = switch(
        "--show-unverified", help="Also list the fields and objects that could not be compared."
    )


@command("drift", usage=f"drift {SELECTION} [options]", error_code=2)
def drift(console: Console, flags: DriftFlags) -> int:
    """Find fields that have changed since the last apply, with no files.

    Secret values are compared if the record is encrypted and the key is given. With no type it
    reads every kind. The exit code is 0 if nothing has drifted, 1 if something has, and 2 on an
    error.

    Examples:
      kubectl safeapply drift deployments,secrets -n shop
      kubectl safeapply drift -A --key-file safeapply.key --strict
    """
    selection, keys = flags.selection(), load_keys(flags.key_file, console.warn)
    with flags.session(console) as session:
        drifts, coverage = find_drift(session, selection, keys, console.listener)
    as_json, with_gaps = flags.output == "json", flags.strict or flags.show_unverified
    print_drift(console, drifts, coverage, as_json=as_json, with_gaps=with_gaps)
    if flags.strict and fails_strictly(console, coverage, gaps_in(drifts)):
        return 2
    if coverage.failed or any(each.error for each in drifts):
        return 2
    return int(any(each.has_drifted for each in drifts))
