"""The commands by name. Each is imported when it is used, to keep the start quick."""

from importlib import import_module

from kubectl_safeapply.cli.parsing import Command

NAMES = (
    "apply",
    "diff",
    "delete",
    "mask",
    "audit",
    "scrub",
    "drift",
    "view-last-applied",
    "set-last-applied",
    "keygen",
    "rekey",
    "guard",
    "shim",
)


def load(name: str) -> Command:
    identifier = name.replace("-", "_")
    found: Command = getattr(
        import_module(f"kubectl_safeapply.cli.commands.{identifier}"), identifier
    )
    return found
