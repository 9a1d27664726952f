"""Finding credentials in a cluster or an export: in annotations, or in all that objects hold."""

from collections.abc import Iterable, Iterator
from functools import partial

from kubectl_safeapply.kube.kinds import SECRET
from kubectl_safeapply.kube.objects import ObjectRef, is_secret
from kubectl_safeapply.kube.paths import Object, format_path
from kubectl_safeapply.kube.schemas import LazySchema, no_schema
from kubectl_safeapply.kube.workloads import WORKLOADS, controller_of
from kubectl_safeapply.manifests.manifest import Manifest
from kubectl_safeapply.results import Audit, Finding, Listener
from kubectl_safeapply.scan.contents import Census, whole_data_of
from kubectl_safeapply.scan.export import Export
from kubectl_safeapply.scan.role import coverage_for_the_role
from kubectl_safeapply.scan.selection import Scan, learn_flagged_kinds
from kubectl_safeapply.secrecy.detect.findings import Findings
from kubectl_safeapply.secrecy.detect.knowledge import Knowledge

# These are read last, when it is known which fields their owners have named.
KINDS_OF_COPIES = {
    "ControllerRevision",
    *(each.resource.kind for each in WORKLOADS.values() if each.is_made_from_template),
}


def find_credentials(
    source: Scan | Export,
    knowledge: Knowledge,
    listener: Listener,
    *,
    contents: bool,
    readable: bool = False,
) -> Audit:
    """`readable` asks what the role can read, which includes any Secret that it can list."""
    census = Census()

    def look(obj: Object, manifest: Manifest | None, schema: LazySchema) -> Iterable[Finding]:
        if not contents:
            where = manifest.where() if manifest else ""
            return _in_annotations(Findings.of_live(obj, knowledge, schema), where)
        census.add(Findings.of_live(obj, knowledge, heeds_public=False), manifest)
        is_readable = readable and is_secret(obj)
        return [whole_data_of(ObjectRef.of(obj), "secret", "restrict")] if is_readable else ()

    if isinstance(source, Scan):
        learn_flagged_kinds(source.session, knowledge)
        schema_of = source.session.schemas.of
        every = source.visit(
            "auditing",
            lambda at, obj: look(obj, None, partial(schema_of, at.resource)),
            reads_contents=lambda resource: contents and resource.group_kind != SECRET,
            is_late=lambda resource: contents and resource.kind in KINDS_OF_COPIES,
            with_owned=True,
        )
        coverage = coverage_for_the_role(source) if readable else source.coverage
    else:
        manifests = source.objects(listener, for_an_audit=True)
        manifests = _owners_first(manifests) if contents else manifests
        every = [found for each in manifests for found in look(each.body, each, no_schema)]
        coverage = source.coverage
    every += census.findings(has_all_users=isinstance(source, Scan) and source.has_all_workloads)
    knowledge.warn_of_idle(listener.warn, is_about_records=not contents)
    found = [each for each in every if not each.is_accepted]
    return Audit(found, len(every) - len(found), coverage, contents)


def _owners_first(manifests: Iterable[Manifest]) -> Iterator[Manifest]:
    late = []
    for each in manifests:
        if each.body["kind"] in KINDS_OF_COPIES and controller_of(each.body):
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
