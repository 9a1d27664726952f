"""The findings for the live objects that `audit`, `scrub` and `view-last-applied` look at."""

from collections.abc import Callable
from functools import partial

from kubectl_safeapply.cluster.resources import Address
from kubectl_safeapply.cluster.session import Session
from kubectl_safeapply.objects import Object
from kubectl_safeapply.secrecy.finding.findings import Findings
from kubectl_safeapply.secrecy.finding.knowledge import Knowledge


def live_findings(session: Session, knowledge: Knowledge) -> Callable[[Address, Object], Findings]:
    # A flag may give a short name of any kind, and a controller copies records to other kinds.
    for flag in knowledge.flags:
        if resource := session.discovery.find_by_name(flag.kind):
            knowledge.learn_names(resource.group_kind, resource.names)

    def findings_in(address: Address, obj: Object) -> Findings:
        return Findings.of_live(obj, knowledge, partial(session.schemas.of, address.resource))

    return findings_in
