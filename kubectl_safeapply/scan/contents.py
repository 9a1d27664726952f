"""`audit --contents`: each credential with its copies, under the object that people manage."""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Literal, NamedTuple

from kubectl_safeapply.kube.annotations import MOVED
from kubectl_safeapply.kube.kinds import SECRET
from kubectl_safeapply.kube.moved import ADDED_PREFIX, numbers_in, secret_of
from kubectl_safeapply.kube.objects import (
    ObjectRef,
    annotations,
    holds_values,
    is_secret,
    labels,
    uid_of,
)
from kubectl_safeapply.kube.paths import Object, Path, as_map, format_step, get_at, scalars
from kubectl_safeapply.kube.pointers import Matcher, Pointer, by_name
from kubectl_safeapply.kube.workloads import Owner, controller_of, has_ended, pod_spec_path
from kubectl_safeapply.merge.ownership import last_writer
from kubectl_safeapply.results import Finding
from kubectl_safeapply.secrecy.detect.findings import Findings, only_refers
from kubectl_safeapply.secrecy.mask.objects import mask_text
from kubectl_safeapply.secrecy.record.format import is_own_record
from kubectl_safeapply.secrecy.rules.hits import Fields, Sensitive

# Stands for the way to a pod's template, which differs between a workload and its copies.
_IN_TEMPLATE = "\0template"


@holds_values
class Occurrence(NamedTuple):
    field: Path  # with each list item that has a name as `[name=X]`
    path: Path  # the same with positions
    found: Sensitive
    values: frozenset[str]
    is_in_use: bool
    annotation: str  # if it is in the copy of a manifest that this annotation holds
    writer: str | None
    source: str
    is_assumed: bool = False  # it counts only if the object's owner has this field named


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

    def add(self, findings: Findings, where: Callable[[Path], str]) -> None:
        obj = findings.obj
        ref, owner = ObjectRef.of(obj), controller_of(obj)
        named = self._named.setdefault(ref.namespace, set())
        occurrences = list(_occurrences_in(findings, where, named if owner else ()))
        certain = (each.field for each in occurrences if not each.found.is_guess)
        own = () if owner else (*certain, *_moved_fields(obj))
        named.update(own)
        # A Node stands as the owner of its static pods, but nobody manages those through it.
        controller = owner if owner and owner.ref.kind != "Node" else None
        template, public = _template_path(obj) or (), findings.clues.public
        self._seen.append(_Seen(ref, uid_of(obj), controller, template, public, occurrences, own))

    def findings(self) -> list[Finding]:
        by_ref = {each.ref: each for each in self._seen}
        families: dict[int, tuple[_Seen, list[Occurrence]]] = {}
        for seen in sorted((each for each in self._seen if each.occurrences), key=lambda s: s.ref):
            top = _managed_through(seen, by_ref)
            copies = families.setdefault(id(top), (top, []))[1]
            copies += () if top is seen else seen.occurrences
        found = [each for top, copies in families.values() for each in _joined(top, copies)]
        return sorted(found, key=lambda each: (each.ref.namespace, str(each.ref), each.fields))


def _occurrences_in(
    findings: Findings, where: Callable[[Path], str], named: Collection[Path]
) -> Iterator[Occurrence]:
    """`named` are fields that some workload has named, and that its copies therefore hold too."""
    obj, leaks = findings.obj, findings.leaks()
    is_in_use = not _is_history(obj)
    for name, shown in leaks.items():
        at: Path = ("metadata", "annotations", name)
        writer, copy = last_writer(obj, at), findings.stored_copy(name)
        if () in shown or not shown or copy is None:
            found = shown.get((), Sensitive("dense"))
            yield _occurrence(obj, {at: found}, at, is_in_use, "", writer, where(at))
            continue
        for path in shown:
            seen = _occurrence(copy, shown, path, False, name, writer, where(at))
            is_foreign = not (is_own_record(copy, obj) or controller_of(obj) or is_secret(obj))
            yield seen._replace(field=at + seen.field) if is_foreign and copy.get("kind") else seen
    fields = {} if is_secret(obj) else findings.exposed()
    for path in fields:
        if path[:2] != ("metadata", "annotations") or (
            path[2] not in leaks and fields[path].is_guess
        ):
            yield _occurrence(obj, fields, path, is_in_use, "", last_writer(obj, path), where(path))
    if named and (root := _template_path(obj)) is not None:
        for path, value in scalars(get_at(obj, (*root, "spec")), (*root, "spec")):
            is_named = path not in fields and _field(obj, path, {}) in named
            if is_named and not only_refers(path, value):
                seen = _occurrence(obj, {path: Sensitive("named")}, path, is_in_use, "", None, "")
                yield seen._replace(is_assumed=True)


