"""What a prune and a teardown share: finding the candidates, and deleting them in order."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import groupby
from typing import Literal, NamedTuple

from kubectl_safeapply.cluster.api_error import ApiError
from kubectl_safeapply.cluster.listing import Place, list_all
from kubectl_safeapply.cluster.observing import wait_until_gone
from kubectl_safeapply.deletion.backup import Backup, Backups, is_marked
from kubectl_safeapply.deletion.gate import delete_unless_spared, reason_to_spare
from kubectl_safeapply.deletion.guards import Case, Guard
from kubectl_safeapply.errors import InputError, ObjectError
from kubectl_safeapply.kube.kinds import PROTECTED_KINDS, STATEFUL_SET
from kubectl_safeapply.kube.objects import ObjectRef, holds_values, metadata, uid_of
from kubectl_safeapply.kube.paths import Object, as_list, as_map
from kubectl_safeapply.kube.resources import Address, Resource
from kubectl_safeapply.options import Context, advice_on_rights, is_unknown
from kubectl_safeapply.parallel import each_in_parallel, in_parallel
from kubectl_safeapply.plan.lost_values import was_applied
from kubectl_safeapply.plan.order import deletion_rank
from kubectl_safeapply.results import Action, Result
from kubectl_safeapply.secrecy.detect.findings import Findings

Listed = dict[Address, Object]  # an object may be only its metadata


@holds_values
class Candidate(NamedTuple):
    address: Address
    state: Object  # its latest, which may be only its metadata
    chosen: Object  # the state in which it was chosen to be deleted
    findings: Findings | None = None  # for the whole object, if the run has read that
    refusal: ApiError | None = None  # or else why it could not


@holds_values
class Removal(NamedTuple):
    """What became of a candidate."""

    candidate: Candidate
    is_deleted: bool
    error: str | None = None

    @property
    def ref(self) -> ObjectRef:
        return self.candidate.address.ref

    def result(self, verb: Action) -> Result:
        api_version = self.candidate.address.resource.api_version
        return Result(self.ref, "failed" if self.error else verb, api_version, error=self.error)


def allowed_resources(context: Context) -> list[Resource]:
    """The types of `--prune-allowlist`."""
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
    """The selected objects, and where a read-only plan may not look. Other refusals are raised."""
    options, listed, unseen = context.options, Listed(), []
    # That a type is deprecated is no news to someone who did not name it.
    warns = options.prune and bool(options.prune_allowlist)
    listings = list_all(context.session, places, selector=selector, metadata_only=True, warns=warns)
    for (resource, namespace), found in listings.items():
        if isinstance(found, list):
            listed |= {resource.address_of(obj): obj for obj in found}
        elif is_unknown(found, options):
            unseen.append(resource.address(namespace, "*"))
        else:
            advice = advice_on_rights(found, options)
            raise ObjectError(f"{resource} can't be listed: {found}{advice}")
    return listed, unseen


def each_once(listed: Listed) -> Listed:
    """The objects with one entry for each uid, as two groups can serve one object."""
    return dict({metadata(obj)["uid"]: (address, obj) for address, obj in listed.items()}.values())


def sparing_owners(case: Case, objects: Mapping[ObjectRef, Object], marks: Sequence[Guard]) -> Case:
    """The case with the owners that must stay, as garbage collection heeds no input or guard."""

    def must_stay(ref: ObjectRef, obj: Object) -> bool:
        is_protected = ref.group_kind in PROTECTED_KINDS and ref.group_kind not in case.unlocked
        is_ours = is_protected and was_applied(obj, case.context.options)
        return ref in case.in_input or is_ours or bool(reason_to_spare(obj, marks, case))

    owned = {ref: obj for ref, obj in objects.items() if metadata(obj).get("ownerReferences")}
    by_uid = {uid_of(obj): ref for ref, obj in owned.items()}
    dependents: dict[str | None, ObjectRef] = {}
    staying = [ref for ref, obj in owned.items() if must_stay(ref, obj)]
    while staying:
        ref = staying.pop()
        for owner in as_list(metadata(owned[ref])["ownerReferences"]):
            uid = as_map(owner).get("uid")
            # An owner that stays needs its own owners to stay too.
            if uid not in dependents and uid in by_uid:
                staying.append(by_uid[uid])
            dependents[uid] = ref
    return case._replace(dependents={**case.dependents, **dependents})


class Remover(NamedTuple):
    guards: Sequence[Guard]
    verb: Literal["pruned", "deleted"]
    with_namespace: bool  # whether messages name it
    stops_at_an_error: bool = False

    def delete_in_order(self, candidates: Iterable[Candidate], case: Case) -> Iterator[Removal]:
        """Deletes rank by rank. The guards of each rank know what became of the earlier ones."""
        by_name = sorted(candidates, key=lambda each: each.address.ref)
        ranked = sorted(by_name, key=lambda each: deletion_rank(each.state), reverse=True)
        session, options, listener = context = case.context
        for _, group in groupby(ranked, key=lambda each: deletion_rank(each.state)):
            removals: list[Removal] = []
            try:
                remove = partial(self._remove, case=case)
                for removal, warning in each_in_parallel(remove, list(group), session.workers):
                    removals.append(removal)
                    if warning:
                        listener.warn(warning)
                if options.deletion.wait and not options.dry_run:
                    removals = in_parallel(partial(self._await, context), removals, session.workers)
            finally:
                yield from removals  # also if the wait is cut short, as they have been deleted
            if self.stops_at_an_error and any(each.error for each in removals):
                return
            case = after_removals(case, removals)

    def _remove(self, candidate: Candidate, case: Case) -> tuple[Removal, str | None]:
        """Deletes one object. If it is spared, there is also the warning to give."""
        context, (address, state, chosen, _, refusal) = case.context, candidate
        options = context.options
        try:
            if refusal and options.with_changes and not is_unknown(refusal, options):
                raise refusal  # a diff must show what it deletes
            state = _with_spec_if_needed(context, address, state)
            spared = delete_unless_spared(address, state, self.guards, case._replace(chosen=chosen))
            if spared:
                warning = f"{self._name(address)} is not {self.verb}, as {spared.why}"
                return Removal(candidate, False), warning
            if is_marked(state):
                # A `--force` has left a backup, and its values must not outlive the object.
                backup = Backup(Backups(context.session, ()), address.ref, context.write)
                backup.look_up()
                backup.discard()
        except ObjectError as error:
            return self._failed(candidate, error, context), None
        return Removal(candidate, True), None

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
        return Removal(candidate, False, f"{self._name(candidate.address)}: {why}")

    def _name(self, address: Address) -> str:
        return address.ref.describe(with_namespace=self.with_namespace)


def after_removals(case: Case, removals: Sequence[Removal]) -> Case:
    return case._replace(
        spared=[*case.spared, *(each.ref for each in removals if not each.is_deleted)],
        deleted={*case.deleted, *(each.ref for each in removals if each.is_deleted)},
    )


def _with_spec_if_needed(context: Context, address: Address, state: Object) -> Object:
    """A list brings only metadata, and a StatefulSet's spec says what goes with it."""
    if address.ref.group_kind != STATEFUL_SET or "spec" in state:
        return state
    try:
        return context.session.client.get(address) or state
    except ApiError as error:
        if is_unknown(error, context.options):
            return state
        raise
