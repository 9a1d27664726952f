"""The credentials that Helm has installed. With no cluster to ask, a chart makes up new ones."""

from kubectl_safeapply.kube.annotations import HELM_RELEASE
from kubectl_safeapply.kube.moved import holds_a_config_map, source_of
from kubectl_safeapply.kube.objects import annotations, data_of, is_secret
from kubectl_safeapply.kube.paths import Object, Path, by_names, get_at, scalars, without
from kubectl_safeapply.merge.ownership import format_field_path, keyed_path, raw_entries
from kubectl_safeapply.options import ApplyOptions
from kubectl_safeapply.plan.other_writers import was_applied
from kubectl_safeapply.plan.plans import Nothing, Plan
from kubectl_safeapply.plan.targets import Target
from kubectl_safeapply.results import first_few
from kubectl_safeapply.secrecy.detect.findings import Findings
from kubectl_safeapply.secrecy.detect.knowledge import names_kind


def _replaced(plan: Plan) -> list[str]:
    """The fields in which the plan puts something else in the place of a credential."""
    old, new = (plan.findings.of(obj) for obj in (plan.live or {}, plan.after))
    if holds_a_config_map(old.obj):
        old, new = old.as_config_map(), new.as_config_map()
    # A credential that is only dropped is no guess. One that is renamed may have been made up anew.
    places = {by_names(new.obj, path) for path, _ in scalars(new.obj)}
    gains_one = bool(_credentials_missing_from(old.obj, new))
    return [
        format_field_path(keyed_path(old.obj, path, plan.target.schema))
        for path in _credentials_missing_from(new.obj, old)
        if gains_one or by_names(old.obj, path) in places
    ]


def _credentials_missing_from(other: Object, findings: Findings) -> list[Path]:
    values = [str(value) for _, value in scalars(without(other, ["metadata"]))]
    whole, text = set(values), "\0".join(values)
    return [
        path
        for path, found in findings.exposed().items()
        if "annotations" not in path
        for part in found.parts_of(get_at(findings.obj, path))
        if str(part) not in (text if found.spans else whole)
    ]


def why_helms_values_stay(plan: Plan, options: ApplyOptions) -> str | None:
    target, live = plan.target, plan.live or {}
    # A rewritten manifest has been judged as it was written.
    if isinstance(plan, Nothing) or target.as_written or not helms_release(live, options):
        return None
    if is_secret(live) and not holds_a_config_map(live):
        new = data_of(plan.after)
        keys = [key for key, value in data_of(live).items() if value and new.get(key) != value]
        changed = f"the key{'s' * (len(keys) > 1)} {first_few(sorted(keys))}" if keys else ""
    else:
        changed = first_few([*dict.fromkeys(_replaced(plan))])
    if not changed or is_rotated(target, options):
        return None
    return (
        f"Helm installed it, and this would change {changed}; to keep the live values, render "
        "with `helm template --dry-run=server` or make them create-only; to replace them, "
        f"pass --rotate={source_of(target.body) or target.ref}"
    )


def is_rotated(target: Target, options: ApplyOptions) -> bool:
    return any(names_target(typed, target) for typed in options.rotate)


def names_target(typed: str, target: Target) -> bool:
    """Whether KIND/NAME names it or, for a moved ConfigMap's Secret, that ConfigMap."""
    (kind, _, name), source = typed.partition("/"), source_of(target.body)
    if source and name == source.name:
        return kind.lower() in ("cm", "configmap", "configmaps")
    return name == target.ref.name and names_kind(kind.lower(), target.body, target.kind.names)


def helms_release(live: Object, options: ApplyOptions) -> str | None:
    """The release that installed it. A hook lacks the annotation, until an apply has added that."""
    is_a_hook = any(entry.get("manager") == "helm" for entry in raw_entries(live))
    by_default = "unknown" if is_a_hook and not was_applied(live, options) else None
    release: str | None = annotations(live).get(HELM_RELEASE, by_default)
    return release
