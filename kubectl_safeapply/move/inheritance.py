"""What a manifest inherits from its live object before it is moved.

A rewritten manifest keeps its values in other places than the live object does. So the protections
that compare the two are applied here, to the manifest as it was written.
"""

from collections.abc import Iterator

from kubectl_safeapply.errors import InputError, ObjectError
from kubectl_safeapply.kube.annotations import MOVED, PUBLIC
from kubectl_safeapply.kube.kinds import CONFIG_MAP, DATA_SECTIONS
from kubectl_safeapply.kube.moved import as_config_map, secret_of, shown_keys
from kubectl_safeapply.kube.objects import ObjectRef, annotations, data_of
from kubectl_safeapply.kube.paths import Object, Path, as_map, format_path, get_at
from kubectl_safeapply.kube.pointers import annotated_pointers, paths_below
from kubectl_safeapply.kube.workloads import containers_in
from kubectl_safeapply.move.earlier import EarlierMoves, own_secret
from kubectl_safeapply.move.literals import moved_before
from kubectl_safeapply.options import ApplyOptions
from kubectl_safeapply.plan.lost_values import refuse_to_lose_values
from kubectl_safeapply.plan.other_writers import refuse_conflicts, refuse_overwrite
from kubectl_safeapply.plan.planning import inherited_protections, make_plan
from kubectl_safeapply.plan.targets import Target
from kubectl_safeapply.secrecy.record.sealing import Sealing
from kubectl_safeapply.secrecy.rules.hits import Fields

_MOVED_FIELDS = frozenset({"env", "envFrom", "command", "args", "volumes", *DATA_SECTIONS})


def with_what_is_live(target: Target, earlier: EarlierMoves) -> Target:
    """The target with the live values of its create-only fields, wherever those are now."""
    if not (current := earlier.current(target.body)):
        return target
    protected = target.annotated(inherited_protections(target.body, current))
    pointers = [
        pointer
        for pointer in protected.create_only
        if any(not _MOVED_FIELDS.isdisjoint(at) for at in paths_below(current, [pointer]))
    ]
    target = protected if target.ref.group_kind == CONFIG_MAP else target
    target = target.with_live_values(pointers, current)
    # What was hidden or moved once stays so until it is called public, as a flag may be forgotten.
    known = {
        *paths_below(target.body, annotated_pointers(target.body, PUBLIC)),
        *target.findings.fields,
    }
    paths = [path for path in _moved_before(target, earlier) if path not in known]
    for path in paths:
        if (
            get_at(target.body, path) in (None, "")
            and path[-1] == "value"
            and target.manifest.is_blank(path)
        ):
            text = 'is blank, but has a moved value; look for an unset variable, or write ""'
            raise InputError(target.message(f"{format_path(path)} {text}", path))
    return target.naming([path for path in paths if get_at(target.body, path)])


def _moved_before(target: Target, earlier: EarlierMoves) -> Iterator[Path]:
    ref, live = target.ref, earlier.get(target.ref)
    if ref.group_kind == CONFIG_MAP and earlier.is_moved(ref):
        secret = earlier.get(secret_of(ref))
        yield from (("data", key) for key in data_of(secret).keys() - shown_keys(secret))
    # After `kubectl rollout undo`, only the record tells.
    for version in (live, target.findings.record_of(live) or {}):
        old = containers_in(version).values() if MOVED in annotations(version) else ()
        for at, container in containers_in(target.body).items():
            for twin in [each for each in old if each.get("name") == container.get("name")] or old:
                paths = moved_before(container, twin, lambda each: bool(own_secret(ref, each)))
                yield from (at + path for path in paths)


def credentials_of(target: Target, live: Object) -> Fields:
    """The credentials to move, with those that only the live object's record remembers."""
    known = target.findings.knowing(live)
    # A memory can be wider than what was named, so it adds nothing that a move has left.
    has_moved = MOVED in annotations(live)
    remembered = {
        path: found
        for path, found in (known.exposed() if known is not target.findings else {}).items()
        if not (has_moved and get_at(live, path) == get_at(target.body, path))
    }
    return remembered | target.findings.exposed()


def adding_to_its_secret(export: Target, secret: Object) -> Target:
    """An exported ConfigMap may be outdated or lack keys. So it can only add to its Secret."""
    held, body = as_config_map(secret), export.body
    for section in DATA_SECTIONS:
        old, new = as_map(held.get(section)), as_map(body.get(section))
        for key in sorted(old.keys() & new.keys()):
            if old[key] != new[key]:
                text = (
                    f"the input looks like an export, whose {format_path((section, key))} would "
                    f"replace that of {ObjectRef.of(secret)}; apply the original manifests, with "
                    "no metadata.uid"
                )
                raise InputError(export.message(text, (section, key)))
        body = body | {section: old | new} if old else body
    return export.rewritten(body)


def refusal_of(config_map: Target, live: Object, options: ApplyOptions) -> str | None:
    """Why an apply of the ConfigMap would be refused. That then holds for its first Secret."""
    try:
        plan = make_plan(config_map, live, options._replace(sealing=Sealing("strip")))
        refuse_to_lose_values(plan, options)
        refuse_conflicts(plan, options)
        if not options.overwrite:
            refuse_overwrite(plan, options)
    except ObjectError as error:
        return f"is not applied in place of {config_map.ref}: {error}"
    return None
