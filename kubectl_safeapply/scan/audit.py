"""Finding credentials in a cluster or an export: in annotations, or in all that objects hold."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

from kubectl_safeapply.kube.kinds import SECRET
from kubectl_safeapply.kube.objects import ObjectRef
from kubectl_safeapply.kube.paths import Object, Path, format_path
from kubectl_safeapply.kube.resources import Address
from kubectl_safeapply.kube.schemas import LazySchema, no_schema
from kubectl_safeapply.kube.workloads import WORKLOADS, controller_of
from kubectl_safeapply.results import Audit, Finding, Listener
from kubectl_safeapply.scan.contents import Census
from kubectl_safeapply.scan.selection import Export, Scan, learn_flagged_kinds
from kubectl_safeapply.secrecy.detect.findings import Findings
from kubectl_safeapply.secrecy.detect.knowledge import Knowledge

_Where = Callable[[Path], str]
_Look = Callable[[Object, _Where, LazySchema], Iterable[Finding]]

# These are read last, when it is known which fields their owners have named.
_KINDS_OF_COPIES = {
    "ControllerRevision",
    *(each.resource.kind for each in WORKLOADS.values() if each.is_made_from_template),
}


def find_credentials(
    source: Scan | Export, knowledge: Knowledge, listener: Listener, *, contents: bool
) -> Audit:
    census = Census()

    def look(obj: Object, where: _Where, schema: LazySchema) -> Iterable[Finding]:
        if not contents:
            return _in_annotations(Findings.of_live(obj, knowledge, schema), where(()))
        census.add(Findings.of_live(obj, knowledge, heeds_public=False), where)
        return ()

    if isinstance(source, Scan):
        learn_flagged_kinds(source.session, knowledge)
        every = _in_cluster(source, look, contents=contents)
    else:
        every = list(_in_export(source, look, listener, contents=contents))
    every += census.findings()
    knowledge.warn_of_idle(listener.warn, is_about_records=not contents)
    found = [each for each in every if not each.is_accepted]
    return Audit(found, len(every) - len(found), source.coverage, contents)


def _in_cluster(scan: Scan, look: _Look, *, contents: bool) -> list[Finding]:
    def look_at(address: Address, obj: Object) -> Iterable[Finding]:
        return look(obj, lambda _path: "", partial(scan.session.schemas.of, address.resource))

    late = _KINDS_OF_COPIES if contents else ()
    return scan.visit(
        "auditing",
        look_at,
        reads_contents=lambda resource: contents and resource.group_kind != SECRET,
        is_late=lambda resource: resource.kind in late,
    )


def _in_export(
    export: Export, look: _Look, listener: Listener, *, contents: bool
) -> Iterator[Finding]:
    late = []
    for each in export.objects(listener):
        if contents and each.body["kind"] in _KINDS_OF_COPIES and controller_of(each.body):
            late.append(each)
        else:
            yield from look(each.body, each.where, no_schema)
    for each in late:
        yield from look(each.body, each.where, no_schema)


def _in_annotations(findings: Findings, source: str) -> Iterator[Finding]:
    for name, shown in findings.leaks().items():
        paths = sorted(shown, key=str)
        fields = tuple(format_path(path or ("metadata", "annotations", name)) for path in paths)
        rules = tuple(shown[path].detector for path in paths)
        yield Finding(ObjectRef.of(findings.obj), fields, rules, name, source)
