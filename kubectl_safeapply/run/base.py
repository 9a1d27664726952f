"""`diff --base`: reading the manifests that were applied last, to stand in for live objects."""

import re
from collections.abc import Sequence
from functools import cache, partial

from kubectl_safeapply.cluster.api_error import ApiError
from kubectl_safeapply.cluster.stand_ins import StandIns
from kubectl_safeapply.kube.annotations import RECORD
from kubectl_safeapply.kube.kinds import CONFIG_MAP
from kubectl_safeapply.kube.moved import secret_of, source_of
from kubectl_safeapply.kube.objects import STAND_IN, ObjectRef, with_annotation, with_metadata
from kubectl_safeapply.kube.paths import Object, as_map
from kubectl_safeapply.kube.references import uses_of
from kubectl_safeapply.manifests.manifest import Manifest, refs_of
from kubectl_safeapply.merge.comparison import with_defaults
from kubectl_safeapply.options import Context
from kubectl_safeapply.plan.targets import Target
from kubectl_safeapply.predict.as_stored import as_stored
from kubectl_safeapply.results import Listener
from kubectl_safeapply.run.read import NoObjectsError, read_input
from kubectl_safeapply.secrecy.record.format import encode_record


def with_base(context: Context, manifests: Sequence[Manifest], base: Sequence[Manifest]) -> Context:
    """The context in which the base answers for what can't be read, or decrypted, in the input."""
    for manifest in base:
        manifest.use_ciphertext()
    targets = _as_applied(context, base)
    for manifest in manifests:
        manifest.use_ciphertext()
    in_input = refs_of(manifests, context.session.namespace)
    known = {*in_input, *(each.ref for each in targets)}
    stems = set(map(secret_of, known))

    def knows(ref: ObjectRef) -> bool:
        return ref in known or ref._replace(name=re.sub(r"-[0-9]+$", "", ref.name)) in stems

    sealed = refs_of((each for each in manifests if each.ciphertext), context.session.namespace)
    sealed |= {secret_of(ref) for ref in sealed if ref.group_kind == CONFIG_MAP}
    objects = {each.ref: cache(partial(_stand_in, each)) for each in targets}
    return context._replace(
        session=context.session.with_stand_ins(StandIns(objects, knows, sealed))
    )


def _as_applied(context: Context, base: Sequence[Manifest]) -> list[Target]:
    """The base's targets as a run with the same flags has made them."""
    options = context.options
    quiet = context._replace(listener=Listener()).with_options(
        knowledge=options.knowledge.untracked(),
        move_to_secrets=options.move_to_secrets and True,  # never strict
        prune=False,
    )
    try:
        given = read_input(quiet, base)
    except NoObjectsError:
        return []
    # The input may be the first to get --move-to-secrets. The live workloads tell.
    readers = {t: given.read_already.get(t.address) for t in given.targets if t.needs}
    named = {ref for live in readers.values() for ref in uses_of(as_map(live))}
    unmade = {
        ref for t, live in readers.items() if not isinstance(live, ApiError) for ref in t.needs
    }
    unmade -= named
    served = (each for each in given.targets if each.kind.resource)
    return [each for each in served if not (each.ref in unmade and source_of(each.body))]


def _stand_in(target: Target) -> Object:
    obj = with_annotation(target.initial, RECORD, encode_record(target.findings.as_record()))
    schema = target.schema
    stored = as_stored(
        obj if schema.built_in else with_defaults(obj, schema), None, {}, schema, trusts_last=False
    )
    # Some defaults are predicted only for an update.
    stored = as_stored(stored, stored, {}, schema, trusts_last=False)
    return with_metadata(stored, uid=f"{STAND_IN}{target.ref.describe(with_namespace=True)}")
