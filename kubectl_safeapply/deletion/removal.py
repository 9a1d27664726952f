"""What a prune and a teardown share: finding the candidates, and deleting them in order."""

from collections.abc import Iterable, Iterator, Sequence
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
from kubectl_safeapply.kube.kinds import STATEFUL_SET
from kubectl_safeapply.kube.objects import ObjectRef, holds_values, metadata
from kubectl_safeapply.kube.paths import Object, as_list
from kubectl_safeapply.kube.resources import Address, Resource
from kubectl_safeapply.options import Context, advice_on_rights, is_unknown
from kubectl_safeapply.parallel import each_in_parallel
from kubectl_safeapply.plan.order import deletion_rank
from kubectl_safeapply.results import Action, Result
from kubectl_safeapply.secrecy.detect.findings import Findings

Listed = dict[Address, Object]  # each object's metadata


@holds_values
class Candidate(NamedTuple):
    address: Address
    state: Object  # its latest, which may be only its metadata
    chosen: Object  # the state in which it was chosen to be deleted
    findings: Findings | None = None  # for the whole object, if the run has read that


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


def sparing_owners(case: Case, listed: Listed, marks: Sequence[Guard]) -> Case:
    """The case with the owners that must stay, as garbage collection heeds no input or mark."""
    dependents = {
        owner.get("uid"): address.ref
        for address, obj in listed.items()
        for owner in as_list(metadata(obj).get("ownerReferences"))
        if address.ref in case.in_input or reason_to_spare(obj, marks, case)
    }
    return case._replace(dependents={**case.dependents, **dependents})


class Remover(NamedTuple):
    guards: Sequence[Guard]
    verb: Literal["pruned", "deleted"]
    with_namespace: bool  # whether messages name it
    stops_at_an_error: bool = False

    def delete_in_order(self, candidates: Iterable[Candidate], case: Case) -> Iterator[Removal]:
        """Deletes rank by rank. The guards of each rank know what became of the earlier ones."""
        session, _, listener = case.context
        by_name = sorted(candidates, key=lambda each: each.address.ref)
        ranked = sorted(by_name, key=lambda each: deletion_rank(each.state), reverse=True)
        for _, group in groupby(ranked, key=lambda each: deletion_rank(each.state)):
            remove, removals = partial(self._remove, case=case), []
            for removal, warning in each_in_parallel(remove, list(group), session.workers):
                if warning:
                    listener.warn(warning)
                removals.append(removal)
                yield removal
            if self.stops_at_an_error and any(each.error for each in removals):
                return
            case = after_removals(case, removals)

    def _remove(self, candidate: Candidate, case: Case) -> tuple[Removal, str | None]:
        """Deletes one object. If it is spared, there is also the warning to give."""
        context, (address, state, chosen, _) = case.context, candidate
        name = address.ref.describe(with_namespace=self.with_namespace)
        try:
            state = _with_spec_if_needed(context, address, state)
            spared = delete_unless_spared(address, state, self.guards, case._replace(chosen=chosen))
            if spared:
                return Removal(candidate, False), f"{name} is not {self.verb}, as {spared.why}"
            if is_marked(state):
                # A `--force` has left a backup, and its values must not outlive the object.
                backup = Backup(Backups(context.session, ()), address.ref, context.write)
                backup.look_up()
                backup.discard()
            if context.options.deletion.wait and not context.options.dry_run:
                uid = metadata(state)["uid"]
                wait_until_gone(context.session.client, address, uid, context.options.timeout)
        except ObjectError as error:
            why = f"{error}{advice_on_rights(error, context.options)}"
            return Removal(candidate, False, f"{name}: cannot be {self.verb}: {why}"), None
        return Removal(candidate, True), None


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
