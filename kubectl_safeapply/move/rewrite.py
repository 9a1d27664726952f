"""Rewrites manifests to move their credentials. It learns of the cluster only through `Facts`."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from kubectl_safeapply.errors import InputError
from kubectl_safeapply.kube.annotations import MAY_MOVE
from kubectl_safeapply.kube.encodings import encode_base64
from kubectl_safeapply.kube.kinds import CONFIG_MAP, DATA_SECTIONS
from kubectl_safeapply.kube.moved import secret_of
from kubectl_safeapply.kube.objects import ObjectRef, holds_values, name_before_hash
from kubectl_safeapply.kube.paths import Object, Path, format_path, get_at, replace_at
from kubectl_safeapply.kube.pointers import paths_below
from kubectl_safeapply.kube.references import data_read_by
from kubectl_safeapply.kube.workloads import containers_in, pod_spec_path
from kubectl_safeapply.merge.create_only import create_only_pointers
from kubectl_safeapply.move.literals import Literals, reason_to_stay
from kubectl_safeapply.move.other_readers import Mentions, sign_of_controller
from kubectl_safeapply.move.references import config_maps_read_by, reading_secrets
from kubectl_safeapply.move.secrets import (
    is_valid,
    secret_for,
    secret_for_config_map,
    why_no_secret_will_do,
)
from kubectl_safeapply.secrecy.detect.findings import Findings
from kubectl_safeapply.secrecy.rules.hits import Fields

_IS_CREATE_ONLY = "only the cluster knows the create-only value that is in use"
_NOT_IN_A_CONTAINER = "only a pod's containers can take a value from a Secret"
_WOULD_SHIFT = "a pointer counts the variables by position; write [name=…] in it"


@holds_values
class Source(NamedTuple):
    """An object of the input from which credentials may be moved."""

    obj: Object
    findings: Findings
    found: Fields  # the credentials to move
    may_move: bool = True

    @property
    def ref(self) -> ObjectRef:
        return ObjectRef.of(self.obj)


class Remark(NamedTuple):
    """A warning about one field of an object."""

    ref: ObjectRef
    path: Path
    text: str


class Facts:
    """What a move asks about live objects. This base class answers as if there were no cluster."""

    knows_live_values = False

    def is_moved(self, config_map: ObjectRef) -> bool:
        """Whether an earlier move has replaced the ConfigMap with a Secret."""
        return False

    def why_still_needed(self, config_map: Source, readers: Sequence[Object]) -> str | None:
        """Returns why something besides the input's `readers` may need the ConfigMap, or None."""
        return sign_of_controller(config_map.obj, readers)

    def why_old_pods_need(self, config_map: Source, readers: Sequence[Object]) -> str | None:
        """Returns why pods that no rollout will replace need the ConfigMap's new data, or None."""
        return None

    def name_for(self, workload: ObjectRef, data: Object) -> str:
        return secret_of(workload).name


