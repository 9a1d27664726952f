from dataclasses import dataclass

from kubectl_safeapply.cli.flags.selection import SELECTION, SelectionFlags, TableOrJsonFlag
from kubectl_safeapply.cli.flags.shared import FileFlags, SensitivityFlags
from kubectl_safeapply.cli.parsing import command
from kubectl_safeapply.errors import InputError
from kubectl_safeapply.operations.records.audit import audit_cluster, audit_export
from kubectl_safeapply.output.console import Console
from kubectl_safeapply.output.findings import print_findings


@dataclass(repr=False, eq=False)
class AuditFlags(SelectionFlags, FileFlags, SensitivityFlags, TableOrJsonFlag):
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
    selection, sensitivity = flags.selection(), flags.sensitivity(console)
    if not flags.filenames:
        with flags.session(console) as session:
            findings, coverage = audit_cluster(session, selection, sensitivity, console.listener)
    elif selection.arguments:
        raise InputError("give either types or -f; each file needs its own -f")
    else:
        findings, coverage = audit_export(
            flags.filenames,
            sensitivity,
            console.listener,
            recursive=flags.recursive,
            selector=selection.selector,
            namespace=None if selection.all_namespaces else flags.namespace,
        )
    print_findings(console, findings, coverage, as_json=flags.output == "json")
    return 2 if coverage.failed else int(bool(findings))
