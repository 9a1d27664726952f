"""Making a pod read the keys that have left a ConfigMap from that ConfigMap's Secret."""

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from kubectl_safeapply.kube.paths import Json, Object, as_list, as_map, get_at, without
from kubectl_safeapply.kube.workloads import CONTAINERS


class Move(NamedTuple):
    secret: str
    keys: Collection[str]


Moves = Mapping[str, Move]  # by the name of the ConfigMap


def following(pod: Object, moves: Moves) -> Object:
    """The pod's spec, with the Secret beside or in place of each ConfigMap that has lost a key."""
    changed = {
        field: [_container(each, moves) if isinstance(each, dict) else each for each in pod[field]]
        for field in CONTAINERS
        if as_list(pod.get(field))
    }
    if volumes := as_list(pod.get("volumes")):
        changed["volumes"] = [_volume(each, moves) for each in volumes]
    return pod | changed


def has_two_items_for_a_path(pod: Object) -> bool:
    """A plain volume may have that, but the projection that would replace it may not."""
    for volume in as_list(pod.get("volumes")):
        sources = as_list(get_at(volume, ("projected", "sources"))) or [volume]
        items = [item for each in sources for item in as_list(get_at(each, ("configMap", "items")))]
        if len({str(as_map(item).get("path")) for item in items}) < len(items):
            return True
    return False


def _container(container: Object, moves: Moves) -> Object:
    changed = {}
    if env := as_list(container.get("env")):
        changed["env"] = [_variable(each, moves) for each in env]
    if sources := as_list(container.get("envFrom")):
        changed["envFrom"] = [new for each in sources for new in _env_sources(each, moves)]
    return container | changed


def _variable(variable: Json, moves: Moves) -> Json:
    reference = as_map(get_at(variable, ("valueFrom", "configMapKeyRef")))
    move = moves.get(str(reference.get("name")))
    if not move or reference.get("key") not in move.keys:
        return variable
    moved = {"configMapKeyRef": None, "secretKeyRef": reference | {"name": move.secret}}
    return variable | {"valueFrom": moved}


def _env_sources(source: Json, moves: Moves) -> Iterator[Json]:
    """The Secret comes right after its ConfigMap, so that later sources still win over both."""
    yield source
    reference = as_map(get_at(source, ("configMapRef",)))
    if move := moves.get(str(reference.get("name"))):
        yield without(source, ["configMapRef"]) | {"secretRef": reference | {"name": move.secret}}


def _volume(volume: Json, moves: Moves) -> Json:
    if sources := as_list(get_at(volume, ("projected", "sources"))):
        projected = [new for each in sources for new in _projections(each, moves)]
        return volume | {"projected": volume["projected"] | {"sources": projected}}
    plain = as_map(get_at(volume, ("configMap",)))
    source = {"configMap": without(plain, ["defaultMode"])}
    if (projected := _projections(source, moves)) == [source]:
        return volume
    mode = {key: value for key, value in plain.items() if key == "defaultMode"}
    return volume | {"configMap": None, "projected": mode | {"sources": projected}}


def _projections(source: Json, moves: Moves) -> list[Json]:
    reference = as_map(get_at(source, ("configMap",)))
    if not (move := moves.get(str(reference.get("name")))):
        return [source]
    secret = reference | {"name": move.secret}
    if not reference.get("items"):
        return [source, {"secret": secret}]
    items = as_list(reference["items"])
    if not (moved := [item for item in items if as_map(item).get("key") in move.keys]):
        return [source]
    # A source with no items would bring all keys.
    kept = [item for item in items if item not in moved]
    parts = (("configMap", reference, kept), ("secret", secret, moved))
    return [{kind: each | {"items": listed}} for kind, each, listed in parts if listed]
