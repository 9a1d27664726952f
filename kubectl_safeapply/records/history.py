"""`scrub --history`: deleting the old revisions that hold a credential."""

from collections.abc import Callable

from kubectl_safeapply.cluster.api_error import ApiError
from kubectl_safeapply.cluster.listing import get_all
from kubectl_safeapply.cluster.users import REVISIONS
from kubectl_safeapply.deletion.gate import Case, delete_unless_spared
from kubectl_safeapply.deletion.revisions import HISTORY
from kubectl_safeapply.deletion.ties import Ties
from kubectl_safeapply.errors import ObjectError
from kubectl_safeapply.kube.objects import is_being_deleted
from kubectl_safeapply.kube.resources import Address
from kubectl_safeapply.kube.workloads import RESTARTABLE, WORKLOADS
from kubectl_safeapply.options import Context
from kubectl_safeapply.parallel import in_parallel
from kubectl_safeapply.results import Rewrite
from kubectl_safeapply.scan.contents import Census
from kubectl_safeapply.secrecy.detect.findings import Findings


def delete_old_revisions(
    context: Context, census: Census, report: Callable[[Rewrite], None]
) -> None:
    """Reports each revision at once, so that a run cut short tells what it did."""
    # An owner outside the selection may have rules that accept a finding.
    owners = (ref for ref in census.unread_owners() if ref.group_kind in RESTARTABLE)
    addresses = (WORKLOADS[ref.group_kind].resource.address(*ref[2:]) for ref in owners)
    for owner in get_all(context.session, addresses).values():
        if isinstance(owner, dict):
            census.add(Findings.of_live(owner, context.options.knowledge, heeds_public=False))
    places = (place for each in census.findings() for place in each.places)
    refs = {place.ref for place in places if place.remedy == "scrub --history"}
    live = get_all(context.session, (REVISIONS[ref[:2]].address(*ref[2:]) for ref in refs))
    ties = Ties(context, {}, {at: obj for at, obj in live.items() if isinstance(obj, dict)})

    def delete(address: Address) -> None:
        outcome = Rewrite(address.ref, is_deletion=True)
        try:
            if isinstance(revision := live[address], ApiError):
                raise revision
            if not revision or is_being_deleted(revision):
                return
            spared = delete_unless_spared(address, revision, HISTORY, Case(context, ties, revision))
        except ObjectError as error:
            report(outcome._replace(error=f"cannot be deleted: {error}"))
        else:
            why = (f"is not deleted, as {spared.why}",) if spared else ()
            report(outcome._replace(changed=not spared, warnings=why, still_leaks=bool(spared)))

    in_parallel(delete, list(live), context.session.workers)
    ties.say_what_was_left_out()
