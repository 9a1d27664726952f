from kubectl_safeapply.cli.flags.selection import SELECTION, SelectionFlags, TableOrJsonFlag
from kubectl_safeapply.cli.flags.shared import FileFlags, SensitivityFlags, StrictFlag
from kubectl_safeapply.cli.parsing import command
from kubectl_safeapply.errors import InputError
from kubectl_safeapply.operations.records.audit import audit_cluster, audit_export
from kubectl_safeapply.operations.records.exports import Export
from kubectl_safeapply.output.console import Console
from kubectl_safeapply.output.findings import print_findings
from kubectl_safeapply.output.scans import fails_strictly


class AuditFlags(SelectionFlags, FileFlags, SensitivityFlags, StrictFlag, TableOrJsonFlag):
    pass


@command("audit", usage=f"audit ({SELECTION} | -f EXPORT) [options]", error_code=2)
def audit(console: Console, flags: AuditFlags) -> int:
    """Find secret values in objects' annotations.

    It reads only metadata, and prints where the values are, never the values. With no type it
    reads every kind. The exit code is 0 if it finds none, 1 if it does, and 2 on an error.

    Examples:
      # The whole cluster
      kubectl safeapply audit -A

      # A backup, with no cluster
      kubectl safeapply audit -R -f backup/
    """
    selection, knowledge = flags.selection(), flags.knowledge(console)
    if not flags.filenames:
        with flags.session(console) as session:
            findings, coverage = audit_cluster(session, selection, knowledge, console.listener)
    elif selection.arguments:
        raise InputError("give either types or -f; each file needs its own -f")
    else:
        namespace = None if selection.all_namespaces else flags.namespace
        export = Export(
            flags.filenames, recursive=flags.recursive, selector=flags.selector, namespace=namespace
        )
        findings, coverage = audit_export(export, knowledge, console.listener)
    print_findings(console, findings, coverage, as_json=flags.output == "json")
    unreadable = {(each.ref, each.source) for each in findings if not each.fields}
    if flags.strict and fails_strictly(
        console, coverage, {"with an unreadable annotation": len(unreadable)}
    ):
        return 2
    return 2 if coverage.failed else int(bool(findings))
