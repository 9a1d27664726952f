import contextlib

from kubectl_safeapply.cli.flags.cluster import ClusterFlags
from kubectl_safeapply.cli.flags.shared import InputFlags, KeyFlag, SelectorFlag, SensitivityFlags
from kubectl_safeapply.cli.flags.types import choice, positional, switch
from kubectl_safeapply.cli.parsing import command
from kubectl_safeapply.errors import InputError
from kubectl_safeapply.operations.keys.sources import load_keys
from kubectl_safeapply.operations.records.exports import Export
from kubectl_safeapply.operations.records.selection import Selection
from kubectl_safeapply.operations.records.view_last_applied import Viewer
from kubectl_safeapply.output.console import Console
from kubectl_safeapply.output.last_applied import print_records, print_view_problems


class ViewFlags(InputFlags, SelectorFlag, SensitivityFlags, KeyFlag, ClusterFlags):
    arguments: tuple[str, ...] = positional()
    all: bool = switch("--all", help="Every object of the type in the namespace.")
    reveal: bool = switch(
        "--reveal", help="Print the manifest as it was applied, with its secret values."
    )
    local: bool = switch(
        "--local", help="Read the records in the export that -f names, with no cluster."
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
            export = Export(
                flags.filenames,
                recursive=flags.recursive,
                selector=flags.selector,
                namespace=flags.namespace,
            )
            views, unreadable = viewer.of_export(export, selection)
        elif flags.arguments:
            views, unreadable = viewer.of_selection(session, selection)
        else:
            views, unreadable = (
                viewer.of_manifests(session, flags.reader(console), flags.selector),
                (),
            )
    knowledge.warn_of_idle(console.warn, is_about_records=True)
    print_view_problems(console, views, unreadable)
    failed = any(each.is_error for each in unreadable) or any(view.error for view in views)
    # Piped into an apply that prunes, a part of the objects would delete the rest.
    if not (failed and flags.reveal):
        print_records(console, views, as_json=flags.output == "json")
    return int(failed)
