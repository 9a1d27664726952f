from typing import Any

from kubectl_safeapply.cli.command import command
from kubectl_safeapply.cli.connecting import global_flags, open_session
from kubectl_safeapply.cli.selection_flags import SELECTION, selection_flags, selection_from
from kubectl_safeapply.cli.shared_flags import (
    dry_run_flag,
    dry_run_from,
    sealing_from,
    secrecy_flags,
    sensitive_from,
)
from kubectl_safeapply.operations.scrub import scrub_cluster
from kubectl_safeapply.output.console import Console
from kubectl_safeapply.output.rewrites import print_rewrites, print_scrub_summary
from kubectl_safeapply.results import Rewrite


@command("scrub", usage=f"scrub {SELECTION} [options]")
@selection_flags
@secrecy_flags
@dry_run_flag
@global_flags
def scrub(console: Console, /, **flags: Any) -> int:
    """Take secret values out of last-applied annotations.

    Nothing else in an object changes, and no pod restarts. With no type it reads every kind.
    Rotate the values afterwards, as they may have been read.

    Examples:
      # See what it would do, and then do it
      kubectl safeapply scrub -A --dry-run
      kubectl safeapply scrub -A

      # Keep the values in the record, encrypted
      kubectl safeapply scrub secret/db --secrets encrypt --key-file safeapply.key
    """
    selection, dry_run = selection_from(flags), dry_run_from(flags)
    fields, sealing = sensitive_from(flags), sealing_from(console, flags)
    done: list[Rewrite] = []
    with open_session(console, flags) as session:
        try:
            coverage = scrub_cluster(
                session, selection, fields, sealing, dry_run, console.listener, done.append
            )
        finally:
            print_rewrites(
                console, done, "scrubbed", dry_run, with_namespace=selection.all_namespaces
            )
    print_scrub_summary(console, done, coverage, dry_run)
    return int(coverage.failed or any(each.error for each in done))
