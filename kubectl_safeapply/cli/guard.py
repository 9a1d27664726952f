from typing import Any

from kubectl_safeapply.cli.command import command
from kubectl_safeapply.cli.connecting import global_flags
from kubectl_safeapply.cli.flags import switch
from kubectl_safeapply.operations.guard import guard_objects
from kubectl_safeapply.output.console import Console
from kubectl_safeapply.output.documents import to_yaml


@command("guard", usage="guard [--deny]")
@switch("--deny", help="Refuse such writes. A refused stock kubectl prints the Secret's values.")
@global_flags
def guard(console: Console, /, **flags: Any) -> int:
    """Print an admission policy that notices new leaks.

    It warns of any write that puts a Secret's values into its last-applied annotation, and marks
    it in the audit log. It needs Kubernetes 1.30 or newer.

    Examples:
      kubectl safeapply guard | kubectl safeapply -f -
    """
    console.document("---\n".join(map(to_yaml, guard_objects(deny=flags["deny"]))))
    return 0
