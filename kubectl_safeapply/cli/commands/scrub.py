from kubectl_safeapply.cli.flags.selection import SELECTION, SelectionFlags
from kubectl_safeapply.cli.flags.shared import (
    DryRunFlag,
    SealingFlags,
    SensitivityFlags,
    StrictFlag,
)
from kubectl_safeapply.cli.parsing import command
from kubectl_safeapply.operations.records.scrub import scrub_cluster
from kubectl_safeapply.output.console import Console
from kubectl_safeapply.output.rewrites import print_rewrites, print_scrub_summary
from kubectl_safeapply.output.scans import fails_strictly
from kubectl_safeapply.results import Rewrite


class ScrubFlags(SelectionFlags, SensitivityFlags, SealingFlags, StrictFlag, DryRunFlag):
    pass


@command("scrub", usage=f"scrub {SELECTION} [options]")
def scrub(console: Console, flags: ScrubFlags) -> int:
    """Take secret values out of last-applied annotations.

    It also cleans kubernetes.io/change-cause. Nothing else in an object changes, and no pod
    restarts. With no type it reads every kind. Rotate the values afterwards, as they may have
    been read.

    Examples:
      # See what it would do, and then do it
      kubectl safeapply scrub -A --dry-run
      kubectl safeapply scrub -A

      # Keep the values in the record, encrypted
      kubectl safeapply scrub secret/db --secrets encrypt --key-file safeapply.key
    """
    selection, dry_run = flags.selection(), flags.dry_run
    knowledge, sealing = flags.knowledge(console), flags.sealing(console)
    done: list[Rewrite] = []
    with flags.session(console) as session:
        try:
            coverage = scrub_cluster(
                session, selection, knowledge, sealing, dry_run, console.listener, done.append
            )
        finally:
            print_rewrites(console, done, "scrubbed", dry_run, with_namespace=flags.all_namespaces)
    print_scrub_summary(console, done, coverage, dry_run)
    left = {"left with values": sum(each.still_leaks for each in done)}
    if flags.strict and fails_strictly(console, coverage, left):
        return 1
    return int(coverage.failed or any(each.error for each in done))
