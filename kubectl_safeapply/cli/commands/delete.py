from kubectl_safeapply.cli.flags.cluster import ClusterFlags
from kubectl_safeapply.cli.flags.shared import DeletionFlags, DryRunFlag, RulesFlag
from kubectl_safeapply.cli.flags.types import flag, switch
from kubectl_safeapply.cli.parsing import command
from kubectl_safeapply.deletion.teardown import NoSuchSetError, Teardown
from kubectl_safeapply.errors import InputError
from kubectl_safeapply.options import DEFAULT_TIMEOUT, ApplyOptions, Context
from kubectl_safeapply.output.applied import print_deleted
from kubectl_safeapply.output.console import Console
from kubectl_safeapply.results import Result
from kubectl_safeapply.secrecy.detect.knowledge import Knowledge


class DeleteFlags(DeletionFlags, RulesFlag, DryRunFlag, ClusterFlags):
    applyset: str = flag(
        "--applyset", default="", help="The ApplySet's parent: [RESOURCE[.GROUP]/]NAME."
    )
    prune_allowlist: tuple[str, ...] = flag(
        "--prune-allowlist",
        multiple=True,
        help="GROUP/VERSION/KIND of a protected kind to delete too, such as core/v1/Namespace. "
        "Repeatable.",
    )
    field_manager: str = flag(
        "--field-manager", default="", help="The field manager that applied the set server-side."
    )
    wait: bool = switch(
        "--wait",
        default=True,
        help="Wait until objects are gone before deleting their dependencies.",
    )
    ignore_not_found: bool = switch("--ignore-not-found", help="Succeed if there is no such set.")


@command("delete", usage="delete --applyset NAME [options]")
def delete(console: Console, flags: DeleteFlags) -> int:
    """Delete the members of an ApplySet, and then its parent.

    Members are deleted in the reverse order of an apply. Namespaces, CRDs, PVs and PVCs are kept
    unless --prune-allowlist names their kind. Objects marked to be kept, or with an owner, stay.

    Examples:
      # List what would be deleted
      kubectl safeapply delete --applyset preview-42 --dry-run

      # Tear down a preview environment, with its PVCs
      kubectl safeapply delete --applyset preview-42 --prune-allowlist core/v1/PersistentVolumeClaim
    """
    if not flags.applyset:
        raise InputError("delete needs --applyset; for anything but a set, use `kubectl delete`")
    options = ApplyOptions(
        knowledge=Knowledge(rules=flags.rules(console)),
        applyset=flags.applyset,
        applyset_namespace=flags.applyset_namespace,
        prune_allowlist=flags.prune_allowlist,
        server_side=bool(flags.field_manager) or None,
        field_manager=flags.field_manager,
        dry_run=flags.dry_run,
        deletion=flags.deletion(wait=flags.wait),
        timeout=flags.timeout or DEFAULT_TIMEOUT,
    )
    results: list[Result] = []

    def report(result: Result) -> None:
        results.append(result)
        print_deleted(console, result, flags.dry_run)

    with flags.session(console) as session:
        try:
            Teardown(Context(session, options, console.listener), report).run()
        except NoSuchSetError:
            if not flags.ignore_not_found:
                raise
    return int(any(result.error for result in results))
