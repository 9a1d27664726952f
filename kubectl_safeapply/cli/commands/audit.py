from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

from kubectl_safeapply.cli.flags.selection import SELECTION, SelectionFlags
from kubectl_safeapply.cli.flags.shared import FileFlags, SensitivityFlags, StrictFlag
from kubectl_safeapply.cli.flags.types import choice, switch
from kubectl_safeapply.cli.parsing import command
from kubectl_safeapply.errors import InputError
from kubectl_safeapply.operations.records.audit import audit_cluster, audit_export
from kubectl_safeapply.operations.records.contents import (
    audit_cluster_contents,
    audit_export_contents,
)
from kubectl_safeapply.operations.records.exports import Export
from kubectl_safeapply.output.console import Console
from kubectl_safeapply.output.exposures import print_exposures
from kubectl_safeapply.output.findings import print_findings
from kubectl_safeapply.output.sarif import print_sarif
from kubectl_safeapply.output.scans import fails_strictly, print_unreadable
from kubectl_safeapply.results import Coverage, Exposure, Finding

_Found = TypeVar("_Found")


class AuditFlags(SelectionFlags, FileFlags, SensitivityFlags, StrictFlag):
    contents: bool = switch(
        "--contents", help="Also search all that objects other than Secrets hold."
    )
    output: str = choice(
        "-o",
        "--output",
        of=["table", "json", "sarif"],
        default="table",
        help="table, json or sarif.",
    )


@command("audit", usage=f"audit ({SELECTION} | -f EXPORT) [options]", error_code=2)
def audit(console: Console, flags: AuditFlags) -> int:
    """Find secret values in objects' annotations, or in all that a viewer can read.

    It never reads a Secret's data, and prints where the values are, never the values. With no type
    it reads every kind. The exit code is 0 if it finds none, 1 if it does, and 2 on an error.

    Examples:
      # The whole cluster
      kubectl safeapply audit -A

      # Also ConfigMaps, variables, arguments and old revisions
      kubectl safeapply audit -A --contents

      # A backup, with no cluster
      kubectl safeapply audit -R -f backup/
    """
    if flags.contents:
        every, coverage = _search(console, flags, audit_cluster_contents, audit_export_contents)
        exposures = [each for each in every if not each.is_accepted]
        found: Sequence[Finding | Exposure] = exposures
        print_own = partial(print_exposures, console, exposures, len(every) - len(exposures))
        unparsed = 0
    else:
        findings, coverage = _search(console, flags, audit_cluster, audit_export)
        found = findings
        print_own = partial(print_findings, console, findings)
        unparsed = len({(each.ref, each.source) for each in findings if not each.fields})
    print_unreadable(console, coverage.unreadable)
    if flags.output == "sarif":
        print_sarif(console, found, coverage)
    else:
        print_own(coverage, as_json=flags.output == "json")
    gaps = {"with an unreadable annotation": unparsed}
    has_failed = (flags.strict and fails_strictly(console, coverage, gaps)) or coverage.failed
    return 2 if has_failed else int(bool(found))


def _search(
    console: Console,
    flags: AuditFlags,
    in_cluster: Callable[..., tuple[list[_Found], Coverage]],
    in_export: Callable[..., tuple[list[_Found], Coverage]],
) -> tuple[list[_Found], Coverage]:
    selection, knowledge = flags.selection(), flags.knowledge(console)
    if not flags.filenames:
        with flags.session(console) as session:
            return in_cluster(session, selection, knowledge, console.listener)
    if selection.arguments:
        raise InputError("give either types or -f; each file needs its own -f")
    namespace = None if selection.all_namespaces else flags.namespace
    export = Export(
        flags.filenames, recursive=flags.recursive, selector=flags.selector, namespace=namespace
    )
    return in_export(export, knowledge, console.listener)