@holds_values
class Move:
    """The result of moving the sources' credentials. The constructor computes it."""

    def __init__(self, sources: Sequence[Source], facts: Facts) -> None:
        self.workloads: dict[ObjectRef, Object] = {}  # only the rewritten ones
        self.secrets: dict[ObjectRef, Object] = {}  # keyed by their workload or ConfigMap
        self.replaced: set[ObjectRef] = set()  # the ConfigMaps that leave the input
        self.left: list[Remark] = []  # the credentials that stay, each with its reason
        self.readers: dict[ObjectRef, list[Source]] = {}  # keyed by the ConfigMap that they read
        self._facts = facts
        for source in sources:
            for ref in config_maps_read_by(source.obj):
                self.readers.setdefault(ref, []).append(source)
        given = [each for each in sources if each.ref.group_kind == CONFIG_MAP]
        due = {each.ref: each for each in given if each.found or facts.is_moved(each.ref)}
        # Rewrite the references first, so that `Mentions` sees only those that can't be rewritten.
        rest = (reading_moved(source, due) for source in sources)
        self._mentions = Mentions(rest, due)
        # `switched` has the ConfigMaps whose readers are to read the Secret instead. It starts with
        # the ConfigMaps outside the input that an earlier run has moved.
        elsewhere = self.readers.keys() - {each.ref for each in given}
        self.switched = set(filter(facts.is_moved, elsewhere))
        for source in due.values():
            self._config_map(source)
        for source in sources:
            if source.may_move and source.ref.group_kind != CONFIG_MAP:
                self._workload(source)

    def _config_map(self, source: Source) -> None:
        ref, facts = source.ref, self._facts
        readers = [each.obj for each in self.readers.get(ref, ())]
        why = why_no_secret_will_do(source.obj, readers)
        if not why and source.may_move:
            why = self._why_it_stays(source, readers)
            # Readers keep the Secret of an earlier move, even if the ConfigMap must now stay too.
            if not why or facts.is_moved(ref):
                self.switched.add(ref)
            if not (why := why or facts.why_old_pods_need(source, readers)):
                self.replaced.add(ref)
        if why and source.may_move:
            self.leave(source, why)
        if ref in self.switched or (is_valid(source.obj) and facts.is_moved(ref)):
            self.secrets[ref] = secret_for_config_map(source.obj, readers)

    def _why_it_stays(self, source: Source, readers: list[Object]) -> str | None:
        ref, keys = source.ref, {str(at[1]) for at in source.found if at[0] in DATA_SECTIONS}
        reads = (read for obj in readers for read in data_read_by(obj) if read.ref == ref)
        is_read = any(keys if each.keys is None else keys & each.keys for each in reads)
        if not (is_read or self._facts.is_moved(ref)):
            return "no workload of the input reads a key that holds a credential"
        if self._unknown_values(source):
            return _IS_CREATE_ONLY
        if other := self._mentions.of(ref):
            opted_out = [each.ref for each in self.readers.get(ref, ()) if not each.may_move]
            note = f', and has {MAY_MOVE}: "false"' if other in opted_out else ""
            return f"{other} names the ConfigMap{note}"
        return self._facts.why_still_needed(source, readers)

    def _unknown_values(self, source: Source) -> Collection[Path]:
        """Returns the create-only fields, if there is no cluster to tell their live values."""
        if self._facts.knows_live_values:
            return ()
        return paths_below(source.obj, create_only_pointers(source.obj))

    def leave(self, source: Source, why: str, paths: Iterable[Path] | None = None) -> None:
        for path in source.found if paths is None else paths:
            text = f"{format_path(path)} is not moved, as {why}"
            self.left.append(Remark(source.ref, path, text))

    def _workload(self, source: Source) -> None:
        obj, found = reading_moved(source, self.switched), self._by_container(source)

        def without_literals(secret_name: str) -> tuple[Object, Object]:
            data: dict[str, str] = {}
            containers = {
                at: Literals(get_at(obj, at), secret_name, data).rewritten(fields)
                for at, fields in found.items()
            }
            return replace_at(obj, containers), {k: encode_base64(v) for k, v in data.items()}

        if data := without_literals("")[1]:  # the name depends on the data
            name = self._facts.name_for(source.ref, data)
            obj = without_literals(name)[0]
            self.secrets[source.ref] = secret_for(source.obj, name, data)
        if obj is not source.obj:
            self.workloads[source.ref] = obj

    def _by_container(self, source: Source) -> dict[Path, Fields]:
        """Returns the movable credentials, keyed by container path. Adds the rest to `left`."""
        by_container: dict[Path, Fields] = {}
        containers, depth = containers_in(source.obj), len(pod_spec_path(source.obj) or ()) + 2
        clues, create_only = source.findings.clues, create_only_pointers(source.obj)
        pointers = [*clues.pointers, *clues.public, *create_only]
        by_index = any(a == "env" and b.isdigit() for each in pointers for a, b in pairwise(each))
        unknown = self._unknown_values(source)
        for path, found in source.found.items():
            at, inner = path[:depth], path[depth:]
            why = reason_to_stay(containers[at], inner) if at in containers else _NOT_IN_A_CONTAINER
            if path in unknown:
                why = _IS_CREATE_ONLY
            if by_index and inner[:1] == ("env",):
                # Move the whole value. Moving a part adds a variable, which would make a pointer
                # like `/env/0` point at the wrong one.
                why = why or (_WOULD_SHIFT if "$(" in str(get_at(source.obj, path)) else None)
                found = found._replace(spans=())
            if why:
                self.leave(source, why, [path])
            else:
                by_container.setdefault(at, {})[inner] = found
        return by_container

    def hash_warnings(self, config_map: ObjectRef) -> Iterator[Remark]:
        """Warns of each visible hash of a moved ConfigMap, as it can confirm a guessed password."""
        risk = "with which a viewer can check guesses of the moved credentials"
        if name_before_hash(config_map.name):
            yield Remark(config_map, (), f"its name ends in a hash of its data, {risk}")
        for reader in self.readers.get(config_map, ()):
            for path, found in reader.findings.fields.items():
                if found.detector == "checksum" and "secret" not in str(path[-1]).lower():
                    text = f"{format_path(path)} may be a hash of {config_map}, {risk}"
                    yield Remark(reader.ref, path, text)


def reading_moved(source: Source, moved: Collection[ObjectRef]) -> Object:
    read = config_maps_read_by(source.obj) if source.may_move else ()
    names = {ref.name: secret_of(ref).name for ref in read if ref in moved}
    return reading_secrets(source.obj, names) if names else source.obj


def refuse_to_leave(left: Sequence[str], flag: str) -> None:
    if left:
        more = f" (and {len(left) - 1} more; leave `strict` out to see them)" if left[1:] else ""
        raise InputError(f"{flag}: {left[0]}{more}")
