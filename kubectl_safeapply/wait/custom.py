"""Judges whether a custom resource is ready, by common conventions, as there is no standard.

A sign of trouble outweighs a sign of health. No rule is specific to one vendor's kind.
"""

import re
from collections.abc import Iterator

from kubectl_safeapply.kube.objects import ObjectRef, condition, conditions, kind_of
from kubectl_safeapply.kube.paths import Json, Object, as_list, as_map, get_at
from kubectl_safeapply.kube.schemas import LazySchema
from kubectl_safeapply.wait.verdict import READY, UNSEEN, Verdict, is_behind, observed_generation

_GATEWAY = ("gateway.networking.k8s.io", "Gateway")
# The first of these conditions that an object has decides whether it is ready.
_DECIDING = ("Ready", "Programmed", "Available", "Accepted")
_UNWELL_IF_FALSE = ("Accepted", "Synced", "Healthy", "Reconciled", "ResolvedRefs", "Valid")
_UNWELL_IF_TRUE = ("NotReady", "Degraded", "Unhealthy", "Failed", "Error")
# A true `Ready` condition overrules the weaker signs below. For example, a database can serve while
# its backup has failed or is still running.
_UNFINISHED_UNLESS_TRUE = ("Succeeded", "Completed", "Deployed")
_TROUBLE_IN_A_TYPE = ("error", "errors", "failed", "failure", "invalid", "paused")
_SUMMARIES = ("phase", "state", "status", "health")
_TROUBLE_IN_A_SUMMARY = (
    *_TROUBLE_IN_A_TYPE,
    *("degraded", "missing", "red", "suspended", "unhealthy", "unknown"),
    *("creating", "deploying", "initializing", "pending", "progress", "progressing"),
    *("provisioning", "restarting", "starting", "stopping", "updating", "upgrading"),
)
# A controller updates these conditions on each change of the spec, even if it leaves `Ready` alone.
# So their `observedGeneration` shows whether the controller has seen the change.
_UPDATED_ON_EACH_CHANGE = ("Synced", "Reconciled")
_PARENT_LISTS = ("parents", "ancestors")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_UNJUDGED = Verdict("unjudged", "it has no condition that tells of readiness")


def judge_custom(obj: Object, schema: LazySchema) -> Verdict:
    status = as_map(obj.get("status"))
    # Flux's CRDs default observedGeneration to -1, so that value is no sign of a controller.
    if not any(value and value != -1 for value in status.values()):
        promised = schema().field("status").properties.keys() & {"conditions", *_PARENT_LISTS}
        if promised or any(status.values()):
            return Verdict("waiting", "no controller has written its status", waits_briefly=True)
        return _UNJUDGED
    deciding, of_parents = _deciding_condition(obj), _conditions_of_parents(obj)
    stalled, reconciling = (_if_true(condition(obj, name)) for name in ("Stalled", "Reconciling"))
    relevant = [stalled or reconciling or deciding, *of_parents]
    relevant += [condition(obj, name) for name in _UPDATED_ON_EACH_CHANGE]
    generations = (observed_generation(obj), *(each.get("observedGeneration") for each in relevant))
    if any(is_behind(obj, each) for each in generations):
        return UNSEEN
    if stalled:
        return Verdict("failed", "it is Stalled", stalled)
    if reconciling:
        return Verdict("waiting", "it is still Reconciling", reconciling)
    if deciding and deciding.get("status") != "True":
        return Verdict("waiting", f"its {deciding['type']} condition is not True", deciding)
    if trouble := next(_troubles(obj, of_parents, is_ready=deciding.get("type") == "Ready"), None):
        return trouble
    if _lacks_a_parent(obj):
        return Verdict("waiting", "not all of its parents have answered", waits_briefly=True)
    accepted = (each for each in of_parents if each["type"] == "Accepted")
    if deciding := deciding or next(accepted, {}):
        return Verdict("ready", condition=deciding)
    return READY if get_at(status, ("health", "status")) == "Healthy" else _UNJUDGED


def _deciding_condition(obj: Object) -> Object:
    if kind_of(obj) == _GATEWAY:
        return condition(obj, "Programmed") or {"type": "Programmed"}
    return next(filter(None, (condition(obj, name) for name in _DECIDING)), {})


