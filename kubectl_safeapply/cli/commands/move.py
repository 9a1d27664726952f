from kubectl_safeapply.cli.flags.cluster import ClusterFlags
from kubectl_safeapply.cli.flags.shared import InputFlags, SensitivityFlags
from kubectl_safeapply.cli.flags.types import switch
from kubectl_safeapply.cli.parsing import command
from kubectl_safeapply.errors import InputError
from kubectl_safeapply.move.offline import moved_manifests
from kubectl_safeapply.output.console import Console
from kubectl_safeapply.output.documents import to_yaml


class MoveFlags(InputFlags, SensitivityFlags, ClusterFlags):
    reveal: bool = switch("--reveal", help="Confirm that the secret values are to be printed.")
    strict: bool = switch("--strict", help="Fail if a credential can't be moved.")


@command("move", usage="move (-f FILENAME | -k DIRECTORY) --reveal [options]")
def move(console: Console, flags: MoveFlags) -> int:
    """Print manifests with their literal credentials moved into Secrets.

    Use it once, to fix your source files. It needs no cluster. The output holds the secret values,
    so encrypt its Secrets before you commit it.

    Examples:
      kubectl safeapply move -f app.yaml --reveal > moved.yaml
    """
    read_input = flags.reader(console)
    if not flags.reveal:
        raise InputError("move prints secret values; pass --reveal, and send the output to a file")
    objects = moved_manifests(read_input(), flags.knowledge(console), console.warn, flags.strict)
    console.document("---\n".join(map(to_yaml, objects)))
    return 0
