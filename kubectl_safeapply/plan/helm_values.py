"""Protects credentials that Helm installed from the new ones that `helm template` generates."""

from collections import Counter

from kubectl_safeapply.kube.annotations import HELM_RELEASE
from kubectl_safeapply.kube.hooks import is_helms_hook
from kubectl_safeapply.kube.moved import is_moved_config_map, source_of
from kubectl_safeapply.kube.objects import annotations, data_of, is_secret, name_before_hash
from kubectl_safeapply.kube.paths import Object, Path, by_names, get_at, scalars, without
from kubectl_safeapply.merge.ownership import format_field_path, keyed_path, raw_entries
from kubectl_safeapply.options import ApplyOptions
from kubectl_safeapply.plan.other_writers import was_applied
from kubectl_safeapply.plan.plans import Nothing, Plan
from kubectl_safeapply.plan.targets import Target
from kubectl_safeapply.results import first_few
from kubectl_safeapply.secrecy.detect.findings import Findings
from kubectl_safeapply.secrecy.detect.knowledge import names_kind
from kubectl_safeapply.secrecy.detect.moved_keys import findings_as_config_map


def _replaced_credentials(plan: Plan) -> list[str]:
    """Returns the fields whose live credential the plan replaces. Dropped ones don't count."""
    old, new = (plan.findings.of(obj) for obj in (plan.live or {}, plan.after))
    if is_moved_config_map(old.obj):
        old, new = findings_as_config_map(old), findings_as_config_map(new)
    (before, paths), (after, _) = _credentials_of(old), _credentials_of(new)
    old_text, new_text = (
        "\0".join(str(value) for _, value in scalars(without(each.obj, ["metadata"])))
        for each in (old, new)
    )
    gained = {place for place, _ in after - before}
    has_a_new_one = any(value not in old_text for _, value in after)
    places = {by_names(new.obj, path) for path, _ in scalars(new.obj)}

    def is_replaced(place: Path) -> bool:
        """Whether a credential that has gone was replaced, perhaps under another name."""
        in_a_secret = (*place[:-1], "valueFrom", "secretKeyRef", "name")
        is_blank = plan.target.manifest.is_blank(paths[place])
        return has_a_new_one or is_blank or not places.isdisjoint([place, in_a_secret])

    return [
        format_field_path(keyed_path(old.obj, paths[place], plan.target.schema))
        for place, value in before - after
        if place in gained or (value not in new_text and is_replaced(place))
    ]


def _credentials_of(findings: Findings) -> tuple[Counter[tuple[Path, str]], dict[Path, Path]]:
    """Counts the credentials per (place, value), and maps each place to its path.

    A *place* is a path with item names instead of list indexes, so reordering doesn't change it.
    """
    obj, credentials, paths = findings.obj, Counter[tuple[Path, str]](), {}
    for path, found in findings.exposed().items():
        if "annotations" not in path:
            paths[place := by_names(obj, path)] = path
            credentials.update((place, str(each)) for each in found.parts_of(get_at(obj, path)))
    return credentials, paths


def why_helm_values_would_be_lost(plan: Plan, options: ApplyOptions) -> str | None:
    target, live = plan.target, plan.live or {}
    # `--move-to-secrets` has already made this check, on the manifest before its rewrite.
    if isinstance(plan, Nothing) or target.as_written or not helms_release(live, options):
        return None
    if is_secret(live) and not is_moved_config_map(live):
        new = data_of(plan.after)
        keys = [key for key, value in data_of(live).items() if value and new.get(key) != value]
        changed = f"the key{'s' * (len(keys) > 1)} {first_few(sorted(keys))}" if keys else ""
    else:
        changed = first_few([*dict.fromkeys(_replaced_credentials(plan))])
    if not changed or is_rotated(target, options):
        return None
    return (
        f"Helm installed it, and this would change or remove {changed}; to keep the live values, "
        "render with `helm template --dry-run=server` or make them create-only; to go ahead, "
        f"pass --rotate={source_of(target.body) or target.ref}"
    )


def is_rotated(target: Target, options: ApplyOptions) -> bool:
    return any(names_target(typed, target) for typed in options.rotate)


def names_target(typed: str, target: Target) -> bool:
    """Whether `typed`, a KIND/NAME from `--rotate`, names the target or its source ConfigMap."""
    (kind, _, name), source = typed.partition("/"), source_of(target.body)
    own = (source or target.ref).name
    is_named = name in (own, name_before_hash(own))  # the user may omit kustomize's hash suffix
    if source and is_named:
        return kind.lower() in ("cm", "configmap", "configmaps")
    is_named = is_named or name == target.ref.name
    return is_named and names_kind(kind.lower(), target.body, target.kind.names)


def helms_release(live: Object, options: ApplyOptions) -> str | None:
    """Returns the name of the object's Helm release, or None if Helm didn't install it.

    A hook that Helm created may lack the release annotation. Its release is then "unknown".
    """
    is_a_hook = is_helms_hook(live) and any(e.get("manager") == "helm" for e in raw_entries(live))
    by_default = "unknown" if is_a_hook and not was_applied(live, options) else None
    release: str | None = annotations(live).get(HELM_RELEASE, by_default)
    return release
