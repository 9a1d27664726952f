"""`audit --readable`: a type is no gap if the role can't read any object of it."""

from itertools import chain

from kubectl_safeapply.cluster.api_error import ApiError
from kubectl_safeapply.cluster.own_rights import lets_us_read, rules_in
from kubectl_safeapply.kube.objects import metadata
from kubectl_safeapply.kube.resources import NAMESPACES, Resource
from kubectl_safeapply.parallel import in_parallel
from kubectl_safeapply.results import Coverage, Unreadable
from kubectl_safeapply.scan.selection import Scan

_PARTLY_READABLE = "you may read some of them, but not list all; audit those by name or namespace"
_NO_NAMESPACES = Unreadable(
    "the rights in single namespaces", "you may not list namespaces; audit each with -n", False
)


def coverage_for_the_role(scan: Scan) -> Coverage:
    client, coverage = scan.session.client, scan.coverage
    gaps, closed, namespaces = [], [], [scan.namespace] if scan.namespace else []
    try:
        listed = () if namespaces else client.list(NAMESPACES, "", metadata_only=True)
        namespaces += (metadata(each)["name"] for each in listed)
    except ApiError:
        gaps.append(_NO_NAMESPACES)
    # No namespace can be called "-", so the rules there are those of the whole cluster.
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
