"""`helm template` prints hooks among the other objects, and an apply creates them all at once."""

from kubectl_safeapply.objects import Object, annotations

_TESTS = ("test", "test-success", "test-failure")
_NOT_FOR_A_ROLLOUT = (*_TESTS, "pre-delete", "post-delete", "pre-rollback", "post-rollback")


def hook_warning(manifest: Object) -> str | None:
    listed = annotations(manifest).get("helm.sh/hook")
    events = [event.strip().lower() for event in str(listed).split(",")] if listed else []
    untimely = [event for event in events if event in _NOT_FOR_A_ROLLOUT]
    if not untimely:
        return None
    if set(untimely) <= set(_TESTS):
        advice = "`helm template --skip-tests` leaves tests out"
    else:
        advice = "`helm template --no-hooks` leaves all hooks out, also those for an install"
    return f"is a Helm {' and '.join(untimely)} hook, but is applied now like any object; {advice}"
