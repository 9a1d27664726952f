"""`delete --applyset`: deleting a set's members, and then its parent."""

from collections.abc import Callable, Sequence

from kubectl_safeapply.cluster.resources import Address
from kubectl_safeapply.cluster.session import Session
from kubectl_safeapply.errors import ObjectError
from kubectl_safeapply.objects import Object, metadata, uid_of
from kubectl_safeapply.operations.apply.context import Context
from kubectl_safeapply.operations.apply.guards import (
    MARKS_AGAINST_TEARDOWN,
    PARENT,
    TEARDOWN,
    Guard,
)
from kubectl_safeapply.operations.apply.ledger import Ledger
from kubectl_safeapply.operations.apply.pruning.applyset import ApplySet
from kubectl_safeapply.operations.apply.pruning.listing import Listed, Lister, each_once
from kubectl_safeapply.operations.apply.pruning.removal import Remover
from kubectl_safeapply.operations.apply.stages import in_reverse_order, is_foundation
from kubectl_safeapply.operations.apply.writers import writer_for
from kubectl_safeapply.operations.options import ApplyOptions
from kubectl_safeapply.operations.plan.lost_values import was_applied
from kubectl_safeapply.parallel import in_parallel
from kubectl_safeapply.results import DetailedResult, Listener, Result


class NoSuchSetError(ObjectError):
    pass


class Teardown:
    """Deletes an ApplySet. `report` gets each result as it comes, as that can take minutes."""

    def __init__(
        self,
        session: Session,
        options: ApplyOptions,
        listener: Listener,
        report: Callable[[Result], None],
    ) -> None:
        self._session = session
        self._options = options
        self._warn = listener.warn
        self._writer = writer_for(session, options)
        self._report = report
        self._remover = Remover(
            Context(session, options, listener, self._writer, Ledger([])), "deleted"
        )
        self._set = ApplySet(session, options, listener.warn)
        self._deleted: set[str | None] = set()  # their uids, as they may still be going

    def run(self) -> None:
        parent = self._set.parent
        if self._set.live_parent is None:
            where = parent.ref.describe(with_namespace=True)
            raise NoSuchSetError(f"there is no such ApplySet, as there is no {where}")
        try:
            members = self._members()
        except ObjectError as error:
            raise ObjectError(f"nothing is deleted, as {error}") from None
        for group in in_reverse_order(members):
            if is_foundation(group[0].ref):
                # A Namespace or a CRD must take along no member that stays, nor its parent.
                left = [each.ref for each in self._left() if not is_foundation(each.ref)]
                self._remover.spared += [*left, parent.ref] if left else []
            if not self._delete_all({address: members[address] for address in group}, TEARDOWN):
                raise ObjectError(
                    "the rest of the set is kept, as it may be needed to delete those; "
                    "run the command again to finish"
                )
        left_over = self._left() or self._delete_parent()
        if left_over:
            self._warn(f"the parent {parent.ref} is kept, as the set still has members")
        if added := [
            self._name(address)
            for address, obj in left_over.items()
            if uid_of(obj) != uid_of(members.get(address))
        ]:
            raise ObjectError(
                f"another run has added {', '.join(added)} to the set meanwhile; "
                "run the command again to delete that too"
            )

    def _delete_parent(self) -> Listed:
        """Deletes the parent. If members have just joined, makes it again and returns them."""
        parent, live = self._set.parent, self._set.live_parent or {}
        self._delete_all({parent: live}, PARENT)
        if not self._writer.is_real:
            return {}
        # The other run writes its member and then reads the parent; we do the reverse. So one of
        # us sees what the other did.
        try:
            late = self._left()
        except ObjectError:
            self._set.update(adding=self._set.scope)
            raise
        if late:
            self._set.update(adding=self._set.scope)
        return late

    def _left(self) -> Listed:
        self._set.read_again()
        listed = self._members()
        return {address: obj for address, obj in listed.items() if uid_of(obj) not in self._deleted}

    def _members(self) -> Listed:
        session, members = self._session, self._set
        client = session.client.without_warnings()
        lister = Lister(client, members.selector, self._options, session.workers)
        listed = each_once(lister.list_all(members.places(members.scope)))
        self._remover.protect_from_owners(listed.values(), MARKS_AGAINST_TEARDOWN)
        return {
            address: obj
            for address, obj in listed.items()
            if address.ref != members.parent.ref and not self._is_a_controllers(obj)
        }

    def _is_a_controllers(self, obj: Object) -> bool:
        """Whether it has the label only as a copy from its owner, with which it will go."""
        return bool(metadata(obj).get("ownerReferences")) and not was_applied(obj, self._options)

    def _delete_all(self, group: Listed, guards: Sequence[Guard]) -> bool:
        """Deletes a group of objects, and tells whether all went well."""

        def remove(address: Address) -> DetailedResult | None:
            return self._remover.remove(address, group[address], guards, self._name(address))

        details = in_parallel(remove, list(group), self._session.workers)
        for obj, detail in zip(group.values(), details, strict=True):
            if detail:
                self._deleted.add(uid_of(obj))
                self._report(detail.result)
        return not any(detail.result.error for detail in details if detail)

    def _name(self, address: Address) -> str:
        return address.ref.describe(with_namespace=len(self._set.scope.namespaces) > 1)