def _lacks_a_parent(obj: Object) -> bool:
    """Whether a Gateway API route has a `parentRefs` entry that `status.parents` lacks."""
    if (parents := get_at(obj, ("status", "parents"))) is None:
        return False
    answered = [_parent_key(get_at(parent, ("parentRef",)), obj) for parent in as_list(parents)]
    named = as_list(get_at(obj, ("spec", "parentRefs")))
    return any(_parent_key(ref, obj) not in answered for ref in named)


def _parent_key(ref: Json, route: Object) -> tuple[Json, ...]:
    namespace = as_map(ref).get("namespace") or ObjectRef.of(route).namespace
    return as_map(ref).get("name"), namespace, as_map(ref).get("sectionName")


def _if_true(found: Object) -> Object:
    return found if found.get("status") == "True" else {}


def _conditions_of_parents(obj: Object) -> list[Object]:
    """Returns the conditions that a Gateway API route or policy has for each of its parents."""
    status = as_map(obj.get("status"))
    named = [_parent_key(ref, obj) for ref in as_list(get_at(obj, ("spec", "parentRefs")))]
    current: list[tuple[Json, list[Object]]] = []
    outdated: list[tuple[Json, list[Object]]] = []
    for parent in (parent for name in _PARENT_LISTS for parent in as_list(status.get(name))):
        listed = map(as_map, as_list(as_map(parent).get("conditions")))
        relevant = [each for each in listed if each.get("type") in (*_DECIDING, *_UNWELL_IF_FALSE)]
        ref = as_map(parent).get("parentRef")
        is_outdated = any(is_behind(obj, each.get("observedGeneration")) for each in relevant)
        (outdated if is_outdated else current).append((ref and _parent_key(ref, obj), relevant))
    # Keep an outdated status entry only if its parent has no current entry. Then drop the entries
    # of parents that are no longer in `spec.parentRefs`.
    seen = [name for name, _ in current]
    current += [(name, relevant) for name, relevant in outdated if name is None or name not in seen]
    kept = (relevant for name, relevant in current if not named or name in (*named, None))
    return [each for relevant in kept for each in relevant]


def _troubles(obj: Object, of_parents: list[Object], *, is_ready: bool) -> Iterator[Verdict]:
    """Yields each sign of trouble in the status. Quotes no message, as that could hold a secret."""
    for each in (each for each in of_parents if each.get("status") != "True"):
        yield Verdict("waiting", f"its {each['type']} condition is not True for a parent", each)
    for each in conditions(obj):
        name, state = each.get("type"), each.get("status", "True")
        unwell = _UNWELL_IF_TRUE if state == "True" else _UNWELL_IF_FALSE
        if name in unwell and state in ("True", "False"):
            yield Verdict("waiting", f"its {name} condition is {state}", each)
        elif not is_ready and name in _UNFINISHED_UNLESS_TRUE and state != "True":
            yield Verdict("waiting", f"its {name} condition is not True", each)
        elif not is_ready and state == "True" and _word_in(name, _TROUBLE_IN_A_TYPE):
            yield Verdict("waiting", "it reports trouble", {"reason": name})
    status = as_map(obj.get("status"))
    if word := _word_in(get_at(status, ("health", "status")), _TROUBLE_IN_A_SUMMARY):
        yield Verdict("waiting", f"its health is {word}")
    for field in () if is_ready else _SUMMARIES:
        if word := _word_in(status.get(field), _TROUBLE_IN_A_SUMMARY):
            yield Verdict("waiting", f"its {field} is {word}")
    for field in () if is_ready else ("ready", "healthy"):
        if status.get(field) is False:
            yield Verdict("waiting", f"its status says that it is not {field}")
    updated, present = status.get("updatedReplicas"), status.get("replicas")
    if type(updated) is type(present) is int and updated < present:
        yield Verdict("waiting", f"{updated} of {present} replicas are updated")


def _word_in(text: Json, wanted: tuple[str, ...]) -> str | None:
    """Returns the first `wanted` word in `text`, such as "Error" for `ConfigError`, or None.

    A negated text such as `NoErrors` gives None, except that `NotReady` always gives "NotReady".
    """
    words = [word.lower() for word in _WORD.findall(text)] if isinstance(text, str) else []
    if words[:2] == ["not", "ready"]:
        return "NotReady"
    found = (word.title() for word in words if word in wanted)
    return None if words[:1] in (["no"], ["not"]) else next(found, None)
