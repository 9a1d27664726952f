"""Finding credentials in a cluster or an export: in annotations, or in all that objects hold."""

from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial

from kubectl_safeapply.kube.kinds import SECRET
from kubectl_safeapply.kube.objects import ObjectRef
from kubectl_safeapply.kube.paths import Object, Path, format_path
from kubectl_safeapply.kube.schemas import LazySchema, no_schema
from kubectl_safeapply.kube.workloads import WORKLOADS, controller_of
from kubectl_safeapply.manifests.manifest import Manifest
from kubectl_safeapply.results import Audit, Finding, Listener
from kubectl_safeapply.scan.contents import Census
from kubectl_safeapply.scan.selection import Export, Scan, learn_flagged_kinds
from kubectl_safeapply.secrecy.detect.findings import Findings
from kubectl_safeapply.secrecy.detect.knowledge import Knowledge

# These are read last, when it is known which fields their owners have named.
_KINDS_OF_COPIES = {
    "ControllerRevision",
    *(each.resource.kind for each in WORKLOADS.values() if each.is_made_from_template),
}


def find_credentials(
    source: Scan | Export, knowledge: Knowledge, listener: Listener, *, contents: bool
) -> Audit:
    census = Census()
    late_kinds = _KINDS_OF_COPIES if contents else ()

    def look(obj: Object, where: Callable[[Path], str], schema: LazySchema) -> Iterable[Finding]:
        if not contents:
            return _in_annotations(Findings.of_live(obj, knowledge, schema), where(()))
        census.add(Findings.of_live(obj, knowledge, heeds_public=False), where)
        return ()

    if isinstance(source, Scan):
        learn_flagged_kinds(source.session, knowledge)
        schema_of = source.session.schemas.of
        every = source.visit(
            "auditing",
            lambda at, obj: look(obj, lambda _path: "", partial(schema_of, at.resource)),
            reads_contents=lambda resource: contents and resource.group_kind != SECRET,
            is_late=lambda resource: resource.kind in late_kinds,
        )
    else:
        manifests = _owners_first(source.objects(listener), late_kinds)
        every = [found for each in manifests for found in look(each.body, each.where, no_schema)]
    every += census.findings()
    knowledge.warn_of_idle(listener.warn, is_about_records=not contents)
    found = [each for each in every if not each.is_accepted]
    return Audit(found, len(every) - len(found), source.coverage, contents)


def _owners_first(manifests: Iterable[Manifest], late_kinds: Collection[str]) -> Iterator[Manifest]:
    late = []
    for each in manifests:
        if each.body["kind"] in late_kinds and controller_of(each.body):
            late.append(each)
        else:
            yield each
    yield from late


def _in_annotations(findings: Findings, source: str) -> Iterator[Finding]:
    for name, shown in findings.leaks().items():
        paths = sorted(shown, key=str)
        fields = tuple(format_path(path or ("metadata", "annotations", name)) for path in paths)
        rules = tuple(shown[path].detector for path in paths)
        yield Finding(ObjectRef.of(findings.obj), fields, rules, name, source)
