"""`audit`: finding credentials in the annotations or contents of live or exported objects."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain

from kubectl_safeapply.cluster.api_error import ApiError
from kubectl_safeapply.cluster.own_rights import lets_us_read, rules_in
from kubectl_safeapply.kube.kinds import SECRET
from kubectl_safeapply.kube.objects import ObjectRef, is_secret, metadata
from kubectl_safeapply.kube.paths import Object, format_path
from kubectl_safeapply.kube.resources import NAMESPACES, Resource
from kubectl_safeapply.kube.schemas import LazySchema, no_schema
from kubectl_safeapply.kube.workloads import WORKLOADS, controller_of
from kubectl_safeapply.manifests.manifest import Manifest
from kubectl_safeapply.parallel import in_parallel
from kubectl_safeapply.results import Audit, Coverage, Finding, Listener, Unreadable
from kubectl_safeapply.scan.contents import Census, whole_data_of
from kubectl_safeapply.scan.export import Export
from kubectl_safeapply.scan.selection import Scan, learn_flagged_kinds
from kubectl_safeapply.secrecy.detect.findings import Findings
from kubectl_safeapply.secrecy.detect.knowledge import Knowledge

# Kinds that copy their owner's pod template. They are read last, so that we already know from the
# owners which fields of the template are sensitive.
KINDS_OF_COPIES = {
    "ControllerRevision",
    *(each.resource.kind for each in WORKLOADS.values() if each.is_made_from_template),
}
_PARTLY_READABLE = "you may read some of them, but not list all; audit those by name or namespace"
_NO_NAMESPACES = Unreadable(
    "the rights in single namespaces", "you may not list namespaces; audit each with -n", False
)


def find_credentials(
    source: Scan | Export,
    knowledge: Knowledge,
    listener: Listener,
    *,
    contents: bool,
    readable: bool = False,
) -> Audit:
    """Audits the annotations of the objects in `source`, or all their fields if `contents` is set.

    `readable` is for `--readable`, which asks what credentials the user's role can read. Each
    Secret that the role can list is then a finding too.
    """
    census = Census(knowledge)

    def look(obj: Object, manifest: Manifest | None, schema: LazySchema) -> Iterable[Finding]:
        if not contents:
            where = manifest.where() if manifest else ""
            return _in_annotations(Findings.of_live(obj, knowledge, schema), where)
        census.add(obj, manifest)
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
        coverage = _coverage_for_the_role(source) if readable else source.coverage
    else:
        manifests = source.objects(listener, for_an_audit=True)
        manifests = _owners_first(manifests) if contents else manifests
        every = [found for each in manifests for found in look(each.body, each, no_schema)]
        coverage = source.coverage
    every += census.findings(has_all_users=isinstance(source, Scan) and source.has_all_workloads)
    knowledge.warn_of_unmatched(listener.warn, is_about_records=not contents)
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


def _coverage_for_the_role(scan: Scan) -> Coverage:
    """Returns the coverage for `--readable`, where a type that the role can't read is no failure.

    A type is still a gap if the role may read some of its objects, but may not list them all.
    """
    client, coverage = scan.session.client, scan.coverage
    gaps, closed, namespaces = [], [], [scan.namespace] if scan.namespace else []
    try:
        listed = () if namespaces else client.list(NAMESPACES, "", metadata_only=True)
        namespaces += (metadata(each)["name"] for each in listed)
    except ApiError:
        gaps.append(_NO_NAMESPACES)
    # No namespace can be called "-", so asking about it returns only the cluster-wide rules.
    everywhere, *local = in_parallel(
        lambda name: rules_in(name, client), ["-", *namespaces], scan.session.workers
    )

    def is_partly_readable(resource: Resource) -> bool:
        rules = chain(everywhere, *(local if resource.namespaced else ()))
        return any(lets_us_read(rule, resource) for rule in rules)

    for each in coverage.unreadable:
        if each not in scan.forbidden:
            gaps.append(each)
        elif is_partly_readable(scan.forbidden[each]):
            gaps.append(each._replace(why=_PARTLY_READABLE))
        else:
            closed.append(each.what)
    return coverage._replace(unreadable=tuple(gaps), forbidden=tuple(closed))
