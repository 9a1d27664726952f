"""The names of the annotations and labels that the plugin reads, and parsers for their values."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from kubectl_safeapply.kube.objects import annotations, labels
from kubectl_safeapply.kube.paths import Object

RECORD = "kubectl.kubernetes.io/last-applied-configuration"
CHANGE_CAUSE = "kubernetes.io/change-cause"
BACKUP = "kubectl-safeapply/backup"
RESTART_PENDING = "kubectl-safeapply/restart-pending"
MAY_MOVE = "kubectl-safeapply/move-to-secret"  # "false" exempts an object from --move-to-secrets
MOVED = "kubectl-safeapply/moved"  # on an object that --move-to-secrets has rewritten
MOVED_FROM = "kubectl-safeapply/moved-from"  # on a generated Secret: where its values came from
SHOWN_KEYS = "kubectl-safeapply/shown-keys"  # the keys of a moved ConfigMap that a diff may show
HELM_RELEASE = "meta.helm.sh/release-name"
PART_OF = "applyset.kubernetes.io/part-of"  # the label of an ApplySet's members

SENSITIVE = "kubectl-safeapply/sensitive"
PUBLIC = "kubectl-safeapply/public"

CREATE_ONLY = "kubectl-safeapply/create-only"

WAVE = "kubectl-safeapply/wave"
RECREATE = "kubectl-safeapply/recreate"
KEEP = "kubectl-safeapply/keep"
READY_WHEN = "kubectl-safeapply/ready-when"

# How Argo CD, Helm and Flux mark an object that must not be deleted.
_ARGO_OPTIONS = "argocd.argoproj.io/sync-options"
_MARKS_TO_KEEP = {
    "helm.sh/resource-policy": "keep",
    "kustomize.toolkit.fluxcd.io/prune": "disabled",
    "kustomize.toolkit.fluxcd.io/reconcile": "disabled",
    "kustomize.toolkit.fluxcd.io/ssa": "Ignore",
}

_CONDITION = r"condition=([\w./-]+)(?:=(true|false|unknown))?"
# The `=` in a step such as `[name=app]` does not end the pointer.
_FIELD = r"((?:/(?:\[name=[^/\],]+\]|(?:[^/~=,\s]|~[01])+))+)=([^=,\s][^,\n]*)"
_DEMAND = rf"(?:exists|{_CONDITION}|{_FIELD})"

# For each annotation, a pattern for its valid values, and their description for error messages.
_VALUES = {
    WAVE: (r"[+-]?[0-9]{1,9}", "a whole number, such as -1"),
    RECREATE: (r"true|false", "true or false"),
    KEEP: (r"true|false", "true or false"),
    MAY_MOVE: (r"true|false", "true or false"),
    READY_WHEN: (
        _DEMAND,
        "one or more of condition=TYPE, condition=TYPE=False, /POINTER=VALUE, /POINTER=* and "
        "exists, with commas between them",
    ),
}


class Demand(NamedTuple):
    """One requirement in `ready-when`: a condition type or a pointer, and its expected value."""

    text: str
    subject: str
    value: str


def wave_of(obj: Object) -> int:
    """Returns the `wave` annotation, or 0 if it is absent or invalid (as a live one may be)."""
    text = str(annotations(obj).get(WAVE))
    return 0 if why_value_is_invalid(WAVE, text) else int(text)


def asks_to_be_recreated(obj: Object) -> bool:
    return _lowercase_value(obj, RECREATE, default="false") == "true"


def may_be_moved(obj: Object) -> bool:
    return _lowercase_value(obj, MAY_MOVE, default="true") != "false"


def asks_to_be_kept(obj: Object) -> bool:
    """Whether the `keep` annotation is set. Any value other than `false` counts, even a typo."""
    return _lowercase_value(obj, KEEP, default="false") != "false"


def mark_to_keep(obj: Object, argo_actions: Sequence[str] = ("Prune", "Delete")) -> str | None:
    """Returns the Helm, Flux or Argo CD label or annotation that forbids deletion, or None."""
    for name, word in _MARKS_TO_KEEP.items():
        if word.lower() in (
            str(each.get(name)).strip().lower() for each in (annotations(obj), labels(obj))
        ):
            return f"{name}: {word}"
    listed = "".join(str(annotations(obj).get(_ARGO_OPTIONS, "")).lower().split()).split(",")
    options = (f"{action}={value}" for action in argo_actions for value in ("false", "confirm"))
    return next((f"{_ARGO_OPTIONS}: {each}" for each in options if each.lower() in listed), None)


def demands_of(obj: Object) -> list[Demand] | None:
    """Parses `ready-when`. Returns None if it is absent or invalid, and [] for just `exists`."""
    text = str(annotations(obj).get(READY_WHEN))
    if READY_WHEN not in annotations(obj) or why_value_is_invalid(READY_WHEN, text):
        return None
    demands = []
    for part in listed_parts(text):
        if match := re.fullmatch(_CONDITION, part, re.IGNORECASE):
            demands.append(Demand(part, match[1], (match[2] or "true").title()))
        elif match := re.fullmatch(_FIELD, part):
            demands.append(Demand(part, match[1], match[2]))
    return demands


def why_value_is_invalid(annotation: str, text: str) -> str | None:
    pattern, in_words = _VALUES[annotation]
    parts = listed_parts(text) if annotation == READY_WHEN else [text.strip()]
    is_valid = parts and all(re.fullmatch(pattern, part, re.IGNORECASE) for part in parts)
    return None if is_valid else f"must be {in_words}"


def invalid_annotations(manifest: Object) -> Iterator[tuple[str, str]]:
    """Yields (name, error message) for each of the plugin's annotations whose value is invalid."""
    for annotation, text in annotations(manifest).items():
        # The server stores null as "". Other non-strings are reported by the general type check.
        is_ours = annotation in _VALUES and isinstance(text, str | None)
        if is_ours and (fault := why_value_is_invalid(annotation, text or "")):
            yield annotation, fault


def listed_parts(text: str) -> list[str]:
    """Splits an annotation's value at commas and line breaks, and drops the empty parts."""
    return [part.strip() for part in re.split("[,\n]", text) if part.strip()]


def _lowercase_value(obj: Object, annotation: str, *, default: str) -> str:
    return str(annotations(obj).get(annotation, default)).strip().lower()
