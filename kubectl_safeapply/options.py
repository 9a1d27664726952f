"""What a user can ask of a run, and what every step of it is given."""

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
MoveSetting = bool | Literal["strict"] | None  # False puts moved values back
_MOVE_SETTINGS: dict[str, MoveSetting] = {
    "strict": "strict",
    **dict.fromkeys(["true", "1"], True),
    **dict.fromkeys(["false", "0"], False),
}

DEFAULT_TIMEOUT = 300.0


class Deletion(NamedTuple):
    cascade: str = "background"
    grace_period: int = -1  # negative for the object's own
    wait: bool = False


class ApplyOptions(NamedTuple):
    knowledge: Knowledge
    selector: str = ""
    sealing: Sealing = Sealing()
    server_side: bool | None = None  # None leaves it to each object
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
    preflight: bool | None = None  # None leaves it to the kind of run
    restart_dependents: RestartScope | None = None
    wait_ready: bool = False
    timeout: float = DEFAULT_TIMEOUT
    move_to_secrets: MoveSetting = None
    rotate: Sequence[str] = ()  # each KIND/NAME, of objects that Helm installed
    with_objects: bool = False
    with_changes: bool = False
    read_only: bool = False  # a client dry run that predicts refusals, and may lack rights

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
        """Whether the run ends by waiting until all is ready."""
        return self.wait_ready and not self.dry_run

    @property
    def takes_fields_over(self) -> bool:
        """Whether an apply overwrites others' fields, as the automatic fallback always does."""
        return self.force_conflicts or not self.server_side

    @property
    def updater(self) -> str:
        return self.field_manager or CLIENT_SIDE_MANAGER

    @property
    def applier(self) -> str:
        """The server-side field manager. The fallback keeps ours, which marks the object's mode."""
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
    is_plain_diff = options.with_changes and not options.read_only
    if is_plain_diff and isinstance(error, ApiError) and error.lacks_right:
        return "; `diff --read-only` needs no right to write, and passes over what it can't read"
    return ""


def is_unknown(error: ObjectError, options: ApplyOptions) -> bool:
    return options.read_only and isinstance(error, ApiError) and error.code == 403


def move_setting(given: MoveSetting) -> MoveSetting:
    """The flag's value or, without one, that of its variable."""
    text = os.environ.get("SAFEAPPLY_MOVE_TO_SECRETS", "").strip().lower()
    if given is not None or not text:
        return given
    if text not in _MOVE_SETTINGS:
        raise InputError("SAFEAPPLY_MOVE_TO_SECRETS must be true, false or strict")
    return _MOVE_SETTINGS[text]
