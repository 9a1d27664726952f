"""Handles a `kubectl` call from the shim: runs it in the plugin, refuses it or passes it on."""

import os

from kubectl_safeapply.cli.commands.apply import ApplyFlags
from kubectl_safeapply.cli.flags.types import flag, switch
from kubectl_safeapply.cli.parsing import Reader
from kubectl_safeapply.cluster.config.kuberc import Preset, possible_presets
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
    """kubectl's flags that the shim must parse. `create` and `replace` share most with `apply`."""

    save_config: bool = switch("--save-config")
    local: bool = switch("--local")
    help: bool = switch("-h", "--help")
    raw: str = flag("--raw")
    patch: str = flag("-p", "--patch")
    subresource: str = flag("--subresource")


_READER = Reader(_KubectlFlags)


class _Call:
    """A parsed kubectl command line. `args[at]` is the command, such as `create`."""

    def __init__(self, args: list[str], at: int) -> None:
        self.command, self._before, self._after = args[at], args[:at], args[at + 1 :]
        self.rest = self._before + self._after
        self._read = list(_READER.read(self.rest))
        self.words = [self.command, *(value for _, name, value in self._read if name is None)]

    def values(self, name: str) -> list[str]:
        known = _READER.flags_by_name.get(name)
        return [value for _, each, value in self._read if each in (known.opts if known else [name])]

    def value(self, name: str) -> str:
        return "".join(self.values(name)[-1:])

    def is_on(self, name: str) -> bool:
        return self.value(name).lower() in _TRUE

    def with_presets(self, known: list[Preset]) -> "_Call":
        """Expands the call if it is a kuberc alias, and otherwise adds the kuberc's defaults."""
        # As in kubectl, an alias does not get the defaults of the command that it stands for.
        for alias in known:
            if alias.alias == self.command and self.command not in _BUILT_IN.split():
                own = [*self._before, *alias.args_before, *self._after, *alias.args_after]
                return _Call([*(alias.command or [""]), *self._unset_flags([alias]), *own], 0)
        defaults = [each for each in known if not each.alias and self._calls(each.command)]
        return _Call([self.command, *self._unset_flags(defaults), *self.rest], 0)

    def _unset_flags(self, known: list[Preset]) -> list[str]:
        """Returns the presets' flags that the call does not set itself, as `--name=value`."""
        flags = (pair for preset in known for pair in preset.flags.items())
        return [f"{name}={value}" for name, value in flags if not self.values(name)]

    def _calls(self, command: list[str]) -> bool:
        """Whether this call runs `command`. `create secret` does not count as `create`."""
        words, command = ([_SHORT_NAMES.get(w, w) for w in each] for each in (self.words, command))
        if command in (["apply"], ["create"]):
            return words == command
        return command[:1] == words[:1] and set(command) <= set(words)


def arguments_for_the_plugin(at: int, args: list[str]) -> list[str]:
    """Handles the call `kubectl ARGS`, whose command is `args[at]`.

    For `safeapply`, `apply`, `diff` or an alias of the last two, returns the plugin's arguments.
    For any other call, replaces this process with kubectl. But raises InputError if kubectl would
    copy sensitive values into an annotation.
    """
    typed = _Call(args, at)
    if typed.command == "safeapply":
        return typed.rest
    for known in possible_presets(typed.value("--kuberc")):
        call = typed.with_presets(known)
        if call.command in ("apply", "diff"):
            return [call.command, *call.rest]
        is_dry = call.value("--dry-run").lower() not in ("", "none", "0", "f", "false")
        # With --raw, kubectl sends the file unchanged, and so writes no annotation.
        if not (is_dry or call.is_on("--local") or call.is_on("--help") or call.value("--raw")):
            _refuse_leaks(call)
    return os.execvp(kubectl_program(), ["kubectl", *args])


def _refuse_leaks(call: _Call) -> None:
    if call.is_on("--save-config"):
        raise InputError(
            "--save-config, typed or from your kuberc, would copy all values into the last-applied "
            "annotation; pass --save-config=false, or add --dry-run=client -o yaml and pipe that "
            "to `kubectl apply -f -`"
        )
    files, kustomization = call.values("--filename"), call.value("--kustomize")
    if call.is_on("--record"):
        names_a_secret = any(word.lower().startswith("secret") for word in call.words)
        # kubectl records `-p` as `--patch=`, so check that spelling for credentials too.
        line = " ".join(["kubectl", call.command, *call.rest, f"--patch={call.value('--patch')}"])
        refuse_recorded_credentials(
            line, may_be_secret=bool(names_a_secret or files or kustomization)
        )
    if call.command in ("create", "replace"):
        refuse_exports(call.command, files, kustomization, recursive=call.is_on("--recursive"))
