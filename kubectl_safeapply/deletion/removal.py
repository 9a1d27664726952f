"""Listing objects and deleting them in order, for `--prune` and `delete --applyset`."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import Literal, NamedTuple

from kubectl_safeapply.cluster.api_error import ApiError
from kubectl_safeapply.cluster.listing import Place, list_all
from kubectl_safeapply.cluster.observing import wait_until_gone
from kubectl_safeapply.cluster.users import USER_KINDS
from kubectl_safeapply.deletion.backup import Backup, Backups, held_in_backups
from kubectl_safeapply.deletion.gate import (
    Case,
    Guard,
    Spared,
    delete_unless_spared,
    reason_to_spare,
)
from kubectl_safeapply.deletion.in_use import is_in_reserve, is_superseded
from kubectl_safeapply.errors import InputError, ObjectError
from kubectl_safeapply.kube.kinds import PROTECTED_KINDS, USABLE_KINDS
from kubectl_safeapply.kube.objects import ObjectRef, holds_values, metadata
from kubectl_safeapply.kube.paths import Object
from kubectl_safeapply.kube.resources import Address, Resource
from kubectl_safeapply.kube.selectors import parse_selector
from kubectl_safeapply.options import Context, advice_on_rights, is_unknown
from kubectl_safeapply.parallel import each_in_parallel, in_parallel
from kubectl_safeapply.plan.order import deletion_rank
from kubectl_safeapply.results import Action, Result
from kubectl_safeapply.secrecy.detect.findings import Findings

Listed = dict[Address, Object]  # the objects may have only their metadata


@holds_values
class Candidate(NamedTuple):
    """An object that will be deleted unless a guard spares it."""

    address: Address
    state: Object  # the object as last read, which may be only its metadata
    chosen: Object  # the object as it was when the run selected it for deletion
    findings: Findings | None = None  # set if the run has read the full object
    refusal: ApiError | None = None  # set if reading the full object failed


@holds_values
class Removal(NamedTuple):
    """The outcome for one candidate: it was deleted, it was spared, or the delete failed."""

    candidate: Candidate
    spared: Spared | None = None  # `spared.why` is the full warning, with the object's name
    error: str | None = None

    @property
    def is_deleted(self) -> bool:
        return not (self.spared or self.error)

    @property
    def is_superseded(self) -> bool:
        """Whether the object was spared only because pods that are being replaced still use it."""
        return self.spared is not None and self.spared.guard is is_superseded

    @property
    def is_in_reserve(self) -> bool:
        return self.spared is not None and self.spared.guard is is_in_reserve

    @property
    def ref(self) -> ObjectRef:
        return self.candidate.address.ref

    def result(self, verb: Action) -> Result:
        api_version = self.candidate.address.resource.api_version
        return Result(self.ref, "failed" if self.error else verb, api_version, error=self.error)


def allowed_resources(context: Context) -> list[Resource]:
    """The resource types that `--prune-allowlist` names."""
    resources = []
    for entry in context.options.prune_allowlist:
        api_version, _, kind = entry.removeprefix("core/").removeprefix("/").rpartition("/")
        if entry.count("/") != 2:
            raise InputError("--prune-allowlist takes GROUP/VERSION/KIND, such as core/v1/Secret")
        if not (resource := context.session.discovery.find(api_version, kind)):
            why = "a type that the server does not have"
            raise InputError(f"--prune-allowlist names {entry}, {why}")
        resources.append(resource)
    return resources


def list_selected(
    context: Context, places: Iterable[Place], selector: str
) -> tuple[Listed, list[Address]]:
    """Returns the matching objects, and the places that a `diff --read-only` is forbidden to list.

    Other failed requests raise ObjectError. The objects include those that a killed `--force` has
    left only in a backup.
    """
    options, listed, unseen = context.options, Listed(), []
    # Pass on deprecation warnings only for types that the user named.
    warns = options.prune and bool(options.prune_allowlist)
    has_default_kinds = not (options.applyset or options.prune_allowlist)
    listings = list_all(context.session, places, selector=selector, metadata_only=True, warns=warns)
    for (resource, namespace), found in listings.items():
        if isinstance(found, list):
            listed |= {resource.address_of(obj): obj for obj in found}
        elif found.code == 403 and has_default_kinds and resource.group_kind in PROTECTED_KINDS:
            continue  # these are never pruned by default, and are listed only for a warning
        elif is_unknown(found, options):
            unseen.append(resource.address(namespace, "*"))
        else:
            advice = advice_on_rights(found, options)
            raise ObjectError(f"{resource} can't be listed: {found}{advice}")
    selects, served = parse_selector(selector), {(r.group_kind, ns): r for r, ns in listings}
    for obj in held_in_backups(context.session, {namespace for _, namespace in listings} - {""}):
        ref = ObjectRef.of(obj)
        if selects(obj) and (kind := served.get((ref.group_kind, ref.namespace))):
            listed.setdefault(kind.address_of(obj), obj)
    return listed, unseen


def each_once(listed: Listed) -> Listed:
    """Keeps one entry for each uid, because two API groups can serve the same object."""
    return dict({metadata(obj)["uid"]: (address, obj) for address, obj in listed.items()}.values())


def predict_deletions(candidates: Sequence[Candidate], guards: Sequence[Guard], case: Case) -> Case:
    """Returns `case` with `going` set to the candidates that no guard will spare."""

    def stays(candidate: Candidate, case: Case) -> bool:
        case = case._replace(chosen=candidate.chosen)
        try:
            return bool(reason_to_spare(candidate.state, guards, case))
        except ObjectError:
            return True  # its delete will meet the same error, and report it

    used = (each.address for each in candidates if each.address.ref.group_kind in USABLE_KINDS)
    case.ties.users.look_up({address.namespace for address in used}, USER_KINDS)
    going, spared = {each.address.ref: each for each in candidates}, list(case.spared)
    # Sparing a Deployment, say, also spares the Secrets it uses. So repeat until nothing changes.
    while True:
        now = case._replace(going=set(going), spared=spared)
        if not (staying := [ref for ref, each in going.items() if stays(each, now)]):
            return case._replace(going=now.going)
        spared += [going.pop(ref).address.ref for ref in staying]


class Remover(NamedTuple):
    """Deletes candidates that pass its guards, along with any backups that `--force` left."""

    guards: Sequence[Guard]
    verb: Literal["pruned", "deleted"]
    with_namespace: bool  # whether messages include an object's namespace
    stops_at_an_error: bool = False

    def delete_in_order(self, candidates: Iterable[Candidate], case: Case) -> Iterator[Removal]:
        """Deletes the candidates in the reverse order of an apply, each group in parallel."""
        by_name = sorted(candidates, key=lambda each: each.address.ref)
        ranked = sorted(by_name, key=lambda each: deletion_rank(each.state), reverse=True)
        session, options, listener = context = case.context
        backups = Backups(session, (each.address.ref for each in ranked))
        for _, group in groupby(ranked, key=lambda each: deletion_rank(each.state)):
            removals: list[Removal] = []
            try:
                remove = partial(self._remove, case=case, backups=backups)
                for removal in each_in_parallel(remove, list(group), session.workers):
                    removals.append(removal)
                    if removal.spared and not (removal.is_superseded or removal.is_in_reserve):
                        listener.warn(removal.spared.why)
                if options.deletion.wait and not options.dry_run:
                    removals = in_parallel(partial(self._await, context), removals, session.workers)
            finally:
                yield from removals  # report the deletes even if the run is interrupted
            if self.stops_at_an_error and any(each.error for each in removals):
                return
            case = after_removals(case, removals)

    def _remove(self, candidate: Candidate, case: Case, backups: Backups) -> Removal:
        context, (address, state, chosen, _, refusal) = case.context, candidate
        options, case = context.options, case._replace(chosen=chosen)
        # A `--force` may have left a backup. Delete that too, so no values outlive the object.
        backup = Backup(backups, address.ref, context.write)
        try:
            spared = delete_unless_spared(address, state, self.guards, case)
            if refusal and not spared and options.with_changes and not is_unknown(refusal, options):
                raise refusal  # a diff fails if it can't read, and so can't show, what it prunes
            backup.look_up()
            if not spared:
                backup.discard()
                return Removal(candidate)
        except ObjectError as error:
            return self._failed(candidate, error, context)
        why = f"{self._name(address)} is not {self.verb}, as {spared.why}"
        if backup.exists:
            why += f"; apply it again to finish a --force that was cut short and left {backup.name}"
        return Removal(candidate, spared._replace(why=why))

    def _await(self, context: Context, removal: Removal) -> Removal:
        address, uid = removal.candidate.address, metadata(removal.candidate.state)["uid"]
        try:
            if removal.is_deleted:
                wait_until_gone(context.session.client, address, uid, context.options.timeout)
        except ObjectError as error:
            return self._failed(removal.candidate, error, context)
        return removal

    def _failed(self, candidate: Candidate, error: ObjectError, context: Context) -> Removal:
        why = f"cannot be {self.verb}: {error}{advice_on_rights(error, context.options)}"
        return Removal(candidate, error=f"{self._name(candidate.address)}: {why}")

    def _name(self, address: Address) -> str:
        return address.ref.describe(with_namespace=self.with_namespace)


def after_removals(case: Case, removals: Sequence[Removal]) -> Case:
    """Returns `case` with the outcomes added to `spared` and `going`, for later guards."""
    staying = [each.ref for each in removals if not each.is_deleted]
    going = {*case.going, *(each.ref for each in removals)}.difference(staying)
    return case._replace(spared=[*case.spared, *staying], going=going)
