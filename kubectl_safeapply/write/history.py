"""What a run has done. Each step yields events, and later steps and the output read them."""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple, TypeVar

from kubectl_safeapply.deletion.removal import Removal
from kubectl_safeapply.errors import ObjectError
from kubectl_safeapply.kube.kinds import CRD
from kubectl_safeapply.kube.objects import ObjectRef, holds_values, span_namespaces
from kubectl_safeapply.kube.paths import Object, get_at
from kubectl_safeapply.kube.resources import Address
from kubectl_safeapply.manifests.manifest import Manifest
from kubectl_safeapply.options import ApplyOptions, advice_on_rights, is_unknown
from kubectl_safeapply.plan.plans import Plan
from kubectl_safeapply.plan.targets import ManifestError, Target
from kubectl_safeapply.results import Action
from kubectl_safeapply.secrecy.detect.copies import KnownValues


@holds_values
class Applied(NamedTuple):
    plan: Plan  # the last plan, if the object was planned more than once
    action: Action
    before: Object | None
    after: Object
    warnings: tuple[str, ...]
    server_warnings: tuple[str, ...]
    checked_locally: bool
    at: float = 0  # the `time.monotonic()` at which the apply ended
    doubt: str = ""  # a dry run's error, if the real run may avoid it by its earlier writes

    @property
    def target(self) -> Target:
        return self.plan.target

    @property
    def changes_a_crd(self) -> bool:
        is_a_crd = self.target.ref.group_kind == CRD
        return is_a_crd and get_at(self.before, ("spec",)) != self.after.get("spec")


class NotApplied(NamedTuple):
    target: Target
    action: Literal["failed", "unknown", "deferred"]
    error: str | None = None  # ready to print, with the file and the object's name
    doubt: str = ""  # the server's refusal, if applying another object first may fix it

    @classmethod
    def because_of(cls, error: ObjectError, target: Target, options: ApplyOptions) -> "NotApplied":
        if is_unknown(error, options):
            return cls(target, "unknown")
        path = error.path if isinstance(error, ManifestError) else ()
        text = f"{error}{advice_on_rights(error, options)}"
        doubt = str(error) if error.is_mendable else ""
        return cls(target, "failed", target.message(text, path), doubt)


@holds_values
class Restarted(NamedTuple):
    address: Address
    state: Object
    by_an_earlier_run: bool = False  # an earlier run began the rollout; this run only waits for it


@holds_values
class Waited(NamedTuple):
    address: Address
    ready: bool | None  # None if readiness can't be judged, or doesn't apply to the kind
    # A custom resource's state before this run, if its controller may not have seen the change yet.
    unconfirmed: Object | None = None
    note: str = ""


class Failed(NamedTuple):
    """An object could not be restarted, or did not become ready."""

    address: Address
    error: str  # without the object's name


class Unseen(NamedTuple):
    """An object or a kind that a prune might delete, but that `diff --read-only` can't read."""

    address: Address


class Indexed(NamedTuple):
    """All credentials found so far. The run adds this event again if a later read finds more."""

    known: KnownValues


Event = Indexed | Applied | NotApplied | Restarted | Waited | Failed | Removal | Unseen
_Event = TypeVar("_Event")


class History:
    """A run's events, in order. Only the `run` package adds events, and none is ever changed."""

    def __init__(self, targets: Sequence[Target]) -> None:
        self.events: list[Event] = []
        self._targets = targets
        self._with_namespace = span_namespaces(target.ref for target in targets)

    def add(self, events: Iterable[Event]) -> None:
        """Adds each event as it comes, so that a step which is cut short loses none."""
        for event in events:
            self.events.append(event)

    def of(self, kind: type[_Event]) -> list[_Event]:
        return [event for event in self.events if isinstance(event, kind)]

    def known(self) -> KnownValues:
        return next((each.known for each in self.of(Indexed)[-1:]), KnownValues())

    def outcomes(self) -> dict[Manifest, Applied | NotApplied]:
        """Returns the outcomes by manifest, as an object's ref can change once its CRD exists."""
        return {e.target.manifest: e for e in self.events if isinstance(e, Applied | NotApplied)}

    def targets(self) -> list[Target]:
        """Returns the latest version of each target that the run is to apply."""
        done = self.outcomes()
        return [done[t.manifest].target if t.manifest in done else t for t in self._targets]

    def has_written(self) -> bool:
        return any(each.action != "unchanged" for each in self.of(Applied))

    def is_whole(self) -> bool:
        """Whether every target has an outcome, be it a success or a failure."""
        return len(self.outcomes()) == len(self._targets)

    def failed(self) -> set[ObjectRef]:
        return {
            *(each.target.ref for each in self.of(NotApplied) if each.error),
            *(each.address.ref for each in self.of(Failed)),
            *(each.ref for each in self.of(Removal) if each.error),
        }

    def name_of(self, ref: ObjectRef) -> str:
        return ref.describe(with_namespace=self._with_namespace)
