"""Compares each manifest with its live object before the move rewrites the manifest.

This keeps create-only values, and refuses conflicts and lost values. A plan can't do that after the
move, because the rewritten manifest has its values in other places than the live object.
"""

from collections.abc import Iterator

from kubectl_safeapply.cluster.api_error import ApiError
from kubectl_safeapply.cluster.listing import list_all
from kubectl_safeapply.errors import InputError, ObjectError, printable
from kubectl_safeapply.kube.annotations import MOVED, PUBLIC
from kubectl_safeapply.kube.encodings import text_of_base64
from kubectl_safeapply.kube.kinds import CONFIG_MAP, DATA_SECTIONS, SECRET
from kubectl_safeapply.kube.moved import as_config_map, number_of, secret_of, shown_keys, source_of
from kubectl_safeapply.kube.objects import ObjectRef, annotations, data_of
from kubectl_safeapply.kube.paths import (
    Json,
    Object,
    Path,
    as_list,
    as_map,
    format_path,
    get_at,
    replace_at,
)
from kubectl_safeapply.kube.pointers import annotated_pointers, paths_below
from kubectl_safeapply.kube.references import uses_of
from kubectl_safeapply.kube.resources import SECRETS
from kubectl_safeapply.kube.workloads import RESTARTABLE, containers_in
from kubectl_safeapply.merge.create_only import create_only_pointers
from kubectl_safeapply.move.earlier import EarlierMoves
from kubectl_safeapply.move.literals import moved_before, restored
from kubectl_safeapply.move.references import config_maps_read_by, reading_config_maps
from kubectl_safeapply.move.rewrite import Source
from kubectl_safeapply.options import ApplyOptions, Context
from kubectl_safeapply.plan.helm_values import helms_release, is_rotated
from kubectl_safeapply.plan.lost_values import (
    LostValuesError,
    refuse_emptied,
    refuse_to_lose_values,
)
from kubectl_safeapply.plan.other_writers import refuse_conflicts, refuse_overwrite
from kubectl_safeapply.plan.planning import (
    inherited_protections,
    is_left_as_installed,
    unsealed_plan,
)
from kubectl_safeapply.plan.targets import Target
from kubectl_safeapply.secrecy.rules.hits import Fields

_MOVED_FIELDS = frozenset({"env", "envFrom", "command", "args", "volumes", *DATA_SECTIONS})


def unmoved(manifest: Object, earlier: EarlierMoves) -> Object:
    """Returns the live object with all earlier moves undone, or `{}` if there is no such object."""
    ref = ObjectRef.of(manifest)
    live = earlier.get(ref)

    def value_of(reference: Json) -> str | None:
        secret = _own_secret(ref, reference)
        value = data_of(earlier.get(secret)).get(reference["key"]) if secret else None
        return None if value is None else text_of_base64(value)

    if ref.group_kind == CONFIG_MAP:
        if not earlier.has_keys_in_a_secret(ref):
            return live
        secret = earlier.get(secret_of(ref))
        held = secret and as_config_map(secret)
        return held if earlier.is_moved(ref) else _with_keys_of(held, live)
    if MOVED not in annotations(live):
        return live
    names = {secret_of(each).name: each.name for each in config_maps_read_by(manifest)}
    obj = reading_config_maps(live, names)
    containers = containers_in(obj).items()
    return replace_at(obj, {at: restored(each, value_of, manifest) for at, each in containers})


def _own_secret(workload: ObjectRef, reference: Json) -> ObjectRef | None:
    """Returns the Secret that a `secretKeyRef` names, if a move made it for this workload."""
    ref = ObjectRef(*SECRET, workload.namespace, str(as_map(reference).get("name")))
    return ref if number_of(ref, workload) is not None else None


def with_inherited_values(target: Target, earlier: EarlierMoves, options: ApplyOptions) -> Target:
    """Returns the target with its live create-only values. Fields moved before become sensitive.

    Raises InputError for a conflicting create-only value.
    """
    if not (current := unmoved(target.body, earlier)):
        return target
    protected = target.annotated(inherited_protections(target.body, current, options))
    pointers = [
        pointer
        for pointer in protected.create_only
        if any(not _MOVED_FIELDS.isdisjoint(at) for at in paths_below(current, [pointer]))
    ]
    if target.ref.group_kind == CONFIG_MAP:
        target = protected
        if is_left_as_installed(target, options):
            pointers += [(section,) for section in DATA_SECTIONS]
        if earlier.is_moved(target.ref):
            _refuse_conflicting_values(target, current, earlier)
    target = target.with_live_values(pointers, current)
    # An earlier run may have moved a field because of a --sensitive flag that this run lacks. So a
    # moved field stays sensitive until it is annotated as public.
    public = paths_below(target.body, annotated_pointers(target.body, PUBLIC))
    paths = set(_moved_before(target, earlier)) - public - target.findings.fields.keys()
    return target.with_named({path for path in paths if get_at(target.body, path)})


def _refuse_conflicting_values(config_map: Target, held: Object, earlier: EarlierMoves) -> None:
    """Raises if a moved ConfigMap is still in use, and a create-only value differs in its Secret.

    `held` is the Secret, converted to a ConfigMap. The values can differ if someone rotated the
    ConfigMap's value after a failed run or a `kubectl rollout undo`.
    """
    ref, live = config_map.ref, earlier.get(config_map.ref)
    pinned = paths_below(live, config_map.create_only)
    changed = [
        at for at in pinned if at[0] in DATA_SECTIONS and get_at(held, at) != get_at(live, at)
    ]
    if not changed:
        return
    try:
        readers = earlier.readers_of(ref)
    except ApiError:
        readers = [obj for obj in map(as_map, earlier.live.values()) if ref in uses_of(obj)]
    if readers:
        text = (
            f"is still read, and its create-only {format_path(min(changed))} differs from that of "
            f"{secret_of(ref)}; give both the value that is right, and run the command again"
        )
        raise InputError(config_map.message(text))


