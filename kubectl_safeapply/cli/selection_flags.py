"""The arguments and flags that select live objects."""

import click

from kubectl_safeapply.cli.flags import Flags, flag, switch, together
from kubectl_safeapply.cli.shared_flags import selector_flag
from kubectl_safeapply.operations.selection import Selection

SELECTION = "[TYPE[,TYPE] [NAME...] | TYPE/NAME...]"

selection_arguments = together(click.argument("arguments", nargs=-1), selector_flag)
selection_flags = together(
    selection_arguments, switch("-A", "--all-namespaces", help="Look in every namespace.")
)
table_or_json_flag = flag(
    "-o",
    "--output",
    type=click.Choice(["table", "json"]),
    default="table",
    help="table or json.",
)


def selection_from(flags: Flags) -> Selection:
    return Selection(flags["arguments"], flags.get("all_namespaces", False), flags["selector"])
