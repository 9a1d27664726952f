from typing import Any

from kubectl_safeapply.cli.command import command
from kubectl_safeapply.cli.connecting import global_flags, open_session
from kubectl_safeapply.cli.flags import switch
from kubectl_safeapply.cli.shared_flags import (
    dry_run_flag,
    dry_run_from,
    format_from,
    input_flags,
    manifests_from,
    output_flags,
    sealing_from,
    secrecy_flags,
    sensitive_from,
)
from kubectl_safeapply.operations.options import ApplyOptions
from kubectl_safeapply.operations.set_last_applied import set_records
from kubectl_safeapply.output.console import Console
from kubectl_safeapply.output.outcomes import print_outcomes


@command("set-last-applied", usage="set-last-applied (-f FILENAME | -k DIRECTORY) [options]")
@input_flags
@switch("--create-annotation", help="Write a record also where the object has none.")
@secrecy_flags
@dry_run_flag
@output_flags
@global_flags
def set_last_applied(console: Console, /, **flags: Any) -> int:
    """Record manifests as last applied, and change nothing else.

    The record is stripped or encrypted, as an apply would write it.

    Examples:
      # Adopt an object that was made by `kubectl create`
      kubectl safeapply set-last-applied -f secret.yaml --create-annotation
    """
    output = format_from(flags)
    options = ApplyOptions(
        sensitive=sensitive_from(flags),
        sealing=sealing_from(console, flags),
        dry_run=dry_run_from(flags),
        with_objects=output.prints_objects,
    )
    manifests = manifests_from(console, flags)
    with open_session(console, flags) as session:
        outcomes = set_records(
            session, manifests, options, console.listener, create=flags["create_annotation"]
        )
    print_outcomes(console, outcomes, output, dry_run=options.dry_run)
    return int(any(outcome.result.error for outcome in outcomes))
