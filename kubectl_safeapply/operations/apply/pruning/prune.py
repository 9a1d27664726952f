"""`--prune`: deleting what was applied before, and is no longer in the input."""

from collections.abc import Iterator, Sequence

from kubectl_safeapply.cluster.resources import Resource
from kubectl_safeapply.errors import ObjectError
from kubectl_safeapply.manifests.manifest import Manifest
from kubectl_safeapply.objects import ObjectRef, is_being_deleted, metadata
from kubectl_safeapply.operations.apply.context import Context
from kubectl_safeapply.operations.apply.guards import MARKS_AGAINST_PRUNE, PRUNE
from kubectl_safeapply.operations.apply.moving.secrets import secret_of
from kubectl_safeapply.operations.apply.pruning.applyset import ApplySet, Scope
from kubectl_safeapply.operations.apply.pruning.in_use import DataInUse
from kubectl_safeapply.operations.apply.pruning.listing import Listed, Lister, Place, each_once
from kubectl_safeapply.operations.apply.pruning.removal import Remover
from kubectl_safeapply.operations.apply.stages import in_reverse_order
from kubectl_safeapply.operations.plan.lost_values import was_applied
from kubectl_safeapply.results import DetailedResult, Result

# kubectl's default list, without the protected kinds.
_DEFAULT_KINDS = {
    "v1": ["ConfigMap", "Endpoints", "Pod", "ReplicationController", "Secret", "Service"],
    "batch/v1": ["Job", "CronJob"],
    "networking.k8s.io/v1": ["Ingress"],
    "apps/v1": ["DaemonSet", "Deployment", "ReplicaSet", "StatefulSet"],
}


class Pruner:
    def __init__(
        self, context: Context, manifests: Sequence[Manifest], members: ApplySet | None
    ) -> None:
        self._session, self._options, self._listener, self._writer, self._ledger = context
        self._set = members
        session, options = self._session, self._options
        # That a type is deprecated is no news to someone who did not name it.
        client = session.client if options.prune_allowlist else session.client.without_warnings()
        selector = members.selector if members else options.selector
        self._lister = Lister(client, selector, options, session.workers)
        # Also those that the selector leaves out: their live labels may still match it.
        refs = [ObjectRef.of(manifest.body) for manifest in manifests]
        self._named = {
            ref._replace(namespace=namespace)
            for ref in refs
            for namespace in ("", ref.namespace or session.namespace)
        }
        # An object that is not applied this time keeps the Secret that its credentials went to.
        applied = {target.ref for target in self._ledger.targets if not target.manifest.is_locked}
        sources = (ref for ref in self._named - applied if ref.namespace)
        self._named |= {secret_of(ref) for ref in sources} | applied
        if members:
            self._named.add(members.parent.ref)
        self._remover = Remover(context, "pruned", self._named)
        self._at_the_start: Listed | ObjectError | None = None

    def fix_candidates(self) -> None:
        """Lists the candidates early, so that what another run applies meanwhile is not pruned."""
        try:
            self._at_the_start = self._not_in_input(self._scope())
        except ObjectError as error:
            self._at_the_start = error  # it stops only the prune
            return
        self._ledger.leaving = {
            address.ref
            for address, obj in self._at_the_start.items()
            if not self._remover.reason_to_spare(obj, PRUNE)
        }

    def prune(self) -> None:
        self._ledger.leaving.clear()
        if self._ledger.has_errors:
            self._listener.warn("nothing is pruned, because of the errors")
            return
        if isinstance(self._at_the_start, ObjectError):
            raise self._at_the_start
        scope = self._scope()
        # All is listed before anything is deleted, so a list that fails deletes nothing.
        found = self._not_in_input(scope)
        self._report_unknown()
        first = found if self._at_the_start is None else self._at_the_start
        # The others may be members that another field manager applies, and will prune.
        ours = {
            address: obj
            for address, obj in found.items()
            if address in first and was_applied(obj, self._options)
        }
        staying = set(found)
        self._remover.spared += [
            address.ref
            for address, obj in found.items()
            if address not in ours and "ownerReferences" not in metadata(obj)
        ]
        has_waited = self._options.wait_ready and self._writer.is_real
        in_use = DataInUse(self._session.client, self._ledger, has_waited=has_waited)
        guards = (*PRUNE, in_use.guard)
        for address in (address for group in in_reverse_order(ours) for address in group):
            name = address.ref.describe(with_namespace=len(scope.namespaces) > 1)
            if detail := self._remover.remove(address, ours[address], guards, name, first[address]):
                self._ledger.pruned.append(detail)
                if not detail.result.error:
                    staying.remove(address)
                    if self._options.deletion.cascade != "orphan":
                        self._ledger.leaving.add(address.ref)
        if self._set and self._writer.is_real:
            refs = [target.ref for target in self._ledger.targets] + [each.ref for each in staying]
            remaining = Scope.around(refs)
            self._narrow(self._set, remaining, scope.without(remaining))

    def _scope(self) -> Scope:
        in_use = Scope.around(target.ref for target in self._ledger.targets)
        return self._set.scope.joined(in_use) if self._set else in_use

    def _not_in_input(self, scope: Scope) -> Listed:
        try:
            listed = self._lister.list_all(self._places(scope))
        except ObjectError as error:
            raise ObjectError(f"nothing is pruned, as {error}") from None
        self._remover.protect_from_owners(listed.values(), MARKS_AGAINST_PRUNE)
        named = {metadata(obj)["uid"] for each, obj in listed.items() if each.ref in self._named}
        return {
            address: obj
            for address, obj in each_once(listed).items()
            if metadata(obj)["uid"] not in named and not is_being_deleted(obj)
        }

    def _report_unknown(self) -> None:
        parent = [self._set.parent] if self._set and self._set.is_unknown else []
        unknown = sorted(parent + self._lister.unknown, key=lambda address: address.ref)
        for address in unknown:
            result = Result(address.ref, "unknown", address.resource.api_version)
            self._ledger.pruned.append(DetailedResult(result, hides_deletions=True))

    def _narrow(self, members: ApplySet, remaining: Scope, emptied: Scope) -> None:
        """Takes kinds and namespaces off the parent, unless another run has just used them."""
        before, after = members.update(adding=remaining, dropping=emptied)
        if before == after:
            return
        # The other run writes its member and then reads the parent; we do the reverse. So one of
        # us sees what the other did.
        try:
            kept = set(members.places(after))
            listed = self._lister.list_all([at for at in members.places(before) if at not in kept])
        except ObjectError:
            members.update(adding=before)
            return
        if added := [address.ref for address, obj in listed.items() if not is_being_deleted(obj)]:
            members.update(adding=Scope.around(added))

    def _places(self, scope: Scope) -> list[Place]:
        if self._set:
            return self._set.places(scope)
        if self._session.namespace_is_explicit:
            scope = scope.joined(Scope(namespaces=frozenset([self._session.namespace])))
        return scope.places(self._remover.allowlist or self._default_resources())

    def _default_resources(self) -> Iterator[Resource]:
        for api_version, kinds in _DEFAULT_KINDS.items():
            served = self._session.discovery.find_all(api_version, kinds)
            yield from (served[kind] for kind in kinds if kind in served)
