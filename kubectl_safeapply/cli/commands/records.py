"""The commands that show or rewrite last-applied annotations."""

import contextlib
from functools import partial

from kubectl_safeapply.cli.flags.cluster import ClusterFlags
from kubectl_safeapply.cli.flags.selection import SELECTION, SelectionFlags
from kubectl_safeapply.cli.flags.shared import (
    DryRunFlag,
    InputFlags,
    KeyFlag,
    OutputFlags,
    RecipientFlags,
    SealingFlags,
    SelectorFlag,
    SensitivityFlags,
    StrictFlag,
)
from kubectl_safeapply.cli.flags.types import Arguments, choice, switch
from kubectl_safeapply.cli.parsing import command
from kubectl_safeapply.errors import InputError
from kubectl_safeapply.manifests.sources import read_export
from kubectl_safeapply.options import ApplyOptions, Context
from kubectl_safeapply.output.applied import print_results
from kubectl_safeapply.output.console import Console
from kubectl_safeapply.output.records import (
    print_records,
    print_rewrite_totals,
    print_rewrites,
    print_view_problems,
)
from kubectl_safeapply.output.scans import fails_strictly
from kubectl_safeapply.records.last_applied import Viewer, set_records
from kubectl_safeapply.records.rewrites import rekey_cluster, scrub_cluster
from kubectl_safeapply.results import Rewrite
from kubectl_safeapply.scan.export import Export
from kubectl_safeapply.scan.selection import Selection
from kubectl_safeapply.setup.keys import load_keys


class ViewFlags(Arguments, InputFlags, SelectorFlag, SensitivityFlags, KeyFlag, ClusterFlags):
    all: bool = switch("--all", help="Every object of the type in the namespace.")
    reveal: bool = switch(
        "--reveal", help="Print the manifest as it was applied, with its secret values."
    )
    local: bool = switch(
        "--local", help="Read the objects from the export given to -f, not from a cluster."
    )
    output: str = choice(
        "-o", "--output", of=["yaml", "json"], default="yaml", help="yaml or json."
    )


@command(
    "view-last-applied",
    usage="view-last-applied (TYPE [NAME | -l LABEL | --all] | TYPE/NAME | -f FILENAME) [options]",
)
def view_last_applied(console: Console, flags: ViewFlags) -> int:
    """Show what was last applied, with secret values hidden.

    Examples:
      kubectl safeapply view-last-applied deployment/web

      # Undo drift, from an encrypted record
      kubectl safeapply view-last-applied secret/db --reveal | kubectl safeapply -f -

      # Bring a deleted Secret back from a backup
      kubectl safeapply view-last-applied -f backup.yaml --local --reveal | kubectl safeapply -f -
    """
    selection = Selection(flags.arguments, selector=flags.selector)
    if flags.local and (flags.kustomization or not flags.filenames):
        raise InputError("--local needs an export, given by -f")
    if not flags.local and bool(flags.filenames or flags.kustomization) == bool(flags.arguments):
        raise InputError("give either TYPE/NAME, or manifests by -f or -k")
    if flags.arguments and selection.has_names + bool(flags.selector.strip()) + flags.all > 1:
        raise InputError("after the type, give only one of a name, -l and --all")
    keys = load_keys(flags.key_file, console.warn) if flags.reveal else []
    knowledge = flags.knowledge(console)
    with contextlib.nullcontext() if flags.local else flags.session(console) as session:
        viewer = Viewer(knowledge, console.listener, reveals=flags.reveal, keys=keys)
        if session is None:
            read = partial(
                read_export, flags.filenames, recursive=flags.recursive, warn=console.warn
            )
            export = Export(read, flags.selector, flags.namespace)
            views, unreadable = viewer.of_export(export, selection)
        elif flags.arguments:
            views, unreadable = viewer.of_selection(session, selection)
        else:
            manifests = flags.reader(console)()
            views, unreadable = viewer.of_manifests(session, manifests, flags.selector), ()
    knowledge.warn_of_unmatched(console.warn, is_about_records=True)
    print_view_problems(console, views, unreadable)
    failed = any(each.is_error for each in unreadable) or any(view.error for view in views)
    # Reveal all or nothing: piped into `apply --prune`, partial output would delete the rest.
    if not (failed and flags.reveal):
        print_records(console, views, as_json=flags.output == "json")
    return int(failed)


