"""Selecting live objects and visiting each, while noting what could not be read."""

import contextlib
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import NamedTuple, TypeVar

from kubectl_safeapply.cluster.api_error import ApiError
from kubectl_safeapply.cluster.session import Session
from kubectl_safeapply.errors import InputError, ObjectError
from kubectl_safeapply.kube.kinds import CONFIG_MAP, CRD, SECRET, is_built_in
from kubectl_safeapply.kube.objects import uid_of
from kubectl_safeapply.kube.paths import Object
from kubectl_safeapply.kube.resources import NAMESPACES, Address, Resource, is_path_step
from kubectl_safeapply.kube.selectors import parse_selector
from kubectl_safeapply.kube.workloads import WORKLOADS, owner_references
from kubectl_safeapply.parallel import in_parallel
from kubectl_safeapply.results import Coverage, Listener, Unreadable
from kubectl_safeapply.scan.owned import may_own, owned_among
from kubectl_safeapply.secrecy.detect.findings import Findings
from kubectl_safeapply.secrecy.detect.knowledge import Knowledge

Seen = TypeVar("Seen")

NOT_FOUND = "NotFound: there is no such object"

# Keep pages small: many kinds are listed in parallel, and each list holds a page in memory.
_PAGE_SIZE = 250
# events.k8s.io duplicates the core Events. ComponentStatuses store nothing, and listing them makes
# the server probe the control plane.
_NEVER_SCANNED = ("events.events.k8s.io", "componentstatuses")


@dataclass(frozen=True)
class Selection:
    """The objects asked for: `TYPE[,TYPE] [NAME...]`, `TYPE/NAME...`, or by default all."""

    arguments: Sequence[str] = ()
    all_namespaces: bool = False
    selector: str = ""

    def __post_init__(self) -> None:
        parse_selector(self.selector)
        if len({"/" in text for text in self.arguments}) > 1:
            raise InputError("write either TYPE NAME... or TYPE/NAME..., but do not mix the two")
        for kind, name in self.pairs:
            if not kind or (name is not None and not is_path_step(name)):
                raise InputError("a type or name is empty or malformed; write TYPE or TYPE/NAME")
        if self.has_names and self.selector:
            raise InputError("a name cannot be given together with -l")
        if self.has_names and self.all_namespaces:
            raise InputError("a name cannot be given together with -A; give its namespace by -n")

    @property
    def pairs(self) -> list[tuple[str, str | None]]:
        """The selection as (type, name) pairs. The name None means all objects of the type."""
        if not self.arguments:
            return []
        first, *names = self.arguments
        if "/" in first:
            return [(text.partition("/")[0], text.partition("/")[2]) for text in self.arguments]
        wanted: Sequence[str | None] = names or (None,)
        return [(kind.strip(), name) for kind in first.split(",") for name in wanted]

    @property
    def has_names(self) -> bool:
        return any(name is not None for _, name in self.pairs)


def doubt_about(selector: str, objects: int, *, lacks_namespace: bool) -> str:
    """Why a scan's namespace or selector may be a typo, or "" if nothing suggests that."""
    if lacks_namespace:
        return "no such namespace"
    return "the selector matches nothing" if selector and not objects else ""


class _Source(NamedTuple):
    """One read of a scan: a list request for a type, or a get of the object `name`."""

    resource: Resource
    name: str | None
    selector: str = ""
    was_asked_for: bool = False  # whether the user named the type or its category
    is_optional: bool = False  # whether a Forbidden is ignored instead of reported


