"""The Secret that takes the credentials of one source object."""

from collections.abc import Sequence

from kubectl_safeapply.kube.annotations import (
    ARGO_OPTIONS,
    KEEP,
    MARKS_TO_KEEP,
    MOVED,
    MOVED_FROM,
    WAVE,
    wave_of,
)
from kubectl_safeapply.kube.kinds import SECRET
from kubectl_safeapply.kube.objects import ObjectRef, annotations, labels
from kubectl_safeapply.kube.paths import Object

_LONGEST_NAME = 253
# What keeps the source from being deleted must keep its Secret too.
_MARKS = (KEEP, ARGO_OPTIONS, *MARKS_TO_KEEP)


def secret_of(source: ObjectRef) -> ObjectRef:
    ending = f"-{source.kind.lower()}-credentials"
    name = source.name[: _LONGEST_NAME - len(ending)].rstrip(".-") + ending
    return ObjectRef(*SECRET, source.namespace, name)


def moved_keys(config_map: Object | None) -> list[str]:
    return list(filter(None, str(annotations(config_map or {}).get(MOVED, "")).split(",")))


def secret_for(source: Object, data: Object, readers: Sequence[Object] = ()) -> Object:
    """It is in the source's wave, or in that of a reader which comes earlier."""
    ref, given = ObjectRef.of(source), annotations(source)
    notes = {name: given[name] for name in _MARKS if name in given} | {MOVED_FROM: str(ref)}
    if wave := min(map(wave_of, (source, *readers))):
        notes[WAVE] = str(wave)
    meta: Object = {"name": secret_of(ref).name, "namespace": ref.namespace, "annotations": notes}
    meta |= {"labels": labels(source)} if labels(source) else {}
    return {"apiVersion": "v1", "kind": "Secret", "metadata": meta, "data": data}
