"""The flags that shape a plan. Apply and diff share them, so that the two agree."""

import click

from kubectl_safeapply.cli.flags import Duration, Flags, flag, switch, together
from kubectl_safeapply.cli.shared_flags import (
    input_flags,
    sealing_from,
    secrecy_flags,
    selector_flag,
    sensitive_from,
)
from kubectl_safeapply.errors import InputError
from kubectl_safeapply.operations.options import DEFAULT_TIMEOUT, ApplyOptions, Deletion, Pruning
from kubectl_safeapply.output.console import Console

_CASCADES = {"true": "background", "false": "orphan"}
_VALIDATIONS = {
    "strict": "Strict",
    "true": "Strict",
    "warn": "Warn",
    "ignore": "Ignore",
    "false": "Ignore",
}

plan_flags = together(
    input_flags,
    selector_flag,
    secrecy_flags,
    switch(
        "--server-side",
        default=None,
        help="Apply on the server, and keep no record. With =false, bring objects back from "
        "that. Without the flag, each object is applied server-side only if it must be or was.",
    ),
    switch("--force-conflicts", help="With --server-side, take fields over from other managers."),
    flag("--field-manager", default="", help="The name under which our fields are tracked."),
    flag("--subresource", default="", help="With --server-side, the subresource to apply to."),
    flag(
        "--validate",
        type=click.Choice(list(_VALIDATIONS), case_sensitive=False),
        default="strict",
        bare="strict",
        help="What an unknown field gets: an error (strict), a warning (warn) or nothing (ignore).",
    ),
    switch("--overwrite", default=True, help="With =false, never undo another writer's change."),
    switch("--force", help="Delete and recreate an object whose immutable field must change."),
    flag(
        "--cascade",
        type=click.Choice(["background", "foreground", "orphan", *_CASCADES]),
        default="background",
        bare="background",
        help="What becomes of a deleted object's dependents: background, foreground or orphan.",
    ),
    flag("--grace-period", type=int, default=-1, help="Seconds that a deleted pod gets to end."),
    flag("--timeout", type=Duration(), default="0s", help="The limit of each wait; 0s means 5m."),
    switch("--prune", help="Delete what was applied before and has left the input."),
    switch("--all", help="With --prune, consider every object in the input's namespaces."),
    flag(
        "--prune-allowlist",
        multiple=True,
        help="GROUP/VERSION/KIND to prune, in place of the usual kinds. Repeatable.",
    ),
    flag("--applyset", default="", help="With --prune, the set's parent: [RESOURCE[.GROUP]/]NAME."),
    switch(
        "--allow-missing-crds", help="Wait up to --timeout for others to install unknown kinds."
    ),
)


def plan_options(console: Console, flags: Flags) -> ApplyOptions:
    grace_period = flags["grace_period"]
    if grace_period == 0 and not flags["force"]:
        grace_period = 1  # as in kubectl, only --force removes a pod without waiting for its node
    return ApplyOptions(
        deletion=Deletion(_CASCADES.get(flags["cascade"]) or flags["cascade"], grace_period),
        timeout=flags["timeout"] or DEFAULT_TIMEOUT,
        selector=flags["selector"],
        sensitive=sensitive_from(flags),
        sealing=sealing_from(console, flags),
        server_side=flags["server_side"],
        force_conflicts=flags["force_conflicts"],
        field_manager=flags["field_manager"],
        subresource=flags["subresource"],
        validation=_VALIDATIONS[flags["validate"]],
        overwrite=flags["overwrite"],
        force=flags["force"],
        pruning=_pruning(flags),
        allow_missing_crds=flags["allow_missing_crds"],
    )


def _pruning(flags: Flags) -> Pruning | None:
    # A selector of spaces, as from an unset variable, would match everything.
    scopes = sum(map(bool, (flags["all"], flags["selector"].strip(), flags["applyset"])))
    if not flags["prune"]:
        if flags["applyset"] or flags["prune_allowlist"]:
            raise InputError("--applyset and --prune-allowlist need --prune")
        if scopes > 1:
            raise InputError("cannot set --all and --selector at the same time")
        return None
    if scopes != 1:
        raise InputError("--prune needs exactly one of -l, --all and --applyset, to set its scope")
    return Pruning(flags["prune_allowlist"], flags["applyset"])
