"""Finding what a delete would affect: the objects that use an object, and those that it owns."""

import itertools
from collections.abc import Collection, Mapping
from functools import cache, cached_property

from kubectl_safeapply.cluster.api_error import ApiError
from kubectl_safeapply.cluster.listing import Listings, get_all, list_all
from kubectl_safeapply.cluster.owners import Owners
from kubectl_safeapply.cluster.users import USER_KINDS, Users, index_by_reference
from kubectl_safeapply.errors import ObjectError
from kubectl_safeapply.kube.kinds import (
    CRD,
    CRON_JOB,
    DATA_KINDS,
    DEPLOYMENT,
    JOB,
    NAMESPACE,
    POD,
    REPLICA_SET,
    REVISION,
    SECRET,
    USABLE_KINDS,
)
from kubectl_safeapply.kube.objects import (
    ObjectRef,
    holds_values,
    is_being_deleted,
    is_stand_in,
    kind_of,
    uid_of,
)
from kubectl_safeapply.kube.paths import Object, as_map, get_at
from kubectl_safeapply.kube.references import uses_of
from kubectl_safeapply.kube.resources import (
    ACCOUNTS,
    CLAIMS,
    CONFIG_MAPS,
    SECRETS,
    Address,
    Resource,
)
from kubectl_safeapply.kube.workloads import (
    RESTARTABLE,
    owner_references,
    what_keeps_old_pods,
    workload_of,
)
from kubectl_safeapply.options import Context
from kubectl_safeapply.parallel import in_parallel

# Owned objects are looked for among these kinds, and in the input and the prune's scope.
_OWNED_KINDS = (SECRETS, CONFIG_MAPS, ACCOUNTS, CLAIMS)
_MOST_OWNER_LEVELS = 10  # ownerReferences can form a cycle


