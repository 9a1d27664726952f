"""The pure rewrite, from the input's objects to objects with no literal credential."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from kubectl_safeapply.kube.annotations import MAY_MOVE, MOVED, PUBLIC, SENSITIVE
from kubectl_safeapply.kube.encodings import encode_base64
from kubectl_safeapply.kube.kinds import CONFIG_MAP, DATA_SECTIONS, is_built_in
from kubectl_safeapply.kube.objects import ObjectRef, annotations, holds_values, with_annotation
from kubectl_safeapply.kube.paths import Object, Path, as_list, as_map, get_at, replace_at, scalars
from kubectl_safeapply.kube.pointers import (
    annotated_pointers,
    format_pointers,
    lasting_pointer,
    paths_below,
)
from kubectl_safeapply.kube.references import Read, data_read_by, reads_key
from kubectl_safeapply.kube.workloads import CONTAINERS, has_ended, pod_spec_path
from kubectl_safeapply.merge.create_only import create_only_pointers
from kubectl_safeapply.move.literals import Literals, moved_before, reason_to_stay
from kubectl_safeapply.move.readers import Move, following, has_two_items_for_a_path
from kubectl_safeapply.move.secrets import moved_keys, secret_of
from kubectl_safeapply.secrecy.rules.hits import Fields, Sensitive

_IS_FROZEN = "its pod can't change; delete it first, or pass --force"
_WOULD_SHIFT = "a pointer counts the variables by position; write [name=…] in it"
_IS_CREATE_ONLY = "it is create-only, so the manifest may not have the value that is in use"


@holds_values
class Source(NamedTuple):
    obj: Object
    found: Fields
    reads: Sequence[Read]
    live: Object | None = None
    is_frozen: bool = False  # a Job or a Pod that exists with its literals, and can't be changed
    may_move: bool = True
    counts_variables: bool = False  # whether a pointer of the user's names a variable by position

    @property
    def ref(self) -> ObjectRef:
        return ObjectRef.of(self.obj)

    @property
    def pod_path(self) -> Path:
        return pod_spec_path(self.obj) or ()

    @property
    def pod(self) -> Object:
        return as_map(get_at(self.obj, self.pod_path)) if self.pod_path else {}


class Left(NamedTuple):
    """A field that stays as it is, and why."""

    ref: ObjectRef
    path: Path
    why: str


class Relocation:
    """The changed objects, their Secrets' data, and what is left. Making one does the work.

    `elsewhere` are live ConfigMaps outside the input. `outside_reader` says why something that is
    not in the input may need a ConfigMap's key, if it may.
    """

    def __init__(
        self,
        sources: Sequence[Source],
        elsewhere: Sequence[Object] = (),
        outside_reader: Callable[[ObjectRef, str], str | None] = lambda _ref, _key: None,
    ) -> None:
        self.objects: dict[ObjectRef, Object] = {}  # those that have changed
        self.data: dict[ObjectRef, dict[str, str]] = {}  # by source, its Secret's, in base64
        self.readers: dict[ObjectRef, list[Source]] = {}  # by ConfigMap
        self.left: list[Left] = []
        self.faults: list[Left] = []  # what can't be put back without harm to a reader
        self._sources, self._outside_reader = sources, outside_reader
        for source in sources:
            for ref in {read.ref for read in source.reads}:
                self.readers.setdefault(ref, []).append(source)
        self._moved = {ObjectRef.of(obj): moved_keys(obj) for obj in elsewhere}
        movable = [each for each in sources if each.may_move]
        for source in movable:
            if source.ref.group_kind == CONFIG_MAP:
                self._config_map(source)
        for source in movable:
            if source.pod:
                self._workload(source)
            elif source.ref.group_kind != CONFIG_MAP:
                why = "only a pod's containers can take a value from a Secret"
                self.left += [Left(source.ref, path, why) for path in source.found]
        self.faults += (each for source in sources for each in self._stranded(source))

    def _stranded(self, source: Source) -> Iterator[Left]:
        """A ConfigMap and its readers must go back together."""
        ref = source.ref
        for key in moved_keys(source.live) if ref.group_kind == CONFIG_MAP else ():
            is_back = key not in self._moved.get(ref, ()) and any(
                get_at(source.obj, (name, key)) is not None for name in DATA_SECTIONS
            )
            if is_back and (why := self._outside_reader(secret_of(ref), key)):
                yield Left(ref, ("data", key), f"can't be put back, as {why}")
        for read in () if source.may_move else source.reads:
            keys = self._moved.get(read.ref, ())
            if lost := [key for key in keys if read.keys is None or key in read.keys]:
                why = f"would not find {lost[0]} in {read.ref}; put that back in the same run"
                yield Left(ref, (), why)

    def _config_map(self, source: Source) -> None:
        obj, earlier, data = source.obj, moved_keys(source.live), {}
        before = [(name, key) for name in DATA_SECTIONS for key in earlier]
        for path in _candidates(source, [at for at in before if get_at(obj, at) is not None]):
            if why := self._reason_for_key(source, path):
                self.left.append(Left(source.ref, path, why))
            else:
                value = get_at(obj, path)
                data[str(path[1])] = encode_base64(value) if path[0] == "data" else value
                # The null also removes a key that no record tells of.
                obj = replace_at(obj, {path: None})
        # An export has lost its keys already.
        self._moved[source.ref] = sorted({*data, *moved_keys(source.obj)})
        if data:
            self.data[source.ref] = data
            obj = with_annotation(obj, MOVED, ",".join(self._moved[source.ref]))
            self.objects[source.ref] = _naming_what_has_gone(obj, source)

    def _reason_for_key(self, source: Source, path: Path) -> str | None:
        if (
            len(path) != 2
            or path[0] not in DATA_SECTIONS
            or type(get_at(source.obj, path)) is not str
        ):
            return "only a ConfigMap's keys can come from a Secret"
        ref, key, live = source.ref, str(path[1]), source.live or {}
        if path in _create_only(source):
            return _IS_CREATE_ONLY
        readers = [each for each in self.readers.get(ref, ()) if reads_key(each.obj, ref, key)]
        for reader in readers:
            if not reader.may_move:
                return f'{reader.ref} reads it, and has {MAY_MOVE}: "false"'
            if reader.is_frozen and not has_ended(reader.live or {}):
                return f"{reader.ref} reads it, and {_IS_FROZEN}"
        for reader in self.readers.get(ref, ()):
            if has_two_items_for_a_path(reader.pod):
                return f"a volume of {reader.ref} has two items for one path"
            if path[0] == "binaryData" and reads_key(reader.obj, ref, key, as_variable=True):
                return f"{reader.ref} would get it as a variable, which binaryData never is"
        is_live = get_at(live, path) is not None
        if key in moved_keys(live) and not is_live:
            return None
        if is_live and live.get("immutable"):
            return "the ConfigMap is immutable; give it a new name"
        if not readers:
            return "no workload of the input reads it"
        if custom := next(self._custom_readers(ref), None):
            return f"{custom} may read it"
        return self._outside_reader(ref, key)

    def _custom_readers(self, ref: ObjectRef) -> Iterator[ObjectRef]:
        """No schema says which fields name a ConfigMap, so this goes by their names."""
        for source in (each for each in self._sources if not is_built_in(each.ref.group)):
            for path, value in scalars(source.obj):
                if value == ref.name and "configmap" in str(path).lower():
                    yield source.ref

    def _workload(self, source: Source) -> None:
        ref, root = source.ref, source.pod_path
        if source.is_frozen:
            self.left += [Left(ref, path, _IS_FROZEN) for path in source.found]
            return
        data: dict[str, str] = {}
        containers = {
            at: Literals(get_at(source.pod, at), secret_of(ref).name, data).rewritten(found)
            for at, found in self._by_container(source, root).items()
        }
        read = {each.ref for each in source.reads}
        moves = {
            each.name: Move(secret_of(each).name, keys)
            for each in read
            if (keys := self._moved.get(each)) and secret_of(each) not in read
        }
        pod = replace_at(source.pod, containers)
        pod = following(pod, moves) if moves else pod
        if data:
            self.data[ref] = {key: encode_base64(value) for key, value in data.items()}
        if pod != source.pod:
            obj = replace_at(source.obj, {root: pod})
            ours = {secret_of(each) for each in (ref, *read)}
            names = {each.ref.name for each in data_read_by(obj) if each.ref in ours}
            obj = with_annotation(obj, MOVED, ",".join(sorted(names)))
            self.objects[ref] = _naming_what_has_gone(obj, source)

    def _by_container(self, source: Source, root: Path) -> Mapping[Path, Fields]:
        """What is to be moved, by each container's path in the pod."""
        by_container: dict[Path, Fields] = {}
        pinned, earlier = _create_only(source), list(_moved_from_containers(source, root))
        for path, found in _candidates(source, earlier).items():
            at, inner = path[len(root) : len(root) + 2], path[len(root) + 2 :]
            is_in_container = path[: len(root)] == root and at[:1] in [(c,) for c in CONTAINERS]
            container = as_map(get_at(source.pod, at)) if is_in_container else {}
            why = reason_to_stay(container, inner if container else ())
            if inner[:1] == ("env",) and (source.counts_variables or path in earlier):
                # A value that moves whole needs no added variable, which would shift the others.
                has_reference = "$(" in str(get_at(source.obj, path))
                why = why or (_WOULD_SHIFT if has_reference and source.counts_variables else None)
                found = found if has_reference else found._replace(spans=())
            if why := why or (_IS_CREATE_ONLY if path in pinned else None):
                self.left.append(Left(source.ref, path, why))
            else:
                by_container.setdefault(at, {})[inner] = found
        return by_container


