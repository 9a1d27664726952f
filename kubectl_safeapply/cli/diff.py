from typing import Any

from kubectl_safeapply.cli.command import command
from kubectl_safeapply.cli.connecting import global_flags, open_session
from kubectl_safeapply.cli.flags import refused
from kubectl_safeapply.cli.plan_flags import plan_flags, plan_options
from kubectl_safeapply.cli.shared_flags import managed_fields_flag, manifests_from
from kubectl_safeapply.operations.apply import ApplyRun, NoObjectsError
from kubectl_safeapply.output.console import Console
from kubectl_safeapply.output.diff import print_diff


@command("diff", usage="diff (-f FILENAME | -k DIRECTORY) [options]", error_code=2)
@plan_flags
@managed_fields_flag
@refused(
    "--show-secrets",
    "diff never prints a value; `kubectl get secret` shows the live ones",
    unless="false",
    bare="true",
)
@global_flags
def diff(console: Console, /, **flags: Any) -> int:
    """Show what an apply would change, with secret values hidden.

    The exit code is 0 if nothing differs, 1 if something does, and 2 on an error.
    KUBECTL_EXTERNAL_DIFF names a program to compare two directories of masked files with.

    Examples:
      # Plan a first install, with its Namespace and CRDs
      kubectl safeapply diff -R -f manifests/

      # Show deletions too
      kubectl safeapply diff -f manifests/ --prune -l app=shop
    """
    if flags["prune"] and not (flags["selector"] or flags["applyset"]):
        flags["all"] = True  # `kubectl diff` has no --all, and takes it for granted
    options = plan_options(console, flags)._replace(dry_run="server", with_changes=True)
    manifests = manifests_from(console, flags)
    with open_session(console, flags) as session:
        try:
            run = ApplyRun(session, manifests, options, console.listener)
        except NoObjectsError:
            console.warn("the input has no objects to compare")
            return 0
        try:
            run.execute()
        finally:
            outcomes = run.outcomes()
            differs = print_diff(
                console, outcomes, show_managed_fields=flags["show_managed_fields"]
            )
    return 2 if any(outcome.result.error for outcome in outcomes) else int(differs)
