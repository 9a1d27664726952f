"""The commands that set something up: `guard`, `keygen` and `shim`."""

import shutil

from kubectl_safeapply.cli.flags.cluster import ClusterFlags
from kubectl_safeapply.cli.flags.types import Arguments, choice, flag, switch
from kubectl_safeapply.cli.parsing import command
from kubectl_safeapply.errors import InputError
from kubectl_safeapply.output.console import Console, counted
from kubectl_safeapply.output.documents import OwnDocument, to_yaml
from kubectl_safeapply.secrecy.record.keys import Key
from kubectl_safeapply.setup.guard import VERSIONS, noticing_policy, stripping_policy
from kubectl_safeapply.setup.keys import add_key
from kubectl_safeapply.setup.shim import write_shim


class GuardFlags(ClusterFlags):
    deny: bool = switch(
        "--deny", help="Deny leaking writes. Beware: kubectl's error then prints the values."
    )
    strip: str | None = choice(
        "--strip",
        of=VERSIONS,
        bare="v1",
        help="Add a policy that removes Secrets' values from the last-applied annotation: v1 for "
        "Kubernetes 1.36 or newer, or v1beta1 for 1.34 and 1.35 with the feature gate on.",
    )


@command("guard", usage="guard [--strip[=VERSION]] [--deny]")
def guard(console: Console, flags: GuardFlags) -> int:
    """Print admission policies that warn of new leaks, or prevent them.

    The default policy warns of any write that puts a Secret's values into its last-applied
    annotation, and marks that write in the audit log. It needs Kubernetes 1.30 or newer.

    Examples:
      kubectl safeapply guard | kubectl safeapply -f -

      # Also remove the values from the annotation, whichever client writes it
      kubectl safeapply guard --strip | kubectl safeapply -f -
    """
    objects = noticing_policy(deny=flags.deny)
    if flags.strip:
        objects += stripping_policy(flags.strip)
    console.document("---\n".join(to_yaml(OwnDocument(obj)) for obj in objects))
    return 0


class KeygenFlags(ClusterFlags):
    key_file: str | None = flag(
        "--key-file", takes_path=True, help="The key file to create, or to add the new key to."
    )


@command("keygen", usage="keygen [--key-file FILE]")
def keygen(console: Console, flags: KeygenFlags) -> int:
    """Make a key for --secrets encrypt.

    Without --key-file, the key is printed. In a file, the new key goes before any older keys, and
    the file gets mode 0600.

    Examples:
      kubectl safeapply keygen --key-file safeapply.key
    """
    if flags.key_file is None or flags.key_file == "-":
        console.line(Key.generate().to_text())
        return 0
    new, *older = add_key(flags.key_file)
    console.line(f"key {new} written to {flags.key_file}")
    if older:
        console.note(
            f"note: the file keeps {counted(len(older), 'older key')} ({', '.join(older)}); "
            "run `kubectl safeapply rekey -A` before you delete any"
        )
    return 0


@command("shim", usage="shim DIRECTORY")
def shim(console: Console, flags: Arguments) -> int:
    """Write a kubectl that runs the plugin for apply and diff.

    Use it for scripts and tools that call kubectl. Other commands go to the real kubectl.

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
