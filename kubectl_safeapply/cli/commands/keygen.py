from kubectl_safeapply.cli.flags.cluster import ClusterFlags
from kubectl_safeapply.cli.flags.types import flag
from kubectl_safeapply.cli.parsing import command
from kubectl_safeapply.operations.keys.keygen import add_key
from kubectl_safeapply.output.console import Console
from kubectl_safeapply.output.wording import counted
from kubectl_safeapply.secrecy.records.keys import Key


class KeygenFlags(ClusterFlags):
    key_file: str | None = flag(
        "--key-file", takes_path=True, help="The file to create, or to put the new key first in."
    )


@command("keygen", usage="keygen [--key-file FILE]")
def keygen(console: Console, flags: KeygenFlags) -> int:
    """Make a key for --secrets encrypt.

    With no file, the key is printed. A file keeps its older keys, and gets mode 0600.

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
