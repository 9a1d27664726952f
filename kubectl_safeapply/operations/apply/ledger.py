"""What a run has done to each object so far. Each step adds to it, and later steps read it."""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from kubectl_safeapply.cluster.resources import Address
from kubectl_safeapply.manifests.manifest import Manifest
from kubectl_safeapply.objects import Object, ObjectRef, span_namespaces
from kubectl_safeapply.operations.apply.safe_results import NO_KEY, Applied, bare
from kubectl_safeapply.operations.plan.targets import Target
from kubectl_safeapply.results import DetailedResult, Result


class Ledger:
    def __init__(self, targets: Sequence[Target]) -> None:
        # By manifest, as an object's identity is not known until its CRD is served.
        self._targets = {target.manifest: target for target in targets}
        self._done = {t.manifest: bare(t, "skipped") for t in targets if t.why_skipped}
        self._by_ref: dict[ObjectRef, Target] = {}
        self._others: dict[ObjectRef, DetailedResult] = {}
        self._with_namespace = span_namespaces(target.ref for target in targets)
        self.pruned: list[DetailedResult] = []
        # The new state of each workload that was restarted since the last wait.
        self.rolled: dict[Address, Object] = {}
        # The former states of changed custom resources whose status is not about the change.
        self.unconfirmed: list[Object] = []
        self.leaving: set[ObjectRef] = set()  # what the prune is to delete, and later what it has
        self._queues: list[deque[Applied]] = []

    def add_nameless(self, manifests: Sequence[Manifest], *, hide_deletions: bool) -> None:
        """Lists the objects that are locked with their names, each by its place in the input."""
        for manifest in manifests:
            result = Result(ObjectRef("", "Encrypted", "", manifest.where()), "unknown")
            self._others[result.ref] = DetailedResult(
                result, why_unknown=NO_KEY, hides_deletions=hide_deletions
            )

    def follow(self) -> deque[Applied]:
        """A queue of each object that is applied from now on. Without one, no state is kept."""
        self._queues.append(deque())
        return self._queues[-1]

    def note(self, applied: Applied) -> None:
        for queue in self._queues:
            queue.append(applied)

    @property
    def targets(self) -> list[Target]:
        """The input's objects, without the hooks that are skipped."""
        return [target for target in self._targets.values() if not target.why_skipped]

    @property
    def progress(self) -> tuple[int, int]:
        return len(self._done), len(self._targets)

    @property
    def is_whole(self) -> bool:
        """Whether every object has had its turn."""
        return len(self._done) == len(self._targets)

    @property
    def has_errors(self) -> bool:
        return any(detail.result.error for detail in self.all())

    def has_failed(self, ref: ObjectRef) -> bool:
        target = self._by_ref.get(ref)
        detail = self._done[target.manifest] if target else self._others.get(ref)
        return bool(detail and detail.result.error)

    def all(self) -> list[DetailedResult]:
        """The input's objects in order, then other restarted workloads, then the pruned."""
        done = dict(self._done)
        listed = [done.get(t.manifest) or bare(t, "unfinished") for t in self._targets.values()]
        return listed + [self._others[ref] for ref in sorted(self._others)] + self.pruned

    def set(self, target: Target, detail: DetailedResult) -> None:
        self._targets[target.manifest] = self._by_ref[target.ref] = target
        self._done[target.manifest] = detail

    def update(self, address: Address, error: str | None = None, **details: Any) -> None:
        """Adds an error or details to an object's result. An object keeps its first error."""
        ref = address.ref
        if target := self._by_ref.get(ref):
            done = self._done[target.manifest]
            self.set(target, _updated(done, error and target.message(error), details))
        else:
            result = Result(ref, "failed" if error else "restarted", address.resource.api_version)
            done = self._others.get(ref) or DetailedResult(result)
            self._others[ref] = _updated(done, error and f"{self.name_of(ref)}: {error}", details)

    def name_of(self, ref: ObjectRef) -> str:
        return ref.describe(with_namespace=self._with_namespace)

    def address_of(self, ref: ObjectRef) -> Address:
        return self._by_ref[ref].address


def _updated(done: DetailedResult, error: str | None, details: dict[str, Any]) -> DetailedResult:
    return done._replace(result=replace(done.result, error=done.result.error or error), **details)
