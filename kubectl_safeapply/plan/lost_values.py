"""Manifests that would take a value from a Secret without having asked for that."""

from collections.abc import Iterable

from kubectl_safeapply.kube.objects import annotations, is_secret
from kubectl_safeapply.kube.paths import Object, Path, as_map
from kubectl_safeapply.merge.handover import STOCK_MANAGER, record_owner
from kubectl_safeapply.merge.ownership import is_applied_by, owners, raw_entries, read_entries
from kubectl_safeapply.options import ApplyOptions
from kubectl_safeapply.plan.plans import Plan
from kubectl_safeapply.plan.targets import ManifestError, Target
from kubectl_safeapply.predict.validation import Problem
from kubectl_safeapply.secrecy.record.format import is_own_record, read_record

_SECTIONS = ("data", "stringData")
_HELM_RELEASE = "meta.helm.sh/release-name"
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
    data = _data(live) if is_secret(live) else {}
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
    if (live := plan.live) and is_secret(live):
        old, new = _data(live), _data(plan.after)
        lost = [key for key, value in old.items() if value and new.get(key) != value]
        if lost:
            _refuse_blanks(plan.target, live, [key for key in lost if not new.get(key)])
            _refuse_to_adopt_from_helm(live, lost, options)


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


def _refuse_to_adopt_from_helm(live: Object, changed: list[str], options: ApplyOptions) -> None:
    """Refuses to change Helm's values: with no cluster, a chart makes up a new password."""
    if _is_helms(live) and not was_applied(live, options):
        text = (
            f"Helm manages it, and adopting it would change {_listed(changed)}; to keep the live "
            "values, render with `helm template --dry-run=server` or make the keys create-only; "
            "to replace them, first run `kubectl safeapply set-last-applied --create-annotation`"
        )
        raise LostValuesError(text)


def _is_helms(live: Object) -> bool:
    managers = (entry.get("manager") for entry in raw_entries(live))
    return _HELM_RELEASE in annotations(live) or "helm" in managers  # a hook lacks the annotation


def _data(obj: Object) -> Object:
    return as_map(obj.get("data"))


def _listed(keys: Iterable[str]) -> str:
    named = sorted(keys)
    more = f" and {len(named) - _MOST_KEYS} more" if len(named) > _MOST_KEYS else ""
    return f"the {'key' if len(named) == 1 else 'keys'} {', '.join(named[:_MOST_KEYS])}{more}"
