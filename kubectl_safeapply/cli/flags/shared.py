"""Groups of flags that several commands share, with methods that turn them into settings."""

from collections.abc import Callable, Iterable
from functools import partial

import click

from kubectl_safeapply.cli.flags.types import Duration, FlagGroup, choice, flag, switch
from kubectl_safeapply.errors import InputError
from kubectl_safeapply.manifests.manifest import Manifest
from kubectl_safeapply.manifests.rules_file import load_rules
from kubectl_safeapply.manifests.sources import read_export, read_manifests
from kubectl_safeapply.options import Deletion, DryRun
from kubectl_safeapply.output.console import Console
from kubectl_safeapply.output.documents import Format
from kubectl_safeapply.secrecy.detect.knowledge import Knowledge, Rules, parse_fields
from kubectl_safeapply.secrecy.record.sealing import Sealing
from kubectl_safeapply.setup.keys import load_sealing

_CASCADES = {"true": "background", "false": "orphan"}


class InputFlags(FlagGroup):
    filenames: tuple[str, ...] = flag(
        "-f",
        "--filename",
        multiple=True,
        takes_path=True,
        help="A file, directory, glob or URL with manifests, or - for standard input. Repeatable.",
    )
    recursive: bool = switch("-R", "--recursive", help="Descend into the directories of -f.")
    kustomization: str | None = flag(
        "-k", "--kustomize", takes_path=True, help="A kustomization's directory, in place of -f."
    )
    enable_helm: bool = switch("--enable-helm", help="With -k, let kustomize render Helm charts.")
    helm_command: str | None = flag(
        "--helm-command", takes_path=True, help="With -k, the Helm program to run."
    )
    enable_alpha_plugins: bool = switch(
        "--enable-alpha-plugins", help="With -k, let kustomize run its plugins."
    )
    load_restrictor: str | None = flag(
        "--load-restrictor",
        type=click.Choice(["LoadRestrictionsRootOnly", "LoadRestrictionsNone"]),
        help="With -k, LoadRestrictionsNone allows files outside the kustomization's directory.",
    )

    def reader(self, console: Console) -> Callable[..., list[Manifest]]:
        """Checks -f and -k now, and returns a function that reads their manifests later."""
        if not self.filenames and not self.kustomization:
            raise InputError("must specify one of -f and -k")
        return partial(
            read_manifests,
            self.filenames,
            recursive=self.recursive,
            kustomization=self.kustomization or None,
            kustomize_flags=self.kustomize_flags(),
            warn=console.warn,
        )

    def export_reader(self, console: Console) -> Callable[..., Iterable[Manifest]] | None:
        """Like `reader`, but without validating or decrypting. Returns None without -f or -k."""
        flags, directory = self.kustomize_flags(), self.kustomization
        if directory is not None and (self.filenames or self.recursive):
            raise InputError("the -k flag can't be used with -f or -R")
        if directory is not None:
            from kubectl_safeapply.manifests.built import read_built_export

            return lambda **_: read_built_export(directory, flags, console.warn)
        read = partial(read_export, self.filenames, recursive=self.recursive, warn=console.warn)
        return read if self.filenames else None

    def kustomize_flags(self) -> list[str]:
        settings = {
            "--enable-helm": self.enable_helm,
            "--helm-command": self.helm_command,
            "--enable-alpha-plugins": self.enable_alpha_plugins,
            "--load-restrictor": self.load_restrictor,
        }
        given = {name: value for name, value in settings.items() if value}
        if given and not self.kustomization:
            raise InputError(f"{min(given)} only works with -k")
        return [f"{name}={value}" for name, value in given.items()]


class SelectorFlag(FlagGroup):
    selector: str = flag(
        "-l",
        "--selector",
        default="",
        help="Only objects with these labels, as in app=web,tier!=db.",
    )


class RulesFlag(FlagGroup):
    rules_file: str | None = flag(
        "--rules",
        takes_path=True,
        help="A file of rules that add the plugin's annotations to matching objects. It can list "
        "age recipients too. The default is SAFEAPPLY_RULES.",
    )

    def rules(self, console: Console) -> Rules:
        """Returns the rules of --rules. The file is read only once, because it may be a pipe."""
        if not hasattr(self, "_rules"):
            self._rules = load_rules(self.rules_file, console.warn)
        return self._rules


