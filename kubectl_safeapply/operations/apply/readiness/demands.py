"""Judging an object by its `ready-when` annotation."""

import json
from collections.abc import Sequence

from kubectl_safeapply.merge.pointers import matches, parse_pointer
from kubectl_safeapply.objects import Json, Object, conditions
from kubectl_safeapply.operations.apply.readiness.verdict import (
    READY,
    UNSEEN,
    Verdict,
    is_behind,
    observed_generation,
)
from kubectl_safeapply.rollout_annotations import READY_WHEN, Demand


def judge_by_demands(obj: Object, demands: Sequence[Demand]) -> Verdict:
    if rest_on_status(demands) and is_behind(obj, observed_generation(obj)):
        return UNSEEN
    verdict = READY
    for demand in demands:
        found: Object = {}
        if demand.subject.startswith("/"):
            pointer = parse_pointer(demand.subject, READY_WHEN)
            values = [value for _, value in matches(obj, [pointer])]
        else:
            named = (
                c for c in conditions(obj) if str(c.get("type")).lower() == demand.subject.lower()
            )
            found = next(named, {})
            values = [found.get("status")]
        if is_behind(obj, found.get("observedGeneration")):
            return UNSEEN
        if not values or not all(_is_as_demanded(value, demand.value) for value in values):
            return Verdict("waiting", f"{demand.text} does not hold", found)
        if found and not verdict.condition:
            verdict = Verdict("ready", condition=found)
    return verdict


def rest_on_status(demands: Sequence[Demand]) -> bool:
    return any(each.subject.startswith("/status/") or each.subject[0] != "/" for each in demands)


def _is_as_demanded(value: Json, demanded: str) -> bool:
    if demanded == "*":
        return value not in (None, "", [], {})
    return (value if isinstance(value, str) else json.dumps(value)) == demanded
