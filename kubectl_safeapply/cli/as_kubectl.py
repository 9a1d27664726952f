"""A call of `kubectl` that the shim has handed over, to be run, refused or passed on."""

import os

from kubectl_safeapply.cli.commands.apply import ApplyFlags
from kubectl_safeapply.cli.flags.types import flag, switch
from kubectl_safeapply.cli.parsing import Reader
from kubectl_safeapply.cluster.config.kuberc import Preset, presets
from kubectl_safeapply.errors import InputError
from kubectl_safeapply.kubectl import kubectl_program
from kubectl_safeapply.setup.leaking_calls import refuse_exports, refuse_recorded_credentials

# kubectl ignores an alias that has one of these names.
_BUILT_IN = """alpha annotate api-resources api-versions apply attach auth autoscale certificate
    cluster-info completion config cordon cp create debug delete describe diff drain edit events
    exec explain expose get help kuberc kustomize label logs options patch plugin port-forward
    proxy replace rollout run scale set taint top uncordon version wait"""
_SHORT_NAMES = {"cm": "configmap", "cj": "cronjob", "deploy": "deployment"}
_TRUE = ("1", "t", "true")


class _KubectlFlags(ApplyFlags):
    """The flags that matter here. Those of `apply` include most of `create` and `replace`."""

    save_config: bool = switch("--save-config")
    local: bool = switch("--local")
    raw: str = flag("--raw")
    patch: str = flag("-p", "--patch")
    subresource: str = flag("--subresource")


_READER = Reader(_KubectlFlags)


class _Call:
    """kubectl's arguments. `command` is the first word that is no flag, and `rest` all others."""

    def __init__(self, command: str, rest: list[str]) -> None:
        self.command, self.rest = command, rest
        self._read = list(_READER.read(rest))
        self.words = [command, *(value for _, name, value in self._read if name is None)]

    def values(self, name: str) -> list[str]:
        known = _READER.flags_by_name.get(name)
        return [value for _, each, value in self._read if each in (known.opts if known else [name])]

    def value(self, name: str) -> str:
        return "".join(self.values(name)[-1:])

    def is_on(self, name: str) -> bool:
        return self.value(name).lower() in _TRUE

    def with_kuberc(self) -> "_Call":
        """The call with its alias expanded, or with its command's default flags."""
        # As in kubectl, an alias does not get the defaults of the command that it stands for.
        call, known = self, presets(self.value("--kuberc"))
        for preset in known:
            if preset.alias == self.command and self.command not in _BUILT_IN.split():
                return self._with(preset, [*preset.command, *preset.args_before])
        for preset in known:
            if not preset.alias and self._is_of(preset.command):
                call = call._with(preset, [self.command])
        return call

    def _with(self, preset: Preset, words: list[str]) -> "_Call":
        added = [f"{name}={value}" for name, value in preset.flags.items() if not self.values(name)]
        command, *before = words or [""]
        return _Call(command, [*added, *before, *self.rest, *preset.args_after])

    def _is_of(self, command: list[str]) -> bool:
        """Whether it calls that command. Defaults for `create` don't reach `create secret`."""
        words, command = ([_SHORT_NAMES.get(w, w) for w in each] for each in (self.words, command))
        if command in (["apply"], ["create"]):
            return words == command
        return command[:1] == words[:1] and set(command) <= set(words)


def arguments_for_the_plugin(at: int, args: list[str]) -> list[str]:
    """The plugin's own arguments for this call. For any other command, it becomes the real kubectl.

    `at` is the position of the command among the arguments.
    """
    call = _Call(args[at], args[:at] + args[at + 1 :])
    if call.command == "safeapply":
        return call.rest
    call = call.with_kuberc()
    if call.command in ("apply", "diff"):
        return [call.command, *call.rest]
    is_dry = call.value("--dry-run").lower() not in ("", "none", "0", "f", "false")
    # With --raw, kubectl sends the file as it is.
    if not (is_dry or call.is_on("--local") or call.value("--raw") or call.values("--help")):
        _refuse_leaks(call, args)
    return os.execvp(kubectl_program(), ["kubectl", *args])


def _refuse_leaks(call: _Call, args: list[str]) -> None:
    if call.is_on("--save-config"):
        raise InputError(
            "--save-config would copy all values into the last-applied annotation; pass "
            "--save-config=false, or add --dry-run=client -o yaml and pipe that to "
            "`kubectl apply -f -`"
        )
    files, kustomization = call.values("--filename"), call.value("--kustomize")
    if call.is_on("--record"):
        names_a_secret = any(word.lower().startswith("secret") for word in call.words)
        refuse_recorded_credentials(
            args, may_be_secret=bool(names_a_secret or files or kustomization)
        )
    if call.command in ("create", "replace"):
        refuse_exports(call.command, files, kustomization, recursive=call.is_on("--recursive"))