def _candidates(source: Source, moved_earlier: list[Path]) -> Fields:
    """What was moved once stays moved until it is called public, as a flag may be forgotten."""
    public = (
        paths_below(source.obj, annotated_pointers(source.obj, PUBLIC)) if moved_earlier else ()
    )
    return {at: Sensitive("record") for at in moved_earlier if at not in public} | source.found


def _naming_what_has_gone(obj: Object, source: Source) -> Object:
    """The record remembers only the named values that it holds, so the annotation takes over."""
    given = annotated_pointers(obj, SENSITIVE)
    gone = {
        lasting_pointer(source.obj, path, source.found)
        for path, found in source.found.items()
        if not found.is_guess and path[-2:-1] not in (("args",), ("command",))
    }
    return with_annotation(obj, SENSITIVE, format_pointers({*given, *gone})) if gone else obj


def _moved_from_containers(source: Source, root: Path) -> Iterator[Path]:
    if MOVED not in annotations(source.live or {}):
        return
    for field in CONTAINERS:
        live = {each.get("name"): each for each in as_list(get_at(source.live, (*root, field)))}
        for index, container in enumerate(map(as_map, as_list(source.pod.get(field)))):
            earlier = live.get(container.get("name"), {})
            paths = moved_before(container, earlier, secret_of(source.ref).name)
            yield from ((*root, field, index, *path) for path in paths)


def _create_only(source: Source) -> set[Path]:
    pointers = [*create_only_pointers(source.obj), *create_only_pointers(source.live or {})]
    return paths_below(source.obj, pointers)
