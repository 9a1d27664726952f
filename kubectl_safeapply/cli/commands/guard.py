from dataclasses import dataclass

from kubectl_safeapply.cli.flags.cluster import ClusterFlags
from kubectl_safeapply.cli.flags.types import switch
from kubectl_safeapply.cli.parsing import command
from kubectl_safeapply.operations.records.admission_policy import policy_and_binding
from kubectl_safeapply.output.console import Console
from kubectl_safeapply.output.documents import OwnDocument, to_yaml


@dataclass(repr=False, eq=False)
class GuardFlags(ClusterFlags):
    deny: bool = switch(
        "--deny", help="Refuse such writes. A refused stock kubectl prints the Secret's values."
    )


@command("guard", usage="guard [--deny]")
def guard(console: Console, flags: GuardFlags) -> int:
    """Print an admission policy that notices new leaks.

    It warns of any write that puts a Secret's values into its last-applied annotation, and marks
    it in the audit log. It needs Kubernetes 1.30 or newer.

    Examples:
      kubectl safeapply guard | kubectl safeapply -f -
    """
    objects = map(OwnDocument, policy_and_binding(deny=flags.deny))
    console.document("---\n".join(map(to_yaml, objects)))
    return 0
