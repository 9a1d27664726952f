"""`delete --applyset`: deleting a set's members, and then its parent."""

import itertools
from collections.abc import Callable

from kubectl_safeapply.cluster.parallel import in_parallel
from kubectl_safeapply.cluster.resources import Address
from kubectl_safeapply.cluster.session import Session
from kubectl_safeapply.errors import ObjectError
from kubectl_safeapply.objects import Object, ObjectRef, metadata
from kubectl_safeapply.operations.apply.pruning.applyset import ApplySet
from kubectl_safeapply.operations.apply.pruning.listing import Listed, Lister, each_once
from kubectl_safeapply.operations.apply.pruning.removal import Remover
from kubectl_safeapply.operations.apply.stages import in_reverse_order
from kubectl_safeapply.operations.options import ApplyOptions
from kubectl_safeapply.results import Result


class NoSuchSetError(ObjectError):
    pass


class Teardown:
    """`report` gets each result as it comes, as a delete can take minutes."""

    def __init__(
        self,
        session: Session,
        options: ApplyOptions,
        warn: Callable[[str], None],
        report: Callable[[Result], None],
    ) -> None:
        self._session = session
        self._options = options
        self._warn = warn
        self._report = report
        self._remover = Remover(session, options, "deleted")
        self._set = ApplySet(session, options, warn)

    def run(self) -> None:
        parent, live_parent = self._set.parent, self._set.live_parent
        if live_parent is None:
            where = parent.ref.describe(with_namespace=True)
            raise NoSuchSetError(f"there is no such ApplySet, as there is no {where}")
        members = self._members()
        kept: list[ObjectRef] = []
        for address in itertools.chain.from_iterable(in_reverse_order(members)):
            if why := self._reason_to_keep(address, members[address], kept):
                self._warn(f"{self._name(address)} is not deleted, as {why}")
                kept.append(address.ref)
        doomed = {address: obj for address, obj in members.items() if address.ref not in kept}
        for group in in_reverse_order(doomed):
            if not self._delete_all({address: doomed[address] for address in group}):
                raise ObjectError(
                    "the rest of the set is kept, as it may be needed to delete those; "
                    "run the command again to finish"
                )
        if kept:
            self._warn(f"the parent {parent.ref} is kept, as the set still has members")
        else:
            self._delete_all({parent: live_parent})

    def _members(self) -> Listed:
        session, members = self._session, self._set
        client = session.client.without_warnings()
        lister = Lister(client, members.selector, self._options, session.workers)
        try:
            listed = each_once(lister.list_all(members.places(members.scope)))
        except ObjectError as error:
            raise ObjectError(f"nothing is deleted, as {error}") from None
        return {
            address: obj
            for address, obj in listed.items()
            if address.ref != members.parent.ref and not self._is_a_controllers(obj)
        }

    def _is_a_controllers(self, obj: Object) -> bool:
        """It has the label as a copy from its owner, and goes with that."""
        return bool(metadata(obj).get("ownerReferences")) and not self._remover.was_applied(obj)

    def _reason_to_keep(self, address: Address, obj: Object, kept: list[ObjectRef]) -> str | None:
        if not self._remover.was_applied(obj):
            return "it was not applied, or under another --field-manager"
        return self._remover.reason_to_keep(address, kept)

    def _delete_all(self, group: Listed) -> bool:
        """Tells whether all went well."""
        details = in_parallel(
            lambda address: self._remover.remove(address, group[address], self._name(address)),
            list(group),
            self._session.workers,
        )
        results = [detail.result for detail in details if detail]
        for result in results:
            self._report(result)
        return not any(result.error for result in results)

    def _name(self, address: Address) -> str:
        return address.ref.describe(with_namespace=len(self._set.scope.namespaces) > 1)
