from typing import Any

from kubectl_safeapply.cli.command import command
from kubectl_safeapply.cli.connecting import global_flags, open_session
from kubectl_safeapply.cli.selection_flags import SELECTION, selection_flags, selection_from
from kubectl_safeapply.cli.shared_flags import dry_run_flag, dry_run_from, key_file_flag
from kubectl_safeapply.operations.key_sources import load_sealing
from kubectl_safeapply.operations.rekey import rekey_cluster
from kubectl_safeapply.output.console import Console
from kubectl_safeapply.output.rewrites import print_rekey_summary, print_rewrites
from kubectl_safeapply.results import Rewrite


@command("rekey", usage=f"rekey {SELECTION} [options]")
@selection_flags
@key_file_flag
@dry_run_flag
@global_flags
def rekey(console: Console, /, **flags: Any) -> int:
    """Seal encrypted records anew with the first key.

    Nothing else changes. With no type it reads every kind.

    Examples:
      # Rotate; afterwards the old key's line can be deleted
      kubectl safeapply keygen --key-file safeapply.key
      kubectl safeapply rekey -A --key-file safeapply.key
    """
    selection, dry_run = selection_from(flags), dry_run_from(flags)
    keys = load_sealing("encrypt", flags["key_file"], console.warn).keys
    done: list[Rewrite] = []
    with open_session(console, flags) as session:
        try:
            coverage = rekey_cluster(
                session, selection, keys, dry_run, console.listener, done.append
            )
        finally:
            print_rewrites(
                console, done, "rekeyed", dry_run, with_namespace=selection.all_namespaces
            )
    print_rekey_summary(console, done, coverage, dry_run)
    return int(coverage.failed or any(each.error for each in done))
