"""The verdict on whether an object is ready, and whether its status is up to date."""

import re
from typing import Literal, NamedTuple

from kubectl_safeapply.kube.objects import holds_values, metadata
from kubectl_safeapply.kube.paths import Json, Object, get_at

_REASON = re.compile(r"[A-Za-z][\w-]{0,63}")


@holds_values
class Verdict(NamedTuple):
    state: Literal["ready", "waiting", "failed", "unjudged"]
    why: str = ""  # our own words, never a controller's; if the state is "ready", a caveat
    # The status condition behind the verdict. Its message may quote a secret, and is never shown.
    condition: Object = {}  # noqa: RUF012
    # True if the awaited status may never come. After a grace period, "waiting" becomes "unjudged".
    waits_briefly: bool = False


READY = Verdict("ready")
UNSEEN = Verdict("waiting", "its controller has not seen the change")


def as_reason(text: Json) -> str:
    """Returns the text if it is a single word, or else "", as longer text could quote a secret."""
    return text if isinstance(text, str) and _REASON.fullmatch(text) else ""


def is_behind(obj: Object, observed_generation: Json) -> bool:
    generation = metadata(obj).get("generation", 0)
    return type(observed_generation) is int and observed_generation < generation


def tells_of_its_generation(obj: Object, verdict: Verdict) -> bool:
    """Whether the status or the verdict's condition has an up-to-date `observedGeneration`."""
    named = (observed_generation(obj), verdict.condition.get("observedGeneration"))
    return any(type(each) is int and not is_behind(obj, each) for each in named)


def observed_generation(obj: Object) -> Json:
    """Returns `status.observedGeneration`. A string, which Argo Rollouts writes, becomes an int."""
    found = get_at(obj, ("status", "observedGeneration"))
    if isinstance(found, str):
        return int(found) if re.fullmatch(r"[0-9]{1,18}", found) else None
    return found
