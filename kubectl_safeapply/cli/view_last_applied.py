from collections.abc import Sequence
from typing import Any

import click

from kubectl_safeapply.cli.command import command
from kubectl_safeapply.cli.connecting import global_flags, open_session
from kubectl_safeapply.cli.flags import Flags, flag, switch
from kubectl_safeapply.cli.selection_flags import selection_arguments, selection_from
from kubectl_safeapply.cli.shared_flags import (
    input_flags,
    key_file_flag,
    manifests_from,
    sensitive_flag,
    sensitive_from,
)
from kubectl_safeapply.errors import InputError
from kubectl_safeapply.manifests.manifest import Manifest
from kubectl_safeapply.manifests.selector import parse_selector
from kubectl_safeapply.operations.key_sources import load_keys
from kubectl_safeapply.operations.selection import Selection
from kubectl_safeapply.operations.view_last_applied import Viewer, ViewOptions
from kubectl_safeapply.output.console import Console
from kubectl_safeapply.output.last_applied import print_records, print_view_problems
from kubectl_safeapply.results import Unreadable


@command(
    "view-last-applied",
    usage="view-last-applied (TYPE [NAME | -l LABEL | --all] | TYPE/NAME | -f FILENAME) [options]",
)
@selection_arguments
@input_flags
@switch("--all", help="Every object of the type in the namespace.")
@switch("--reveal", help="Print the manifest as it was applied, with its secret values.")
@flag(
    "-o",
    "--output",
    type=click.Choice(["yaml", "json"], case_sensitive=False),
    default="yaml",
    help="yaml or json.",
)
@sensitive_flag
@key_file_flag
@global_flags
def view_last_applied(console: Console, /, **flags: Any) -> int:
    """Show what was last applied, with secret values hidden.

    Examples:
      kubectl safeapply view-last-applied deployment/web

      # Undo drift, from an encrypted record
      kubectl safeapply view-last-applied secret/db --reveal | kubectl safeapply -f -
    """
    selection = selection_from(flags)
    manifests = _manifests(console, flags, selection)
    keys = load_keys(flags["key_file"], console.warn) if flags["reveal"] else []
    options = ViewOptions(sensitive_from(flags), flags["reveal"], keys)
    unreadable: Sequence[Unreadable] = ()
    with open_session(console, flags) as session:
        viewer = Viewer(session, options, console.listener)
        if manifests is None:
            views, unreadable = viewer.of_selection(selection)
        else:
            views = viewer.of_manifests(manifests)
    viewer.named.warn_of_idle(console.warn)
    print_view_problems(console, views, unreadable)
    failed = any(each.is_error for each in unreadable) or any(view.error for view in views)
    # Piped into an apply that prunes, a part of the objects would delete the rest.
    if not (failed and options.reveal):
        print_records(console, views, as_json=flags["output"] == "json")
    return int(failed)


def _manifests(console: Console, flags: Flags, selection: Selection) -> list[Manifest] | None:
    """None if the objects are selected by type."""
    if bool(flags["filename"] or flags["kustomize"]) == bool(selection.arguments):
        raise InputError("give either TYPE/NAME, or manifests by -f or -k")
    if not selection.arguments:
        selects = parse_selector(selection.selector)
        manifests = manifests_from(console, flags)
        return [each for each in manifests if selects(each.body)]
    if selection.has_names + bool(selection.selector.strip()) + flags["all"] > 1:
        raise InputError("after the type, give only one of a name, -l and --all")
    return None
