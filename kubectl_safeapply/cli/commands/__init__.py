"""Finds a command by name. Its module is imported on first use, to keep the start quick."""

from importlib import import_module

from kubectl_safeapply.cli.parsing import Command

# Each command's module, in the order of `--help`.
_MODULES = {
    "apply": "apply",
    "diff": "diff",
    "delete": "delete",
    "mask": "scan",
    "move": "move",
    "audit": "scan",
    "scrub": "records",
    "drift": "scan",
    "view-last-applied": "records",
    "set-last-applied": "records",
    "keygen": "setup",
    "rekey": "records",
    "guard": "setup",
    "shim": "setup",
}
NAMES = tuple(_MODULES)


def load(name: str) -> Command:
    module = import_module(f"kubectl_safeapply.cli.commands.{_MODULES[name]}")
    found: Command = getattr(module, name.replace("-", "_"))
    return found
