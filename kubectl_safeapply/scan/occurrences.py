"""Finding each place in one object that holds a credential, and the remedy for that place."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from kubectl_safeapply.kube.annotations import CHANGE_CAUSE, MOVED, RECORD
from kubectl_safeapply.kube.encodings import text_of_base64
from kubectl_safeapply.kube.kinds import CONFIG_MAP, REPLICA_SET, REVISION, SECRET
from kubectl_safeapply.kube.moved import ADDED_PREFIX, numbers_in, secret_of
from kubectl_safeapply.kube.objects import (
    ObjectRef,
    annotations,
    holds_values,
    is_secret,
    kind_of,
    labels,
)
from kubectl_safeapply.kube.paths import Object, Path, as_map, get_at, scalars
from kubectl_safeapply.kube.pointers import Pointer, by_name, paths_below
from kubectl_safeapply.kube.workloads import (
    RESTARTABLE,
    WORKLOADS,
    containers_in,
    controller_of,
    has_ended,
    pod_spec_path,
)
from kubectl_safeapply.manifests import sops
from kubectl_safeapply.manifests.manifest import Manifest
from kubectl_safeapply.merge.ownership import last_writer
from kubectl_safeapply.results import Place, Remedy
from kubectl_safeapply.secrecy.detect.findings import Findings, is_env_reference
from kubectl_safeapply.secrecy.mask.objects import mask_text
from kubectl_safeapply.secrecy.record.format import PLACEHOLDER, is_own_record
from kubectl_safeapply.secrecy.rules.hits import Fields, Sensitive, Span
from kubectl_safeapply.secrecy.rules.names import Hint, hint_of
from kubectl_safeapply.secrecy.rules.references import is_unfilled

# A path step that stands for the path to the pod template, such as `spec.template`. With it, a
# field has the same path in a workload and in its pods.
IN_TEMPLATE = "\0template"
WHOLE = ("", 0)  # the `Occurrence.part` of a credential that is not inside a config file
_WORD_AND_SIGN = r"""(?<![\w.])([A-Za-z_][\w.-]*)(["']? ?[:=])?"""


@holds_values
class Occurrence(NamedTuple):
    """One credential at one place in an object."""

    field: Path  # the path, with `[name=X]` for each list item that has a name
    path: Path  # the same path, with list indexes
    found: Sensitive
    value: str
    place: Place
    is_in_use: bool = False
    writer: str | None = None
    source: str = ""
    # If the field holds a config file: the setting, as ("password", 2) for the second `password`.
    part: tuple[str, int] = WHOLE
    line: int | None = None
    is_assumed: bool = False  # reported only if the same field is sensitive in the object's owner
    is_public: bool = False  # listed in the `public` annotation of the object or of a controller


def occurrences_in(
    findings: Findings, manifest: Manifest | None, named: Collection[Pointer]
) -> Iterator[Occurrence]:
    """Yields the credentials in an object's annotations and fields.

    `named` lists the pod template fields that are sensitive in workloads that might own this
    object. This object's values in those fields are yielded too, with `is_assumed` set.
    """
    obj, leaks = findings.obj, findings.leaks()

    def at_field(fields: Fields, path: Path) -> Iterator[Occurrence]:
        place = Place(ObjectRef.of(obj), "", _remedy(obj, path))
        for each, span in _parts(obj, fields, path, place):
            source = manifest.where_in(path, *span) if manifest else ""
            is_in_use, writer = not is_history(obj), last_writer(obj, path)
            yield each._replace(is_in_use=is_in_use, writer=writer, source=source)

    for name, shown in leaks.items():
        at: Path = ("metadata", "annotations", name)
        if () in shown or not shown or (copy := findings.manifest_in(name)) is None:
            yield from at_field({at: shown.get((), Sensitive("dense"))}, at)
            continue
        place = Place(ObjectRef.of(obj), name, _remedy(obj, at))
        writer, source = last_writer(obj, at), manifest.where(at) if manifest else ""
        is_foreign = not (is_own_record(copy, obj) or controller_of(obj) or is_secret(obj))
        for each, _ in (part for path in shown for part in _parts(copy, shown, path, place)):
            field = at + each.field if is_foreign and copy.get("kind") else each.field
            yield each._replace(field=field, writer=writer, source=source)
    fields = findings.exposed()
    for path, found in fields.items():
        is_annotation = path[:2] == ("metadata", "annotations")
        is_handled_above = is_annotation and (path[2] in leaks or not found.is_guess)
        is_no_value = found.detector == "secret" and _is_not_plaintext(obj, path)
        if not (is_handled_above or is_no_value or path[0] == "sops"):
            yield from at_field(fields, path)
    if named and (root := template_path(obj)) is not None:
        for path in paths_below(obj, [(*map(str, root), *pointer[1:]) for pointer in named]):
            if path not in fields and not is_env_reference(path, get_at(obj, path)):
                assumed = at_field({path: Sensitive("named")}, path)
                yield from (each._replace(is_assumed=True, writer=None) for each in assumed)


def _is_not_plaintext(obj: Object, path: Path) -> bool:
    """Whether a Secret's value is empty, an unfilled variable, or sops' ciphertext or metadata."""
    text = str(get_at(obj, path) or "")
    text = text_of_base64(text) or text if path[-2:-1] == ("data",) else text
    is_sops_own = str(path[-1]).startswith("sops_") and "sops_mac" in get_at(obj, path[:-1])
    # sops may have encrypted only some settings of a file.
    settings = re.split(r"(?m)^\W{0,9}sops(?![a-z])", text)[0] if sops.PREFIX in text else None
    is_encrypted = settings is not None and mask_text(settings) == settings
    return not text or is_encrypted or is_sops_own or is_unfilled(text)


def _remedy(obj: Object, path: Path) -> Remedy:
    kind, is_annotation = kind_of(obj), path[:2] == ("metadata", "annotations")
    owner = controller_of(obj)
    if is_annotation and path[2] in (RECORD, CHANGE_CAUSE):
        return "scrub"
    if is_history(obj) or has_ended(obj):
        is_a_revision = kind in (REPLICA_SET, REVISION) and owner and owner.ref[:2] in RESTARTABLE
        return "scrub --history" if is_a_revision else "delete"
    if kind in WORKLOADS and WORKLOADS[kind].is_made_from_template and owner:
        return "replace pods"
    if kind == SECRET and not is_annotation:
        return "encrypt"
    is_in_a_container = any(
        path[: len(at) + 1] == (*at, field)
        for at in containers_in(obj)
        for field in ("env", "args", "command")
    )
    is_a_setting = kind == CONFIG_MAP and not is_annotation and labels(obj).get("owner") != "helm"
    return "move" if (is_in_a_container or is_a_setting) and not owner else "edit"


def named_in_template(findings: Findings, found: Iterable[Occurrence]) -> set[Pointer]:
    """The fields of a workload's pod template to treat as sensitive in its revisions and pods."""
    if (root := template_path(findings.obj)) is None:
        return set()
    fields = [*(e.field for e in found if not e.found.is_guess), *_moved_fields(findings.obj)]
    # Skip pointers with a list index, as an old revision may have another item there.
    fields += (
        (IN_TEMPLATE, *pointer[len(root) :])
        for pointer in findings.clues.pointers
        if pointer[: len(root)] == root and not any(map(str.isdigit, pointer))
    )
    return {tuple(map(str, field)) for field in fields if field[0] == IN_TEMPLATE}


def _moved_fields(obj: Object) -> Iterator[Path]:
    """The fields whose values `--move-to-secrets` took out, which old revisions may still hold."""
    if MOVED not in annotations(obj) or (root := template_path(obj)) is None:
        return
    secrets = {secret_of(ObjectRef.of(obj), number).name for number in numbers_in(obj)}
    for path, value in scalars(get_at(obj, (*root, "spec")), (*root, "spec")):
        if path[-3:] == ("valueFrom", "secretKeyRef", "name") and value in secrets:
            yield *_field(obj, path[:-3], {}), "value"
        elif is_env_reference(path, value) and f"$({ADDED_PREFIX}" in str(value):
            yield _field(obj, path, {})


def template_path(obj: Object) -> Path | None:
    """The path to an object's pod template: `()` for a Pod, and None if there is no template."""
    if obj.get("kind") == "ControllerRevision":
        return "data", "spec", "template"
    pod = pod_spec_path(obj)
    return pod[:-1] if pod else None


def _parts(
    obj: Object, fields: Fields, path: Path, place: Place
) -> Iterator[tuple[Occurrence, Span]]:
    """Yields an occurrence for each credential in one field, with its span in the field's text."""
    found, field, text = fields[path], _field(obj, path, fields), str(get_at(obj, path))
    if field[0] == IN_TEMPLATE:
        path = (IN_TEMPLATE, *path[len(path) - len(field) + 1 :])
    is_a_file = len(found.spans) > 1 or bool(found.spans and "\n" in text.strip())
    keys, line, shown_from = Counter[str](), 1, 0
    for start, end in found.spans_in(text):
        each = Occurrence(field, path, found, text[start:end], place)
        if is_a_file:
            line += text.count("\n", shown_from, start)
            keys[key := _key_at_the_end_of(text[max(shown_from, start - 200) : start])] += 1
            each = each._replace(part=(key, keys[key]), line=line)
            line, shown_from = line + each.value.count("\n"), end
        if each.value != PLACEHOLDER:
            yield each, (start, end)


def _key_at_the_end_of(text: str) -> str:
    """Returns the name of the setting that `text` ends with, as in `password = `, or else ""."""
    for line in reversed(text.split("\n")[-2:]):
        words: list[tuple[str, str]] = re.findall(_WORD_AND_SIGN, line)
        # The name is printed, so accept only words that are surely keys. Other words may be secret.
        names = [name for name, sign in words if sign or hint_of(name) == Hint.SURE]
        if names := [name for name in names if name != "value"]:
            return next(filter(hint_of, reversed(names)), names[0])
    return ""


def _field(obj: Object, path: Path, sensitive: Fields) -> Path:
    """Converts a path to an `Occurrence.field`: `env[0]` becomes `env[name=TOKEN]`.

    A list item keeps its index if its name is itself sensitive.
    """

    def step_at(at: int) -> str | int:
        item = as_map(get_at(obj, path[: at + 1])) if isinstance(path[at], int) else {}
        has_name = "name" in item and (*path[: at + 1], "name") not in sensitive
        return by_name(item) if has_name else path[at]

    root = template_path(obj)
    if root is None or path[: len(root)] != root:
        return tuple(map(step_at, range(len(path))))
    return IN_TEMPLATE, *map(step_at, range(len(root), len(path)))


def is_history(obj: Object) -> bool:
    """Whether this is an old revision, an old Helm release, or a controller's finished pod or Job.

    The current ControllerRevision counts too, as its workload shows which credentials are in use.
    """
    if obj.get("kind") == "ReplicaSet":
        return get_at(obj, ("spec", "replicas")) == 0 and bool(controller_of(obj))
    if labels(obj).get("owner") == "helm" and labels(obj).get("status") == "superseded":
        return True
    return obj.get("kind") == "ControllerRevision" or (has_ended(obj) and bool(controller_of(obj)))
