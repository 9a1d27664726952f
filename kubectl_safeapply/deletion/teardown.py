"""`delete --applyset`: deleting a set's members, and then its parent."""

from collections.abc import Callable, Sequence

from kubectl_safeapply.deletion.applyset import ApplySet
from kubectl_safeapply.deletion.gate import Case, Guard
from kubectl_safeapply.deletion.guards import PARENT, TEARDOWN
from kubectl_safeapply.deletion.removal import (
    Candidate,
    Listed,
    Remover,
    after_removals,
    allowed_resources,
    each_once,
    list_selected,
    predict_deletions,
)
from kubectl_safeapply.deletion.ties import Ties
from kubectl_safeapply.errors import ObjectError
from kubectl_safeapply.kube.objects import uid_of
from kubectl_safeapply.kube.workloads import owner_references
from kubectl_safeapply.options import Context
from kubectl_safeapply.plan.order import is_foundation
from kubectl_safeapply.plan.other_writers import was_applied
from kubectl_safeapply.results import Result


class NoSuchSetError(ObjectError):
    """The ApplySet's parent does not exist."""


class Teardown:
    """Deletes an ApplySet. That can take minutes, so `report` gets each result right away."""

    def __init__(self, context: Context, report: Callable[[Result], None]) -> None:
        self._context = context
        self._report = report
        unlocked = {each.group_kind for each in allowed_resources(context)}
        self._case = Case(context, Ties(context, {}, {}), {}, unlocked)
        self._set = ApplySet(context)
        # The uids of the objects that we deleted. A list still returns those that are terminating.
        self._deleted: set[str | None] = set()

    def run(self) -> None:
        parent = self._set.parent.ref
        if self._set.live_parent is None:
            where = parent.describe(with_namespace=True)
            raise NoSuchSetError(f"there is no such ApplySet, as there is no {where}")
        try:
            members = self._list_members()
        except ObjectError as error:
            raise ObjectError(f"nothing is deleted, as {error}") from None
        ties = self._case.ties
        self._delete_members(members)
        left_over = self._remaining() or self._delete_parent()
        ties.say_what_was_left_out()
        if left_over:
            text = f"the parent {parent} is kept, as the set still has members"
            self._context.listener.warn(text)
        if added := [
            address.ref.describe(with_namespace=self._spans_namespaces)
            for address, obj in left_over.items()
            if uid_of(obj) != uid_of(members.get(address))
        ]:
            raise ObjectError(
                f"another run has added {', '.join(added)} to the set meanwhile; "
                "run the command again to delete that too"
            )

    def _delete_members(self, members: Listed) -> None:
        self._case = predict_deletions(_as_candidates(members), TEARDOWN, self._case)
        foundations = {each: obj for each, obj in members.items() if is_foundation(each.ref)}
        rest = {each: obj for each, obj in members.items() if each not in foundations}
        has_failed = self._delete(rest, TEARDOWN)
        if foundations and not has_failed:
            # If members remain, count them and the parent as spared. The guards then keep any
            # Namespace or CRD whose delete would take them along.
            if left := [each.ref for each in self._remaining() if not is_foundation(each.ref)]:
                spared = [*self._case.spared, *left, self._set.parent.ref]
                self._case = self._case._replace(spared=spared)
            has_failed = self._delete(foundations, TEARDOWN)
        if has_failed:
            raise ObjectError(
                "the rest of the set is kept, as it may be needed to delete those; "
                "run the command again to finish"
            )

    def _delete_parent(self) -> Listed:
        """Deletes the ApplySet's parent, unless a guard spares it.

        Returns the members that another run has added during the teardown. If there are any, the
        parent is created again, so that they still belong to a set.
        """
        self._delete({self._set.parent: self._set.live_parent or {}}, PARENT)
        if self._context.options.dry_run:
            return {}
        # Another run may be adding a member. It writes the member and then reads the parent, while
        # we delete the parent and then list members. So one of the two runs sees the other's write.
        try:
            late = self._remaining()
        except ObjectError:
            self._set.update(adding=self._set.scope)
            raise
        if late:
            self._set.update(adding=self._set.scope)
        return late

    def _remaining(self) -> Listed:
        self._set.read_again()
        listed = self._list_members()
        return {address: obj for address, obj in listed.items() if uid_of(obj) not in self._deleted}

    def _list_members(self) -> Listed:
        """Lists the set's members, and rebuilds the guards' `Ties` from that listing."""
        members = self._set
        listed, _ = list_selected(self._context, members.places(members.scope), members.selector)
        ties = Ties(self._context, {}, {members.parent: members.live_parent or {}, **listed})
        self._case = self._case._replace(ties=ties)
        # Skip an owned object that nobody applied: it inherited the label, and goes with its owner.
        return {
            address: obj
            for address, obj in each_once(listed).items()
            if address.ref != members.parent.ref
            and (not owner_references(obj) or was_applied(obj, self._context.options))
        }

    def _delete(self, objects: Listed, guards: Sequence[Guard]) -> bool:
        """Deletes the objects, and returns whether any delete failed."""
        remover = Remover(guards, "deleted", self._spans_namespaces, stops_at_an_error=True)
        removals = []
        for removal in remover.delete_in_order(_as_candidates(objects), self._case):
            removals.append(removal)
            if not removal.spared:
                self._deleted.add(uid_of(removal.candidate.state))
                self._report(removal.result("deleted"))
        self._case = after_removals(self._case, removals)
        return any(each.error for each in removals)

    @property
    def _spans_namespaces(self) -> bool:
        return len(self._set.scope.namespaces) > 1


def _as_candidates(objects: Listed) -> list[Candidate]:
    return [Candidate(address, obj, chosen=obj) for address, obj in objects.items()]
