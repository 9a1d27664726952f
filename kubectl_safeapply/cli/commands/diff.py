from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from kubectl_safeapply.cli.flags.plan import PlanFlags
from kubectl_safeapply.cli.flags.shared import ManagedFieldsFlag
from kubectl_safeapply.cli.flags.types import Flag, refused
from kubectl_safeapply.cli.parsing import command
from kubectl_safeapply.operations.apply.run import ApplyRun, NoObjectsError
from kubectl_safeapply.output.console import Console
from kubectl_safeapply.output.diff import print_diff


@dataclass(repr=False, eq=False)
class DiffFlags(PlanFlags, ManagedFieldsFlag):
    REFUSED: ClassVar[Sequence[Flag]] = (
        refused("--show-secrets", "diff never prints a value", unless="false", bare="true"),
    )


@command("diff", usage="diff (-f FILENAME | -k DIRECTORY) [options]", error_code=2)
def diff(console: Console, flags: DiffFlags) -> int:
    """Show what an apply would change, with secret values hidden.

    The exit code is 0 if nothing differs, 1 if something does, and 2 on an error.
    KUBECTL_EXTERNAL_DIFF names a program to compare two directories of masked files with.

    Examples:
      # Plan a first install, with its Namespace and CRDs
      kubectl safeapply diff -R -f manifests/

      # Show deletions too
      kubectl safeapply diff -f manifests/ --prune -l app=shop
    """
    if flags.prune and not (flags.selector or flags.applyset):
        flags.all = True  # `kubectl diff` has no --all, and takes it for granted
    options = flags.options(console)._replace(dry_run="server", with_changes=True)
    read_input = flags.reader(console)
    with flags.session(console) as session:
        try:
            run = ApplyRun(session, read_input, options, console.listener)
        except NoObjectsError:
            console.warn("the input has no objects to compare")
            return 0
        try:
            run.execute()
        finally:
            details = run.results()
            differs = print_diff(console, details, show_managed_fields=flags.show_managed_fields)
    return 2 if any(detail.result.error for detail in details) else int(differs)
