"""The credentials in one object's contents, each told so that its copies can be matched with it."""

from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

from kubectl_safeapply.merge.built_in_kinds import pod_spec_path
from kubectl_safeapply.merge.ownership import last_writer
from kubectl_safeapply.merge.pointers import by_name
from kubectl_safeapply.objects import (
    MOVED,
    Object,
    ObjectRef,
    Path,
    annotations,
    as_map,
    controller_of,
    get_at,
    has_ended,
    holds_values,
    is_secret,
    labels,
    scalars,
)
from kubectl_safeapply.operations.apply.moving.literals import PREFIX
from kubectl_safeapply.operations.apply.moving.secrets import secret_of
from kubectl_safeapply.secrecy.finding.detectors import Fields, Sensitive
from kubectl_safeapply.secrecy.finding.findings import Findings, only_refers, stored_copy
from kubectl_safeapply.secrecy.records.record import is_own_record

# Stands for the way to a pod's template, which differs between a workload and its copies.
TEMPLATE = "\0template"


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


def occurrences_in(
    findings: Findings, where: Callable[[Path], str], named: Collection[Path]
) -> Iterator[Occurrence]:
    """`named` are fields that some workload has named, and that its copies therefore hold too."""
    obj, leaks = findings.obj, findings.leaks()
    is_in_use = not _is_history(obj)
    for name, shown in leaks.items():
        at: Path = ("metadata", "annotations", name)
        writer, copy = last_writer(obj, at), stored_copy(obj, name)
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
    if named and (root := template_path(obj)) is not None:
        for path, value in scalars(get_at(obj, (*root, "spec")), (*root, "spec")):
            is_named = path not in fields and _field(obj, path, {}) in named
            if is_named and not only_refers(path, value):
                seen = _occurrence(obj, {path: Sensitive("named")}, path, is_in_use, "", None, "")
                yield seen._replace(is_assumed=True)


def moved_fields(obj: Object) -> Iterator[Path]:
    """The fields that `--move-to-secrets` has emptied, and that older copies still hold."""
    if MOVED not in annotations(obj) or (root := template_path(obj)) is None:
        return
    secret = secret_of(ObjectRef.of(obj)).name
    for path, value in scalars(get_at(obj, (*root, "spec")), (*root, "spec")):
        if path[-3:] == ("valueFrom", "secretKeyRef", "name") and value == secret:
            yield *_field(obj, path[:-3], {}), "value"
        elif only_refers(path, value) and f"$({PREFIX}" in str(value):
            yield _field(obj, path, {})


def template_path(obj: Object) -> Path | None:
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
    positions = (TEMPLATE, *path[len(path) - len(field) + 1 :]) if field[0] == TEMPLATE else path
    return Occurrence(field, positions, found, values, is_in_use, annotation, writer, source)


def _field(obj: Object, path: Path, sensitive: Fields) -> Path:
    def step_at(at: int) -> str | int:
        item = as_map(get_at(obj, path[: at + 1])) if isinstance(path[at], int) else {}
        has_name = "name" in item and (*path[: at + 1], "name") not in sensitive
        return by_name(item) if has_name else path[at]

    root = template_path(obj)
    if root is None or path[: len(root)] != root:
        return tuple(map(step_at, range(len(path))))
    return TEMPLATE, *map(step_at, range(len(root), len(path)))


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