def _moved_before(target: Target, earlier: EarlierMoves) -> Iterator[Path]:
    """Yields the fields of the manifest that an earlier move has treated as credentials."""
    ref, live = target.ref, earlier.get(target.ref)
    if ref.group_kind == CONFIG_MAP and earlier.is_moved(ref):
        secret = earlier.get(secret_of(ref))
        yield from (("data", key) for key in data_of(secret).keys() - shown_keys(secret))
    # After `kubectl rollout undo`, only the last-applied annotation still shows the move.
    for version in (live, target.findings.record_of(live) or {}):
        old = containers_in(version).values() if MOVED in annotations(version) else ()
        for at, container in containers_in(target.body).items():
            for twin in [each for each in old if each.get("name") == container.get("name")] or old:
                paths = moved_before(container, twin, lambda each: bool(_own_secret(ref, each)))
                yield from (at + path for path in paths)


def credentials_of(target: Target, live: Object) -> Fields:
    """Returns the fields to move, including those hidden in the live last-applied annotation."""
    known = target.findings.with_clues_from(live)
    # The last-applied annotation can redact more fields than the user marked as sensitive. So skip
    # a redacted field if an earlier move left it in place and its value has not changed.
    has_moved = MOVED in annotations(live)
    remembered = {
        path: found
        for path, found in (known.exposed() if known is not target.findings else {}).items()
        if not (has_moved and get_at(live, path) == get_at(target.body, path))
    }
    return remembered | target.findings.exposed()


def with_keys_of_its_secret(export: Target, secret: Object) -> Target:
    """Returns `export`, a ConfigMap from `kubectl get`, plus the keys that only its Secret has.

    An export may be outdated, so this raises if it would change a value in the Secret.
    """
    held = as_config_map(secret)
    old = data_of(held)
    for key, value in data_of(export.body).items():
        if old.get(key, value) != value:
            text = (
                f"the input looks like an export, and would replace {printable(key)} in "
                f"{ObjectRef.of(secret)}; apply the original manifests, which have no metadata.uid"
            )
            raise InputError(export.message(text, ("data", key)))
    return export.rewritten(_with_keys_of(held, export.body))


def _with_keys_of(held: Object, config_map: Object) -> Object:
    sections = (name for name in DATA_SECTIONS if name in held)
    return config_map | {name: held[name] | as_map(config_map.get(name)) for name in sections}


def why_apply_would_fail(config_map: Target, live: Object, options: ApplyOptions) -> str | None:
    """Returns None, or why applying the ConfigMap would fail. Its Secret then fails instead."""
    try:
        plan = unsealed_plan(config_map, live or None, options)
        refuse_conflicts(plan, options)
        if not options.overwrite:
            refuse_overwrite(plan, options)
    except ObjectError as error:
        return f"is not applied in place of {config_map.ref}: {error}"
    return None


def refuse_fresh_start(
    workload: Source, secret: Object, earlier: EarlierMoves, context: Context
) -> None:
    """Refuses to create a workload if Secrets of an earlier move may hold its create-only values.

    A `--force` that was killed after its delete leaves those values only in the Secrets. The
    workload may be created if one of them has the same data as `secret`, the new Secret.
    """
    ref, pinned = workload.ref, paths_below(workload.obj, create_only_pointers(workload.obj))
    is_missing = ref.group_kind in RESTARTABLE and not earlier.get(ref)
    if is_missing and not pinned.isdisjoint(workload.found):
        place = SECRETS, ref.namespace
        listed = list_all(context.session, [place], metadata_only=True)[place]
        if isinstance(listed, ApiError) and listed.code != 403:
            raise ObjectError(f"cannot tell what was moved, as Secrets can't be listed: {listed}")
        old = [ObjectRef.of(each) for each in as_list(listed) if source_of(each) == ref]
        if old and all(data_of(earlier.get(each)) != secret["data"] for each in old):
            raise InputError(
                f"{ref} is missing, but {old[-1]} may hold its create-only values; put those into "
                "the manifest, or delete its Secrets to start afresh"
            )


def refuse_lost_values(target: Target, earlier: EarlierMoves, options: ApplyOptions) -> None:
    """Refuses to empty a credential, or to change one that Helm installed, as any apply does."""
    ref, live = target.ref, earlier.get(target.ref)
    is_config_map = ref.group_kind == CONFIG_MAP
    if not live or is_rotated(target, options) or (is_config_map and earlier.is_moved(ref)):
        return  # a moved ConfigMap's values are checked in the plan for its Secret
    try:
        current = unmoved(target.body, earlier)
        if _movable_fields(current) != _movable_fields(target.body):
            old = target.rewritten(current)
            old = old.with_named(set(_moved_before(old, earlier)))
            refuse_emptied(target, old.findings, target.body)
        if helms_release(live, options) or (is_config_map and target.findings.fields):
            refuse_to_lose_values(unsealed_plan(target, current, options), options)
    except LostValuesError as error:
        raise InputError(target.message(str(error), error.path)) from None
    except ObjectError:
        pass  # the object's own apply meets the same error, and reports it


def _movable_fields(workload: Object) -> list[Json]:
    containers = containers_in(workload).values()
    return [each.get(field) for each in containers for field in ("env", "args", "command")]
