"""The arguments and flags that select live objects."""

from kubectl_safeapply.cli.flags.cluster import ClusterFlags
from kubectl_safeapply.cli.flags.shared import SelectorFlag
from kubectl_safeapply.cli.flags.types import Arguments, switch
from kubectl_safeapply.scan.selection import Selection

SELECTION = "[TYPE[,TYPE] [NAME...] | TYPE/NAME...]"


class SelectionFlags(Arguments, SelectorFlag, ClusterFlags):
    all_namespaces: bool = switch("-A", "--all-namespaces", help="Look in every namespace.")

    def selection(self) -> Selection:
        return Selection(self.arguments, self.all_namespaces, self.selector)
