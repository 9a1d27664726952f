"""`audit --contents`: reports a credential once, with its copies in pods, revisions and records."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from kubectl_safeapply.kube.kinds import CONFIG_MAP, JOB, POD, REPLICA_SET, SECRET
from kubectl_safeapply.kube.moved import secret_of
from kubectl_safeapply.kube.objects import ObjectRef, name_before_hash, uid_of
from kubectl_safeapply.kube.paths import Object, Path, format_step
from kubectl_safeapply.kube.pointers import Matcher, Pointer
from kubectl_safeapply.kube.references import uses_of
from kubectl_safeapply.kube.workloads import Owner, controller_of, pod_spec_path
from kubectl_safeapply.manifests.manifest import Manifest
from kubectl_safeapply.results import Finding, Place, Remedy, State
from kubectl_safeapply.scan.occurrences import (
    IN_TEMPLATE,
    WHOLE,
    Occurrence,
    is_history,
    named_in_template,
    occurrences_in,
    template_path,
)
from kubectl_safeapply.secrecy.detect.findings import Findings
from kubectl_safeapply.secrecy.detect.knowledge import Knowledge
from kubectl_safeapply.secrecy.mask.objects import mask_text

_Key = tuple[Path, tuple[str, int]]  # an occurrence's `field` and `part`


class _Seen(NamedTuple):
    """The summary that is kept of each object, because a whole cluster would not fit in memory."""

    ref: ObjectRef
    uid: str | None
    controller: Owner | None
    template: Path
    public: Sequence[Pointer]
    occurrences: list[Occurrence]
    named: Collection[Pointer]  # sensitive pod template fields, to look for in revisions and pods


class Census:
    """Collects the credentials of many objects, and groups them. Any thread may call `add`."""

    def __init__(self, knowledge: Knowledge) -> None:
        self._knowledge = knowledge
        self._seen: list[_Seen] = []
        self._named: dict[str, set[Pointer]] = {}  # the union of `_Seen.named` per namespace
        self._used_by_workloads: set[ObjectRef] = set()
        self._used_by_pods: set[ObjectRef] = set()

    def add(self, obj: Object, manifest: Manifest | None = None) -> None:
        """Searches an object for credentials. Pass `manifest` if the object came from a file.

        Add a workload before its revisions and pods, as it shows which of their fields to look at.
        """
        findings = Findings.of_live(obj, self._knowledge, heeds_public=False)
        ref, owner = ObjectRef.of(obj), controller_of(obj)
        named = self._named.setdefault(ref.namespace, set())
        occurrences = list(occurrences_in(findings, manifest, list(named) if owner else ()))
        own = set() if owner else named_in_template(findings, occurrences)
        named.update(own)
        if pod_spec_path(obj) and not is_history(obj):
            is_a_replica = owner and ref.group_kind in (POD, REPLICA_SET, JOB)
            (self._used_by_pods if is_a_replica else self._used_by_workloads).update(uses_of(obj))
        # A Node is the controller of its static pods, but is not where anyone would edit them.
        controller = owner if owner and owner.ref.kind != "Node" else None
        template, public = template_path(obj) or (), findings.clues.public
        self._seen.append(_Seen(ref, uid_of(obj), controller, template, public, occurrences, own))

    def unread_owners(self) -> set[ObjectRef]:
        """Returns the controllers of objects with a credential that were not themselves added."""
        owners = {e.controller.ref for e in self._seen if e.controller and e.occurrences}
        return owners.difference(each.ref for each in self._seen)

    def findings(self, *, has_all_users: bool = False) -> list[Finding]:
        """One finding per credential. Set `has_all_users` if all workloads and pods were added."""
        by_ref = {each.ref: each for each in self._seen}
        families: dict[int, tuple[_Seen, list[Occurrence]]] = {}
        for seen in sorted((each for each in self._seen if each.occurrences), key=lambda s: s.ref):
            *_, top = line = _with_controllers(seen, by_ref)
            families.setdefault(id(top), (top, []))[1].extend(
                each._replace(is_public=any(_is_public(one, each) for one in line))
                for each in seen.occurrences
            )
        found = [each for top, every in families.values() for each in _grouped(top, every)]
        # A ConfigMap that `--move-to-secrets` replaced must have had a credential, or it would not
        # have been moved. So report it, even if our search found nothing in it.
        unexplained = filter(self._has_moved, by_ref.keys() - {each.ref for each in found})
        found += (whole_data_of(ref, "named", "move") for ref in unexplained)
        found = list(map(self._with_remedy_if_replaced, found)) if has_all_users else found
        return sorted(found, key=lambda e: (e.ref.namespace, str(e.ref), e.fields, e.line or 0))

    def _has_moved(self, ref: ObjectRef) -> bool:
        """Whether `ref` is an unused ConfigMap that `--move-to-secrets` replaced with a Secret."""
        used = self._used_by_workloads
        return ref.group_kind == CONFIG_MAP and ref not in used and secret_of(ref) in used

    def _with_remedy_if_replaced(self, found: Finding) -> Finding:
        """Changes the remedy for a ConfigMap that a Secret or a newer kustomize hash has replaced.

        The remedy becomes to delete the ConfigMap, or to replace the pods that still use it.
        """
        ref = found.ref
        is_generated = ref.group_kind == CONFIG_MAP and name_before_hash(ref.name)
        if not (self._has_moved(ref) or (is_generated and ref not in self._used_by_workloads)):
            return found
        remedy: Remedy = "replace pods" if ref in self._used_by_pods else "delete"
        return found._replace(places=tuple(each._replace(remedy=remedy) for each in found.places))


def whole_data_of(ref: ObjectRef, rule: str, remedy: Remedy) -> Finding:
    """Makes a finding for an object's whole `data`, when we can't name the key that is secret."""
    return Finding(ref, ("data",), (rule,), "", "", "certain", "in use", (Place(ref, "", remedy),))


def _with_controllers(seen: _Seen, by_ref: dict[ObjectRef, _Seen]) -> list[_Seen]:
    """The object, followed by its chain of controllers as far as those were read."""
    line = [seen]
    while seen.controller:
        ref, uid = seen.controller
        owner = by_ref.get(ref) or by_ref.get(ref._replace(namespace=""))
        if owner is None or owner in line or (uid and owner.uid and uid != owner.uid):
            break
        line.append(seen := owner)
    return line


def _grouped(top: _Seen, every: list[Occurrence]) -> Iterator[Finding]:
    """Makes one finding per credential in `every`, the occurrences in `top` and what it controls.

    A copy is grouped with the credential in the same field, or else with one of the same value.
    """
    groups: dict[_Key, list[Occurrence]] = {}
    by_value: dict[str, _Key] = {}
    own = [each for each in every if each.place.ref == top.ref]
    own.sort(key=lambda each: bool(each.place.annotation))
    for each in (*own, *(each for each in every if each.place.ref != top.ref)):
        if each.is_assumed and not _matches(top.named, each.field, each.path):
            continue
        key = (each.field, WHOLE if (each.field, WHOLE) in groups else each.part)
        is_a_field_of_top = each.place.ref == top.ref and not each.place.annotation
        is_placed = is_a_field_of_top or key in groups or top.ref.group_kind == SECRET
        key = key if is_placed else by_value.get(each.value, key)
        groups.setdefault(key, []).append(each)
        by_value.setdefault(each.value, key)
    return (_finding(top, field, group) for (field, _), group in groups.items())


def _finding(top: _Seen, field: Path, every: list[Occurrence]) -> Finding:
    """Makes the finding for one credential. The first of `every` is taken as the original."""
    first = every[0]
    places = [e.place._replace(remedy=None) if e.is_public else e.place for e in every]
    current = next((each for each in every if each.is_in_use), None)
    state: State = "unencrypted" if first.place.remedy == "encrypt" else "in use"
    if not current:
        state = "record" if all(each.annotation for each in places) else "old revision"
    is_own = first.place.ref == top.ref
    if first.is_in_use and is_own:
        # Fixing the workload's own field replaces its pods, so those need no advice of their own.
        places = [
            e._replace(remedy=None) if e.remedy == "replace pods" and e.ref != top.ref else e
            for e in places
        ]
    if is_accepted := all(each.is_public for each in (every[:1] if is_own else every)):
        places = [each._replace(remedy=None) for each in places]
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
        is_accepted=is_accepted,
        key=first.part[0],
        line=first.line,
    )


def _in_terms_of(top: _Seen, path: Path) -> Path:
    return (*top.template, *path[1:]) if path[0] == IN_TEMPLATE else path


def _shown(field: Path) -> str:
    steps = (step if str(step).startswith("[name=") else format_step(step) for step in field)
    return "".join(map(str, steps)).removeprefix(".")


def _is_public(holder: _Seen, seen: Occurrence) -> bool:
    """Whether `holder` marks the field of `seen` as public. A Secret's annotations never are."""
    if holder.ref.group_kind == SECRET and seen.place.remedy != "encrypt":
        return False
    return _matches(
        holder.public, _in_terms_of(holder, seen.field), _in_terms_of(holder, seen.path)
    )


def _matches(pointers: Collection[Pointer], field: Path, path: Path) -> bool:
    """Whether a pointer matches a field or one of its parents.

    `field` and `path` are the same path, with list items given by name and by index.
    """
    matcher = Matcher(list(pointers))
    for steps in zip(field, path, strict=False):
        if (matcher := matcher.step(*map(str, steps))).ended:
            return True
    return False