@holds_values
class Ties:
    """Finds the users and the owned objects of an object that may be deleted. Thread-safe.

    `written` has the input's objects as they will be after the run, and `listed` the objects in the
    scope of a prune or teardown. Other objects are requested on first use, and cached. A kind that
    the user is forbidden to list is skipped. Any other failed read raises ObjectError.
    """

    def __init__(
        self,
        context: Context,
        written: Mapping[ObjectRef, Object],
        listed: Mapping[Address, Object],
    ) -> None:
        self._context, self.written = context, written
        self._listed = listed
        self.users = Users(context.session)
        self._owners = Owners(context.session, self.users)
        self._live_users_of = cache(self._find_live_users)
        self._left_out: set[str] = set()

    def users_of(self, used: ObjectRef, going: Collection[ObjectRef]) -> list[Object]:
        """The objects that need `used` and will outlive `going`, the objects being deleted."""
        if used.group_kind not in USABLE_KINDS:
            return []
        # A cluster-scoped user may name `used` without a namespace, which matches every namespace.
        refs = (used, used._replace(namespace=""))
        known = [obj for ref in refs for obj in self._known_users.get(ref, ()) if _needs(obj, ref)]
        written = [obj for obj in known if ObjectRef.of(obj) in self.written]
        others = [obj for obj in known if ObjectRef.of(obj) not in self.written]
        others += self._live_users_of(used)
        return written + [obj for obj in others if not self._will_be_deleted(obj, going)]

    def revisions_naming(
        self, used: ObjectRef, workload: ObjectRef, going: Collection[ObjectRef]
    ) -> list[Object]:
        """Returns the ReplicaSets or ControllerRevisions that refer to `used` and outlive `going`.

        The kind of `workload` decides which of the two are searched. A failed request raises
        ApiError.
        """
        kind = REPLICA_SET if workload.group_kind == DEPLOYMENT else REVISION
        revisions = self.users.of(used, [kind]) if workload.group_kind in RESTARTABLE else []
        return [each for each in revisions if not self._will_be_deleted(each, going)]

    def replacer_of(self, user: Object, used: ObjectRef) -> ObjectRef | None:
        """Returns the input's workload that will replace `user` with pods that don't need `used`.

        That workload is `user` itself or one of its owners. Returns None if there is no such
        workload.
        """
        makers = {workload_of(user), *map(ObjectRef.of, self._owners.ancestors_of(user))}
        replacers = (
            ref
            for ref in makers & self.written.keys()
            if ref.group_kind in (*RESTARTABLE, CRON_JOB, JOB)
            and not what_keeps_old_pods(self.written[ref])
            and used not in uses_of(self.written[ref])
        )
        return min(replacers, default=None)

    def owned_by(self, owner: Object) -> list[Object]:
        """The known objects that `owner` owns, directly or through other owners."""
        for (resource, _), found in self._listings.items():
            if isinstance(found, ApiError):
                self._skip_if_forbidden(resource, found)
        return self._by_ancestor.get(uid_of(owner), [])

    def say_what_was_left_out(self) -> None:
        if kinds := ", ".join(sorted(self._left_out)):
            self._context.listener.note(
                f"note: you may not list {kinds}, so none of those was checked for whether it "
                "uses, or is owned by, an object to delete"
            )

    def _find_live_users(self, used: ObjectRef) -> list[Object]:
        live: list[Object] = []
        self.users.look_up([used.namespace], USER_KINDS)
        for kind, resource in USER_KINDS.items():
            try:
                live += self.users.of(used, [kind])
            except ApiError as error:
                self._skip_if_forbidden(resource, error)
        if self._context.options.dry_run:  # nothing was stored, so `written` overrides the lists
            live = [obj for obj in live if ObjectRef.of(obj) not in self.written]
        return [obj for obj in live if _needs(obj, used) and not _is_old_revision(obj)]

    def _skip_if_forbidden(self, resource: Resource, error: ApiError) -> None:
        if error.code != 403:
            raise ObjectError(f"{resource} can't be listed: {error}")
        self._left_out.add(resource.plural)

    @cached_property
    def _known_users(self) -> dict[ObjectRef, list[Object]]:
        """Maps each referenced object to its users in the input and in the listed scope.

        Listed objects of the kinds in `USER_KINDS` are left to `_find_live_users`.
        """
        skipped = (*USER_KINDS, *DATA_KINDS, CRD, NAMESPACE)
        wanted = (at for at in self._listed if at.ref.group_kind not in skipped)
        read = get_all(self._context.session, (at for at in wanted if at.ref not in self.written))
        for address, found in read.items():
            if isinstance(found, ApiError):
                self._skip_if_forbidden(address.resource, found)
        # A token Secret names its ServiceAccount in an annotation, so its metadata is enough.
        tokens = (
            obj
            for at, obj in self._listed.items()
            if at.resource.group_kind == SECRET and at.ref not in self.written
        )
        whole = (obj for obj in read.values() if isinstance(obj, dict))
        return index_by_reference([*self.written.values(), *tokens, *whole])

    @cached_property
    def _listings(self) -> Listings:
        refs = (*self.written, *(address.ref for address in self._listed))
        places = itertools.product(_OWNED_KINDS, sorted({ref.namespace for ref in refs} - {""}))
        return list_all(self._context.session, places, metadata_only=True)

    @cached_property
    def _by_ancestor(self) -> dict[str | None, list[Object]]:
        lists = (found for found in self._listings.values() if isinstance(found, list))
        live = {ObjectRef.of(obj): obj for each in (self._listed.values(), *lists) for obj in each}
        is_dry_run = self._context.options.dry_run
        latest = {**live, **self.written} if is_dry_run else {**self.written, **live}
        self._owners.learn(latest.values())
        present = (obj for obj in latest.values() if not is_being_deleted(obj))
        owned = [obj for obj in present if owner_references(obj)]
        lines = in_parallel(self._owners.ancestors_of, owned, self._context.session.workers)
        index: dict[str | None, list[Object]] = {}
        for obj, ancestors in zip(owned, lines, strict=True):
            for ancestor in ancestors:
                index.setdefault(uid_of(ancestor), []).append(obj)
        return index

    def _will_be_deleted(self, obj: Object, going: Collection[ObjectRef], depth: int = 0) -> bool:
        """Whether the object is in `going`, or will be deleted with its Namespace or its owners."""
        ref = ObjectRef.of(obj)
        if ref in going or ObjectRef(*NAMESPACE, "", ref.namespace) in going:
            return True
        if self._context.options.deletion.cascade == "orphan" or depth == _MOST_OWNER_LEVELS:
            return False
        owners = self._owners.of(obj)
        # This finds a pod's Deployment even if the user may not list ReplicaSets.
        if len(owners) == 1 and workload_of(obj) in going:
            return True
        return bool(owners) and all(
            self._is_recreated(owner) or self._will_be_deleted(owner, going, depth + 1)
            for owner in owners
        )

    def _is_recreated(self, obj: Object) -> bool:
        """Whether this run has replaced the object with a new one of the same name."""
        written = self.written.get(ObjectRef.of(obj))
        return uid_of(written) not in (None, uid_of(obj)) and not is_stand_in(written)


def _needs(user: Object, used: ObjectRef) -> bool:
    """Whether `user` needs `used`. An `optional` reference counts only if `user` has pods."""
    # Use the workload's status, and not just the listed pods: while a pod is being replaced, a list
    # can miss both the old pod and the new one.
    status = as_map(user.get("status"))
    counts_pods = status.get("replicas") or status.get("currentNumberScheduled")
    has_pods = kind_of(user) == POD or counts_pods
    return bool(has_pods or uses_of(user)[used]) and not is_being_deleted(user)


def _is_old_revision(obj: Object) -> bool:
    return kind_of(obj) == REPLICA_SET and not get_at(obj, ("spec", "replicas"))
