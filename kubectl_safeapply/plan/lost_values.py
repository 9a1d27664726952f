"""Refusing plans that would remove or replace a live credential by accident."""

from collections.abc import Iterable

from kubectl_safeapply.kube.annotations import BACKUP
from kubectl_safeapply.kube.kinds import DATA_KINDS
from kubectl_safeapply.kube.moved import source_of
from kubectl_safeapply.kube.objects import annotations, data_of, is_secret, is_stand_in
from kubectl_safeapply.kube.paths import Object, Path, as_map, get_at, without
from kubectl_safeapply.merge.handover import STOCK_MANAGER, record_owner
from kubectl_safeapply.merge.ownership import owners, read_entries
from kubectl_safeapply.options import ApplyOptions
from kubectl_safeapply.plan.edits import edit_of
from kubectl_safeapply.plan.emptied import find_losses
from kubectl_safeapply.plan.helm_values import is_rotated, why_helm_values_would_be_lost
from kubectl_safeapply.plan.new_blanks import new_blank_credentials
from kubectl_safeapply.plan.placeholders import Placeholders
from kubectl_safeapply.plan.plans import Nothing, Plan
from kubectl_safeapply.plan.targets import ManifestError, Target
from kubectl_safeapply.predict.validation import Problem
from kubectl_safeapply.secrecy.detect.findings import Findings
from kubectl_safeapply.secrecy.record.format import read_record
from kubectl_safeapply.secrecy.rules.names import hint_of

_SECTIONS = ("data", "stringData")
_MOST_KEYS = 20


class LostValuesError(ManifestError):
    """A credential would be lost. That stops the run, as an unset variable may affect others."""


def keys_left_to_others(target: Target, live: Object, options: ApplyOptions) -> list[str]:
    """Returns the `data` keys that are "" in the manifest, but that others may have filled in.

    Such a key may hold another writer's credential, so the apply must leave its live value alone.
    """
    data = _data(live) if target.ref.group_kind in DATA_KINDS and not is_stand_in(live) else {}
    filled = [key for key, value in _data(target.desired).items() if value == "" and data.get(key)]
    if filled and not is_secret(live):
        found = target.findings.with_clues_from(live).of(live).fields
        # In a ConfigMap, leave a key alone only if it was "" in the last apply too. A new "" may be
        # meant to remove the credential, so `refuse_emptied` must get to refuse it.
        recorded = _data(read_record(live) or {})
        filled = [key for key in filled if ("data", key) in found and recorded.get(key) == ""]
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
    target, old = plan.target, plan.live or plan.target.predecessor
    if not old or isinstance(plan, Nothing) or is_rotated(target, options):
        return
    if is_secret(old):
        _refuse_blanks(target, old, plan.after)
    if why := why_helm_values_would_be_lost(plan, options):
        raise LostValuesError(why)
    # Skip an object that a killed `--force` left behind, as its managedFields don't show who owns
    # each key. It is checked when it is planned again, after its backup has been restored.
    if BACKUP not in annotations(old):
        refuse_emptied(target, plan.findings.of(old), plan.after)


