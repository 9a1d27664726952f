"""Who carries out a run's writes: the server, the server's dry run, or a prediction made here."""

import time
from abc import ABC, abstractmethod
from dataclasses import replace
from typing import TYPE_CHECKING, Literal, NamedTuple

from kubectl_safeapply.cluster.api_error import ApiError
from kubectl_safeapply.cluster.client import Reply, WriteOptions
from kubectl_safeapply.cluster.conditional_write import ConditionalWriter
from kubectl_safeapply.cluster.resources import Address
from kubectl_safeapply.cluster.session import Session
from kubectl_safeapply.cluster.waiting import wait_until_established
from kubectl_safeapply.objects import (
    CRD,
    NAMESPACE,
    Object,
    ObjectRef,
    as_list,
    get_at,
    holds_values,
)
from kubectl_safeapply.operations.apply import checks, predicting, sending
from kubectl_safeapply.operations.apply.safe_results import Applied
from kubectl_safeapply.operations.options import ApplyOptions
from kubectl_safeapply.operations.plan import other_writers
from kubectl_safeapply.operations.plan.plans import HandOver, Plan
from kubectl_safeapply.operations.plan.targets import Target

if TYPE_CHECKING:
    from kubectl_safeapply.operations.apply.recreating.recreation import Recreation

_SECONDS_FOR_CRD_TO_SETTLE = 3.0


@holds_values
class Outcome(NamedTuple):
    """A plan that was carried out."""

    plan: Plan
    reply: Reply
    is_recreated: bool = False
    # Why another plan must follow: to apply after a handover, to hand over the fields of a
    # replacement, or because the object that is there now may be another writer's.
    next: Literal["apply", "hand over", "plan again"] | None = None


class Writer(ABC):
    is_real = False
    is_local = False

    def __init__(self, session: Session, options: ApplyOptions) -> None:
        self._session = session
        self.write = WriteOptions(options.updater, options.validation, dry_run=not self.is_real)

    @abstractmethod
    def carry_out(self, plan: Plan, state: ConditionalWriter, options: ApplyOptions) -> Outcome: ...

    @abstractmethod
    def recreate(self, recreation: "Recreation") -> Outcome: ...

    @abstractmethod
    def resume(self, recreation: "Recreation", present: Object | None) -> Outcome:
        """Finishes a recreation that an earlier run began. `present` has the object's name now."""

    @abstractmethod
    def follow_up(self, applied: Applied) -> None:
        """Makes a new Namespace or CRD count for the objects of later stages."""

    def delete(self, address: Address, request: Object) -> None:
        self._session.client.delete(address, request)

    def for_target(self, target: Target, *, is_imagined: bool = False) -> "Writer":
        """The writer of one object. `is_imagined`: its state is one that this writer returned."""
        return self

    def find_at_an_old_version(self, target: Target) -> Object | None:
        return None

    def may_be_outdated(self, refusal: ApiError, target: Target) -> bool:
        return False


class Server(Writer):
    is_real = True

    def __init__(self, session: Session, options: ApplyOptions) -> None:
        super().__init__(session, options)
        # The server takes a moment to follow a CRD. Until this time, its refusals may be outdated.
        self._settling_until: dict[ObjectRef | None, float] = {}

    def carry_out(self, plan: Plan, state: ConditionalWriter, options: ApplyOptions) -> Outcome:
        client = self._session.client
        checks.check_before_sending(plan, self._session, options, self.write)
        if isinstance(plan, HandOver):
            reply = sending.hand_over(plan, state, client, options, self.write)
            return Outcome(plan, reply, next="apply")
        return Outcome(plan, sending.send(plan, state, client, options, self.write))

    def recreate(self, recreation: "Recreation") -> Outcome:
        return recreation.carry_out()

    def resume(self, recreation: "Recreation", present: Object | None) -> Outcome:
        return recreation.resume(present)

    def follow_up(self, applied: Applied) -> None:
        if _changes_a_crd(applied):
            target = applied.plan.target
            wait_until_established(self._session.client, target.address)
            self._settling_until[target.ref] = time.monotonic() + _SECONDS_FOR_CRD_TO_SETTLE

    def may_be_outdated(self, refusal: ApiError, target: Target) -> bool:
        is_settling = time.monotonic() <= self._settling_until.get(target.kind.crd, 0)
        return is_settling and refusal.code in (400, 404, 422, 500)


