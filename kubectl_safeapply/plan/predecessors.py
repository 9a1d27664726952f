"""Finds the Secret or ConfigMap that a generated one replaces, its *predecessor*.

kustomize renames a generated object whenever its data changes, so the new one has no live object.
The check for lost credentials compares it with the predecessor instead, which a prune will delete.
"""

from kubectl_safeapply.cluster.api_error import ApiError
from kubectl_safeapply.cluster.listing import LiveObjects, get_all
from kubectl_safeapply.errors import ObjectError
from kubectl_safeapply.kube.annotations import RECORD, SHOWN_KEYS
from kubectl_safeapply.kube.encodings import fold_string_data
from kubectl_safeapply.kube.moved import as_config_map, ref_before_hash, with_string_data
from kubectl_safeapply.kube.objects import (
    ObjectRef,
    data_of,
    is_secret,
    metadata,
    with_annotation,
    without_server_metadata,
)
from kubectl_safeapply.kube.paths import Object, as_map
from kubectl_safeapply.kube.references import uses_of
from kubectl_safeapply.kube.resources import Address, data_address
from kubectl_safeapply.options import Context, is_unknown
from kubectl_safeapply.plan.helm_values import is_rotated
from kubectl_safeapply.plan.targets import Target


def with_predecessors(
    context: Context, targets: list[Target], live: LiveObjects, leftovers: LiveObjects
) -> list[Target]:
    """Sets each new generated object's `predecessor`.

    That is the version which the input's live workloads use, or else the newest version among
    `leftovers`, the objects that the run may prune.
    """
    absent = {address.ref for address, obj in live.items() if obj is None}
    new: dict[ObjectRef | None, Target] = {
        generator: each
        for each in targets
        if each.ref in absent and (generator := ref_before_hash(each.ref))
        if not is_rotated(each, context.options)
    }
    if not new:
        return targets
    used = {ref for obj in live.values() for ref in uses_of(as_map(obj))} - absent
    in_use = get_all(context.session, (data_address(e) for e in used if ref_before_hash(e) in new))
    # Oldest first, and those in use last, as each generator's last version is its predecessor.
    unused = sorted((e for e in leftovers.items() if e[0] not in in_use), key=_creation_time)
    versions = [*unused, *sorted(in_use.items())]
    old = {address: obj for address, obj in versions if ref_before_hash(address.ref) in new}
    for address, error in (live | old).items():
        # Stop if a predecessor can't be read, or if a workload's read failed transiently. The run
        # would retry that workload, and could then prune a predecessor that was never checked.
        if (
            isinstance(error, ApiError)
            and (address in old or error.is_transient)
            and not is_unknown(error, context.options)
        ):
            raise ObjectError(
                f"nothing was written, as {address.ref} must be read to check that a generated "
                f"Secret or ConfigMap loses no value: {error}"
            )
    found = {new[ref_before_hash(at.ref)]: obj for at, obj in old.items() if isinstance(obj, dict)}
    return [
        each.changed(predecessor=_in_kind_of(each, found[each])) if each in found else each
        for each in targets
    ]


def _creation_time(pair: tuple[Address, object]) -> str:
    return str(metadata(as_map(pair[1])).get("creationTimestamp"))


def _in_kind_of(successor: Target, old: Object) -> Object:
    """Returns `old` as the successor's kind: `--move-to-secrets` may have made one a Secret."""
    if is_secret(old) == is_secret(successor.body):
        return old
    old = with_annotation(without_server_metadata(old), RECORD, None)
    if is_secret(old):
        return as_config_map(old)
    secret = fold_string_data(with_string_data(old))
    return with_annotation(secret, SHOWN_KEYS, ",".join(data_of(secret)))
