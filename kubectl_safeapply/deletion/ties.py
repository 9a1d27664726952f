"""What is tied to an object that is to be deleted: its users, and what it owns."""

import itertools
from collections.abc import Collection, Iterable, Mapping
from functools import cache, cached_property

from kubectl_safeapply.cluster.api_error import ApiError
from kubectl_safeapply.cluster.listing import Listings, list_all
from kubectl_safeapply.cluster.users import USER_KINDS, Users
from kubectl_safeapply.errors import ObjectError
from kubectl_safeapply.kube.kinds import CRON_JOB, JOB, NAMESPACE, POD, REPLICA_SET, USABLE_KINDS
from kubectl_safeapply.kube.objects import (
    ObjectRef,
    holds_values,
    is_being_deleted,
    metadata,
    uid_of,
)
from kubectl_safeapply.kube.paths import Object, as_list, as_map, get_at
from kubectl_safeapply.kube.references import uses_of
from kubectl_safeapply.kube.resources import (
    ACCOUNTS,
    CLAIMS,
    CONFIG_MAPS,
    SECRETS,
    Resource,
    is_path_step,
)
from kubectl_safeapply.kube.workloads import (
    RESTARTABLE,
    Owner,
    has_ended,
    what_keeps_old_pods,
    workload_of,
)
from kubectl_safeapply.options import Context
from kubectl_safeapply.parallel import in_parallel

# The kinds that are searched for owned objects, beside those in the input or the prune's scope.
_OWNED_KINDS = (SECRETS, CONFIG_MAPS, ACCOUNTS, CLAIMS)
_LONGEST_CHAIN = 10  # of owners, which may form a circle


