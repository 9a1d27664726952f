"""Refusing plans that would remove or replace a live credential by accident."""

from collections.abc import Iterable, Iterator

from kubectl_safeapply.kube.annotations import BACKUP
from kubectl_safeapply.kube.encodings import text_of_base64
from kubectl_safeapply.kube.kinds import DATA_KINDS, DATA_SECTIONS
from kubectl_safeapply.kube.moved import is_moved_config_map, source_of
from kubectl_safeapply.kube.objects import annotations, data_of, is_secret, is_stand_in
from kubectl_safeapply.kube.paths import Json, Object, Path, as_map, children, get_at, same_field
from kubectl_safeapply.merge.handover import STOCK_MANAGER, record_owner
from kubectl_safeapply.merge.ownership import owners, read_entries
from kubectl_safeapply.options import ApplyOptions
from kubectl_safeapply.plan.helm_values import is_rotated, why_helm_values_would_be_lost
from kubectl_safeapply.plan.plans import Nothing, Plan
from kubectl_safeapply.plan.targets import ManifestError, Target
from kubectl_safeapply.predict.validation import Problem
from kubectl_safeapply.secrecy.detect.moved_keys import findings_as_config_map
from kubectl_safeapply.secrecy.record.format import read_record

_SECTIONS = ("data", "stringData")
_MOST_KEYS = 20


class LostValuesError(ManifestError):
    """A credential would be lost. This stops the run, as other objects may have the same fault."""


def keys_left_to_others(desired: Object, live: Object, options: ApplyOptions) -> list[str]:
    """Returns the Secret's keys that are "" in the manifest, but may hold other writers' values."""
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
        _refuse_no_data(plan, removed)
        refuse_emptied(target, _emptied_keys(plan) if is_secret(live) else _emptied_fields(plan))


def refuse_emptied(target: Target, paths: Iterable[Path]) -> None:
    """Raises if there are any `paths`: fields that the manifest empties of a live value."""
    text = f"is empty, which would lose its live value; {_advice(target, 'drop the line')}"
    if problems := [Problem(path, text) for path in dict.fromkeys(paths)]:
        raise LostValuesError.of(problems)


def _refuse_no_data(plan: Plan, removed: list[str]) -> None:
    """Raises if a Secret or ConfigMap would lose credentials because its manifest has no `data`."""
    target, live = plan.target, plan.live or {}
    if target.ref.group_kind not in DATA_KINDS or target.body.keys() & {*_SECTIONS, "binaryData"}:
        return
    if not is_secret(live):
        keys = {str(at[1]) for at in plan.findings.of(live).exposed() if at[0] in DATA_SECTIONS}
        removed = [key for key in keys if key not in data_of(plan.after)]
    if removed:
        advice = _advice(target, "write `data: {}`")
        raise LostValuesError(f"has no data, which would remove {_listed(removed)}; {advice}")


def _advice(target: Target, edit: str) -> str:
    return (
        f"look for an unset variable or a cut pipe, or if you mean that, {edit} or pass "
        f"--rotate={source_of(target.body) or target.ref}"
    )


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
    live, string_data = plan.live or {}, as_map(plan.target.recorded.get("stringData"))
    # After a killed `--force`, managedFields can't tell who owns a key. So skip this plan: the
    # object is planned and checked again once its backup has been restored.
    if BACKUP in annotations(live):
        return
    for key, old in _data(live).items():
        new = _data(plan.after).get(key, old)
        if new != old and _is_empty(_decoded(new)) and not _is_empty(_decoded(old)):
            # In a Secret made from a ConfigMap, keys that hold no credential may become empty.
            is_a_setting = is_moved_config_map(live) and (
                ("data", key) not in findings_as_config_map(plan.findings.of(live)).exposed()
            )
            if not is_a_setting:
                yield "stringData" if key in string_data else "data", key


def _emptied_fields(plan: Plan) -> Iterator[Path]:
    """Yields the manifest's empty fields that would remove a credential outside a Secret."""
    target, live = plan.target, plan.live or {}
    for path in plan.findings.of(live).exposed():
        in_result = same_field(path, live, plan.after)
        if "metadata" in path or not _is_empty(in_result and get_at(plan.after, in_result)):
            continue
        parents = (same_field(path[:end], live, target.body) for end in range(1, len(path)))
        yield from (at for at in parents if at and target.manifest.is_blank(at))
        if at := same_field(path, live, target.body):
            siblings = dict(children(get_at(target.body, at[:-1])))
            # An `env` entry with only a name sets the variable to "".
            is_set = at[-1] in siblings or at[-3:-2] == ("env",) or target.manifest.is_blank(at)
            if is_set and "valueFrom" not in siblings and _is_empty(siblings.get(at[-1])):
                yield at


def _is_empty(value: Json) -> bool:
    return value is None or not str(value).strip()


def _decoded(encoded: Json) -> str:
    return text_of_base64(str(encoded or ""))


def _data(obj: Object) -> Object:
    return as_map(obj.get("data"))


def _listed(keys: Iterable[str]) -> str:
    named = sorted(keys)
    more = f" and {len(named) - _MOST_KEYS} more" if len(named) > _MOST_KEYS else ""
    return f"the {'key' if len(named) == 1 else 'keys'} {', '.join(named[:_MOST_KEYS])}{more}"
