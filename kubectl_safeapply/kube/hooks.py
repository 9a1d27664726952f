"""Helm's and Argo CD's hooks: objects that those tools apply only at certain events."""

from kubectl_safeapply.kube.objects import annotations
from kubectl_safeapply.kube.paths import Object

_HELM = "helm.sh/hook"
_OUTSIDE_A_ROLLOUT = {
    *("test", "test-success", "test-failure"),
    *("pre-delete", "post-delete", "pre-rollback", "post-rollback"),
}
# For each tool, its hook annotation, and the events that no install or upgrade triggers.
_TOOLS = {
    "Helm": (_HELM, _OUTSIDE_A_ROLLOUT),
    "Argo CD": ("argocd.argoproj.io/hook", {"predelete", "postdelete", "syncfail"}),
}


def reason_to_skip(manifest: Object) -> str | None:
    """Returns a reason if this is a hook that no install or upgrade runs, like `pre-delete`."""
    for tool, (annotation, skipped_events) in _TOOLS.items():
        if events := _events(manifest, annotation):
            is_skipped = skipped_events.issuperset(map(str.lower, events))
            return f"it is only a {' and '.join(events)} hook of {tool}" if is_skipped else None
    return None


def is_helms_hook(manifest: Object) -> bool:
    return bool(_events(manifest, _HELM))


def is_for_the_install_only(manifest: Object) -> bool:
    events = set(map(str.lower, _events(manifest, _HELM))) - _OUTSIDE_A_ROLLOUT
    return bool(events) and events <= {"pre-install", "post-install"}


def _events(manifest: Object, annotation: str) -> list[str]:
    return str(annotations(manifest).get(annotation) or "").replace(",", " ").split()