def _moved_fields(obj: Object) -> Iterator[Path]:
    """The fields that `--move-to-secrets` has emptied, and that older copies still hold."""
    if MOVED not in annotations(obj) or (root := _template_path(obj)) is None:
        return
    secrets = {secret_of(ObjectRef.of(obj), number).name for number in numbers_in(obj)}
    for path, value in scalars(get_at(obj, (*root, "spec")), (*root, "spec")):
        if path[-3:] == ("valueFrom", "secretKeyRef", "name") and value in secrets:
            yield *_field(obj, path[:-3], {}), "value"
        elif only_refers(path, value) and f"$({ADDED_PREFIX}" in str(value):
            yield _field(obj, path, {})


def _template_path(obj: Object) -> Path | None:
    """The way to a pod's metadata and spec, in an object that has them."""
    if obj.get("kind") == "ControllerRevision":
        return "data", "spec", "template"
    pod = pod_spec_path(obj)
    return pod[:-1] if pod else None


def _occurrence(
    obj: Object,
    fields: Fields,
    path: Path,
    is_in_use: bool,
    annotation: str,
    writer: str | None,
    source: str,
) -> Occurrence:
    found, field = fields[path], _field(obj, path, fields)
    values = frozenset(map(str, found.parts_of(get_at(obj, path))))
    positions = (
        (_IN_TEMPLATE, *path[len(path) - len(field) + 1 :]) if field[0] == _IN_TEMPLATE else path
    )
    return Occurrence(field, positions, found, values, is_in_use, annotation, writer, source)


def _field(obj: Object, path: Path, sensitive: Fields) -> Path:
    def step_at(at: int) -> str | int:
        item = as_map(get_at(obj, path[: at + 1])) if isinstance(path[at], int) else {}
        has_name = "name" in item and (*path[: at + 1], "name") not in sensitive
        return by_name(item) if has_name else path[at]

    root = _template_path(obj)
    if root is None or path[: len(root)] != root:
        return tuple(map(step_at, range(len(path))))
    return _IN_TEMPLATE, *map(step_at, range(len(root), len(path)))


def _is_history(obj: Object) -> bool:
    """Whether it only keeps what once ran. The current revision is known by its owner's field."""
    kind = obj.get("kind")
    if kind == "ReplicaSet":
        return get_at(obj, ("spec", "replicas")) == 0 and bool(controller_of(obj))
    is_old_release = (
        labels(obj).get("owner") == "helm" and labels(obj).get("status") == "superseded"
    )
    is_old_run = has_ended(obj) and bool(controller_of(obj))
    return kind == "ControllerRevision" or is_old_release or is_old_run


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
        yield Finding(
            top.ref,
            fields=(mask_text(_shown(_in_terms_of(top, field))),),
            rules=(first.found.detector,),
            certainty=first.found.certainty,
            state=state,
            copies=len(others),
            has_older_values=bool(current and any(e.values != current.values for e in every)),
            annotation=next((each.annotation for each in every if each.annotation), ""),
            writer=first.writer,
            source=first.source,
            is_accepted=top.ref.group_kind != SECRET and _is_public(top, first),
        )


def _in_terms_of(top: _Seen, path: Path) -> Path:
    return (*top.template, *path[1:]) if path[0] == _IN_TEMPLATE else path


def _shown(field: Path) -> str:
    steps = (step if str(step).startswith("[name=") else format_step(step) for step in field)
    return "".join(map(str, steps)).removeprefix(".")


def _is_public(top: _Seen, seen: Occurrence) -> bool:
    matcher = Matcher(top.public)
    for steps in zip(_in_terms_of(top, seen.field), _in_terms_of(top, seen.path), strict=False):
        if (matcher := matcher.step(*map(str, steps))).ended:
            return True
    return False
