"""The flags that shape a plan. Apply and diff share them, so that the two agree."""

from dataclasses import dataclass

from kubectl_safeapply.cli.flags.cluster import ClusterFlags
from kubectl_safeapply.cli.flags.shared import (
    InputFlags,
    SealingFlags,
    SelectorFlag,
    SensitivityFlags,
)
from kubectl_safeapply.cli.flags.types import Duration, choice, flag, switch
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


@dataclass(repr=False, eq=False)
class PlanFlags(InputFlags, SelectorFlag, SensitivityFlags, SealingFlags, ClusterFlags):
    server_side: bool | None = switch(
        "--server-side",
        default=None,
        help="Apply on the server, and keep no record. With =false, bring objects back from "
        "that. Without the flag, each object is applied server-side only if it must be or was.",
    )
    force_conflicts: bool = switch(
        "--force-conflicts", help="With --server-side, take fields over from other managers."
    )
    field_manager: str = flag(
        "--field-manager", default="", help="The name under which our fields are tracked."
    )
    subresource: str = flag(
        "--subresource", default="", help="With --server-side, the subresource to apply to."
    )
    validate: str = choice(
        "--validate",
        of=_VALIDATIONS,
        default="strict",
        bare="strict",
        help="What an unknown field gets: an error (strict), a warning (warn) or nothing (ignore).",
    )
    overwrite: bool = switch(
        "--overwrite", default=True, help="With =false, never undo another writer's change."
    )
    force: bool = switch(
        "--force", help="Delete and recreate an object whose immutable field must change."
    )
    cascade: str = choice(
        "--cascade",
        of=["background", "foreground", "orphan", *_CASCADES],
        default="background",
        bare="background",
        help="What becomes of a deleted object's dependents: background, foreground or orphan.",
    )
    grace_period: int = flag(
        "--grace-period", default=-1, help="Seconds that a deleted pod gets to end."
    )
    timeout: float = flag(
        "--timeout", type=Duration(), default="0s", help="The limit of each wait; 0s means 5m."
    )
    prune: bool = switch("--prune", help="Delete what was applied before and has left the input.")
    all: bool = switch(
        "--all", help="With --prune, consider every object in the input's namespaces."
    )
    prune_allowlist: tuple[str, ...] = flag(
        "--prune-allowlist",
        multiple=True,
        help="GROUP/VERSION/KIND to prune, in place of the usual kinds. Repeatable.",
    )
    applyset: str = flag(
        "--applyset", default="", help="With --prune, the set's parent: [RESOURCE[.GROUP]/]NAME."
    )
    allow_missing_crds: bool = switch(
        "--allow-missing-crds", help="Wait up to --timeout for others to install unknown kinds."
    )

    def options(self, console: Console) -> ApplyOptions:
        # As in kubectl, only --force removes a pod without waiting for its node.
        grace_period = 1 if self.grace_period == 0 and not self.force else self.grace_period
        return ApplyOptions(
            selector=self.selector,
            sensitivity=self.sensitivity(console),
            sealing=self.sealing(console),
            server_side=self.server_side,
            force_conflicts=self.force_conflicts,
            field_manager=self.field_manager,
            subresource=self.subresource,
            validation=_VALIDATIONS[self.validate],
            overwrite=self.overwrite,
            force=self.force,
            deletion=Deletion(_CASCADES.get(self.cascade, self.cascade), grace_period),
            pruning=self._pruning(),
            allow_missing_crds=self.allow_missing_crds,
            timeout=self.timeout or DEFAULT_TIMEOUT,
        )

    def _pruning(self) -> Pruning | None:
        # A selector of spaces, as from an unset variable, would match everything.
        scopes = sum(map(bool, (self.all, self.selector.strip(), self.applyset)))
        if not self.prune:
            if self.applyset or self.prune_allowlist:
                raise InputError("--applyset and --prune-allowlist need --prune")
            if scopes > 1:
                raise InputError("cannot set --all and --selector at the same time")
            return None
        if scopes != 1:
            raise InputError(
                "--prune needs exactly one of -l, --all and --applyset, to set its scope"
            )
        return Pruning(self.prune_allowlist, self.applyset)
