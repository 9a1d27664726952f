"""Keeps a move from changing a live Job's or Pod's spec, as recreating either would rerun it."""

import json
from itertools import groupby

from kubectl_safeapply.errors import ObjectError
from kubectl_safeapply.kube.annotations import MOVED
from kubectl_safeapply.kube.moved import ADDED_PREFIX
from kubectl_safeapply.kube.objects import annotations, with_annotation
from kubectl_safeapply.kube.paths import (
    Json,
    Object,
    Path,
    as_list,
    as_map,
    get_at,
    replace_at,
    without,
)
from kubectl_safeapply.kube.schemas import UNKNOWN
from kubectl_safeapply.kube.workloads import containers_in, pod_spec_path
from kubectl_safeapply.merge.create_only import with_live_values
from kubectl_safeapply.merge.lists import twins
from kubectl_safeapply.options import Context
from kubectl_safeapply.plan.planning import unsealed_plan
from kubectl_safeapply.plan.targets import Target
from kubectl_safeapply.write.checks import refuse_immutable_change
from kubectl_safeapply.write.writers import predicted


def would_be_recreated(target: Target, live: Object, context: Context) -> bool:
    try:
        plan = unsealed_plan(target, live, context.options)
        refuse_immutable_change(plan, predicted(plan), context.session)
    except ObjectError as error:
        return error.is_about_immutable_field
    return False


def with_live_rewrites(manifest: Object, live: Object) -> Object:
    """Copies into the manifest the variables, arguments and volumes that a move set on `live`."""
    if MOVED not in annotations(live):
        return manifest
    running = {each["name"]: each for each in containers_in(live).values()}
    changed: dict[Path, Json] = {}
    for path, container in containers_in(manifest).items():
        twin = running.get(container.get("name"), {})
        fields = container.keys() & twin.keys() & {"envFrom", "command", "args"}
        changed |= {(*path, field): twin[field] for field in fields}
        # Copy only the manifest's and the move's variables, and not those that a webhook added.
        names = {as_map(each).get("name") for each in as_list(container.get("env"))}
        env = as_list(twin.get("env"))
        if ours := [e for e in env if e["name"] in names or e["name"].startswith(ADDED_PREFIX)]:
            changed |= {(*path, "env"): ours}
    volumes = (*map(str, pod_spec_path(live) or ()), "volumes", "*")
    kept = with_live_values(replace_at(manifest, changed), live, [volumes], UNKNOWN)
    return with_annotation(kept, MOVED, annotations(live)[MOVED])


def with_plain_references(unmoved: Object, manifest: Object) -> Object:
    """Returns `unmoved` with its ConfigMap references written the way the manifest writes them.

    `unmoved` is the live workload with its moves undone. An old plugin release made pods read both
    a ConfigMap and its Secret, so `unmoved` may name a ConfigMap twice. This merges such a pair.
    """
    changed: dict[Path, Json] = {
        (*path, "envFrom"): [source for source, _ in groupby(container["envFrom"])]
        for path, container in containers_in(unmoved).items()
        if "envFrom" in container
    }
    path = (*(pod_spec_path(unmoved) or ()), "volumes")
    live, given = as_list(get_at(unmoved, path)), as_list(get_at(manifest, path))
    for index, twin in enumerate(twins(live, given, UNKNOWN)):
        if twin and "projected" in live[index] and _files(live[index]) == _files(twin):
            changed |= {(*path, index): twin}
    return replace_at(unmoved, changed)


def _files(volume: Object) -> set[str]:
    """Returns the files that a configMap or projected volume mounts, in a comparable form."""
    owner = as_map(volume.get("projected") or volume.get("configMap"))
    sources = [get_at(each, ("configMap",)) or each for each in as_list(owner.get("sources"))]
    return {
        json.dumps(
            [owner.get("defaultMode", 0o644), without(source, ["items", "defaultMode"]), item],
            sort_keys=True,
        )
        for source in map(as_map, sources or [owner])
        for item in as_list(source.get("items")) or [None]
    }
