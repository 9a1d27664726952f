"""What one state of an object says of its readiness."""

import re
from typing import Literal, NamedTuple

from kubectl_safeapply.kube.objects import holds_values, metadata
from kubectl_safeapply.kube.paths import Json, Object, get_at

_REASON = re.compile(r"[A-Za-z][\w-]{0,63}")


@holds_values
class Verdict(NamedTuple):
    state: Literal["ready", "waiting", "failed", "unjudged"]
    why: str = ""  # in our own words; beside "ready" it is a reservation
    # The condition that it rests on. Its message is never shown, as it can quote values.
    condition: Object = {}  # noqa: RUF012
    # Beside "waiting": there may be nothing to wait for, so after a while it is "unjudged".
    lapses: bool = False

    @property
    def reason(self) -> str:
        return as_reason(self.condition.get("reason"))


READY = Verdict("ready")
UNSEEN = Verdict("waiting", "its controller has not seen the change")


def as_reason(text: Json) -> str:
    """The text if it is one word, as a reason should be. Anything else is a message."""
    return text if isinstance(text, str) and _REASON.fullmatch(text) else ""


def is_behind(obj: Object, observed_generation: Json) -> bool:
    generation = metadata(obj).get("generation", 0)
    return type(observed_generation) is int and observed_generation < generation


def tells_of_its_generation(obj: Object, verdict: Verdict) -> bool:
    """Whether the status behind a verdict is known to be about the object's present spec."""
    named = (observed_generation(obj), verdict.condition.get("observedGeneration"))
    return any(type(each) is int and not is_behind(obj, each) for each in named)


def observed_generation(obj: Object) -> Json:
    """The generation that the status is about. Argo Rollouts writes it as text."""
    found = get_at(obj, ("status", "observedGeneration"))
    if isinstance(found, str):
        return int(found) if re.fullmatch(r"[0-9]{1,18}", found) else None
    return found
