"""The command `move`: rewrites manifests with no cluster, so that users can fix their files."""

from collections.abc import Callable, Iterator, Sequence

from kubectl_safeapply.errors import InputError
from kubectl_safeapply.kube.annotations import RECORD, SENSITIVE, may_be_moved
from kubectl_safeapply.kube.moved import as_config_map, with_string_data
from kubectl_safeapply.kube.objects import ObjectRef, is_secret, with_annotation
from kubectl_safeapply.kube.paths import Object, get_at, replace_at
from kubectl_safeapply.kube.pointers import annotated_pointers, format_pointers, paths_below
from kubectl_safeapply.kube.references import uses_of
from kubectl_safeapply.kube.workloads import pod_spec_path
from kubectl_safeapply.manifests.manifest import Manifest
from kubectl_safeapply.merge.normal_forms import without_nulls
from kubectl_safeapply.move.rewrite import Facts, Move, Remark, Source, refuse_to_leave
from kubectl_safeapply.move.secrets import with_tool_annotations
from kubectl_safeapply.secrecy.detect.findings import Findings
from kubectl_safeapply.secrecy.detect.input_checks import input_problems
from kubectl_safeapply.secrecy.detect.knowledge import Knowledge
from kubectl_safeapply.secrecy.detect.known import known_values
from kubectl_safeapply.secrecy.mask.objects import Revealed, reveal


def moved_manifests(
    manifests: Sequence[Manifest], knowledge: Knowledge, warn: Callable[[str], None], strict: bool
) -> list[Revealed]:
    """Returns the new manifests. Each Secret replaces its ConfigMap, or precedes its workload.

    A credential that can't be moved gets a warning. If `strict` is set, it raises InputError.
    """
    given = {ObjectRef.of(each.body): each for each in manifests}
    if not manifests or len(given) < len(manifests):
        raise InputError("move needs at least one object, and each object only once")

    def worded(remark: Remark) -> str:
        return f"{given[remark.ref].where(remark.path)}: {remark.ref}: {remark.text}"

    alone = [_findings_in(each, knowledge) for each in manifests]
    known = known_values(alone)
    every = (each.with_known(known) for each in alone)
    sources = [Source(each.obj, each, each.exposed(), may_be_moved(each.obj)) for each in every]
    move = Move([each for each in sources if not is_secret(each.obj)], Facts())
    taken = {*given, *(ref for each in sources for ref in uses_of(each.obj))}
    for ref, secret in move.secrets.items():
        if (name := ObjectRef.of(secret)) in taken:
            text = f"the input already names {name}; move the credential there yourself"
            raise InputError(worded(Remark(ref, (), text)))
    refuse_to_leave(list(map(worded, move.left)) if strict else (), "--strict")
    hashes = [each for ref in sorted(move.replaced) for each in move.hash_warnings(ref)]
    for remark in (*move.left, *hashes):
        warn(worded(remark))
    for ref in (ref for ref, manifest in given.items() if manifest.decrypted):
        warn(worded(Remark(ref, (), "was encrypted, and is printed in the clear")))
    knowledge.warn_of_unmatched(warn)
    return [reveal(obj) for source in sources for obj in _rewritten(source, move)]


def _findings_in(manifest: Manifest, knowledge: Knowledge) -> Findings:
    body = knowledge.annotated(manifest.body)
    findings = Findings.of_manifest(body, knowledge, decrypted=manifest.decrypted)
    if problem := next(input_problems(manifest.body, findings.fields), None):
        raise InputError(f"{manifest.where(problem.path)}: {ObjectRef.of(body)}: {problem}")
    # Drop the last-applied annotation, which a manifest from `kubectl get` may have. It would still
    # show the moved values.
    return findings.of(with_annotation(body, RECORD, None))


def _rewritten(source: Source, move: Move) -> Iterator[Object]:
    if secret := move.secrets.get(source.ref):
        yield with_tool_annotations(source.obj, with_string_data(as_config_map(secret)))
    if (body := move.workloads.get(source.ref)) and (root := pod_spec_path(body)):
        body = replace_at(body, {root: without_nulls(get_at(body, root))})
        # Drop the pointers to moved values, or each later apply would warn that they match nothing.
        named = (each for each in annotated_pointers(body, SENSITIVE) if paths_below(body, [each]))
        yield with_annotation(body, SENSITIVE, format_pointers(named) or None)
    elif source.ref not in move.replaced:
        yield source.obj
