"""`diff --base`: turns the last applied manifests into *stand-ins* for unreadable live objects."""

import re
from collections.abc import Mapping, Sequence
from functools import cache, partial

from kubectl_safeapply.cluster.api_error import ApiError
from kubectl_safeapply.cluster.stand_ins import StandIns
from kubectl_safeapply.errors import printable
from kubectl_safeapply.kube.annotations import RECORD, SHOWN_KEYS
from kubectl_safeapply.kube.encodings import encode_base64
from kubectl_safeapply.kube.kinds import CONFIG_MAP
from kubectl_safeapply.kube.moved import is_moved_config_map, secret_of, shown_keys, source_of
from kubectl_safeapply.kube.objects import (
    STAND_IN,
    ObjectRef,
    data_of,
    is_secret,
    with_annotation,
    with_metadata,
)
from kubectl_safeapply.kube.paths import Object, as_map, replace_at
from kubectl_safeapply.kube.pointers import paths_below
from kubectl_safeapply.kube.references import uses_of
from kubectl_safeapply.manifests.manifest import Manifest, refs_of
from kubectl_safeapply.merge.comparison import with_defaults
from kubectl_safeapply.options import Context
from kubectl_safeapply.plan.targets import Target
from kubectl_safeapply.predict.as_stored import as_stored
from kubectl_safeapply.results import Listener
from kubectl_safeapply.run.read import NoObjectsError, read_input
from kubectl_safeapply.secrecy.record.format import encode_record

_ANY_VALUE = encode_base64("?")


def with_base(
    context: Context, manifests: Sequence[Manifest], bases: Mapping[str, Sequence[Manifest]]
) -> Context:
    """Returns a context that answers some reads from the *base*, the last applied manifests.

    It does so if a read is forbidden, or if sops can't decrypt the object's manifest.
    `bases` maps each `--base` path to its manifests.
    """
    base = [manifest for each in bases.values() for manifest in each]
    for path in (path for path in bases if not bases[path]):
        context.listener.warn(f"--base {printable(path)} has no objects")
    for manifest in base:
        manifest.use_ciphertext()
    targets, namespace = _base_targets(context, base), context.session.namespace
    for manifest in manifests:
        manifest.use_ciphertext()
    bodies = {ref: each.body for each in manifests for ref in refs_of([each], namespace)}
    known = {*bodies, *(each.ref for each in targets)}
    stems = set(map(secret_of, known))

    def knows(ref: ObjectRef) -> bool:
        return ref in known or ref._replace(name=re.sub(r"-[0-9]+$", "", ref.name)) in stems

    sealed = refs_of((each for each in manifests if each.ciphertext), namespace)
    sealed |= {secret_of(ref) for ref in sealed if ref.group_kind == CONFIG_MAP}
    objects = {each.ref: cache(partial(_stand_in, each, bodies)) for each in targets}
    stand_ins = StandIns(objects, knows, sealed)
    # The base may be incomplete if a path has no objects (a failed render) or has encrypted names.
    stand_ins.is_partial = not (all(bases.values()) and all(each.body for each in base))
    return context._replace(session=context.session.with_stand_ins(stand_ins))


def _base_targets(context: Context, base: Sequence[Manifest]) -> list[Target]:
    """Returns the base's targets, as an earlier apply with the same flags would have made them."""
    options = context.options
    quiet = context._replace(listener=Listener()).with_options(
        knowledge=options.knowledge.untracked(),
        move_to_secrets=None if options.move_to_secrets is None else True,
        prune=False,
    )
    try:
        given = read_input(quiet, base, reads_ahead=False)
    except NoObjectsError:
        return []
    # The base may have been applied without --move-to-secrets. So if no live workload uses a
    # generated Secret, drop that Secret and use its source's manifest as it was written.
    readers = {each: given.read_already.get(each.address) for each in given.targets if each.needs}
    readable = [each for each, live in readers.items() if not isinstance(live, ApiError)]
    unmade = {ref for each in readable for ref in each.needs}
    unmade -= {ref for each in readable for ref in uses_of(as_map(readers[each]))}
    unmoved = {source_of(each.body) for each in given.targets if each.ref in unmade}
    unmoved |= {each.ref for each in readable if unmade.issuperset(each.needs)}
    targets = {e.ref: e for e in given.targets if not (e.ref in unmade and source_of(e.body))}
    targets |= {each.ref: each for each in given.as_written if each.ref in unmoved}
    return [each for each in targets.values() if each.kind.resource]


def _stand_in(target: Target, in_input: Mapping[ObjectRef, Object]) -> Object:
    obj, schema = target.initial, target.schema
    if is_secret(obj):
        # We can't know a create-only key's live value. Give the key a dummy value, so that the diff
        # shows a change if the input no longer makes it create-only.
        pinned = (at for at in paths_below(obj, target.create_only) if at[0] == "data")
        obj = replace_at(obj, dict.fromkeys(pinned, _ANY_VALUE))
    if is_moved_config_map(obj) and (source := source_of(obj)):
        # Mask the keys that the input has dropped, as a rule that marked them may be gone too.
        kept = data_of(in_input.get(source, {})).keys() & shown_keys(obj)
        obj = with_annotation(obj, SHOWN_KEYS, ",".join(sorted(kept)))
    obj = with_annotation(obj, RECORD, encode_record(target.findings.as_record()))
    defaulted = obj if schema.built_in else with_defaults(obj, schema)
    created = as_stored(defaulted, None, {}, schema, trusts_last=False)
    # Call `as_stored` again, as for an update, because it adds some defaults only to updates.
    stored = as_stored(created, created, {}, schema, trusts_last=False)
    return with_metadata(stored, uid=f"{STAND_IN}{target.ref.describe(with_namespace=True)}")
