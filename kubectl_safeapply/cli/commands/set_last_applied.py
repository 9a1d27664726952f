from kubectl_safeapply.cli.flags.cluster import ClusterFlags
from kubectl_safeapply.cli.flags.shared import (
    DryRunFlag,
    InputFlags,
    OutputFlags,
    SealingFlags,
    SensitivityFlags,
)
from kubectl_safeapply.cli.flags.types import switch
from kubectl_safeapply.cli.parsing import command
from kubectl_safeapply.operations.options import ApplyOptions
from kubectl_safeapply.operations.records.set_last_applied import set_records
from kubectl_safeapply.output.applied import print_results
from kubectl_safeapply.output.console import Console


class SetFlags(InputFlags, SensitivityFlags, SealingFlags, DryRunFlag, OutputFlags, ClusterFlags):
    create: bool = switch(
        "--create-annotation", help="Write a record also where the object has none."
    )


@command("set-last-applied", usage="set-last-applied (-f FILENAME | -k DIRECTORY) [options]")
def set_last_applied(console: Console, flags: SetFlags) -> int:
    """Record manifests as last applied, and change nothing else.

    The record is stripped or encrypted, as an apply would write it.

    Examples:
      # Adopt an object that was made by `kubectl create`
      kubectl safeapply set-last-applied -f secret.yaml --create-annotation
    """
    output = flags.format()
    options = ApplyOptions(
        knowledge=flags.knowledge(console),
        sealing=flags.sealing(console),
        dry_run=flags.dry_run,
        with_objects=output.prints_objects,
    )
    read_input = flags.reader(console)
    with flags.session(console) as session:
        details = set_records(session, read_input, options, console.listener, create=flags.create)
    print_results(console, details, output, dry_run=options.dry_run)
    return int(any(detail.result.error for detail in details))
