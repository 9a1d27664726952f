"""An audit's findings: as a table, as JSON, or as SARIF 2.1.0 for code scanning."""

import hashlib
import re
from collections.abc import Sequence
from urllib.parse import quote

from kubectl_safeapply._version import VERSION
from kubectl_safeapply.kube.annotations import RECORD
from kubectl_safeapply.kube.paths import Object, format_path
from kubectl_safeapply.manifests.files import STDIN
from kubectl_safeapply.output.console import Console, counted
from kubectl_safeapply.output.documents import OwnDocument, to_json
from kubectl_safeapply.output.scans import print_json, print_placed_table, print_summary
from kubectl_safeapply.results import Audit, Finding

_LOOKED_AT = (
    "Looked at each object's own annotations, for Secrets' values, named fields and guessed "
    "credentials; `--contents` also searches data, specs and old revisions."
)
_WAY_TO_A_CONTAINER = r"^spec\.(?:(?:jobTemplate\.spec\.)?template\.spec\.)?(?=\w*[cC]ontainers\[)"
_PLACE = ("SOURCE", "NAMESPACE", "OBJECT")
_IN_AN_ANNOTATION = "annotation"  # SARIF's rule for all findings, without --contents


def print_audit(console: Console, audit: Audit, *, as_json: bool) -> None:
    if as_json:
        counts = {"accepted": audit.accepted} if audit.is_of_contents else {}
        entries = (_json(each, with_copies=audit.is_of_contents) for each in audit.findings)
        print_json(console, "findings", entries, audit.coverage, **counts)
    elif audit.is_of_contents:
        _print_contents(console, audit)
    else:
        _print_annotations(console, audit)


def _print_annotations(console: Console, audit: Audit) -> None:
    found, rows = audit.findings, []
    for each in found:
        fields = ", ".join(each.fields) or "(unreadable; it may hold values)"
        rows.append((*_place(each), each.annotation, fields, ", ".join(each.rules)))
    print_placed_table(console, (*_PLACE, "ANNOTATION", "FIELDS", "RULES"), rows)
    exposing = counted(len({(each.ref, each.source) for each in found}), "object")
    verdict = f"values in the metadata of {exposing}" if found else "no values in their metadata"
    print_summary(console, audit.coverage, f"found {verdict}")
    if found:
        console.note(
            "note: `kubectl safeapply scrub` takes values out of a cluster's records; "
            "then rotate them, as they may have been read. `--contents` looks beyond annotations"
        )
    elif audit.coverage.objects:
        console.line(_LOOKED_AT)


def _print_contents(console: Console, audit: Audit) -> None:
    found, rows = audit.findings, []
    for each in found:
        field = re.sub(_WAY_TO_A_CONTAINER, "", each.fields[0])
        field = field.replace("[name=", "[").replace("].value", "]")
        copies, writer = str(each.copies), each.writer or ""
        rows.append((*_place(each), field, each.certainty, copies, writer, _state(each)))
    print_placed_table(console, (*_PLACE, "FIELD", "SURE", "COPIES", "WRITER", "STATE"), rows)
    objects = counted(len({each.ref for each in found}), "object")
    verdict = f"{counted(len(found), 'credential')} in {objects}" if found else "no credentials"
    more = f"; `public` accepts {counted(audit.accepted, 'finding')}" if audit.accepted else ""
    print_summary(console, audit.coverage, f"found {verdict}{more}")
    if found:
        console.line(f"Next: {_advice(found)}. A `public` rule accepts a false finding.")


def _place(each: Finding) -> tuple[str, ...]:
    return each.source, each.ref.namespace, str(each.ref)


def _state(each: Finding) -> str:
    if each.state == "record":
        return f"only in {'a record' if each.annotation == RECORD else each.annotation}"
    if each.state == "old revision":
        return "only in an old revision"
    return "in use, with older values" if each.has_older_values else "in use"


def _advice(found: Sequence[Finding]) -> str:
    steps = []
    if any(each.state == "in use" for each in found):
        steps.append("move what is in use into Secrets (for workloads, `--move-to-secrets`)")
    if any(each.annotation == RECORD for each in found):
        steps.append("run `kubectl safeapply scrub`")
    rotate = "rotate each value, as old revisions and earlier readers keep it"
    return ", then ".join([*steps, rotate])


def _json(each: Finding, *, with_copies: bool) -> Object:
    entry = {"annotation": each.annotation, "fields": each.fields, "rules": each.rules}
    spread = {
        "certainty": each.certainty,
        "state": each.state,
        "copies": each.copies,
        "olderValues": each.has_older_values,
        "writer": each.writer,
    }
    source = {"source": each.source} if each.source else {}
    return {**each.ref._asdict(), **entry, **(spread if with_copies else {}), **source}


def print_sarif(console: Console, audit: Audit) -> None:
    coverage = audit.coverage
    results = [_result(each, is_of_contents=audit.is_of_contents) for each in audit.findings]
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


def _result(found: Finding, *, is_of_contents: bool) -> Object:
    name = found.ref.describe(with_namespace=True)
    if is_of_contents:
        rule, field, is_sure = found.rules[0], found.fields[0], found.certainty != "possible"
        text = f"{name} has a credential in {field} ({found.state}); {_advice([found])}."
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