@holds_values
class Ties:
    """Lists what it needs when it is first asked, and never again. Any thread may use it.

    `written` are the input's objects as the run leaves them, and `listed` other objects that are at
    hand. A kind that the role may not list is left out; any other failure is an ObjectError.
    """

    def __init__(
        self, context: Context, written: Mapping[ObjectRef, Object], listed: Iterable[Object] = ()
    ) -> None:
        self._context, self.written = context, written
        self._listed = {ObjectRef.of(obj): obj for obj in listed}
        self.users = Users(context.session)
        self._fetched: dict[str | None, Object] = {}
        self._find_kind = cache(context.session.discovery.find)
        self._left_out: set[str] = set()

    def users_of(self, used: ObjectRef, going: Collection[ObjectRef]) -> list[Object]:
        """The objects that need `used`, less those that go when the objects in `going` do."""
        if used.group_kind not in USABLE_KINDS:
            return []
        live: list[Object] = []
        self.users.look_up([used.namespace], USER_KINDS)
        for kind, resource in USER_KINDS.items():
            try:
                live += self.users.of(used, [kind])
            except ApiError as error:
                self._leave_out(resource, error)
        is_dry_run = self._context.options.dry_run  # then no list shows what the run would write
        return [
            *self._in_input.get(used, ()),
            *self._in_input.get(used._replace(namespace=""), ()),
            *(
                obj
                for obj in live
                if not (is_dry_run and ObjectRef.of(obj) in self.written)
                and not _is_old_revision(obj)
                and _needs(obj, uses_of(obj)[used])
                and not self._goes(obj, going)
            ),
        ]

    def is_outgoing(self, user: Object, used: ObjectRef) -> bool:
        """Whether a user is from an earlier template of a workload that no longer names `used`."""
        makers = {workload_of(user), *map(ObjectRef.of, self._ancestors(user))}
        return any(
            ref.group_kind in (*RESTARTABLE, CRON_JOB, JOB)
            and not what_keeps_old_pods(self.written[ref])
            and used not in uses_of(self.written[ref])
            for ref in makers & self.written.keys()
        )

    def owned_by(self, owner: Object) -> list[Object]:
        """The known objects that garbage collection would take with it, also through others."""
        for (resource, _), found in self._listings.items():
            if isinstance(found, ApiError):
                self._leave_out(resource, found)
        return self._by_ancestor.get(uid_of(owner), [])

    def say_what_was_left_out(self) -> None:
        if kinds := ", ".join(sorted(self._left_out)):
            self._context.listener.note(
                f"note: you may not list {kinds}, so none of those was checked for whether it "
                "uses, or is owned by, an object to delete"
            )

    def _leave_out(self, resource: Resource, error: ApiError) -> None:
        if error.code != 403:
            raise ObjectError(f"{resource} can't be listed: {error}")
        self._left_out.add(resource.plural)

    @cached_property
    def _in_input(self) -> dict[ObjectRef, list[Object]]:
        index: dict[ObjectRef, list[Object]] = {}
        for obj in self.written.values():
            for used, is_required in uses_of(obj).items():
                if _needs(obj, is_required):
                    index.setdefault(used, []).append(obj)
        return index

    @cached_property
    def _listings(self) -> Listings:
        namespaces = {ref.namespace for ref in (*self.written, *self._listed)} - {""}
        places = itertools.product(_OWNED_KINDS, sorted(namespaces))
        return list_all(self._context.session, places, metadata_only=True)

    @cached_property
    def _by_ancestor(self) -> dict[str | None, list[Object]]:
        lists = (found for found in self._listings.values() if isinstance(found, list))
        live = self._listed | {ObjectRef.of(obj): obj for found in lists for obj in found}
        is_dry_run = self._context.options.dry_run
        latest = {**live, **self.written} if is_dry_run else {**self.written, **live}
        self._fetched |= {uid_of(obj): obj for obj in latest.values() if uid_of(obj)}
        owned = [obj for obj in latest.values() if _references(obj) and not is_being_deleted(obj)]
        lines = in_parallel(self._ancestors, owned, self._context.session.workers)
        index: dict[str | None, list[Object]] = {}
        for obj, ancestors in zip(owned, lines, strict=True):
            for ancestor in ancestors:
                index.setdefault(uid_of(ancestor), []).append(obj)
        return index

    def _goes(self, obj: Object, going: Collection[ObjectRef], depth: int = 0) -> bool:
        ref = ObjectRef.of(obj)
        if ref in going or ObjectRef(*NAMESPACE, "", ref.namespace) in going:
            return True
        if self._context.options.deletion.cascade == "orphan" or depth == _LONGEST_CHAIN:
            return False
        owners = self._owners(obj)
        # A pod tells its Deployment also to a role that may not read the ReplicaSet between them.
        if len(owners) == 1 and workload_of(obj) in going:
            return True
        return bool(owners) and all(self._goes(owner, going, depth + 1) for owner in owners)

    def _ancestors(self, obj: Object) -> list[Object]:
        found, pending = dict[str | None, Object](), [obj]
        while pending:
            new = {uid_of(e): e for e in self._owners(pending.pop()) if uid_of(e) not in found}
            found |= new
            pending += new.values()
        return list(found.values())

    def _owners(self, obj: Object) -> list[Object]:
        for reference in _references(obj):
            if reference.get("uid") not in self._fetched:
                self._fetched[reference.get("uid")] = self._fetch(
                    Owner.of(obj, reference), reference
                )
        return [self._fetched[reference.get("uid")] for reference in _references(obj)]

    def _fetch(self, owner: Owner, reference: Object) -> Object:
        """An owner's metadata. If it can't be had, this is only what the reference tells."""
        _, kind, namespace, name = owner.ref
        api_version, live = str(reference.get("apiVersion")), None
        try:
            if is_path_step(name) and (resource := self._find_kind(api_version, kind)):
                address = resource.address(namespace, name)
                live = self._context.session.client.without_warnings().get(
                    address, metadata_only=True
                )
        except ApiError as error:
            if error.code != 403:
                raise
        meta = {"name": name, "namespace": namespace, "uid": owner.uid}
        told = {"apiVersion": api_version, "kind": kind, "metadata": meta}
        return live if live and uid_of(live) == owner.uid else told


def _references(obj: Object) -> list[Object]:
    return list(map(as_map, as_list(metadata(obj).get("ownerReferences"))))


def _needs(user: Object, is_required: bool) -> bool:
    """An optional reference counts only in a pod, which would lose what it has now."""
    is_over = is_being_deleted(user) or has_ended(user)
    return not is_over and (is_required or ObjectRef.of(user).group_kind == POD)


def _is_old_revision(obj: Object) -> bool:
    return ObjectRef.of(obj).group_kind == REPLICA_SET and not get_at(obj, ("spec", "replicas"))
