"""`audit --contents`: each credential with its copies, under the object that people manage."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from kubectl_safeapply.kube.kinds import CONFIG_MAP, JOB, POD, REPLICA_SET, SECRET
from kubectl_safeapply.kube.moved import secret_of
from kubectl_safeapply.kube.objects import ObjectRef, uid_of
from kubectl_safeapply.kube.paths import Path, format_step
from kubectl_safeapply.kube.pointers import Matcher, Pointer
from kubectl_safeapply.kube.references import uses_of
from kubectl_safeapply.kube.workloads import Owner, controller_of, pod_spec_path
from kubectl_safeapply.manifests.manifest import Manifest
from kubectl_safeapply.results import Finding, Remedy, State
from kubectl_safeapply.scan.occurrences import (
    IN_TEMPLATE,
    WHOLE,
    Occurrence,
    is_history,
    moved_fields,
    occurrences_in,
    template_path,
)
from kubectl_safeapply.secrecy.detect.findings import Findings
from kubectl_safeapply.secrecy.mask.objects import mask_text

_Key = tuple[Path, tuple[str, int]]  # a field, and a part of it


class _Seen(NamedTuple):
    """All that is kept of an object, as a cluster's objects would not fit in memory."""

    ref: ObjectRef
    uid: str | None
    controller: Owner | None
    template: Path
    public: Sequence[Pointer]
    occurrences: list[Occurrence]
    named: Collection[Path]  # the fields that hold a credential in each of its copies


class Census:
    """Collects the credentials of many objects. Any thread may add to it."""

    def __init__(self) -> None:
        self._seen: list[_Seen] = []
        self._named: dict[str, set[Path]] = {}  # by namespace
        self._used_by_workloads: set[ObjectRef] = set()
        self._used_by_pods: set[ObjectRef] = set()

    def add(self, findings: Findings, manifest: Manifest | None = None) -> None:
        """`manifest` is given for an object from a file."""
        obj = findings.obj
        ref, owner = ObjectRef.of(obj), controller_of(obj)
        named = self._named.setdefault(ref.namespace, set())
        occurrences = list(occurrences_in(findings, manifest, named if owner else ()))
        certain = (each.field for each in occurrences if not each.found.is_guess)
        own = () if owner else (*certain, *moved_fields(obj))
        named.update(own)
        if pod_spec_path(obj) and not is_history(obj):
            is_a_replica = owner and ref.group_kind in (POD, REPLICA_SET, JOB)
            (self._used_by_pods if is_a_replica else self._used_by_workloads).update(uses_of(obj))
        # A Node stands as the owner of its static pods, but nobody manages those through it.
        controller = owner if owner and owner.ref.kind != "Node" else None
        template, public = template_path(obj) or (), findings.clues.public
        self._seen.append(_Seen(ref, uid_of(obj), controller, template, public, occurrences, own))

    def findings(self) -> list[Finding]:
        by_ref = {each.ref: each for each in self._seen}
        families: dict[int, tuple[_Seen, list[Occurrence]]] = {}
        for seen in sorted((each for each in self._seen if each.occurrences), key=lambda s: s.ref):
            top = _managed_through(seen, by_ref)
            copies = families.setdefault(id(top), (top, []))[1]
            copies += () if top is seen else seen.occurrences
        found = [each for top, copies in families.values() for each in _joined(top, copies)]
        found = list(map(self._unless_moved, found))
        return sorted(found, key=lambda e: (e.ref.namespace, str(e.ref), e.fields, e.line or 0))

    def _unless_moved(self, found: Finding) -> Finding:
        """A ConfigMap needs no move if its workloads read its Secret already."""
        ref, used = found.ref, self._used_by_workloads
        if ref.group_kind != CONFIG_MAP or ref in used or secret_of(ref) not in used:
            return found
        remedy: Remedy = "replace pods" if ref in self._used_by_pods else "delete"
        return found._replace(places=tuple(each._replace(remedy=remedy) for each in found.places))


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


def _joined(top: _Seen, copies: list[Occurrence]) -> Iterator[Finding]:
    """A copy belongs to the same field or, if it has moved, to one with the same value."""
    own = sorted(top.occurrences, key=lambda each: bool(each.place.annotation))
    groups: dict[_Key, list[Occurrence]] = {}
    by_value: dict[str, _Key] = {}
    for number, each in enumerate([*own, *copies]):
        if each.is_assumed and each.field not in top.named:
            continue
        key = (each.field, WHOLE if (each.field, WHOLE) in groups else each.part)
        is_a_field_of_top = number < len(own) and not each.place.annotation
        is_placed = is_a_field_of_top or key in groups or top.ref.group_kind == SECRET
        key = key if is_placed else by_value.get(each.value, key)
        groups.setdefault(key, []).append(each)
        by_value.setdefault(each.value, key)
    return (_finding(top, field, every) for (field, _), every in groups.items())


def _finding(top: _Seen, field: Path, every: list[Occurrence]) -> Finding:
    first, places = every[0], [each.place for each in every]
    current = next((each for each in every if each.is_in_use), None)
    state: State = "unencrypted" if first.place.remedy == "encrypt" else "in use"
    if not current:
        state = "record" if all(each.annotation for each in places) else "old revision"
    if first.is_in_use and first.place.ref == top.ref:
        # A workload's pods are replaced anyway once its own field has changed.
        places = [
            e._replace(remedy=None) if e.remedy == "replace pods" and e.ref != top.ref else e
            for e in places
        ]
    is_secrets_record = top.ref.group_kind == SECRET and state != "unencrypted"
    return Finding(
        top.ref,
        fields=(mask_text(_shown(_in_terms_of(top, field))),),
        rules=(first.found.detector,),
        certainty=first.found.certainty,
        state=state,
        places=tuple(places),
        has_older_values=bool(current and any(each.value != current.value for each in every)),
        annotation=next((each.annotation for each in places if each.annotation), ""),
        writer=first.writer,
        source=first.source,
        is_accepted=not is_secrets_record and _is_public(top, first),
        key=first.part[0],
        line=first.line,
    )


def _in_terms_of(top: _Seen, path: Path) -> Path:
    return (*top.template, *path[1:]) if path[0] == IN_TEMPLATE else path


def _shown(field: Path) -> str:
    steps = (step if str(step).startswith("[name=") else format_step(step) for step in field)
    return "".join(map(str, steps)).removeprefix(".")


def _is_public(top: _Seen, seen: Occurrence) -> bool:
    matcher = Matcher(top.public)
    for steps in zip(_in_terms_of(top, seen.field), _in_terms_of(top, seen.path), strict=False):
        if (matcher := matcher.step(*map(str, steps))).ended:
            return True
    return False
