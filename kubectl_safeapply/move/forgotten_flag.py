"""A run without `--move-to-secrets` must not put moved credentials back."""

from collections.abc import Sequence

from kubectl_safeapply.cluster.listing import LiveObjects
from kubectl_safeapply.errors import ObjectError
from kubectl_safeapply.kube.annotations import MOVED
from kubectl_safeapply.kube.kinds import CONFIG_MAP
from kubectl_safeapply.kube.moved import numbers_in, secret_of
from kubectl_safeapply.kube.objects import annotations
from kubectl_safeapply.kube.paths import Object, as_map
from kubectl_safeapply.kube.references import uses_of
from kubectl_safeapply.move.earlier import EarlierMoves
from kubectl_safeapply.options import Context
from kubectl_safeapply.plan.targets import Target

_WAS_MOVED = (
    "its credentials were moved into a Secret; pass --move-to-secrets, or "
    "--move-to-secrets=false to put them back"
)


def refusing_to_move_back(
    context: Context, targets: Sequence[Target], live: LiveObjects
) -> list[Target]:
    """Returns all the targets, with those that would undo an earlier move set up to fail."""
    if context.options.move_to_secrets is not None:
        return list(targets)
    states = {address.ref: as_map(obj) for address, obj in live.items()}
    # Most ConfigMaps are unchanged and hold no credential. Skip reading a Secret for those.
    config_maps = {
        each.ref
        for each in targets
        if each.ref.group_kind == CONFIG_MAP and each.ref in states
        if each.findings.fields or not each.is_plainly_applied_as(states[each.ref])
    }
    earlier = EarlierMoves(context.session, live)
    earlier.read(map(secret_of, config_maps))

    undoing = {e.ref: e.body for e in targets if _drops_its_secrets(e.body, states.get(e.ref, {}))}
    # kustomize renames a ConfigMap whose data changes, and no Secret exists for the new name to
    # show the move. So also refuse each ConfigMap that a workload in `undoing` would begin to read.
    newly_read = {
        used for ref, body in undoing.items() for used in {*uses_of(body)} - {*uses_of(states[ref])}
    }

    refused = dict.fromkeys(undoing, _WAS_MOVED)
    for ref in config_maps:
        try:
            if ref in newly_read or earlier.is_moved(ref):
                refused[ref] = _WAS_MOVED
        except ObjectError as error:
            refused[ref] = str(error)

    def checked(target: Target) -> Target:
        # Also refuse a new workload that reads a refused ConfigMap: it would get outdated data.
        is_new = states.get(target.ref) == {}
        refs = (target.ref, *(uses_of(target.body) if is_new else ()))
        why = next(filter(None, map(refused.get, refs)), None)
        return target.with_premise(lambda _live: why) if why else target

    return list(map(checked, targets) if refused else targets)


def _drops_its_secrets(manifest: Object, live: Object) -> bool:
    """Whether the live workload was moved, and the manifest names none of the move's Secrets."""
    if MOVED not in annotations(live) or MOVED in annotations(manifest):
        return False
    # A manifest does name those Secrets if it comes from `kubectl get` or `safeapply move`.
    named = {ref.name for ref in uses_of(manifest)}
    return not numbers_in(manifest) and named.isdisjoint(str(annotations(live)[MOVED]).split(","))