class Scan:
    """Visits the selected live objects. After `visit`, `coverage` tells how much was read."""

    def __init__(self, session: Session, selection: Selection, listener: Listener) -> None:
        self.session = session
        self._selection = selection
        self._listener = listener
        self.namespace = "" if selection.all_namespaces else session.namespace
        self._lock = threading.Lock()
        self._objects = 0
        self._has_read = self._saw_namespace = self._lacks_namespace = False
        self._unreadable: list[Unreadable] = []
        self.forbidden: dict[Unreadable, Resource] = {}  # the types that the user may not list
        self._selected_uids: dict[Resource, set[str | None]] = {}
        self._sources = list(dict.fromkeys(self._find_sources()))

    def visit(
        self,
        activity: str,
        look: Callable[[Address, Object], Iterable[Seen]],
        *,
        reads_contents: Callable[[Resource], bool] = lambda _resource: False,
        is_late: Callable[[Resource], bool] = lambda _resource: False,
        with_owned: bool = False,
    ) -> list[Seen]:
        """Calls `look` on each object, in many threads, and returns all that it yields.

        `look` gets only an object's metadata, unless `reads_contents` is true for its type. Types
        for which `is_late` is true are visited after the rest. With `with_owned`, the objects that
        the selected ones own are visited last.
        A failed read, or an ObjectError from `look`, is not raised but noted in `coverage`.
        """
        with_owned &= bool(self._selection.arguments or self._selection.selector)

        def walk(source: _Source, only: Collection[str | None] | None = None) -> list[Seen]:
            found: list[Seen] = []
            for obj in self._read(source, not reads_contents(source.resource)):
                if only is not None and uid_of(obj) not in only:
                    continue
                address = source.resource.address_of(obj)
                try:
                    found += look(address, obj)
                except ObjectError as error:
                    what = address.ref.describe(with_namespace=self._selection.all_namespaces)
                    self._unreadable.append(Unreadable(what, str(error), is_error=True))
                with self._lock:
                    self._objects += 1
                    if with_owned:
                        self._selected_uids.setdefault(source.resource, set()).add(uid_of(obj))
                    self._saw_namespace |= bool(address.namespace)
                    self._listener.progress(activity, self._objects, None)
            return found

        walked, workers = [], self.session.workers
        for late in (False, True):
            sources = [each for each in self._sources if is_late(each.resource) == late]
            walked += in_parallel(walk, sources, workers)
        if owned := self._owned():
            walked += in_parallel(lambda each: walk(each, owned[each]), list(owned), workers)
        if self.namespace and not self._saw_namespace and not self._selection.has_names:
            self._warn_if_namespace_is_absent()
        return [each for found in walked for each in found]

    def _owned(self) -> dict[_Source, set[str | None]]:
        """Returns the uids of what the selected objects own, keyed by the list request to use.

        Selected objects are left out. Returns `{}` unless `visit` was called with `with_owned`.
        """
        if not (owners := self._selected_uids):
            return {}
        # Ignore a 403 on Secrets if all owners are of built-in kinds. Those seldom own Secrets, and
        # the role `view`, which can't list Secrets, must be enough to audit a workload.
        all_built_in = all(is_built_in(owner.group) for owner in owners)
        sources = [
            _Source(resource, None, is_optional=all_built_in and resource.group_kind == SECRET)
            for resource in self._listable()
            if any(may_own(owner, resource) for owner in owners)
            and _Source(resource, None, "", True) not in self._sources
        ]

        def dependents(source: _Source) -> list[Object]:
            return [
                {"metadata": {"uid": uid_of(obj), "ownerReferences": owner_references(obj)}}
                for obj in self._read(source, metadata_only=True)
                if owner_references(obj)
            ]

        listed = in_parallel(dependents, sources, self.session.workers)
        uids = owned_among(chain(*listed), set(chain(*owners.values())))
        found = (uids.intersection(map(uid_of, each)) for each in listed)
        return {source: each for source, each in zip(sources, found, strict=True) if each}

    @property
    def has_all_workloads(self) -> bool:
        """Whether the scan has read every workload and pod in its namespaces."""
        closed = {resource.group_kind for resource in self.forbidden.values()}
        is_whole = not (self._selection.arguments or self._selection.selector)
        return is_whole and closed.isdisjoint(WORKLOADS) and not self.coverage.failed

    @property
    def coverage(self) -> Coverage:
        if not any(source.resource.namespaced for source in self._sources):
            scope = "in the cluster"
        elif not self.namespace:
            scope = "in all namespaces"
        elif all(source.resource.namespaced for source in self._sources):
            scope = f"in namespace {self.namespace}"
        else:
            scope = f"in namespace {self.namespace} and at cluster scope"
        unreadable = sorted(
            {each if self._has_read else each._replace(is_error=True) for each in self._unreadable}
        )
        selector = self._selection.selector
        doubt = doubt_about(selector, self._objects, lacks_namespace=self._lacks_namespace)
        return Coverage(scope, self._objects, tuple(unreadable), doubt)

    def _warn_if_namespace_is_absent(self) -> None:
        """Warns if the namespace is missing, as listing in it gives no error, just no objects."""
        with contextlib.suppress(ApiError):
            if not self.session.client.get(NAMESPACES.address("", self.namespace)):
                self._lacks_namespace = True
                self._listener.warn(f'there is no namespace "{self.namespace}"')

    def _read(self, source: _Source, metadata_only: bool) -> Iterator[Object]:
        resource, name, selector, was_asked_for, is_optional = source
        is_large = not metadata_only and resource.group_kind in (CONFIG_MAP, CRD)
        # Pass on deprecation warnings only for types that the user named.
        client = self.session.client if was_asked_for else self.session.client.without_warnings()
        what = str(resource if name is None else resource.address("", name).ref)
        try:
            if name is None:
                yield from client.list(
                    resource,
                    self.namespace,
                    selector=selector,
                    metadata_only=metadata_only,
                    page_size=_PAGE_SIZE // (10 if is_large else 1),
                )
            elif obj := client.get(
                resource.address(self.namespace, name), metadata_only=metadata_only
            ):
                yield obj
            else:
                raise ObjectError(NOT_FOUND)
        except ObjectError as error:
            is_one_of_many = not was_asked_for and isinstance(error, ApiError) and error.code == 403
            if is_one_of_many and is_optional:
                return
            why = "Forbidden: you may not list them" if is_one_of_many else str(error)
            self._unreadable.append(gap := Unreadable(what, why, is_error=not is_one_of_many))
            if is_one_of_many:
                self.forbidden[gap] = resource
        else:
            self._has_read = True

    def _listable(self) -> list[Resource]:
        served = self.session.discovery.catalog().resources
        return [each for each in served if "list" in each.verbs and str(each) not in _NEVER_SCANNED]

    def _find_sources(self) -> Iterator[_Source]:
        discovery, selector = self.session.discovery, self._selection.selector
        may_lack_types = not self._selection.arguments
        if may_lack_types:
            yield from (_Source(resource, None, selector) for resource in self._listable())
        for kind, name in self._selection.pairs:
            if named := discovery.find_by_name(kind):
                yield _Source(named, name, selector, True)
            elif members := [each for each in self._listable() if kind.lower() in each.categories]:
                may_lack_types = True
                yield from (_Source(member, name, selector, True) for member in members)
            else:
                broken = ", ".join(sorted(discovery.catalog().unreadable))
                hint = f"it may be in an API that cannot be read: {broken}" if broken else ""
                raise InputError(
                    f'the server doesn\'t have a resource type "{kind}"; '
                    + (hint or "`kubectl api-resources` lists those that it has")
                )
        if may_lack_types:
            self._unreadable += [
                Unreadable(f"the API {api_version}", error.in_full(), is_error=error.code != 403)
                for api_version, error in discovery.catalog().unreadable.items()
            ]


def learn_flagged_kinds(session: Session, knowledge: Knowledge) -> None:
    """Looks up each kind in a `--sensitive` flag, so that a flag may use the kind's short name."""
    for flag in knowledge.flags:
        if resource := session.discovery.find_by_name(flag.kind):
            knowledge.learn_names(resource.group_kind, resource.names)


def live_findings(session: Session, knowledge: Knowledge) -> Callable[[Address, Object], Findings]:
    """Returns a function that finds the sensitive fields of a live object, using its schema."""
    learn_flagged_kinds(session, knowledge)
    return lambda at, obj: Findings.of_live(
        obj, knowledge, partial(session.schemas.of, at.resource)
    )
