"""ApplySets: objects with a common label, and a parent that lists their kinds and namespaces."""

import base64
import hashlib
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from kubectl_safeapply._version import VERSION
from kubectl_safeapply.cluster.api_error import ApiError
from kubectl_safeapply.cluster.client import WriteOptions
from kubectl_safeapply.cluster.conditional_write import ConditionalWriter
from kubectl_safeapply.cluster.listing import Place, list_all
from kubectl_safeapply.cluster.session import Session
from kubectl_safeapply.errors import InputError, ObjectError
from kubectl_safeapply.kube.annotations import PART_OF
from kubectl_safeapply.kube.kinds import CRD, DATA_KINDS, is_built_in
from kubectl_safeapply.kube.objects import ObjectRef, annotations, version_of
from kubectl_safeapply.kube.paths import Object, as_list, get_at
from kubectl_safeapply.kube.resources import CONFIG_MAPS, SECRETS, Resource
from kubectl_safeapply.options import Context, is_unknown
from kubectl_safeapply.plan.targets import Target

_ID = "applyset.kubernetes.io/id"
_TOOLING = "applyset.kubernetes.io/tooling"
_KINDS = "applyset.kubernetes.io/contains-group-kinds"
_RESOURCES = "applyset.kubernetes.io/contains-group-resources"  # kubectl 1.27 wrote this one
_NAMESPACES = "applyset.kubernetes.io/additional-namespaces"
# We name `kubectl` as the tool so that it can apply our sets too: it refuses other tools' sets.
_TOOL = "kubectl"
_IS_PARENT_TYPE = "applyset.kubernetes.io/is-parent-type"
_CRDS = Resource(CRD[0], "v1", CRD[1], "customresourcedefinitions", namespaced=False)


class Scope(NamedTuple):
    """The kinds and namespaces in which a prune or a teardown looks for objects."""

    kinds: frozenset[tuple[str, str]] = frozenset()
    namespaces: frozenset[str] = frozenset()

    @classmethod
    def covering(cls, refs: Iterable[ObjectRef]) -> "Scope":
        listed = list(refs)
        namespaces = frozenset(ref.namespace for ref in listed if ref.namespace)
        return cls(frozenset(ref.group_kind for ref in listed), namespaces)

    def places(self, resources: Iterable[Resource]) -> list[Place]:
        return [
            (resource, namespace)
            for resource in resources
            for namespace in (sorted(self.namespaces) if resource.namespaced else [""])
        ]

    def joined(self, other: "Scope") -> "Scope":
        return Scope(self.kinds | other.kinds, self.namespaces | other.namespaces)

    def without(self, other: "Scope") -> "Scope":
        return Scope(self.kinds - other.kinds, self.namespaces - other.namespaces)


_NOTHING = Scope()


