from typing import Any

from kubectl_safeapply.cli.command import command
from kubectl_safeapply.cli.connecting import global_flags
from kubectl_safeapply.cli.flags import flag
from kubectl_safeapply.operations.keygen import add_key
from kubectl_safeapply.output.console import Console
from kubectl_safeapply.output.wording import counted
from kubectl_safeapply.secrecy.keys import Key


@command("keygen", usage="keygen [--key-file FILE]")
@flag("--key-file", help="The file to create, or to put the new key first in.")
@global_flags
def keygen(console: Console, /, **flags: Any) -> int:
    """Make a key for --secrets encrypt.

    With no file, the key is printed. A file keeps its older keys, and gets mode 0600.

    Examples:
      kubectl safeapply keygen --key-file safeapply.key
    """
    if flags["key_file"] in (None, "-"):
        console.line(Key.generate().to_text())
        return 0
    new, *older = add_key(flags["key_file"])
    console.line(f"key {new} written to {flags['key_file']}")
    if older:
        console.note(
            f"note: the file keeps {counted(len(older), 'older key')} ({', '.join(older)}); "
            "run `kubectl safeapply rekey -A` before you delete any"
        )
    return 0
