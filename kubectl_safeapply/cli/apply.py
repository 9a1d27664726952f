from typing import Any

from kubectl_safeapply.cli.command import command
from kubectl_safeapply.cli.connecting import global_flags, open_session
from kubectl_safeapply.cli.flags import Flags, flag, refused, switch
from kubectl_safeapply.cli.plan_flags import plan_flags, plan_options
from kubectl_safeapply.cli.shared_flags import (
    dry_run_flag,
    dry_run_from,
    format_from,
    manifests_from,
    output_flags,
)
from kubectl_safeapply.errors import InputError
from kubectl_safeapply.operations.apply import ApplyRun
from kubectl_safeapply.operations.options import ApplyOptions
from kubectl_safeapply.output.console import Console
from kubectl_safeapply.output.outcomes import print_outcomes, print_readiness
from kubectl_safeapply.output.report import reporting


@command("apply", usage="(-f FILENAME | -k DIRECTORY) [options]")
@plan_flags
@dry_run_flag
@output_flags
@switch("--wait", help="Wait until pruned objects are gone.")
@switch("--wait-ready", help="Wait until workloads, Jobs and custom resources are ready.")
@switch("--restart-dependents", help="Roll the workloads whose Secrets or ConfigMaps change.")
@flag("--report", help="A file to write each object's outcome to, as JSON.")
@refused("--openapi-patch", "the merge always uses OpenAPI; omit it", unless="true", bare="true")
@refused("--record", "set the annotation kubernetes.io/change-cause", unless="false", bare="true")
@refused("--prune-whitelist", "use --prune-allowlist")
@global_flags
def apply(console: Console, /, **flags: Any) -> int:
    """Apply manifests, and keep secret values out of the last-applied annotation.

    It takes the flags of `kubectl apply`, written after the plugin's name.

    Examples:
      # Apply a file, or a whole tree
      kubectl safeapply -f secret.yaml
      kubectl safeapply -R -f manifests/

      # Keep the values in the record, encrypted
      kubectl safeapply -f secret.yaml --secrets encrypt --key-file safeapply.key

      # Delete what has left the directory, and wait for the rollout
      kubectl safeapply -f manifests/ --prune --applyset shop --wait-ready
    """
    if flags["report"] in ("-", *flags["filename"]):
        raise InputError("--report needs a file of its own")
    with reporting(flags["report"], dry_run_from(flags)) as report:
        output = format_from(flags)
        options = _options(console, flags)._replace(with_objects=output.prints_objects)
        manifests = manifests_from(console, flags)
        with open_session(console, flags) as session:
            run = ApplyRun(session, manifests, options, console.listener)
            try:
                run.execute()
            finally:
                report[:] = run.outcomes()
                is_explicit = bool(options.server_side)
                print_outcomes(
                    console, report, output, dry_run=options.dry_run, server_side=is_explicit
                )
            if flags["wait_ready"] and not options.dry_run:
                from kubectl_safeapply.operations.readiness import wait_until_ready

                report[:] = wait_until_ready(
                    session, run.targets, report, options.timeout, console.listener
                )
                print_readiness(console, report)
        if flags["warnings_as_errors"]:
            console.refuse_server_warnings()  # here, so that the report tells of it
    return int(any(outcome.result.error for outcome in report))


def _options(console: Console, flags: Flags) -> ApplyOptions:
    options = plan_options(console, flags)
    return options._replace(
        dry_run=dry_run_from(flags),
        deletion=options.deletion._replace(wait=flags["wait"]),
        restart_dependents=flags["restart_dependents"],
    )
