from typing import Any

from kubectl_safeapply.cli.command import command
from kubectl_safeapply.cli.connecting import global_flags, open_session
from kubectl_safeapply.cli.selection_flags import (
    SELECTION,
    selection_flags,
    selection_from,
    table_or_json_flag,
)
from kubectl_safeapply.cli.shared_flags import file_flags, sensitive_flag, sensitive_from
from kubectl_safeapply.errors import InputError
from kubectl_safeapply.operations.audit import audit_cluster, audit_export
from kubectl_safeapply.output.console import Console
from kubectl_safeapply.output.findings import print_findings


@command("audit", usage=f"audit ({SELECTION} | -f EXPORT) [options]", error_code=2)
@selection_flags
@file_flags
@sensitive_flag
@table_or_json_flag
@global_flags
def audit(console: Console, /, **flags: Any) -> int:
    """Find secret values in objects' annotations.

    It reads only metadata, and prints where the values are, never the values. With no type it
    reads every kind. The exit code is 0 if it finds none, 1 if it does, and 2 on an error.

    Examples:
      # The whole cluster
      kubectl safeapply audit -A

      # A backup, with no cluster
      kubectl safeapply audit -R -f backup/
    """
    selection, fields = selection_from(flags), sensitive_from(flags)
    if not flags["filename"]:
        with open_session(console, flags) as session:
            findings, coverage = audit_cluster(session, selection, fields, console.listener)
    elif selection.arguments:
        raise InputError("give either types or -f; each file needs its own -f")
    else:
        findings, coverage = audit_export(
            flags["filename"],
            fields,
            console.listener,
            recursive=flags["recursive"],
            selector=selection.selector,
            namespace=None if selection.all_namespaces else flags["namespace"],
        )
    print_findings(console, findings, coverage, as_json=flags["output"] == "json")
    return 2 if coverage.failed else int(bool(findings))
