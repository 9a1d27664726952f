"""`--prune`: deleting what was applied before, and is no longer in the input."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from kubectl_safeapply.cluster.listing import Place, get_all
from kubectl_safeapply.cluster.session import Session
from kubectl_safeapply.deletion.applyset import ApplySet, Scope
from kubectl_safeapply.deletion.gate import Case, Guard
from kubectl_safeapply.deletion.guards import PRUNE
from kubectl_safeapply.deletion.removal import (
    Candidate,
    Listed,
    Removal,
    Remover,
    allowed_resources,
    each_once,
    list_selected,
    predict_deletions,
)
from kubectl_safeapply.deletion.ties import Ties
from kubectl_safeapply.errors import ObjectError
from kubectl_safeapply.kube.objects import (
    ObjectRef,
    holds_values,
    is_being_deleted,
    metadata,
    uid_of,
    version_of,
)
from kubectl_safeapply.kube.paths import Object
from kubectl_safeapply.kube.resources import Address, Resource
from kubectl_safeapply.manifests.manifest import Manifest, refs_of
from kubectl_safeapply.options import Context
from kubectl_safeapply.plan.other_writers import was_applied
from kubectl_safeapply.plan.targets import Target
from kubectl_safeapply.secrecy.detect.findings import Findings

# kubectl's default allowlist. Unlike kubectl, we don't prune the Namespaces, PVs and PVCs on it,
# but only warn about them.
_DEFAULT_KINDS = {
    "v1": [
        *("ConfigMap", "Endpoints", "Namespace", "PersistentVolume", "PersistentVolumeClaim"),
        *("Pod", "ReplicationController", "Secret", "Service"),
    ],
    "batch/v1": ["Job", "CronJob"],
    "networking.k8s.io/v1": ["Ingress"],
    "apps/v1": ["DaemonSet", "Deployment", "ReplicaSet", "StatefulSet"],
}


@holds_values
class Leftovers(NamedTuple):
    """The live objects in a prune's scope that are not in the input.

    In the methods, `written` holds the input's objects as they will be after the run.
    """

    candidates: list[Candidate]  # the leftovers that this plugin or kubectl has applied
    others: Listed  # the other leftovers, which may belong to another field manager
    unseen: list[Address]  # what a `diff --read-only` is forbidden to read
    in_scope: Listed  # everything that was listed, including the input's objects
    case: Case
    spans_namespaces: bool

    def unspared(self, written: Mapping[ObjectRef, Object]) -> Collection[ObjectRef]:
        """Predicts which candidates the guards will allow to be deleted. Deletes nothing."""
        return self._case(written, PRUNE).going

    def delete(self, written: Mapping[ObjectRef, Object], last: Guard) -> Iterator[Removal]:
        """Deletes the candidates that pass the usual guards and the extra guard `last`."""
        remover = Remover((*PRUNE, last), "pruned", self.spans_namespaces)
        case = self._case(written, remover.guards)
        yield from remover.delete_in_order(self.candidates, case)
        case.ties.say_what_was_left_out()

    def _case(self, written: Mapping[ObjectRef, Object], guards: Sequence[Guard]) -> Case:
        others = self.others.items()
        unowned = [at.ref for at, obj in others if "ownerReferences" not in metadata(obj)]
        ties = Ties(self.case.context, written, self.in_scope)
        return predict_deletions(
            self.candidates, guards, self.case._replace(ties=ties, spared=unowned)
        )


class Prune:
    """Finds the objects to prune, in the ApplySet `members` or else by the label selector."""

    def __init__(
        self,
        context: Context,
        manifests: Sequence[Manifest],
        targets: Sequence[Target],
        members: ApplySet | None,
    ) -> None:
        self._context = context
        self._set = members
        self._selector = members.selector if members else context.options.selector
        self._allowlist = allowed_resources(context)
        named = refs_of(manifests, context.session.namespace) | {each.ref for each in targets}
        named |= {members.parent.ref} if members else set()
        unlocked = {resource.group_kind for resource in self._allowlist}
        self._case = Case(context, Ties(context, {}, {}), {}, unlocked, named)

    def read(self, targets: Sequence[Target]) -> Leftovers:
        """Lists the leftovers, and gets the full content of each candidate."""
        found = self._list(targets)
        session, knowledge = self._context.session, self._context.options.knowledge
        whole = get_all(session, (each.address for each in found.candidates))

        def with_content(candidate: Candidate) -> Candidate:
            resource, obj = candidate.address.resource, whole[candidate.address]
            if not isinstance(obj, dict):
                return candidate._replace(refusal=obj)
            knowledge.learn_names(resource.group_kind, resource.names)
            findings = Findings.of_live(obj, knowledge, partial(session.schemas.of, resource))
            return candidate._replace(state=obj, findings=findings)

        return found._replace(candidates=list(map(with_content, found.candidates)))

    def look_again(self, first: Leftovers, targets: Sequence[Target]) -> Leftovers:
        """Lists the leftovers again. An object that was no candidate in `first` is not pruned."""
        now, earlier = self._list(targets), {each.address.ref: each for each in first.candidates}
        candidates, others = [], dict(now.others)
        for address, state, *_ in now.candidates:
            if not (old := earlier.get(address.ref)):
                others[address] = state
            elif version_of(old.state) == version_of(state):
                candidates.append(old._replace(address=address))
            else:
                candidates.append(old._replace(address=address, state=state))
        return now._replace(candidates=candidates, others=others)

    def narrow_the_set(
        self, targets: Sequence[Target], found: Leftovers, removals: Iterable[Removal]
    ) -> None:
        """Drops from the ApplySet's parent each kind and namespace that has no members left."""
        if not (members := self._set):
            return
        spared = (each.ref for each in removals if not each.is_deleted)
        remaining = Scope.covering(
            [*spared, *(e.ref for e in targets), *(e.ref for e in found.others)]
        )
        emptied = self._scope(targets).without(remaining)
        before, after = members.update(adding=remaining, dropping=emptied)
        if before == after:
            return
        # Another run may be adding a member. It writes the member and then reads the parent, while
        # we write the parent and then list members. So one of the two runs sees the other's write.
        try:
            kept = set(members.places(after))
            dropped = [place for place in members.places(before) if place not in kept]
            listed, _ = list_selected(self._context, dropped, self._selector)
        except ObjectError:
            members.update(adding=before)
            return
        if added := [address.ref for address, obj in listed.items() if not is_being_deleted(obj)]:
            members.update(adding=Scope.covering(added))

    def _scope(self, targets: Sequence[Target]) -> Scope:
        in_use = Scope.covering(target.ref for target in targets)
        return self._set.scope.joined(in_use) if self._set else in_use

    def _list(self, targets: Sequence[Target]) -> Leftovers:
        """Lists the metadata of all objects in scope. Raises ObjectError if a request fails."""
        scope = self._scope(targets)
        try:
            places = self._places(scope)
            listed, unseen = list_selected(self._context, places, self._selector)
        except ObjectError as error:
            raise ObjectError(f"nothing is pruned, as {error}") from None
        named = {uid_of(obj) for each, obj in listed.items() if each.ref in self._case.in_input}
        candidates, others = [], {}
        for address, obj in each_once(listed).items():
            if uid_of(obj) in named or is_being_deleted(obj):
                continue
            if was_applied(obj, self._context.options):
                candidates.append(Candidate(address, obj, chosen=obj))
            else:
                others[address] = obj
        unseen += [self._set.parent] if self._set and self._set.is_unknown else []
        if (base := self._context.session.stand_ins).is_partial:
            from_base = (at for at in places if (*at[0].group_kind, at[1]) in base.unlistable)
            unseen += (resource.address(namespace, "*") for resource, namespace in from_base)
        unseen.sort(key=lambda each: each.ref)
        return Leftovers(candidates, others, unseen, listed, self._case, len(scope.namespaces) > 1)

    def _places(self, scope: Scope) -> list[Place]:
        session = self._context.session
        if self._set:
            return self._set.places(scope)
        if session.namespace_is_explicit:
            scope = scope.joined(Scope(namespaces=frozenset([session.namespace])))
        # With `--all`, skip cluster-scoped kinds, or we would warn about every Namespace and PV.
        usual = (each for each in _default_resources(session) if each.namespaced or self._selector)
        return scope.places(self._allowlist or usual)


def _default_resources(session: Session) -> Iterator[Resource]:
    for api_version, kinds in _DEFAULT_KINDS.items():
        served = session.discovery.find_all(api_version, kinds)
        yield from (served[kind] for kind in kinds if kind in served)
