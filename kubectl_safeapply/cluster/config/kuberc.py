"""kuberc's `credentialPluginPolicy`, which says what programs a kubeconfig may run."""

import os
import shutil

from kubectl_safeapply.cluster.config.document import Section, parse_configs, read_config_file
from kubectl_safeapply.errors import ConfigError


def allowed_program(program: str, kuberc_flag: str | None) -> str:
    """The program to run, which under an allow list is the very file that was checked."""
    kuberc = _read(kuberc_flag)
    policy = kuberc.text("credentialPluginPolicy") or "AllowAll"
    # kubectl 1.35 calls the field `name`, and later versions `command`.
    listed = [
        entry.text("command") or entry.text("name")
        for entry in kuberc.sections("credentialPluginAllowlist")
    ]
    if policy not in ("AllowAll", "DenyAll", "Allowlist"):
        raise kuberc.error("credentialPluginPolicy must be AllowAll, DenyAll or Allowlist")
    if listed and policy != "Allowlist":
        raise kuberc.error("credentialPluginAllowlist needs credentialPluginPolicy: Allowlist")
    if policy == "AllowAll" or os.path.normpath(program) in listed:
        return program
    found = shutil.which(program)
    if found and found in map(shutil.which, listed):
        return found
    raise kuberc.error(
        f"the credential plugin {program} is not allowed, as credentialPluginPolicy is {policy}"
    )


def _read(flag: str | None) -> Section:
    """The kuberc's policy. An unreadable file is an error, as it may forbid the plugin."""
    variable = os.environ.get("KUBERC")
    if variable == "off" and flag:
        raise ConfigError("KUBERC=off and --kuberc contradict each other; keep one")
    if variable == "off" or os.environ.get("KUBECTL_KUBERC", "").lower() == "false":
        return Section()
    default = os.path.expanduser("~/.kube/kuberc")
    if not (path := flag or variable or (os.path.lexists(default) and default)):
        return Section()
    documents = parse_configs(read_config_file(path, "the kuberc"), f"kuberc {path}")
    # A file may hold one Preference for each version of kubectl. Only newer ones have a policy.
    policies = ("credentialPluginPolicy", "credentialPluginAllowlist")
    return next((each for each in documents if any(map(each.has, policies))), Section())
