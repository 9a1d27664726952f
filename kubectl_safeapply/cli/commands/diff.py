import os
from functools import partial

from kubectl_safeapply.cli.flags.plan import PlanFlags
from kubectl_safeapply.cli.flags.shared import ManagedFieldsFlag, StrictFlag
from kubectl_safeapply.cli.flags.types import Refused, choice, flag, switch
from kubectl_safeapply.cli.parsing import command
from kubectl_safeapply.errors import InputError, ObjectError
from kubectl_safeapply.manifests.manifest import Manifest
from kubectl_safeapply.manifests.sources import read_base
from kubectl_safeapply.options import Context, DryRun
from kubectl_safeapply.output.console import Console, counted
from kubectl_safeapply.output.plan_formats import PlanPrinter
from kubectl_safeapply.results import DetailedResult
from kubectl_safeapply.run.base import with_base
from kubectl_safeapply.run.phases import run
from kubectl_safeapply.run.read import NoObjectsError


class DiffFlags(PlanFlags, ManagedFieldsFlag, StrictFlag):
    read_only: bool = switch(
        "--read-only", help="Send no dry runs. It needs only get, and list for --prune."
    )
    base: tuple[str, ...] = flag(
        "--base",
        multiple=True,
        takes_path=True,
        help="The file, folder or kustomization that was last applied, to compare with if an "
        "object can't be read or decrypted. It implies --read-only. Repeatable.",
    )
    output: str | None = choice(
        "-o",
        "--output",
        of=["summary", "markdown", "json"],
        help="Print a summary, markdown for a pull request, or json instead of the diff.",
    )

    REFUSED = (Refused("--show-secrets", "diff never prints a value", unless="false", bare="true"),)


@command("diff", usage="diff (-f FILENAME | -k DIRECTORY) [options]", error_code=2)
def diff(console: Console, flags: DiffFlags) -> int:
    """Show what an apply would change, with secret values hidden.

    The exit code is 0 if nothing differs, 1 if something does, and 2 on an error.
    KUBECTL_EXTERNAL_DIFF can name your own diff program, which gets two folders of masked files.

    Examples:
      # Plan a first install, with its Namespace and CRDs
      kubectl safeapply diff -R -f manifests/

      # Show deletions too, with a line for each object
      kubectl safeapply diff -f manifests/ --prune -l app=shop -o summary

      # Plan for a pull request, with no right to write or to read Secrets
      kubectl safeapply diff -f manifests/ --base ../main/manifests/ -o markdown > comment.md
    """
    flags.read_only |= bool(flags.base)
    if flags.prune and not (flags.selector or flags.applyset):
        flags.all = True  # `kubectl diff --prune` has no --all, and acts as if it were given
    printer = PlanPrinter(
        console, flags.output, flags.read_only, flags.show_managed_fields, flags.prune
    )
    details: list[DetailedResult] = []
    try:
        _plan(console, flags, details)
    except BaseException as failure:
        printer.print(details, failure)
        raise
    differs = printer.print(details)
    return 2 if any(detail.result.error for detail in details) else int(differs)


def _plan(console: Console, flags: DiffFlags, details: list[DetailedResult]) -> None:
    """Plans the apply. Results go into `details`, so the caller has them even if this raises."""
    dry_run: DryRun = "client" if flags.read_only else "server"
    options = flags.options(console)
    options = options._replace(with_changes=True, read_only=flags.read_only, dry_run=dry_run)
    read_input = partial(flags.reader(console), may_lack_key=flags.read_only)

    def keep(results: list[DetailedResult]) -> None:
        details[:] = results

    with flags.session(console) as session:
        context, manifests = Context(session, options, console.listener), read_input()
        try:
            run(_with_base(flags, context, manifests), manifests, keep)
        except NoObjectsError:
            if flags.prune or flags.strict:
                raise
            console.warn("the input has no objects to compare")
    unseen = sum(detail.result.action in ("unknown", "deferred") for detail in details)
    if flags.strict and (doubtful := sum(bool(detail.doubt) for detail in details)):
        raise ObjectError(f"--strict: the server refuses {counted(doubtful, 'object')} for now")
    if flags.strict and unseen:
        raise ObjectError(f"--strict: {counted(unseen, 'object')} unknown or deferred")


def _with_base(flags: DiffFlags, context: Context, manifests: list[Manifest]) -> Context:
    """Returns a context in which --base stands in for objects that we can't read or decrypt."""
    if not flags.base:
        return context
    if not all(map(os.path.exists, flags.base)):
        raise InputError(
            "the path of --base does not exist; for a first deploy, name an empty folder"
        )
    try:
        read = partial(
            read_base, recursive=flags.recursive, kustomize_flags=flags.kustomize_flags()
        )
        return with_base(context, manifests, {path: read(path) for path in flags.base})
    except InputError as error:
        # Only a warning, because the input may be the very change that fixes the base.
        context.listener.warn(f"--base is not used, as it has a fault: {error}")
        return context
