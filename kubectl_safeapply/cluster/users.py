"""Finds the live objects, such as pods, that use a Secret, ConfigMap, ServiceAccount or PVC."""

import threading
from collections.abc import Collection, Iterable

from kubectl_safeapply.cluster.api_error import ApiError
from kubectl_safeapply.cluster.listing import Listings, Place, list_all
from kubectl_safeapply.cluster.session import Session
from kubectl_safeapply.kube.kinds import POD, REPLICA_SET, REVISION
from kubectl_safeapply.kube.objects import ObjectRef, holds_values, metadata
from kubectl_safeapply.kube.paths import Object
from kubectl_safeapply.kube.references import uses_of
from kubectl_safeapply.kube.resources import ACCOUNTS, Resource
from kubectl_safeapply.kube.workloads import WORKLOADS, has_ended, is_pod_of

_INGRESSES = Resource("networking.k8s.io", "v1", "Ingress", "ingresses", namespaced=True)
USER_KINDS = {
    each.group_kind: each
    for each in (*(kind.resource for kind in WORKLOADS.values()), _INGRESSES, ACCOUNTS)
}
REVISIONS = {
    REPLICA_SET: USER_KINDS[REPLICA_SET],
    REVISION: Resource("apps", "v1", REVISION[1], "controllerrevisions", namespaced=True),
}
_RESOURCES = USER_KINDS | REVISIONS
_Kinds = Collection[tuple[str, str]]


@holds_values
class Users:
    """Finds the live objects that refer to a given object. Any thread may use it.

    Each kind is listed once per namespace, on first use, so make a new Users to see later changes.
    Kinds are listed separately, as a role may allow only some. If a kind's LIST was refused, a
    query for that kind raises the LIST's ApiError.
    """

    def __init__(self, session: Session) -> None:
        self._session = session
        self._listings: Listings = {}
        self._by_used: dict[Place, dict[ObjectRef, list[Object]]] = {}
        self._lock = threading.RLock()

    def look_up(self, namespaces: Iterable[str], kinds: _Kinds) -> None:
        """Lists these kinds in these namespaces, in parallel, unless they are cached already."""
        places = [(_RESOURCES[kind], name) for name in namespaces for kind in kinds]
        with self._lock:
            unlisted = [place for place in places if place not in self._listings]
            for place, listed in list_all(self._session, unlisted).items() if unlisted else ():
                self._listings[place] = listed
                self._by_used[place] = (
                    {} if isinstance(listed, ApiError) else index_by_reference(listed)
                )

    def of(self, used: ObjectRef, kinds: _Kinds) -> list[Object]:
        """Returns objects of these kinds that refer to `used`, except finished Pods and Jobs."""
        self.look_up([used.namespace], kinds)
        users: list[Object] = []
        for kind in kinds:
            self.listed(kind, used.namespace)
            users += self._by_used[_RESOURCES[kind], used.namespace].get(used, ())
        return users

    def find(self, ref: ObjectRef) -> Object | None:
        listed = self.listed(ref.group_kind, ref.namespace)
        return next((obj for obj in listed if metadata(obj).get("name") == ref.name), None)

    def pods_of(self, workload: ObjectRef) -> list[Object]:
        """Returns a workload's pods, including those that have ended."""
        return [pod for pod in self.listed(POD, workload.namespace) if is_pod_of(pod, workload)]

    def listed(self, kind: tuple[str, str], namespace: str) -> list[Object]:
        self.look_up([namespace], [kind])
        listed = self._listings[_RESOURCES[kind], namespace]
        if isinstance(listed, ApiError):
            raise listed
        return listed


def index_by_reference(objects: list[Object]) -> dict[ObjectRef, list[Object]]:
    """Maps each referenced object to the `objects` that use it. Skips finished Pods and Jobs."""
    index: dict[ObjectRef, list[Object]] = {}
    for obj in objects:
        for used in () if has_ended(obj) else uses_of(obj):
            index.setdefault(used, []).append(obj)
    return index
