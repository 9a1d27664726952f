"""Finds an object's owners through `ownerReferences`, as the garbage collector does."""

from collections.abc import Iterable
from functools import cache

from kubectl_safeapply.cluster.api_error import ApiError
from kubectl_safeapply.cluster.session import Session
from kubectl_safeapply.cluster.users import Users
from kubectl_safeapply.kube.objects import holds_values, uid_of
from kubectl_safeapply.kube.paths import Object
from kubectl_safeapply.kube.resources import is_path_step
from kubectl_safeapply.kube.workloads import WORKLOADS, Owner, owner_references


@holds_values
class Owners:
    """Reads and caches owners. A deleted or forbidden owner is a stub built from its reference."""

    def __init__(self, session: Session, users: Users) -> None:
        self._client, self._users = session.client.without_warnings(), users
        self._find_kind = cache(session.discovery.find)
        self._by_uid: dict[str | None, Object] = {}

    def learn(self, objects: Iterable[Object]) -> None:
        """Adds objects to the cache, so that they need not be read."""
        self._by_uid |= {uid_of(obj): obj for obj in objects if uid_of(obj)}

    def of(self, obj: Object) -> list[Object]:
        references = owner_references(obj)
        for reference in references:
            if reference.get("uid") not in self._by_uid:
                self._by_uid[reference.get("uid")] = self._read(obj, reference)
        return [self._by_uid[reference.get("uid")] for reference in references]

    def ancestors_of(self, obj: Object) -> list[Object]:
        found, pending = dict[str | None, Object](), [obj]
        while pending:
            owners = self.of(pending.pop())
            new = {uid_of(each): each for each in owners if uid_of(each) not in found}
            found |= new
            pending += new.values()
        return list(found.values())

    def _read(self, dependent: Object, reference: Object) -> Object:
        (ref, uid), live = Owner.of(dependent, reference), None
        api_version = str(reference.get("apiVersion"))
        try:
            if ref.group_kind in WORKLOADS:  # a role may allow `list` on workloads, but not `get`
                live = self._users.find(ref)
            elif is_path_step(ref.name) and (resource := self._find_kind(api_version, ref.kind)):
                address = resource.address(ref.namespace, ref.name)
                live = self._client.get(address, metadata_only=True)
        except ApiError as error:
            if error.code != 403:
                raise
        meta = {"name": ref.name, "namespace": ref.namespace, "uid": uid}
        from_reference = {"apiVersion": api_version, "kind": ref.kind, "metadata": meta}
        return live if live and uid_of(live) == uid else from_reference