class SensitivityFlags(RulesFlag):
    sensitive: tuple[str, ...] = flag(
        "--sensitive",
        multiple=True,
        help="A field to keep secret, as KIND:POINTER, like ConfigMap:/data/license. Repeatable.",
    )

    def knowledge(self, console: Console) -> Knowledge:
        return Knowledge(parse_fields(self.sensitive), self.rules(console))


class KeyFlag(FlagGroup):
    key_file: str | None = flag(
        "--key-file",
        takes_path=True,
        help="The file of keys or age identities, in place of SAFEAPPLY_KEY_FILE or SAFEAPPLY_KEY.",
    )


class RecipientFlags(KeyFlag, RulesFlag):
    recipients: tuple[str, ...] = flag(
        "--recipient",
        multiple=True,
        help="An age public key to encrypt secret values to. It overrides SAFEAPPLY_RECIPIENTS and "
        "the rules file's recipients. Repeatable.",
    )

    def sealing_for(self, mode: str | None, console: Console) -> Sealing:
        of_rules = self.rules(console).recipients
        return load_sealing(mode, self.key_file, console.warn, self.recipients, of_rules)


class SealingFlags(RecipientFlags):
    secrets: str | None = choice(
        "--secrets",
        of=["strip", "encrypt"],
        help="Leave secret values out of the last-applied annotation (strip), or keep them "
        "encrypted (encrypt). The default is encrypt if there are recipients, or else "
        "SAFEAPPLY_SECRETS. With neither, encrypted values stay so and others are left out.",
    )

    def sealing(self, console: Console) -> Sealing:
        return self.sealing_for(self.secrets, console)


class DeletionFlags(FlagGroup):
    cascade: str = choice(
        "--cascade",
        of=["background", "foreground", "orphan", *_CASCADES],
        default="background",
        bare="background",
        help="What becomes of a deleted object's dependents: background, foreground or orphan.",
    )
    grace_period: int = flag(
        "--grace-period", default=-1, help="Seconds that a deleted pod gets to shut down."
    )
    timeout: float = flag(
        "--timeout", type=Duration(), default="0s", help="How long each wait may take; 0s means 5m."
    )
    applyset_namespace: str | None = flag(
        "--applyset-namespace", help="The namespace of the ApplySet's parent, in place of -n."
    )

    def deletion(self, *, force: bool = False, wait: bool = False) -> Deletion:
        # A grace period of 0 deletes a pod before it has stopped. So, as kubectl does, use 1
        # instead unless --force is given.
        grace_period = 1 if self.grace_period == 0 and not force else self.grace_period
        return Deletion(_CASCADES.get(self.cascade, self.cascade), grace_period, wait)


class StrictFlag(FlagGroup):
    strict: bool = switch(
        "--strict", help="Fail if anything could not be read, verified or checked."
    )


class DryRunFlag(FlagGroup):
    _dry_run: str = choice(
        "--dry-run",
        of=["none", "client", "server", "true", "false"],
        default="none",
        bare="client",
        help="Write nothing. Check the changes locally (client) or on the API server (server).",
    )

    @property
    def dry_run(self) -> DryRun | None:
        if self._dry_run in ("none", "false"):
            return None
        return "server" if self._dry_run == "server" else "client"


class ManagedFieldsFlag(FlagGroup):
    show_managed_fields: bool = switch(
        "--show-managed-fields", help="Keep managedFields in the output."
    )


class OutputFlags(ManagedFieldsFlag):
    output: str = flag(
        "-o",
        "--output",
        default="",
        help="name, json, yaml, kyaml, jsonpath=... or go-template=...; values are masked.",
    )
    template: str = flag(
        "--template", default="", takes_path=True, help="The template, or its file, for -o."
    )
    allow_missing_keys: bool = switch(
        "--allow-missing-template-keys", default=True, help="Ignore missing fields in a template."
    )

    def format(self) -> Format:
        name, equals, inline = self.output.partition("=")
        spelt = name.lower() + equals + inline
        output = Format(spelt, self.template, self.allow_missing_keys, self.show_managed_fields)
        output.check()
        return output
