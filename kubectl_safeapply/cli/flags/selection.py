"""The arguments and flags that select live objects."""

from kubectl_safeapply.cli.flags.cluster import ClusterFlags
from kubectl_safeapply.cli.flags.shared import SelectorFlag
from kubectl_safeapply.cli.flags.types import FlagGroup, choice, positional, switch
from kubectl_safeapply.operations.records.selection import Selection

SELECTION = "[TYPE[,TYPE] [NAME...] | TYPE/NAME...]"


class SelectionFlags(SelectorFlag, ClusterFlags):
    arguments: tuple[str, ...] = positional()
    all_namespaces: bool = switch("-A", "--all-namespaces", help="Look in every namespace.")

    def selection(self) -> Selection:
        return Selection(self.arguments, self.all_namespaces, self.selector)


class TableOrJsonFlag(FlagGroup):
    output: str = choice(
        "-o", "--output", of=["table", "json"], default="table", help="table or json."
    )
