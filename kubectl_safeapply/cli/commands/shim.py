import shutil

from kubectl_safeapply.cli.flags.types import FlagGroup, positional
from kubectl_safeapply.cli.parsing import command
from kubectl_safeapply.errors import InputError
from kubectl_safeapply.operations.shim import write_shim
from kubectl_safeapply.output.console import Console


class ShimFlags(FlagGroup):
    arguments: tuple[str, ...] = positional()


@command("shim", usage="shim DIRECTORY")
def shim(console: Console, flags: ShimFlags) -> int:
    """Write a kubectl that runs the plugin for apply and diff.

    It is for scripts and tools that call kubectl themselves. All other commands go to the real one.

    Examples:
      kubectl safeapply shim ~/.kube/shim && export PATH=~/.kube/shim:$PATH
    """
    if len(flags.arguments) != 1:
        raise InputError("shim takes one directory, to write its kubectl into")
    path = write_shim(flags.arguments[0])
    console.line(f"{path} written")
    if shutil.which("kubectl") != str(path):
        console.note(f"note: to use it, put {path.parent} first on your PATH")
    return 0
