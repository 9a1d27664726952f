from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from kubectl_safeapply.cli.flags.plan import PlanFlags
from kubectl_safeapply.cli.flags.shared import DryRunFlag, OutputFlags
from kubectl_safeapply.cli.flags.types import Flag, flag, refused, switch
from kubectl_safeapply.cli.parsing import command
from kubectl_safeapply.errors import InputError
from kubectl_safeapply.operations.apply.run import ApplyRun
from kubectl_safeapply.operations.options import ApplyOptions
from kubectl_safeapply.output.applied import print_readiness, print_results
from kubectl_safeapply.output.console import Console
from kubectl_safeapply.output.report import reporting


@dataclass(repr=False, eq=False)
class ApplyFlags(PlanFlags, DryRunFlag, OutputFlags):
    wait: bool = switch("--wait", help="Wait until pruned objects are gone.")
    wait_ready: bool = switch(
        "--wait-ready", help="Wait until workloads, Jobs and custom resources are ready."
    )
    restart_dependents: bool = switch(
        "--restart-dependents", help="Roll the workloads whose Secrets or ConfigMaps change."
    )
    report: str | None = flag(
        "--report", takes_path=True, help="A file to write each object's outcome to, as JSON."
    )

    REFUSED: ClassVar[Sequence[Flag]] = (
        refused(
            "--openapi-patch", "the merge always uses OpenAPI; omit it", unless="true", bare="true"
        ),
        refused(
            "--record", "set the annotation kubernetes.io/change-cause", unless="false", bare="true"
        ),
        refused("--prune-whitelist", "use --prune-allowlist"),
    )

    def options(self, console: Console) -> ApplyOptions:
        options = super().options(console)
        deletion = options.deletion._replace(wait=self.wait)
        return options._replace(
            dry_run=self.dry_run, deletion=deletion, restart_dependents=self.restart_dependents
        )


@command("apply", usage="(-f FILENAME | -k DIRECTORY) [options]")
def apply(console: Console, flags: ApplyFlags) -> int:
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
    if flags.report in ("-", *flags.filenames):
        raise InputError("--report needs a file of its own")
    with reporting(flags.report, flags.dry_run) as report:
        output = flags.format()
        options = flags.options(console)._replace(with_objects=output.prints_objects)
        read_input = flags.reader(console)
        with flags.session(console) as session:
            run = ApplyRun(session, read_input, options, console.listener)
            try:
                run.execute()
            finally:
                report[:] = run.results()
                is_explicit = bool(flags.server_side)
                print_results(
                    console, report, output, dry_run=flags.dry_run, server_side=is_explicit
                )
            if flags.wait_ready and not flags.dry_run:
                run.wait_until_ready()
                report[:] = run.results()
                print_readiness(console, report)
        if flags.warnings_as_errors:
            console.refuse_server_warnings()  # here, so that the report tells of it
    return int(any(detail.result.error for detail in report))
