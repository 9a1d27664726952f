"""Helm's and Argo CD's hooks: objects that those tools apply only at certain events."""

from kubectl_safeapply.kube.objects import annotations
from kubectl_safeapply.kube.paths import Object

_HELM = "helm.sh/hook"
_OUTSIDE_A_ROLLOUT = {
    *("test", "test-success", "test-failure"),
    *("pre-delete", "post-delete", "pre-rollback", "post-rollback"),
}
# For each tool, its annotation and the events in it that are no part of a rollout.
_TOOLS = {
    "Helm": (_HELM, _OUTSIDE_A_ROLLOUT),
    "Argo CD": ("argocd.argoproj.io/hook", {"predelete", "postdelete", "syncfail"}),
}


def reason_to_skip(manifest: Object) -> str | None:
    """Why a hook is never applied. A `pre-delete` Job could delete what this run installs."""
    for tool, (annotation, untimely) in _TOOLS.items():
        if events := _events(manifest, annotation):
            is_untimely = untimely.issuperset(map(str.lower, events))
            return f"it is only a {' and '.join(events)} hook of {tool}" if is_untimely else None
    return None


def is_helms_hook(manifest: Object) -> bool:
    return bool(_events(manifest, _HELM))


def is_for_the_install_only(manifest: Object) -> bool:
    events = set(map(str.lower, _events(manifest, _HELM))) - _OUTSIDE_A_ROLLOUT
    return bool(events) and events <= {"pre-install", "post-install"}


def _events(manifest: Object, annotation: str) -> list[str]:
    return str(annotations(manifest).get(annotation) or "").replace(",", " ").split()