class SetFlags(InputFlags, SensitivityFlags, SealingFlags, DryRunFlag, OutputFlags, ClusterFlags):
    create: bool = switch(
        "--create-annotation", help="Create the last-applied annotation if it is missing."
    )


@command("set-last-applied", usage="set-last-applied (-f FILENAME | -k DIRECTORY) [options]")
def set_last_applied(console: Console, flags: SetFlags) -> int:
    """Set objects' last-applied annotations, and change nothing else.

    Secret values are left out of the annotation or encrypted, as in an apply.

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
        details = set_records(session, read_input(), options, console.listener, create=flags.create)
    print_results(console, details, output, dry_run=options.dry_run)
    return int(any(detail.result.error for detail in details))


class ScrubFlags(SelectionFlags, SensitivityFlags, SealingFlags, StrictFlag, DryRunFlag):
    history: bool = switch(
        "--history",
        help="Also delete the old ReplicaSets and ControllerRevisions that hold a credential. "
        "You can then no longer roll back to them.",
    )


@command("scrub", usage=f"scrub {SELECTION} [options]")
def scrub(console: Console, flags: ScrubFlags) -> int:
    """Take secret values out of last-applied annotations.

    It also cleans kubernetes.io/change-cause. Nothing else in an object changes, and no pod
    restarts. Without a TYPE, it reads every kind. Rotate the values afterwards, as someone may
    have read them.

    Examples:
      # See what it would do, and then do it
      kubectl safeapply scrub -A --dry-run
      kubectl safeapply scrub -A

      # Also delete a Deployment's old revisions that hold a credential
      kubectl safeapply scrub deploy/web --history

      # Keep the values in the record, encrypted
      kubectl safeapply scrub secret/db --secrets encrypt --key-file safeapply.key
    """
    selection, dry_run = flags.selection(), flags.dry_run
    options = ApplyOptions(
        flags.knowledge(console), sealing=flags.sealing(console), dry_run=dry_run
    )
    done: list[Rewrite] = []
    with flags.session(console) as session:
        try:
            context = Context(session, options, console.listener)
            coverage = scrub_cluster(context, selection, done.append, history=flags.history)
        finally:
            print_rewrites(console, done, "scrubbed", dry_run, with_namespace=flags.all_namespaces)
    print_rewrite_totals(console, done, coverage, "scrubbed", dry_run)
    if any(each.changed or each.still_leaks for each in done):
        console.note(
            "note: rotate the values that were exposed, as backups, logs and "
            "whoever could read the metadata may still have them"
        )
    deleted = {each.ref for each in done if each.is_deletion and each.changed}
    left = {"left with values": len({each.ref for each in done if each.still_leaks} - deleted)}
    if flags.strict and fails_strictly(console, coverage, left):
        return 1
    return int(coverage.failed or any(each.error for each in done))


class RekeyFlags(SelectionFlags, RecipientFlags, DryRunFlag):
    pass


@command("rekey", usage=f"rekey {SELECTION} [options]")
def rekey(console: Console, flags: RekeyFlags) -> int:
    """Re-encrypt the values in last-applied annotations with a new key.

    It encrypts to the age recipients if there are any, or else with the key file's first key.
    Nothing else changes. Without a TYPE, it reads every kind.

    Examples:
      # Rotate the key; afterwards you can delete the old key from the file
      kubectl safeapply keygen --key-file safeapply.key
      kubectl safeapply rekey -A --key-file safeapply.key

      # Encrypt to the team's public keys; the key file must decrypt the current values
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
    print_rewrite_totals(console, done, coverage, "rekeyed", dry_run)
    if coverage.unreadable or any(each.error for each in done):
        console.note("note: keep the old keys, as some envelopes may still need them")
    return int(coverage.failed or any(each.error for each in done))
