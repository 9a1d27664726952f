"""The flags that decide what an apply does. `diff` has them too, to predict the same apply."""

from collections.abc import Callable
from functools import partial

from kubectl_safeapply.cli.flags.cluster import ClusterFlags
from kubectl_safeapply.cli.flags.shared import (
    DeletionFlags,
    InputFlags,
    SealingFlags,
    SelectorFlag,
    SensitivityFlags,
)
from kubectl_safeapply.cli.flags.types import Boolean, choice, flag, switch
from kubectl_safeapply.errors import InputError
from kubectl_safeapply.manifests.manifest import Manifest
from kubectl_safeapply.options import (
    DEFAULT_TIMEOUT,
    ApplyOptions,
    MoveSetting,
    RestartScope,
    move_setting,
)
from kubectl_safeapply.output.console import Console

_VALIDATIONS = {
    "strict": "Strict",
    "true": "Strict",
    "warn": "Warn",
    "ignore": "Ignore",
    "false": "Ignore",
}


class PlanFlags(
    InputFlags, SelectorFlag, SensitivityFlags, SealingFlags, DeletionFlags, ClusterFlags
):
    server_side: bool | None = switch(
        "--server-side",
        default=None,
        help="Use server-side apply, which needs no last-applied annotation. With =false, switch "
        "objects back to client-side apply. By default, an object is applied server-side only if "
        "it is too large for the annotation, or was applied server-side before.",
    )
    force_conflicts: bool = switch(
        "--force-conflicts", help="With --server-side, take fields over from other managers."
    )
    field_manager: str = flag(
        "--field-manager", default="", help="The manager's name to use in managedFields."
    )
    subresource: str = flag(
        "--subresource", default="", help="With --server-side, the subresource to apply to."
    )
    validate: str = choice(
        "--validate",
        of=_VALIDATIONS,
        default="strict",
        bare="strict",
        help="How to treat an unknown field: strict (an error), warn or ignore.",
    )
    overwrite: bool = switch(
        "--overwrite", default=True, help="With =false, fail rather than undo others' changes."
    )
    force: bool = switch(
        "--force", help="Delete and recreate an object whose immutable field must change."
    )
    prune: bool = switch("--prune", help="Delete applied objects that the input no longer has.")
    all: bool = switch(
        "--all", help="With --prune, consider every object in the input's namespaces."
    )
    prune_allowlist: tuple[str, ...] = flag(
        "--prune-allowlist",
        multiple=True,
        help="GROUP/VERSION/KIND to prune, in place of the usual kinds. Repeatable.",
    )
    applyset: str = flag(
        "--applyset",
        default="",
        help="Add the objects to the ApplySet with this parent: [RESOURCE[.GROUP]/]NAME.",
    )
    allow_missing_crds: bool = switch(
        "--allow-missing-crds", help="Wait up to --timeout for missing CRDs to be installed."
    )
    preflight: bool | None = switch(
        "--preflight",
        default=None,
        help="Dry-run the objects first, and write nothing if one is sure to fail. It is the "
        "default with several waves, --prune, --wait-ready or --restart-dependents.",
    )
    move_to_secrets: MoveSetting = flag(
        "--move-to-secrets",
        type=Boolean(or_word="strict"),
        bare="true",
        help="Move literal credentials of workloads and ConfigMaps into Secrets. With =strict, "
        "fail if a credential can't be moved. With =false, undo earlier moves. The default is "
        "SAFEAPPLY_MOVE_TO_SECRETS.",
    )
    restart_dependents: bool | str = flag(
        "--restart-dependents",
        type=Boolean(or_word="namespace"),
        bare="true",
        default=False,
        help="Restart the input's workloads that read a changed key of a Secret or ConfigMap. With "
        "=namespace, also restart such workloads that are not in the input.",
    )
    rotate: tuple[str, ...] = flag(
        "--rotate",
        multiple=True,
        help="Allow this KIND/NAME to empty a credential, or to change one that Helm installed. "
        "Repeatable.",
    )

    def options(self, console: Console) -> ApplyOptions:
        self._check_prune_flags()
        scope: RestartScope = "namespace" if self.restart_dependents == "namespace" else "input"
        return ApplyOptions(
            selector=self.selector,
            knowledge=self.knowledge(console),
            sealing=self.sealing(console),
            server_side=self.server_side,
            force_conflicts=self.force_conflicts,
            field_manager=self.field_manager,
            subresource=self.subresource,
            validation=_VALIDATIONS[self.validate],
            overwrite=self.overwrite,
            force=self.force,
            deletion=self.deletion(force=self.force),
            applyset=self.applyset,
            applyset_namespace=self.applyset_namespace,
            restart_dependents=scope if self.restart_dependents else None,
            rotate=self.rotate,
            prune=self.prune,
            prune_allowlist=self.prune_allowlist,
            allow_missing_crds=self.allow_missing_crds,
            preflight=self.preflight,
            move_to_secrets=move_setting(self.move_to_secrets),
            timeout=self.timeout or DEFAULT_TIMEOUT,
        )

    def reader(self, console: Console) -> Callable[..., list[Manifest]]:
        return partial(super().reader(console), will_prune=self.prune)

    def _check_prune_flags(self) -> None:
        # A blank selector, as from an unset shell variable, would match every object.
        has_selector = bool(self.selector.strip())
        if self.prune and sum((self.all, has_selector, bool(self.applyset))) != 1:
            unscoped = "all resources selected for prune without explicitly passing --all; "
            lead = "" if self.all or has_selector else unscoped  # as kubectl words it
            raise InputError(f"{lead}--prune needs exactly one of -l, --all and --applyset")
        if self.prune_allowlist and not self.prune:
            raise InputError("--prune-allowlist needs --prune")
        if self.all and has_selector:
            raise InputError("cannot set --all and --selector at the same time")
