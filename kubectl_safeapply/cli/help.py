"""The text of `--help`, in kubectl's layout, with the flags grouped by purpose."""

from collections.abc import Iterable

from kubectl_safeapply.cli.flags.types import Flag
from kubectl_safeapply.cli.parsing import PROGRAM, Command

# The flags under each heading, in the order shown. The most used come first.
GROUPS = {
    "What to work on": "filename kustomize recursive selector all-namespaces local text contents "
    "readable history",
    "kustomize": "enable-helm helm-command enable-alpha-plugins load-restrictor",
    "Previewing and output": "dry-run preflight output read-only base strict reveal "
    "show-unverified report",
    "Sensitive values": "sensitive rules move-to-secrets rotate secrets recipient key-file",
    "Waiting and restarting": "wait-ready restart-dependents timeout allow-missing-crds",
    "Deleting": "applyset applyset-namespace prune all prune-allowlist force wait cascade "
    "grace-period ignore-not-found",
    "Field ownership and validation": "server-side force-conflicts overwrite validate "
    "field-manager subresource create-annotation",
    "Details of the output": "template allow-missing-template-keys show-managed-fields",
    "The policies": "strip deny",
}


def command_help(command: Command, other_commands: Iterable[Command] = ()) -> str:
    listed = "".join(f"  {each.name:<19} {each.summary}\n" for each in other_commands)
    has_globals = any(flag.is_global for flag in command.flags)
    sections = [
        f"{command.help}\n",
        listed and f"Available Commands:\n{listed}",
        *(f"{title}:\n{_entries(flags)}" for title, flags in _grouped(command).items() if flags),
        f"Usage:\n  {PROGRAM} {command.usage}\n",
        has_globals and f'Use "{PROGRAM} options" for the flags that choose cluster and user.\n',
    ]
    return "\n".join(section for section in sections if section)


def flags_help(flags: Iterable[Flag]) -> str:
    return _entries(sorted(flags, key=lambda flag: max(flag.opts, key=len)))


def _grouped(command: Command) -> dict[str, list[Flag]]:
    groups = {title: names.split() for title, names in GROUPS.items()}
    if "--prune" not in command.flags_by_name:  # without --prune, --all deletes nothing
        groups["Deleting"].remove("all")
        groups["What to work on"].append("all")
    own = {name[2:]: flag for flag in command.flags for name in flag.opts}
    return {title: [own[name] for name in names if name in own] for title, names in groups.items()}


def _entries(flags: Iterable[Flag]) -> str:
    entries = []
    for flag in flags:
        default = "" if flag.initial is None else flag.initial
        shown = f"'{default}'" if isinstance(default, str) else str(default).lower()
        names = ", ".join(sorted(flag.opts, key=len))
        entries.append(f"    {names}={'[]' if flag.multiple else shown}:\n\t{flag.help}\n")
    return "\n".join(entries)