class _Rehearsal(Writer):
    """A writer that stores nothing, so the server lacks the input's Namespaces and CRDs."""

    def __init__(self, session: Session, options: ApplyOptions) -> None:
        super().__init__(session, options)
        self._unwritten: dict[ObjectRef | None, Object | None] = {}  # each with its live state

    def resume(self, recreation: "Recreation", present: Object | None) -> Outcome:
        whole = recreation.completed(present) if present else recreation.replacement
        return Outcome(recreation.plan, Reply(whole, ()), is_recreated=True)

    def follow_up(self, applied: Applied) -> None:
        ref = applied.plan.target.ref
        if _changes_a_crd(applied) or (ref.group_kind == NAMESPACE and applied.before is None):
            self._unwritten[ref] = applied.before

    def find_at_an_old_version(self, target: Target) -> Object | None:
        """Reads the object at a served version, if its own is one that the input's CRD adds."""
        versions = as_list(get_at(self._unwritten.get(target.kind.crd), ("spec", "versions")))
        served = [version["name"] for version in versions if version.get("served")]
        address, resource = target.address, target.address.resource
        if not served or resource.version in served:
            return None
        old = address._replace(resource=resource._replace(version=served[0]))
        live = self._session.client.get(old)
        return live and live | {"apiVersion": resource.api_version}


class Prediction(_Rehearsal):
    is_local = True

    def __init__(self, session: Session, options: ApplyOptions) -> None:
        super().__init__(session, options)
        self._present: set[ObjectRef] = set()  # the Namespaces that are known to exist

    def carry_out(self, plan: Plan, state: ConditionalWriter, options: ApplyOptions) -> Outcome:
        if plan.is_server_side:
            other_writers.refuse_conflicts(plan, options)
        checks.check_against_schema(plan, options.validation)
        after, namespace = predicting.predicted(plan), _namespace_of(plan.target)
        if options.read_only or options.force:
            predicting.refuse_as_the_server_would(plan, after, self._session)
        is_assured = namespace in self._unwritten or namespace in self._present
        if options.read_only and plan.live is None and namespace.name and not is_assured:
            predicting.refuse_if_namespace_is_absent(namespace.name, self._session)
            self._present.add(namespace)
        return Outcome(plan, Reply(after, ()))

    def recreate(self, recreation: "Recreation") -> Outcome:
        after = predicting.predicted(replace(recreation.plan, after=recreation.replacement))
        return Outcome(recreation.plan, Reply(after, ()), is_recreated=True)

    def delete(self, address: Address, request: Object) -> None:
        pass


class ServerDryRun(_Rehearsal):
    def __init__(self, session: Session, options: ApplyOptions) -> None:
        super().__init__(session, options)
        self._prediction = Prediction(session, options)

    def carry_out(self, plan: Plan, state: ConditionalWriter, options: ApplyOptions) -> Outcome:
        checks.check_before_sending(plan, self._session, options, self.write)
        return Outcome(plan, sending.send(plan, state, self._session.client, options, self.write))

    def recreate(self, recreation: "Recreation") -> Outcome:
        return Outcome(recreation.plan, recreation.try_out(), is_recreated=True)

    def delete(self, address: Address, request: Object) -> None:
        super().delete(address, request | {"dryRun": ["All"]})

    def for_target(self, target: Target, *, is_imagined: bool = False) -> Writer:
        """The writer of one object: the prediction, if its plan rests on something not stored."""
        needs_unwritten = self._unwritten.keys() & {_namespace_of(target), target.kind.crd}
        return self._prediction if is_imagined or needs_unwritten else self


def writer_for(session: Session, options: ApplyOptions) -> Writer:
    if options.dry_run == "client":
        return Prediction(session, options)
    return ServerDryRun(session, options) if options.dry_run else Server(session, options)


def _changes_a_crd(applied: Applied) -> bool:
    old, new = (get_at(obj, ("spec",)) for obj in (applied.before, applied.after))
    return applied.plan.target.ref.group_kind == CRD and old != new


def _namespace_of(target: Target) -> ObjectRef:
    return ObjectRef(*NAMESPACE, "", target.ref.namespace)
