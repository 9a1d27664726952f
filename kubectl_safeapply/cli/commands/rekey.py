from kubectl_safeapply.cli.flags.selection import SELECTION, SelectionFlags
from kubectl_safeapply.cli.flags.shared import DryRunFlag, RecipientFlags
from kubectl_safeapply.cli.parsing import command
from kubectl_safeapply.operations.records.rekey import rekey_cluster
from kubectl_safeapply.output.console import Console
from kubectl_safeapply.output.rewrites import print_rekey_summary, print_rewrites
from kubectl_safeapply.results import Rewrite


class RekeyFlags(SelectionFlags, RecipientFlags, DryRunFlag):
    pass


@command("rekey", usage=f"rekey {SELECTION} [options]")
def rekey(console: Console, flags: RekeyFlags) -> int:
    """Seal encrypted records anew, to the recipients or else with the first key.

    Nothing else changes. With no type it reads every kind.

    Examples:
      # Rotate; afterwards the old key's line can be deleted
      kubectl safeapply keygen --key-file safeapply.key
      kubectl safeapply rekey -A --key-file safeapply.key

      # Seal to the team's public keys; the key file must open the present envelopes
      kubectl safeapply rekey -A --key-file safeapply.key --recipient age1... --recipient age1...
    """
    selection, dry_run = flags.selection(), flags.dry_run
    sealing = flags.sealing_for("encrypt", console)
    done: list[Rewrite] = []
    with flags.session(console) as session:
        try:
            coverage = rekey_cluster(
                session, selection, sealing, dry_run, console.listener, done.append
            )
        finally:
            print_rewrites(console, done, "rekeyed", dry_run, with_namespace=flags.all_namespaces)
    print_rekey_summary(console, done, coverage, dry_run)
    return int(coverage.failed or any(each.error for each in done))
