"""Manifests that would take a credential from a live object without having asked for that."""

from collections.abc import Iterable

from kubectl_safeapply.kube.annotations import HELM_RELEASE
from kubectl_safeapply.kube.moved import holds_a_config_map, source_of
from kubectl_safeapply.kube.objects import annotations, is_secret, is_stand_in
from kubectl_safeapply.kube.paths import Json, Object, Path, as_map, by_names, get_at, scalars
from kubectl_safeapply.merge.handover import STOCK_MANAGER, record_owner
from kubectl_safeapply.merge.ownership import (
    format_field_path,
    is_applied_by,
    keyed_path,
    owners,
    raw_entries,
    read_entries,
)
from kubectl_safeapply.options import ApplyOptions
from kubectl_safeapply.plan.plans import Nothing, Plan
from kubectl_safeapply.plan.targets import ManifestError, Target
from kubectl_safeapply.predict.validation import Problem
from kubectl_safeapply.results import first_few
from kubectl_safeapply.secrecy.detect.knowledge import names_kind
from kubectl_safeapply.secrecy.record.format import is_own_record, read_record

_SECTIONS = ("data", "stringData")
_MOST_KEYS = 20


class LostValuesError(ManifestError):
    """It stops the whole run, as other objects may have the same blank or made-up password."""


def was_applied(live: Object, options: ApplyOptions) -> bool:
    """Whether an apply wrote it. A label or annotation is no proof, as controllers copy them."""
    record = read_record(live)
    return bool(record and is_own_record(record, live)) or any(
        is_applied_by(live, manager) for manager in (options.applier, STOCK_MANAGER)
    )


def keys_left_to_others(desired: Object, live: Object, options: ApplyOptions) -> list[str]:
    """The keys that the manifest has as "", and that are filled, but not provably by an apply."""
    data = _data(live) if is_secret(live) and not is_stand_in(live) else {}
    filled = [key for key, value in _data(desired).items() if value == "" and data.get(key)]
    if not filled:
        return []
    entries, recorder = read_entries(live), record_owner(live)
    us = {options.updater, options.applier, recorder.manager if recorder else STOCK_MANAGER}

    def is_ours(key: str) -> bool:
        # A server-side apply through `stringData` takes nothing from the owner of `data`.
        writers = [entry for name in _SECTIONS for entry in owners(entries, (name, key))]
        return bool(writers) and all(entry.manager in us for entry in writers)

    return [key for key in filled if not is_ours(key)]


def refuse_to_lose_values(plan: Plan, options: ApplyOptions) -> None:
    live, lost = plan.live or {}, []
    if is_secret(live):
        old, new = _data(live), _data(plan.after)
        if lost := [key for key, value in old.items() if value and new.get(key) != value]:
            _refuse_blanks(plan.target, live, [key for key in lost if not new.get(key)])
    if is_helms(live, options) and not isinstance(plan, Nothing):
        is_plain_secret = is_secret(live) and not holds_a_config_map(live)
        changed = (lost and _listed(lost)) if is_plain_secret else first_few(_replaced(plan))
        _refuse_to_replace_helms(plan, changed or "", options)


def _refuse_blanks(target: Target, live: Object, removed: list[str]) -> None:
    """Refuses blanks over live values, as left by an unset variable or a pipe that was cut."""
    record, problems = read_record(live) or {}, []
    # These were plainly dropped, from a section that is still there.
    dropped = {
        key
        for section in _SECTIONS
        if target.recorded.get(section) is not None
        for key in as_map(record.get(section))
    }
    for section in _SECTIONS:
        lost: dict[Path, list[str]] = {(section, key): [key] for key in removed}
        lost[section,] = [key for key in removed if key not in dropped]
        for path, keys in lost.items():
            if keys and target.manifest.is_blank(path):
                explicit = "{}" if len(path) == 1 else "null"
                text = (
                    f"has no value, which would remove {_listed(keys)} from the Secret; look for "
                    f"an unset variable or a cut pipe, or drop the line or write {explicit}"
                )
                problems.append(Problem(path, text))
    if problems:
        raise LostValuesError.of(problems)


def _replaced(plan: Plan) -> list[str]:
    """The fields in which the plan puts something else in the place of a credential."""
    old, new = (plan.findings.of(obj) for obj in (plan.live or {}, plan.after))
    if holds_a_config_map(old.obj):
        old, new = old.as_config_map(), new.as_config_map()
    # Items with no name, such as arguments, may have moved, and so count as one place.
    values: dict[Path, list[Json]] = {}
    for path, value in scalars(new.obj):
        values.setdefault(by_names(new.obj, path), []).append(value)
    replaced = []
    for path, found in old.exposed().items():
        now, parts = values.get(by_names(old.obj, path)), found.parts_of(get_at(old.obj, path))
        if now and "annotations" not in path:
            within = "\0".join(map(str, now)) if found.spans else now
            if not all(part in within for part in parts):
                replaced.append(format_field_path(keyed_path(old.obj, path, plan.target.schema)))
    return replaced


def _refuse_to_replace_helms(plan: Plan, changed: str, options: ApplyOptions) -> None:
    """Refuses to change Helm's values: with no cluster, a chart makes up a new password."""
    target, source = plan.target, source_of(plan.after)
    is_meant = str(source) in options.rotate or any(
        name == target.ref.name and names_kind(kind.lower(), target.body, target.kind.names)
        for kind, _, name in (each.partition("/") for each in options.rotate)
    )
    if changed and not is_meant:
        raise LostValuesError(
            f"Helm installed it, and this would change {changed}; to keep the live values, render "
            "with `helm template --dry-run=server` or make them create-only; to replace them, "
            f"pass --rotate={source or target.ref}"
        )


def is_helms(live: Object, options: ApplyOptions) -> bool:
    """A hook lacks Helm's annotation, and so counts only until it is applied."""
    is_a_hook = any(entry.get("manager") == "helm" for entry in raw_entries(live))
    return HELM_RELEASE in annotations(live) or (is_a_hook and not was_applied(live, options))


def _data(obj: Object) -> Object:
    return as_map(obj.get("data"))


def _listed(keys: Iterable[str]) -> str:
    named = sorted(keys)
    more = f" and {len(named) - _MOST_KEYS} more" if len(named) > _MOST_KEYS else ""
    return f"the {'key' if len(named) == 1 else 'keys'} {', '.join(named[:_MOST_KEYS])}{more}"
