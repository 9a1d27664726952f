"""The `restart-pending` annotation, or *note*, on a Secret or ConfigMap whose pods must restart.

The note is written in the same request as the data, and removed after the restarts. So if a run
ends in between, the next run finds the note. It holds only times and the names of changed keys, and
nothing derived from their values.
"""

import json
from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime, timezone
from typing import NamedTuple

from kubectl_safeapply.errors import ObjectError
from kubectl_safeapply.kube.annotations import RESTART_PENDING
from kubectl_safeapply.kube.kinds import DATA_KINDS
from kubectl_safeapply.kube.objects import annotations, data_of, with_annotation
from kubectl_safeapply.kube.paths import Object, as_list
from kubectl_safeapply.merge.ownership import owners, read_entries
from kubectl_safeapply.options import ApplyOptions
from kubectl_safeapply.plan.plans import ApplyServerSide, HandOver, Nothing, Plan
from kubectl_safeapply.secrecy.record.format import annotations_fit, parse_json_object

_PATH = ("metadata", "annotations", RESTART_PENDING)
_ALL = "*"
_MOST_KEYS = 50


class Pending(NamedTuple):
    since: str  # when the data changed, by the clock of the run that changed it
    changed: frozenset[str]
    is_creation: bool = False
    # When the data changed, by the server's clock. Taken from the note, or else from managedFields.
    written: str | None = None

    def concerns(self, keys: Iterable[str] | None) -> bool:
        return keys is None or _ALL in self.changed or not self.changed.isdisjoint(keys)

    def encode(self, beside: Object) -> str:
        """Returns the note's JSON, shortened if the other annotations, `beside`, leave no room."""
        named = [sorted(self.changed)] if len(self.changed) <= _MOST_KEYS else []
        optional = {"created": self.is_creation, "written": self.written}
        more = {name: value for name, value in optional.items() if value}
        for changed, extra in (*((keys, more) for keys in named), ([_ALL], more), ([_ALL], {})):
            text = json.dumps({"since": self.since, "changed": changed} | extra)
            if annotations_fit(beside | {RESTART_PENDING: text}):
                return text
        raise ObjectError(
            f"its annotations have no room for {RESTART_PENDING}; shorten them, or apply it "
            "without --restart-dependents and use `kubectl rollout restart`"
        )


def pending_on(obj: Object | None) -> Pending | None:
    text = annotations(obj or {}).get(RESTART_PENDING)
    note = parse_json_object(text) if text else None
    if not note:
        return None
    changed = frozenset(map(str, as_list(note.get("changed"))))
    times = [each.time for each in owners(read_entries(obj or {}), _PATH) if each.time]
    written = note.get("written") or min(times, default=None)
    is_creation = note.get("created") is True
    return Pending(str(note.get("since")), changed, is_creation, written and str(written))


def pending_after(before: Object | None, after: Object) -> Pending | None:
    """Returns the note for `after`: the note on `before`, plus the keys whose values change.

    Returns None if `before` has no note and no key changes.
    """
    old, new, earlier = data_of(before or {}), data_of(after), pending_on(before)
    changed = frozenset(key for key in old | new if old.get(key) != new.get(key))
    if not changed:
        return earlier
    now = datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    return Pending(now, changed | earlier.changed if earlier else changed, before is None)


def with_pending_restart(plan: Plan, options: ApplyOptions) -> Plan:
    """Adds `restart-pending` to the plan if a restart is due, or if the live object has it."""
    if plan.target.ref.group_kind not in DATA_KINDS or isinstance(plan, Nothing):
        return plan
    earlier = pending_on(plan.live)
    will_restart = options.restart_dependents and not options.dry_run
    pending = pending_after(plan.live, plan.after) if will_restart else earlier
    if not pending:
        return plan
    text = annotations(plan.live or {}).get(RESTART_PENDING)
    if pending != earlier or _overwrites_note_time(plan, options):
        text = pending.encode(annotations(plan.after))
    if isinstance(plan, ApplyServerSide | HandOver):
        plan = replace(plan, applied=with_annotation(plan.applied, RESTART_PENDING, text))
    return replace(plan, after=with_annotation(plan.after, RESTART_PENDING, text))


def _overwrites_note_time(plan: Plan, options: ApplyOptions) -> bool:
    """Whether the write would reset the time of the managedFields entry that owns the note.

    That time says when the data changed, so the caller must then save it in the note itself.
    """
    writer = options.applier if plan.is_server_side else options.updater
    managers = {each.manager for each in owners(read_entries(plan.live or {}), _PATH)}
    return managers == {writer} and bool(plan.changed_fields)
