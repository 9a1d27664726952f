"""`--prune`: deleting what was applied before, and is no longer in the input."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from kubectl_safeapply.cluster.api_error import ApiError
from kubectl_safeapply.cluster.parallel import in_parallel
from kubectl_safeapply.cluster.resources import Address, Resource
from kubectl_safeapply.cluster.session import Session
from kubectl_safeapply.cluster.waiting import wait_until_gone
from kubectl_safeapply.errors import InputError, ObjectError
from kubectl_safeapply.manifests.manifest import Manifest
from kubectl_safeapply.merge.handover import STOCK_MANAGER
from kubectl_safeapply.merge.ownership import is_applied_by
from kubectl_safeapply.objects import Object, ObjectRef, metadata
from kubectl_safeapply.operations.apply.applyset import PART_OF, ApplySet, Scope
from kubectl_safeapply.operations.apply.deleting import reason_not_to_prune
from kubectl_safeapply.operations.apply.describing import advice_on_rights, is_unknown
from kubectl_safeapply.operations.options import ApplyOptions, Pruning
from kubectl_safeapply.operations.plan.targets import Target
from kubectl_safeapply.results import DetailedResult, Listener, Result
from kubectl_safeapply.secrecy.masking import mask_change
from kubectl_safeapply.secrecy.record import is_own_record, read_record

# kubectl's default list, without the protected kinds.
_DEFAULT_KINDS = {
    "v1": ["ConfigMap", "Endpoints", "Pod", "ReplicationController", "Secret", "Service"],
    "batch/v1": ["Job", "CronJob"],
    "networking.k8s.io/v1": ["Ingress"],
    "apps/v1": ["DaemonSet", "Deployment", "ReplicaSet", "StatefulSet"],
}


class Pruner:
    def __init__(
        self,
        session: Session,
        manifests: Sequence[Manifest],
        options: ApplyOptions,
        pruning: Pruning,
        listener: Listener,
    ) -> None:
        self._session = session
        self._options = options
        self._warn = listener.warn
        self._allowlist = [self._allowed(entry) for entry in pruning.allowlist]
        self._set = None
        if pruning.applyset:
            self._set = ApplySet(
                session, pruning.applyset, listener.warn, may_be_unknown=options.read_only
            )
        self._unknown = [self._set.parent] if self._set and self._set.is_unknown else []
        self.member_labels = {PART_OF: self._set.id} if self._set else None
        # Also those that the selector leaves out: their live labels may still match it.
        refs = [ObjectRef.of(manifest.body) for manifest in manifests]
        self._named = {
            ref._replace(namespace=namespace)
            for ref in refs
            for namespace in ("", ref.namespace or session.namespace)
        }
        if self._set:
            self._named.add(self._set.parent.ref)

    def announce(self, targets: Sequence[Target]) -> None:
        """Before members are written, so that an interrupted run leaves none out of sight."""
        if self._set and not self._options.dry_run:
            self._set.update(adding=_scope_of(targets), dropping=Scope())

    def prune(
        self,
        targets: Sequence[Target],
        details: Sequence[DetailedResult],
        report: Callable[[DetailedResult], None],
    ) -> None:
        if any(detail.result.error for detail in details):
            self._warn("nothing is pruned, because of the errors")
            return
        in_use = _scope_of(targets)
        # All is listed before anything is deleted, so a list that fails deletes nothing.
        scope = self._set.scope.joined(in_use) if self._set else in_use
        listed = in_parallel(self._list, list(self._places(scope)), self._session.workers)
        if self._unknown:
            self._warn(
                "deletions may be missing from this plan, as you lack rights to find them all"
            )
        for address in sorted(self._unknown, key=lambda address: address.ref):
            report(DetailedResult(Result(address.ref, "unknown", address.resource.api_version)))
        found = {metadata(obj)["uid"]: (kind, obj) for each in listed for kind, obj in each}
        named = {uid for each in listed for uid in self._named_uids(each)}
        remaining = in_use
        for uid, (resource, obj) in found.items():
            if uid in named or _is_going(obj):
                continue
            if not self._was_applied(obj):
                # It may be a member that another field manager applies, and will prune.
                remaining = remaining.joined(_scope_around([ObjectRef.of(obj)]))
                continue
            ref, detail = ObjectRef.of(obj), None
            name = ref.describe(with_namespace=len(scope.namespaces) > 1)
            why = reason_not_to_prune(
                resource.address_of(obj),
                self._session,
                self._options.deletion,
                allowed=self._allowlist,
                in_input=self._named,
            )
            if why:
                self._warn(f"{name} is not pruned, as {why}")
            elif detail := self._delete(resource, obj, name):
                report(detail)
            if why or (detail and detail.result.error):
                remaining = remaining.joined(_scope_around([ref]))
        if self._set and not self._options.dry_run:
            self._narrow(self._set, remaining, scope.without(remaining))

    def _narrow(self, members: ApplySet, remaining: Scope, emptied: Scope) -> None:
        """Takes kinds and namespaces off the parent, unless another run has just used them."""
        before, after = members.update(adding=remaining, dropping=emptied)
        if before == after:
            return
        # The other run writes its member and then reads the parent; we do the reverse. So one of
        # us sees what the other did.
        kept = set(self._places(after))
        try:
            unwatched = [place for place in self._places(before) if place not in kept]
            listed = in_parallel(self._list, unwatched, self._session.workers)
        except ObjectError:
            members.update(adding=before, dropping=Scope())
            return
        added = [ObjectRef.of(obj) for each in listed for _, obj in each if not _is_going(obj)]
        if added:
            members.update(adding=_scope_around(added), dropping=Scope())

    def _allowed(self, entry: str) -> Resource:
        api_version, _, kind = entry.removeprefix("core/").removeprefix("/").rpartition("/")
        if entry.count("/") != 2:
            raise InputError("--prune-allowlist takes GROUP/VERSION/KIND, such as core/v1/Secret")
        if resource := self._session.discovery.find(api_version, kind):
            return resource
        raise InputError(f"--prune-allowlist names {entry}, a type that the server does not have")

    def _places(self, scope: Scope) -> Iterator[tuple[Resource, str]]:
        session, namespaces = self._session, scope.namespaces
        if self._set:
            catalog = session.discovery.catalog()
            groups = {group for group, _ in scope.kinds}
            for api_version, error in catalog.unreadable.items():
                if api_version.rpartition("/")[0] in groups:
                    raise ObjectError(
                        f"nothing is pruned, as {api_version} is unreadable: {error.in_full()}"
                    )
            resources = [each for each in catalog.resources if each.group_kind in scope.kinds]
        else:
            resources = self._allowlist or list(self._default_resources())
            namespaces |= {session.namespace} if session.namespace_is_explicit else set()
        for resource in resources:
            for namespace in sorted(namespaces) if resource.namespaced else [""]:
                yield resource, namespace

    def _default_resources(self) -> Iterator[Resource]:
        for api_version, kinds in _DEFAULT_KINDS.items():
            served = self._session.discovery.find_all(api_version, kinds)
            yield from (served[kind] for kind in kinds if kind in served)

    def _list(self, place: tuple[Resource, str]) -> list[tuple[Resource, Object]]:
        resource = place[0]
        selector = f"{PART_OF}={self._set.id}" if self._set else self._options.selector
        # That a type is deprecated is no news to someone who did not name it.
        client = (
            self._session.client if self._allowlist else self._session.client.without_warnings()
        )
        try:
            listed = client.list(*place, selector=selector, metadata_only=True)
            return [(resource, obj) for obj in listed]
        except ApiError as error:
            if is_unknown(error, self._options):
                self._unknown.append(resource.address(place[1], "*"))
                return []
            advice = advice_on_rights(error, self._options)
            raise ObjectError(
                f"nothing is pruned, as {resource} can't be listed: {error}{advice}"
            ) from None

    def _named_uids(self, listed: list[tuple[Resource, Object]]) -> Iterator[str]:
        """By uid, because two groups can serve one object."""
        return (metadata(obj)["uid"] for _, obj in listed if ObjectRef.of(obj) in self._named)

    def _was_applied(self, obj: Object) -> bool:
        """Controllers copy labels and annotations onto what they make, so neither is proof."""
        record = read_record(obj)
        appliers = (self._options.applier, STOCK_MANAGER)
        return bool(record and is_own_record(record, obj)) or any(
            is_applied_by(obj, manager) for manager in appliers
        )

    def _delete(self, resource: Resource, obj: Object, name: str) -> DetailedResult | None:
        client, options = self._session.client, self._options
        address, uid = resource.address_of(obj), metadata(obj)["uid"]
        change = None
        try:
            if options.with_changes and (live := self._read_unless_unknown(address)):
                schema = partial(self._session.schemas.of, resource)
                mask = options.sensitivity.of_live(live, schema, resource.names)
                change = mask_change(mask, live, None)
            if not options.dry_run:
                client.delete(address, options.deletion.options(uid=uid))
                if options.deletion.wait:
                    wait_until_gone(client, address, uid, options.timeout)
        except ObjectError as error:
            if isinstance(error, ApiError) and error.code == 409:
                return None  # another object has taken its name
            why = f"{name}: cannot be pruned: {error}"
            return DetailedResult(Result(address.ref, "failed", resource.api_version, error=why))
        return DetailedResult(Result(address.ref, "pruned", resource.api_version), change=change)

    def _read_unless_unknown(self, address: Address) -> Object | None:
        try:
            return self._session.client.get(address)
        except ApiError as error:
            if is_unknown(error, self._options):
                return None
            raise


def _is_going(obj: Object) -> bool:
    return "deletionTimestamp" in metadata(obj)


def _scope_of(targets: Sequence[Target]) -> Scope:
    return _scope_around([target.ref for target in targets])


def _scope_around(refs: Sequence[ObjectRef]) -> Scope:
    namespaces = frozenset(ref.namespace for ref in refs if ref.namespace)
    return Scope(frozenset(ref.group_kind for ref in refs), namespaces)
