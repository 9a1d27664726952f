"""kubectl's file of preferences: aliases, default flags, and the policy for exec plugins."""

import os
from collections.abc import Iterator
from typing import NamedTuple

from kubectl_safeapply.cluster.config.document import Section, parse_configs, read_config_file
from kubectl_safeapply.errors import ConfigError
from kubectl_safeapply.kube.objects import holds_values

_DEFAULT_FILE = "~/.kube/kuberc"
# Two fields are named differently in each apiVersion: the list of defaults, and an entry's flags.
_FIELDS = {
    "kubectl.config.k8s.io/v1beta1": ("defaults", "options"),
    "kubectl.config.k8s.io/v1alpha1": ("overrides", "flags"),
}


@holds_values
class Preset(NamedTuple):
    """An alias, or the default flags of a command."""

    alias: str  # empty for defaults
    command: list[str]
    flags: dict[str, str]  # from `--name` to its value
    args_before: tuple[str, ...]
    args_after: tuple[str, ...]


def possible_presets(flag: str | None) -> Iterator[list[Preset]]:
    """Yields the presets of each kuberc that kubectl might read. `flag` is --kuberc's value."""
    yield _presets(flag)
    # kubectl 1.34 ignores a path in KUBERC, and reads the default file.
    default = os.path.expanduser(_DEFAULT_FILE)
    if not flag and os.environ.get("KUBERC", "off") != "off" and os.path.lexists(default):
        yield _presets(default)


def _presets(flag: str | None) -> list[Preset]:
    """Returns the presets of the kuberc's first document with an apiVersion that kubectl knows."""
    documents = _documents(flag)
    for document in documents:
        if document.text("kind") == "Preference" and document.text("apiVersion") in _FIELDS:
            defaults, options = _FIELDS[document.text("apiVersion")]
            entries = (*document.sections("aliases"), *document.sections(defaults))
            return [_preset(entry, entry.sections(options)) for entry in entries]
    if any(each.has(field) for each in documents for field in ("aliases", "defaults", "overrides")):
        raise documents[0].error(f"it needs kind: Preference and apiVersion: {next(iter(_FIELDS))}")
    return []


def _preset(entry: Section, options: list[Section]) -> Preset:
    flags = {f"--{option.text('name')}": option.text("default") for option in options}
    command = entry.text("command").split()
    return Preset(
        entry.text("name"), command, flags, entry.texts("prependArgs"), entry.texts("appendArgs")
    )


def plugin_policy(flag: str | None) -> Section:
    # A kuberc may have one document for each kubectl version. Use the first that has a policy.
    policies = ("credentialPluginPolicy", "credentialPluginAllowlist")
    return next((each for each in _documents(flag) if any(map(each.has, policies))), Section())


def _documents(flag: str | None) -> list[Section]:
    """Returns the kuberc's YAML documents, or [] if there is no kuberc or it is turned off."""
    variable = os.environ.get("KUBERC")
    if variable == "off" and flag:
        raise ConfigError("KUBERC=off and --kuberc contradict each other; keep one")
    if variable == "off" or os.environ.get("KUBECTL_KUBERC", "").lower() == "false":
        return []
    default = os.path.expanduser(_DEFAULT_FILE)
    if not (path := flag or variable or (os.path.lexists(default) and default)):
        return []
    # An unreadable file is an error, because it may forbid a plugin or make dry runs the default.
    return list(parse_configs(read_config_file(path, "the kuberc"), f"kuberc {path}"))
