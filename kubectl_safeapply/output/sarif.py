"""An audit's findings as SARIF 2.1.0, which code scanning shows on a pull request."""

import hashlib
from collections.abc import Sequence
from urllib.parse import quote

from kubectl_safeapply._version import VERSION
from kubectl_safeapply.manifests.files import STDIN
from kubectl_safeapply.objects import Object, format_path
from kubectl_safeapply.output.console import Console
from kubectl_safeapply.output.documents import OwnDocument, to_json
from kubectl_safeapply.output.exposures import advice
from kubectl_safeapply.results import Coverage, Exposure, Finding

_IN_AN_ANNOTATION = "annotation"


def print_sarif(console: Console, found: Sequence[Finding | Exposure], coverage: Coverage) -> None:
    results = list(map(_result, found))
    rules = [
        {"id": rule, "shortDescription": {"text": _description(rule)}}
        for rule in sorted({result["ruleId"] for result in results})
    ]
    notifications = [
        {
            "level": "error" if each.is_error else "warning",
            "message": {"text": f"cannot read {each.what}: {each.why}"},
        }
        for each in coverage.unreadable
    ]
    run = {
        "tool": {"driver": {"name": "kubectl-safeapply", "version": VERSION, "rules": rules}},
        "invocations": [
            {
                "executionSuccessful": not coverage.failed,
                "toolExecutionNotifications": notifications,
            }
        ],
        "results": results,
    }
    console.document(to_json(OwnDocument({"version": "2.1.0", "runs": [run]})))


def _description(rule: str) -> str:
    if rule == _IN_AN_ANNOTATION:
        return "An annotation exposes sensitive values"
    return f"A credential outside a Secret, found by the rule `{rule}`"


def _result(found: Finding | Exposure) -> Object:
    name = found.ref.describe(with_namespace=True)
    if isinstance(found, Exposure):
        rule, field, is_sure = found.rule, found.field, found.certainty != "possible"
        text = f"{name} has a credential in {field} ({found.state}); {advice([found])}."
    else:
        rule, is_sure = _IN_AN_ANNOTATION, bool(found.fields)
        field = format_path(("metadata", "annotations", found.annotation))
        text = f"{name} exposes {', '.join(found.fields) or 'what may be values'} in {field}."
    # It is made of names alone, so it stays the same when the value or the line changes.
    identity, (file, _, line) = "/".join([*found.ref, field]), found.source.rpartition(":")
    location: Object = {"logicalLocations": [{"fullyQualifiedName": identity, "kind": "resource"}]}
    if file and file != STDIN:
        identity += f" in {file}"
        uri = f"file://{quote(file)}" if file.startswith("/") else quote(file.removeprefix("./"))
        # A column would tell a value's length.
        region = {"startLine": int(line)}
        location["physicalLocation"] = {"artifactLocation": {"uri": uri}, "region": region}
    return {
        "ruleId": rule,
        "level": "error" if is_sure else "warning",
        # SARIF takes brackets for the start of a link.
        "message": {"text": text.replace("[", "\\[").replace("]", "\\]")},
        "locations": [location],
        "partialFingerprints": {"field/v1": hashlib.sha256(identity.encode()).hexdigest()},
    }
