"""The options of a run, and the context that is passed to each of its steps."""

import os
import re
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from kubectl_safeapply.cluster.api_error import ApiError
from kubectl_safeapply.cluster.client import WriteOptions
from kubectl_safeapply.cluster.session import Session
from kubectl_safeapply.errors import InputError, ObjectError
from kubectl_safeapply.merge.handover import CLIENT_SIDE_MANAGER, SERVER_SIDE_MANAGER, STOCK_MANAGER
from kubectl_safeapply.results import Listener
from kubectl_safeapply.secrecy.detect.knowledge import Knowledge
from kubectl_safeapply.secrecy.record.sealing import Sealing

DryRun = Literal["client", "server"]
RestartScope = Literal["input", "namespace"]  # where the workloads to restart are looked for
MoveSetting = bool | Literal["strict"] | None  # False undoes an earlier --move-to-secrets
_MOVE_SETTINGS: dict[str, MoveSetting] = {
    "strict": "strict",
    **dict.fromkeys(["true", "1"], True),
    **dict.fromkeys(["false", "0"], False),
}

DEFAULT_TIMEOUT = 300.0


class Deletion(NamedTuple):
    cascade: str = "background"
    grace_period: int = -1  # if negative, the object's own grace period is used
    wait: bool = False


class ApplyOptions(NamedTuple):
    knowledge: Knowledge
    selector: str = ""
    sealing: Sealing = Sealing()
    server_side: bool | None = None  # if None, the mode is chosen for each object
    force_conflicts: bool = False
    field_manager: str = ""
    subresource: str = ""
    validation: str = "Strict"
    overwrite: bool = True
    dry_run: DryRun | None = None
    force: bool = False
    deletion: Deletion = Deletion()
    applyset: str = ""
    applyset_namespace: str | None = None
    prune: bool = False
    prune_allowlist: Sequence[str] = ()  # each GROUP/VERSION/KIND
    allow_missing_crds: bool = False
    preflight: bool | None = None  # if None, `_has_preflight` in run/check.py decides
    restart_dependents: RestartScope | None = None
    wait_ready: bool = False
    timeout: float = DEFAULT_TIMEOUT
    move_to_secrets: MoveSetting = None
    rotate: Sequence[str] = ()  # KIND/NAME of objects whose credentials may be emptied or changed
    with_objects: bool = False  # whether results include the masked object, as for -o yaml
    with_changes: bool = False  # whether results include the masked change, as for diff
    read_only: bool = False  # `diff --read-only`: predict the server's answers, tolerate a 403

    def check(self) -> None:
        if self.force_conflicts and not self.server_side:
            raise InputError("--force-conflicts only works with --server-side")
        if self.applyset_namespace is not None and not self.applyset:
            raise InputError("--applyset-namespace needs --applyset")
        if not all(re.fullmatch(r"[^/]+/[^/]+", each) for each in self.rotate):
            raise InputError("--rotate takes KIND/NAME, such as secret/shop")
        if self.subresource and not self.server_side:
            raise InputError("--subresource only works with --server-side")
        if self.server_side and self.field_manager == STOCK_MANAGER:
            raise InputError(
                "--field-manager=kubectl is refused with --server-side, as for that name the "
                "server copies the values into the last-applied annotation; leave the flag out"
            )

    @property
    def waits(self) -> bool:
        """Whether the run ends by waiting until its objects are ready."""
        return self.wait_ready and not self.dry_run

    @property
    def takes_fields_over(self) -> bool:
        """Whether to force conflicts. The automatic fallback to server-side apply forces them."""
        return self.force_conflicts or not self.server_side

    @property
    def updater(self) -> str:
        """The field manager for all writes other than server-side applies."""
        return self.field_manager or CLIENT_SIDE_MANAGER

    @property
    def applier(self) -> str:
        """The field manager for server-side applies."""
        # The automatic fallback to server-side apply ignores --field-manager, because later runs
        # look for SERVER_SIDE_MANAGER to tell that an object has used the fallback.
        return (self.server_side and self.field_manager) or SERVER_SIDE_MANAGER


class Context(NamedTuple):
    session: Session
    options: ApplyOptions
    listener: Listener

    @property
    def write(self) -> WriteOptions:
        options = self.options
        return WriteOptions(options.updater, options.validation, dry_run=bool(options.dry_run))

    def with_options(self, **changes: Any) -> "Context":
        return self._replace(options=self.options._replace(**changes))


def advice_on_rights(error: ObjectError, options: ApplyOptions) -> str:
    """Returns a hint to try `--read-only` if RBAC refused a request of `diff`, or else ""."""
    is_plain_diff = options.with_changes and not options.read_only
    if is_plain_diff and isinstance(error, ApiError) and error.lacks_right:
        return "; `diff --read-only` needs no right to write, and passes over what it can't read"
    return ""


def is_unknown(error: ObjectError, options: ApplyOptions) -> bool:
    """Whether this is a 403 in `diff --read-only`, which marks the object unknown, not failed."""
    return options.read_only and isinstance(error, ApiError) and error.code == 403


def move_setting(given: MoveSetting) -> MoveSetting:
    """Returns `given`, or if that is None, the setting in SAFEAPPLY_MOVE_TO_SECRETS."""
    text = os.environ.get("SAFEAPPLY_MOVE_TO_SECRETS", "").strip().lower()
    if given is not None or not text:
        return given
    if text not in _MOVE_SETTINGS:
        raise InputError("SAFEAPPLY_MOVE_TO_SECRETS must be true, false or strict")
    return _MOVE_SETTINGS[text]
