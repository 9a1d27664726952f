"""`helm template` prints hooks among the other objects, also those that no install would run."""

from kubectl_safeapply.objects import Object, annotations

# For each tool, its annotation and the events in it that are no part of a rollout.
_HOOKS = {
    "Helm": (
        "helm.sh/hook",
        {
            *("test", "test-success", "test-failure"),
            *("pre-delete", "post-delete", "pre-rollback", "post-rollback"),
        },
    ),
    "Argo CD": ("argocd.argoproj.io/hook", {"predelete", "postdelete", "syncfail"}),
}


def reason_to_skip(manifest: Object) -> str | None:
    """Why a Helm hook is skipped. A `pre-delete` Job could delete what this run installs."""
    for tool, (annotation, untimely) in _HOOKS.items():
        listed = str(annotations(manifest).get(annotation) or "")
        if events := listed.replace(",", " ").split():
            is_untimely = untimely.issuperset(map(str.lower, events))
            return f"it is only a {' and '.join(events)} hook of {tool}" if is_untimely else None
    return None
