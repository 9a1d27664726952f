from kubectl_safeapply.cli.flags.plan import PlanFlags
from kubectl_safeapply.cli.flags.shared import DryRunFlag, OutputFlags
from kubectl_safeapply.cli.flags.types import Refused, flag, switch
from kubectl_safeapply.cli.parsing import command
from kubectl_safeapply.errors import InputError
from kubectl_safeapply.options import Context
from kubectl_safeapply.output.applied import print_results, reporting
from kubectl_safeapply.output.console import Console
from kubectl_safeapply.results import DetailedResult
from kubectl_safeapply.run.phases import run


class ApplyFlags(PlanFlags, DryRunFlag, OutputFlags):
    wait: bool = switch("--wait", help="Wait until pruned objects are gone.")
    wait_ready: bool = switch(
        "--wait-ready", help="Wait until workloads, Jobs, PVCs and custom resources are ready."
    )
    report: str | None = flag(
        "--report", takes_path=True, help="A file to write each object's outcome to, as JSON."
    )

    REFUSED = (
        Refused(
            "--openapi-patch", "the merge always uses OpenAPI; omit it", unless="true", bare="true"
        ),
        Refused(
            "--record", "set the annotation kubernetes.io/change-cause", unless="false", bare="true"
        ),
        Refused("--prune-whitelist", "use --prune-allowlist"),
    )


@command("apply", usage="(-f FILENAME | -k DIRECTORY) [options]")
def apply(console: Console, flags: ApplyFlags) -> int:
    """Apply manifests, and keep secret values out of the last-applied annotation.

    This help calls that annotation the record. Put the flags of `kubectl apply` after `safeapply`.
    The commands `completion` and `version` print the completion script and the version.

    Examples:
      # Apply a file, or a whole tree
      kubectl safeapply -f secret.yaml
      kubectl safeapply -R -f manifests/

      # Keep the values in the record, encrypted
      kubectl safeapply -f secret.yaml --secrets encrypt --key-file safeapply.key

      # Delete objects that are no longer in the directory, and wait for the rollout
      kubectl safeapply -f manifests/ --prune --applyset shop --wait-ready
    """
    if flags.report in ("-", *flags.filenames):
        raise InputError("--report needs a file of its own")
    with reporting(flags.report, flags.dry_run) as report:
        output = flags.format()
        options = flags.options(console)._replace(
            dry_run=flags.dry_run,
            deletion=flags.deletion(force=flags.force, wait=flags.wait),
            wait_ready=flags.wait_ready,
            with_objects=output.prints_objects,
        )
        read_input = flags.reader(console)

        def show(details: list[DetailedResult]) -> None:
            printed = list(report)
            report[:] = details
            print_results(console, details, output, flags.dry_run, flags.server_side, printed)

        with flags.session(console) as session:
            run(Context(session, options, console.listener), read_input(), show)
        if flags.warnings_as_errors:
            console.refuse_server_warnings()  # here, so that --report records the failure
    return int(any(detail.result.error for detail in report))
