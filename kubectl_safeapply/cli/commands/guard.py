from kubectl_safeapply.cli.flags.cluster import ClusterFlags
from kubectl_safeapply.cli.flags.types import choice, switch
from kubectl_safeapply.cli.parsing import command
from kubectl_safeapply.operations.guard.noticing import noticing_policy
from kubectl_safeapply.operations.guard.stripping import VERSIONS, stripping_policy
from kubectl_safeapply.output.console import Console
from kubectl_safeapply.output.documents import OwnDocument, to_yaml


class GuardFlags(ClusterFlags):
    deny: bool = switch(
        "--deny", help="Refuse such writes. A refused stock kubectl prints the Secret's values."
    )
    strip: str | None = choice(
        "--strip",
        of=VERSIONS,
        bare="v1",
        help="Add a policy that strips every writer's record: v1 for Kubernetes 1.36 or newer, "
        "or v1beta1 for 1.34 and 1.35 with the feature switched on.",
    )


@command("guard", usage="guard [--strip[=VERSION]] [--deny]")
def guard(console: Console, flags: GuardFlags) -> int:
    """Print admission policies that notice new leaks, or prevent them.

    The first warns of any write that puts a Secret's values into its last-applied annotation, and
    marks it in the audit log. It needs Kubernetes 1.30 or newer.

    Examples:
      kubectl safeapply guard | kubectl safeapply -f -

      # Also take the values out, whoever writes them
      kubectl safeapply guard --strip | kubectl safeapply -f -
    """
    objects = noticing_policy(deny=flags.deny)
    if flags.strip:
        objects += stripping_policy(flags.strip)
    console.document("---\n".join(to_yaml(OwnDocument(obj)) for obj in objects))
    return 0
