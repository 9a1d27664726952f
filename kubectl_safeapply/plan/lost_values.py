"""Refusing plans that would remove or replace a live credential by accident."""

from collections.abc import Iterable, Iterator

from kubectl_safeapply.kube.annotations import BACKUP
from kubectl_safeapply.kube.encodings import text_of_base64
from kubectl_safeapply.kube.moved import is_moved_config_map
from kubectl_safeapply.kube.objects import annotations, is_secret, is_stand_in
from kubectl_safeapply.kube.paths import Json, Object, Path, as_map, get_at, same_field
from kubectl_safeapply.merge.handover import STOCK_MANAGER, record_owner
from kubectl_safeapply.merge.ownership import owners, read_entries
from kubectl_safeapply.options import ApplyOptions
from kubectl_safeapply.plan.helm_values import is_rotated, why_helm_values_would_be_lost
from kubectl_safeapply.plan.plans import Nothing, Plan
from kubectl_safeapply.plan.targets import ManifestError, Target
from kubectl_safeapply.predict.validation import Problem
from kubectl_safeapply.secrecy.record.format import read_record

_SECTIONS = ("data", "stringData")
_MOST_KEYS = 20
_IS_EMPTY = (
    "is empty, which would lose its live value; look for an unset variable, or if you mean that, "
    "drop the line or pass --rotate={}"
)


class LostValuesError(ManifestError):
    """A credential would be lost. This stops the run, as other objects may have the same fault."""


def keys_left_to_others(desired: Object, live: Object, options: ApplyOptions) -> list[str]:
    """Returns the Secret's keys that are "" in the manifest, but that others may have filled."""
    data = _data(live) if is_secret(live) and not is_stand_in(live) else {}
    filled = [key for key, value in _data(desired).items() if value == "" and data.get(key)]
    if not filled:
        return []
    entries, recorder = read_entries(live), record_owner(live)
    us = {options.updater, options.applier, recorder.manager if recorder else STOCK_MANAGER}

    def is_ours(key: str) -> bool:
        # Check both sections, because a server-side apply of `stringData` doesn't own `data`.
        writers = [entry for name in _SECTIONS for entry in owners(entries, (name, key))]
        return bool(writers) and all(entry.manager in us for entry in writers)

    return [key for key in filled if not is_ours(key)]


def refuse_to_lose_values(plan: Plan, options: ApplyOptions) -> None:
    target, live = plan.target, plan.live or {}
    old, new = (_data(obj) if is_secret(live) else {} for obj in (live, plan.after))
    if removed := [key for key, value in old.items() if value and not new.get(key)]:
        _refuse_blanks(target, live, removed)
    if why := why_helm_values_would_be_lost(plan, options):
        raise LostValuesError(why)
    if live and not isinstance(plan, Nothing) and not is_rotated(target, options):
        paths = _emptied_keys(plan) if is_secret(live) else _blank_credentials(plan)
        if problems := [Problem(path, _IS_EMPTY.format(target.ref)) for path in paths]:
            raise LostValuesError.of(problems)


def _refuse_blanks(target: Target, live: Object, removed: list[str]) -> None:
    """Raises if a blank in the manifest, as from an unset variable, loses a key in `removed`."""
    record, problems = read_record(live) or {}, []
    # If the manifest still has the section that a key was recorded in, dropping it is deliberate.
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
                on_purpose = "write {}" if len(path) == 1 else "drop the line"
                text = (
                    f"has no value, which would remove {_listed(keys)} from the Secret; look for "
                    f"an unset variable or a cut pipe, or {on_purpose} if you mean that"
                )
                problems.append(Problem(path, text))
    if problems:
        raise LostValuesError.of(problems)


def _emptied_keys(plan: Plan) -> Iterator[Path]:
    """Yields the paths of a Secret's keys that get "" or white space, as from `echo "$UNSET"`."""
    # A moved ConfigMap may have empty settings. After a killed `--force`, managedFields can't tell
    # whose a key is, so the plan that follows the backup's restore is checked instead.
    if is_moved_config_map(plan.after) or BACKUP in annotations(plan.live or {}):
        return
    old, string_data = _data(plan.live or {}), as_map(plan.target.recorded.get("stringData"))
    for key, value in _data(plan.after).items():
        if value != old.get(key, value) and _is_empty(value) and not _is_empty(old[key]):
            yield "stringData" if key in string_data else "data", key


def _is_empty(encoded: Json) -> bool:
    return not text_of_base64(str(encoded or "")).strip()


def _blank_credentials(plan: Plan) -> Iterator[Path]:
    """Yields the paths of the manifest's blanks that would remove a credential outside a Secret."""
    target, live = plan.target, plan.live or {}
    for path in plan.findings.of(live).exposed():
        in_manifest, in_result = (same_field(path, live, obj) for obj in (target.body, plan.after))
        is_kept = in_result and get_at(plan.after, in_result)
        if in_manifest and not is_kept and "metadata" not in path:
            is_replaced = "valueFrom" in as_map(get_at(target.body, in_manifest[:-1]))
            if target.manifest.is_blank(in_manifest) and not is_replaced:
                yield in_manifest


def _data(obj: Object) -> Object:
    return as_map(obj.get("data"))


def _listed(keys: Iterable[str]) -> str:
    named = sorted(keys)
    more = f" and {len(named) - _MOST_KEYS} more" if len(named) > _MOST_KEYS else ""
    return f"the {'key' if len(named) == 1 else 'keys'} {', '.join(named[:_MOST_KEYS])}{more}"