class ApplySet:
    """The ApplySet that `--applyset` names. The constructor reads and checks its parent."""

    def __init__(self, context: Context) -> None:
        session, options, listener = context
        self._session = session
        self._options = options
        self.is_unknown = False  # true if a `diff --read-only` is forbidden to read the parent
        type_name, _, name = options.applyset.rpartition("/")
        discovery = session.discovery
        resource = (
            discovery.find_by_name(type_name) if type_name else discovery.find("v1", "Secret")
        )
        if resource is None or not name:
            raise InputError(
                "--applyset takes [RESOURCE[.GROUP]/]NAME, of a type that the server has"
            )
        if options.applyset_namespace == "":
            raise InputError("--applyset-namespace is empty; check for an unset variable")
        is_custom = not is_built_in(resource.group)
        if not is_custom and resource.group_kind not in DATA_KINDS:
            raise InputError("an ApplySet's parent is a Secret, a ConfigMap or a custom resource")
        self.parent = resource.address(options.applyset_namespace or session.namespace, name)
        ref = self.parent.ref
        digest = hashlib.sha256(f"{name}.{ref.namespace}.{ref.kind}.{ref.group}".encode()).digest()
        self.id = f"applyset-{base64.urlsafe_b64encode(digest).decode().rstrip('=')}-v1"
        self.member_labels = {PART_OF: self.id}
        self.selector = f"{PART_OF}={self.id}"
        self.live_parent = live = self._read_parent()
        if is_custom and not self.is_unknown:
            self._check_custom_parent(live, listener.warn)
        # The parent's own namespace is always in scope, and is left out of its annotation.
        self._home = Scope(namespaces=frozenset(filter(None, [ref.namespace])))
        self.scope = self._scope_of(live)  # as read from the parent; `update` doesn't change it
        if self.is_unknown and session.stand_ins.known:  # `diff --base` supplies the members
            self.is_unknown = False
            self.scope = self._home.joined(Scope.covering(session.stand_ins.objects))

    def refuse_parent_among(self, targets: Sequence[Target]) -> None:
        for target in targets:
            if target.ref == self.parent.ref:
                why = "has the name of its ApplySet's parent; give --applyset another name"
                raise InputError(target.message(why))

    def read_again(self) -> None:
        """Reads the parent again, and widens `scope` by what other runs have added to it."""
        if live := self._read_parent():
            self.live_parent, self.scope = live, self.scope.joined(self._scope_of(live))

    def announce(self, targets: Iterable[Target]) -> None:
        """Adds the targets' kinds and namespaces to the parent, so a later prune finds them."""
        self.update(adding=Scope.covering(target.ref for target in targets))

    def places(self, scope: Scope) -> list[Place]:
        """The types and namespaces to list. Fails if discovery failed for a group in `scope`."""
        catalog = self._session.discovery.catalog()
        groups = {group for group, _ in scope.kinds}
        for api_version, error in catalog.unreadable.items():
            if api_version.rpartition("/")[0] in groups:
                raise ObjectError(f"{api_version} is unreadable: {error.in_full()}")
        return scope.places(each for each in catalog.resources if each.group_kind in scope.kinds)

    def update(self, *, adding: Scope, dropping: Scope = _NOTHING) -> tuple[Scope, Scope]:
        """Changes the scope in the live parent's annotations. Returns the old and the new scope."""

        def attempt(live: Object | None) -> tuple[Scope, Scope]:
            before = self._scope_of(live)
            after = self._home.joined(before.without(dropping)).joined(adding)
            if after != before or not live:
                self._write(after.without(self._home), live)
            return before, after

        state = ConditionalWriter(self._session.client, self.parent, self._read_parent())
        try:
            return state.retry(attempt)
        except ApiError as error:
            why = f"cannot write the ApplySet's parent {self.parent.ref}: {error}"
            raise ObjectError(why) from None

    def _read_parent(self) -> Object | None:
        try:
            return self._session.client.get(self.parent)
        except ObjectError as error:
            if is_unknown(error, self._options):
                self.is_unknown = True
                return None
            raise InputError(
                f"cannot read the ApplySet's parent {self.parent.ref}: {error}"
            ) from None

    def _check_custom_parent(self, live: Object | None, warn: Callable[[str], None]) -> None:
        name = str(self.parent.resource)
        if live is None:
            raise InputError(
                f"the ApplySet's parent {self.parent.ref} is a custom resource, so create it first"
            )
        try:
            crd = self._session.client.get(_CRDS.address("", name), metadata_only=True)
        except ApiError as error:
            warn(f"cannot tell whether the CRD {name} has the label {_IS_PARENT_TYPE}: {error}")
            return
        if get_at(crd, ("metadata", "labels", _IS_PARENT_TYPE)) != "true":
            raise InputError(
                f"{name} cannot be an ApplySet's parent, and kubectl would refuse the set; "
                f"give its CRD the label {_IS_PARENT_TYPE}=true"
            )

    def _write(self, scope: Scope, live: Object | None) -> None:
        resource = self.parent.resource
        kinds = (f"{kind}.{group}".rstrip(".") for group, kind in scope.kinds)
        listed = {
            _TOOLING: f"{_TOOL}/safeapply-v{VERSION}",
            _KINDS: ",".join(sorted(kinds)),
            _NAMESPACES: ",".join(sorted(scope.namespaces)),
        }
        meta = {"name": self.parent.name, "labels": {_ID: self.id}, "annotations": listed}
        # If we saw no parent, send resourceVersion 1, which no object has. The apply then creates
        # the parent, but conflicts if another run has just created it.
        meta["resourceVersion"] = version_of(live) or "1"
        body = {"apiVersion": resource.api_version, "kind": resource.kind, "metadata": meta}
        self._session.client.apply(self.parent, body, WriteOptions("kubectl-applyset"), force=True)

    def _scope_of(self, parent: Object | None) -> Scope:
        """The scope in `parent`'s annotations. Raises InputError if `parent` is not this set's."""
        if parent is None:
            return self._home
        listed = annotations(parent)
        if str(listed.get(_TOOLING, "")).partition("/")[0] != _TOOL:
            raise InputError(
                f"{self.parent.ref} exists, but is not the parent of an ApplySet that kubectl "
                "keeps; choose another name"
            )
        if get_at(parent, ("metadata", "labels", _ID)) != self.id:
            raise InputError(f"the ApplySet's parent {self.parent.ref} must have {_ID}={self.id}")

        def entries(annotation: str) -> list[str]:
            return list(filter(None, str(listed.get(annotation, "")).split(",")))

        kinds = {(group, kind) for kind, _, group in (e.partition(".") for e in entries(_KINDS))}
        older = map(self._session.discovery.find_by_name, entries(_RESOURCES))
        kinds |= {resource.group_kind for resource in older if resource}
        return self._home.joined(Scope(frozenset(kinds), frozenset(entries(_NAMESPACES))))


def name_of_set(session: Session, set_id: str, near: str) -> str:
    """Returns the name of the set's parent, or `set_id` if none is found.

    The namespace `near` is searched first, then the session's namespace, and then all namespaces.
    """
    for namespace in dict.fromkeys([near or session.namespace, session.namespace, ""]):
        places = [(SECRETS, namespace), (CONFIG_MAPS, namespace)]
        found = list_all(session, places, selector=f"{_ID}={set_id}", metadata_only=True).values()
        for parent in (ObjectRef.of(obj) for listed in found for obj in as_list(listed)):
            return parent.describe(with_namespace=parent.namespace != near)
    return set_id
