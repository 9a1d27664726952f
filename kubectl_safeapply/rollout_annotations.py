"""The annotations with which a manifest steers its rollout."""

import re
from collections.abc import Iterator

from kubectl_safeapply.objects import Object, annotations

WAVE = "kubectl-safeapply/wave"
RECREATE = "kubectl-safeapply/recreate"
KEEP = "kubectl-safeapply/keep"

# For each annotation, the pattern of its values, and that pattern in words.
_VALUES = {
    WAVE: (r"[+-]?[0-9]{1,9}", "a whole number, such as -1"),
    RECREATE: (r"true|false", "true or false"),
    KEEP: (r"true|false", "true or false"),
}


def wave_of(obj: Object) -> int:
    """Anybody can annotate a live object, so what is not a number counts as the default."""
    text = str(annotations(obj).get(WAVE))
    return 0 if fault_in(WAVE, text) else int(text)


def asks_to_be_recreated(obj: Object) -> bool:
    return _tidied(str(annotations(obj).get(RECREATE))) == "true"


def asks_to_be_kept(obj: Object) -> bool:
    """A live object's annotation was never checked, so all but a clear `false` keeps it."""
    return _tidied(str(annotations(obj).get(KEEP, "false"))) != "false"


def fault_in(annotation: str, text: str) -> str | None:
    pattern, in_words = _VALUES[annotation]
    return None if re.fullmatch(pattern, _tidied(text)) else f"must be {in_words}"


def order_faults(manifest: Object) -> Iterator[tuple[str, str]]:
    """Each annotation whose text means nothing, and what it must be."""
    for annotation in _VALUES:
        text = annotations(manifest).get(annotation)
        if isinstance(text, str) and (fault := fault_in(annotation, text)):
            yield annotation, fault


def _tidied(text: str) -> str:
    return text.strip().lower()
