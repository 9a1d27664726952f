"""The flags that several commands have, and what is made of them."""

import click

from kubectl_safeapply.cli.flags import Flags, flag, switch, together
from kubectl_safeapply.errors import InputError
from kubectl_safeapply.manifests.manifest import Manifest
from kubectl_safeapply.manifests.sources import read_manifests
from kubectl_safeapply.operations.key_sources import load_sealing
from kubectl_safeapply.operations.options import DryRun
from kubectl_safeapply.output.console import Console
from kubectl_safeapply.output.formats import Format
from kubectl_safeapply.secrecy.sealing import Sealing
from kubectl_safeapply.secrecy.sensitive import SensitiveField, parse_fields

file_flags = together(
    flag(
        "-f",
        "--filename",
        multiple=True,
        help="A file, directory, glob or URL with manifests, or - for standard input. Repeatable.",
    ),
    switch("-R", "--recursive", help="Descend into the directories of -f."),
)
input_flags = together(
    file_flags, flag("-k", "--kustomize", help="A kustomization's directory, in place of -f.")
)
selector_flag = flag(
    "-l", "--selector", default="", help="Only objects with these labels, as in app=web,tier!=db."
)
sensitive_flag = flag(
    "--sensitive",
    multiple=True,
    help="KIND:POINTER of more fields to protect, as in ConfigMap:/data/password. Repeatable.",
)
key_file_flag = flag(
    "--key-file", help="The file of keys, in place of SAFEAPPLY_KEY_FILE or SAFEAPPLY_KEY."
)
secrecy_flags = together(
    sensitive_flag,
    key_file_flag,
    flag(
        "--secrets",
        type=click.Choice(["strip", "encrypt"]),
        help="Whether the record loses sensitive values (strip) or keeps them sealed (encrypt). "
        "Without it or SAFEAPPLY_SECRETS, a sealed record stays sealed and others are stripped.",
    ),
)
dry_run_flag = flag(
    "--dry-run",
    type=click.Choice(["none", "client", "server", "true", "false"], case_sensitive=False),
    default="none",
    bare="client",
    help="Write nothing, and check the plan here (client) or on the server (server).",
)
managed_fields_flag = switch("--show-managed-fields", help="Keep managedFields in the output.")
output_flags = together(
    flag(
        "-o",
        "--output",
        default="",
        help="name, json, yaml, kyaml, jsonpath=... or go-template=...; values are masked.",
    ),
    flag("--template", default="", help="The template, or its file, for -o."),
    switch(
        "--allow-missing-template-keys", default=True, help="Let a template name an absent field."
    ),
    managed_fields_flag,
)


def manifests_from(console: Console, flags: Flags) -> list[Manifest]:
    kustomization = flags.get("kustomize") or None
    if not flags["filename"] and not kustomization:
        raise InputError("must specify one of -f and -k")
    return read_manifests(
        flags["filename"],
        recursive=flags["recursive"],
        kustomization=kustomization,
        warn=console.warn,
    )


def sensitive_from(flags: Flags) -> list[SensitiveField]:
    return parse_fields(flags["sensitive"])


def sealing_from(console: Console, flags: Flags) -> Sealing:
    return load_sealing(flags["secrets"], flags["key_file"], console.warn)


def dry_run_from(flags: Flags) -> DryRun | None:
    if flags["dry_run"] in ("none", "false"):
        return None
    return "server" if flags["dry_run"] == "server" else "client"


def format_from(flags: Flags) -> Format:
    name, equals, template = flags["output"].partition("=")
    output = Format(
        name.lower() + equals + template,
        flags["template"],
        flags["allow_missing_template_keys"],
        flags["show_managed_fields"],
    )
    output.check()
    return output