def refuse_emptied(target: Target, old: Findings, after: Object) -> None:
    """Raises if `after` lacks a credential of `old`, and the manifest shows signs of a slip."""
    edit = edit_of(target, old, after)
    if not edit.credentials:
        return
    gone, empty = find_losses(*edit)
    if empty:
        is_a_parent = isinstance(get_at(old.obj, next(iter(empty))), dict | list)
        advice = "write {} or []" if is_a_parent else "remove that setting"
        raise _refusal(target, _problems(target, empty, "leaves a live credential empty"), advice)
    placeholders = Placeholders(target)
    if (unfilled := placeholders.erased_from(edit)) and (empty := find_losses(*unfilled).empty):
        text = "has an unfilled variable in place of a live credential"
        raise _refusal(target, _problems(target, empty, text), "remove that setting")
    gone = [path for path in dict.fromkeys(gone) if path[0] != "metadata"]
    content = without(target.body, ["metadata"]).values()
    if gone and not any(isinstance(each, dict | list) for each in content):
        text = f"would lose its live value, as the manifest has no {gone[0][0]}"
        raise _refusal(target, [Problem(gone[0], text)], f"write `{gone[0][0]}: {{}}`")
    is_lost = not all(target.whole_input.holds(e) for path in gone for e in edit.values_at(path))
    if is_lost and (blanks := new_blank_credentials(target, old.obj, after, placeholders)):
        # A Secret's new key may be the end of a password, as `two` is in `{password: one,two}`.
        hides_key = is_secret(after) or target.manifest.key_may_be_a_value(blanks[0])
        text = "has a new blank, while this apply removes a live credential"
        problem = Problem(blanks[0], text, hides_key=hides_key)
        raise _refusal(target, [problem], "make those edits in two applies")
    if gone:
        _refuse_missing_keys(target, gone, after, loses_a_credential=is_lost)


def _problems(target: Target, lines: dict[Path, int], text: str) -> list[Problem]:
    as_text = as_map(target.body.get("stringData"))
    written: dict[Path, Path] = {("data", key): ("stringData", key) for key in as_text}
    return [
        Problem(written.get(path, path), text + f" in its line {line}" * bool(line))
        for path, line in lines.items()
    ]


def _refuse_missing_keys(
    target: Target, gone: list[Path], after: Object, *, loses_a_credential: bool
) -> None:
    """Raises if a key that another object reads is missing, as when kustomize drops a blank."""
    for key, user in target.whole_input.needed_keys(source_of(target.body) or target.ref):
        if key in data_of(after):
            continue
        if ("data", key) in gone:
            problem = Problem((), f"would lose the key {key}, which {user} reads")
        elif loses_a_credential and hint_of(key):  # the credential may have been renamed
            problem = Problem((), f"would lose a credential, and lacks a key that {user} reads")
        else:
            continue
        raise _refusal(target, [problem], "remove that reference")


def _refusal(target: Target, problems: list[Problem], edit: str) -> ManifestError:
    fault = ManifestError.of(problems)
    return LostValuesError(
        f"{fault}; look for an unset variable or a cut pipe, or if you mean that, {edit} or pass "
        f"--rotate={source_of(target.body) or target.ref}",
        fault.path,
    )


def _refuse_blanks(target: Target, secret: Object, after: Object) -> None:
    """Raises if a blank in the manifest, as from an unset variable, removes a key of the Secret."""
    removed = [key for key, value in _data(secret).items() if value and not _data(after).get(key)]
    if not removed:
        return
    record, problems = read_record(secret) or {}, []
    # A blank `data:` is not to blame for a key that the last apply had in `stringData`, if the
    # manifest still has that section. The same goes the other way round.
    dropped = {
        key
        for section in _SECTIONS
        if section in target.recorded and not target.manifest.is_blank((section,))
        for key in as_map(record.get(section))
    }
    for section in _SECTIONS:
        lost: dict[Path, list[str]] = {(section, key): [key] for key in removed}
        lost[section,] = [key for key in removed if key not in dropped]
        for path, keys in lost.items():
            if keys and target.manifest.is_blank(path):
                text = f"has no value, which would remove {_listed(keys)} from the Secret"
                problems.append(Problem(path, text))
    if problems:
        # Deleting a line by hand would damage a file that sops has encrypted.
        is_encrypted = target.manifest.decrypted is not None
        removal = "remove it with `sops unset`" if is_encrypted else "drop the line"
        raise _refusal(target, problems, "write {}" if len(problems[0].path) == 1 else removal)


def _data(obj: Object) -> Object:
    return as_map(obj.get("data"))


def _listed(keys: Iterable[str]) -> str:
    named = sorted(keys)
    more = f" and {len(named) - _MOST_KEYS} more" if len(named) > _MOST_KEYS else ""
    return f"the {'key' if len(named) == 1 else 'keys'} {', '.join(named[:_MOST_KEYS])}{more}"
