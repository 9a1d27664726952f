"""`audit --contents`: credentials anywhere in objects, each under the object that people manage."""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from typing import Literal, NamedTuple

from kubectl_safeapply.cluster.resources import Address
from kubectl_safeapply.cluster.session import Session
from kubectl_safeapply.merge.pointers import Pointer
from kubectl_safeapply.objects import (
    SECRET,
    Object,
    ObjectRef,
    Path,
    controller_of,
    format_step,
    uid_of,
)
from kubectl_safeapply.operations.records.exports import Export
from kubectl_safeapply.operations.records.occurrences import (
    TEMPLATE,
    Occurrence,
    moved_fields,
    occurrences_in,
    template_path,
)
from kubectl_safeapply.operations.records.selection import Scan, Selection
from kubectl_safeapply.results import Coverage, Exposure, Listener
from kubectl_safeapply.secrecy.finding.findings import Findings
from kubectl_safeapply.secrecy.finding.knowledge import Knowledge
from kubectl_safeapply.secrecy.showing.masking import mask_text

# These are read last, when it is known which fields their owners have named.
_KINDS_OF_COPIES = ("Pod", "ReplicaSet", "ControllerRevision", "Job")


def audit_cluster_contents(
    session: Session, selection: Selection, knowledge: Knowledge, listener: Listener
) -> tuple[list[Exposure], Coverage]:
    scan, census = Scan(session, selection, listener), _Census(knowledge)

    def look(address: Address, obj: Object) -> Sequence[None]:
        knowledge.learn_names(address.resource.group_kind, address.resource.names)
        census.add(obj, lambda _path: "")
        return ()

    visit = partial(scan.visit, "auditing", look, metadata_only=False, spares_secrets=True)
    visit(types=lambda resource: resource.kind not in _KINDS_OF_COPIES)
    visit(types=lambda resource: resource.kind in _KINDS_OF_COPIES)
    knowledge.warn_of_idle(listener.warn)
    return census.exposures(), scan.coverage


def audit_export_contents(
    export: Export, knowledge: Knowledge, listener: Listener
) -> tuple[list[Exposure], Coverage]:
    census, copies = _Census(knowledge), []
    for manifest in export.objects(listener):
        if manifest.body["kind"] in _KINDS_OF_COPIES and controller_of(manifest.body):
            copies.append(manifest)
        else:
            census.add(manifest.body, manifest.where)
    for manifest in copies:
        census.add(manifest.body, manifest.where)
    knowledge.warn_of_idle(listener.warn)
    return census.exposures(), export.coverage


class _Seen(NamedTuple):
    """All that is kept of an object, as a cluster's objects would not fit in memory."""

    ref: ObjectRef
    uid: str | None
    controller: tuple[ObjectRef, str | None] | None
    template: Path
    public: Sequence[Pointer]
    occurrences: list[Occurrence]
    named: Collection[Path]  # the fields that hold a credential in each of its copies


class _Census:
    """Any thread may add to it."""

    def __init__(self, knowledge: Knowledge) -> None:
        self._knowledge = knowledge
        self._seen: list[_Seen] = []
        self._named: dict[str, set[Path]] = {}  # by namespace

    def add(self, obj: Object, where: Callable[[Path], str]) -> None:
        ref, owner = ObjectRef.of(obj), controller_of(obj)
        findings = Findings.of_live(obj, self._knowledge, heeds_public=False)
        named = self._named.setdefault(ref.namespace, set())
        occurrences = list(occurrences_in(findings, where, named if owner else ()))
        certain = (each.field for each in occurrences if not each.found.is_guess)
        own = () if owner else (*certain, *moved_fields(obj))
        named.update(own)
        controller = None
        # A Node stands as the owner of its static pods, but nobody manages those through it.
        if owner and owner.get("kind") != "Node":
            name = ObjectRef.of(owner)._replace(
                namespace=ref.namespace, name=str(owner.get("name"))
            )
            controller = name, owner.get("uid")
        template, public = template_path(obj) or (), findings.clues.public
        self._seen.append(_Seen(ref, uid_of(obj), controller, template, public, occurrences, own))

    def exposures(self) -> list[Exposure]:
        by_ref = {each.ref: each for each in self._seen}
        families: dict[int, tuple[_Seen, list[Occurrence]]] = {}
        for seen in sorted((each for each in self._seen if each.occurrences), key=lambda s: s.ref):
            top = _managed_through(seen, by_ref)
            copies = families.setdefault(id(top), (top, []))[1]
            copies += () if top is seen else seen.occurrences
        found = [each for top, copies in families.values() for each in _exposures(top, copies)]
        return sorted(found, key=lambda each: (each.ref.namespace, str(each.ref), each.field))


def _managed_through(seen: _Seen, by_ref: dict[ObjectRef, _Seen]) -> _Seen:
    """The topmost of its controllers that was read, or the object itself."""
    passed = set()
    while seen.controller and seen.ref not in passed:
        passed.add(seen.ref)
        ref, uid = seen.controller
        owner = by_ref.get(ref) or by_ref.get(ref._replace(namespace=""))
        if owner is None or (uid and owner.uid and uid != owner.uid):
            break
        seen = owner
    return seen


def _exposures(top: _Seen, copies: list[Occurrence]) -> Iterator[Exposure]:
    """A copy belongs to the same field or, if it has moved, to one with the same values."""
    own = sorted(top.occurrences, key=lambda each: bool(each.annotation))
    groups: dict[Path, list[Occurrence]] = {}
    by_values: dict[frozenset[str], Path] = {}
    for number, each in enumerate([*own, *copies]):
        is_a_field_of_top = number < len(own) and not each.annotation
        is_placed = is_a_field_of_top or each.field in groups or top.ref.group_kind == SECRET
        field = each.field if is_placed else by_values.get(each.values, each.field)
        if each.is_assumed and each.field not in top.named:
            continue
        groups.setdefault(field, []).append(each)
        by_values.setdefault(each.values, field)
    for field, (first, *others) in groups.items():
        every = [first, *others]
        current = next((each for each in every if each.is_in_use), None)
        state: Literal["in use", "old revision", "record"] = "in use"
        if not current:
            state = "record" if all(each.annotation for each in every) else "old revision"
        yield Exposure(
            top.ref,
            mask_text(_shown(_in_terms_of(top, field))),
            first.found.detector,
            first.found.certainty,
            state,
            copies=len(others),
            has_older_values=bool(current and any(e.values != current.values for e in every)),
            annotation=next((each.annotation for each in every if each.annotation), ""),
            writer=first.writer,
            source=first.source,
            is_accepted=top.ref.group_kind != SECRET and _is_public(top, first),
        )


def _in_terms_of(top: _Seen, path: Path) -> Path:
    return (*top.template, *path[1:]) if path[0] == TEMPLATE else path


def _shown(field: Path) -> str:
    steps = (step if str(step).startswith("[name=") else format_step(step) for step in field)
    return "".join(map(str, steps)).removeprefix(".")


def _is_public(top: _Seen, seen: Occurrence) -> bool:
    field, path = _in_terms_of(top, seen.field), _in_terms_of(top, seen.path)
    ways = [("*", str(by_name), str(at)) for by_name, at in zip(field, path, strict=False)]
    return any(
        len(pointer) <= len(ways) and all(step in ways[at] for at, step in enumerate(pointer))
        for pointer in top.public
    )
