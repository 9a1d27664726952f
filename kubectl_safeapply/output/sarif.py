"""Prints an audit as SARIF 2.1.0, with all properties that GitHub's code scanning requires."""

import hashlib
import os
from collections import Counter
from urllib.parse import quote

from kubectl_safeapply._version import VERSION
from kubectl_safeapply.kube.paths import Object, format_path
from kubectl_safeapply.manifests.files import STDIN
from kubectl_safeapply.output.audit import REMEDIES, ROTATE, remedies_for
from kubectl_safeapply.output.console import Console
from kubectl_safeapply.output.documents import OwnDocument, to_json
from kubectl_safeapply.results import Audit, Finding

_SCHEMA = "https://json.schemastore.org/sarif-2.1.0.json"
_IN_AN_ANNOTATION = "annotation"  # the rule id of every finding in an audit without --contents


def print_sarif(console: Console, audit: Audit) -> None:
    coverage, seen = audit.coverage, Counter[str]()
    results = [_result(each, seen, is_of_contents=audit.is_of_contents) for each in audit.findings]
    rules = list(map(_rule, sorted({result["ruleId"] for result in results})))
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
    console.document(to_json(OwnDocument({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]})))


def _rule(rule: str) -> Object:
    short = f"A readable credential, found by the rule `{rule}`"
    full = "Whoever can read this object or file can read the credential."
    remedy = f"Move it into a Secret. In a repository, encrypt that Secret. Then {ROTATE}. "
    remedy += "If it is no credential, list the field as `public` in the rules file."
    if rule == _IN_AN_ANNOTATION:
        short = "An annotation exposes sensitive values"
        full = "Annotations reach dashboards, logs and backups, where Secrets' values must not."
        remedy = f"Apply with kubectl safeapply, and {REMEDIES['scrub']}. Then {ROTATE}."
    return {
        "id": rule,
        "shortDescription": {"text": short},
        "fullDescription": {"text": f"{short}. {full}"},
        "help": {"text": remedy},
        "properties": {"tags": ["security"]},
    }


def _result(found: Finding, seen: Counter[str], *, is_of_contents: bool) -> Object:
    name = found.ref.describe(with_namespace=True)
    if is_of_contents:
        rule, is_sure = found.rules[0], found.certainty != "possible"
        field = found.fields[0] + (f", under {found.key}" if found.key else "")
        steps = ", then ".join([*(REMEDIES[each] for each in remedies_for([found])), ROTATE])
        text = f"{name} has a credential in {field} ({found.state}). Next, {steps}."
    else:
        rule, is_sure = _IN_AN_ANNOTATION, bool(found.fields)
        field = format_path(("metadata", "annotations", found.annotation))
        text = f"{name} exposes {', '.join(found.fields) or 'what may be values'} in {field}."
    identity, place = "/".join([*found.ref, field]), _physical_location(found)
    digest = hashlib.sha256(f"{identity} {place['artifactLocation']['uri']}".encode()).hexdigest()
    seen[digest] += 1
    logical = {"fullyQualifiedName": identity, "kind": "resource"}
    return {
        "ruleId": rule,
        "level": "error" if is_sure else "warning",
        # SARIF takes brackets for the start of a link.
        "message": {"text": text.replace("[", "\\[").replace("]", "\\]")},
        "locations": [{"physicalLocation": place, "logicalLocations": [logical]}],
        # GitHub uses no other fingerprint. If this one is missing, it hashes the source line, which
        # holds the secret.
        "partialFingerprints": {"primaryLocationLineHash": f"{digest[:16]}:{seen[digest]}"},
    }


def _physical_location(found: Finding) -> Object:
    """Returns the finding's file and line. GitHub needs both, so they are made up if unknown."""
    file, _, line = found.source.rpartition(":")
    if file in ("", STDIN):
        file = "/".join(filter(None, [file or "cluster", found.ref.namespace, str(found.ref)]))
    elif os.path.isfile(file):
        inside = os.path.relpath(os.path.realpath(file))
        file = os.path.abspath(file) if inside.startswith("../") else inside
    uri = f"file://{quote(file)}" if file.startswith("/") else quote(file)
    # The columns are fixed, because the real ones would reveal the value's length.
    number = int(line or 1)
    region = {"startLine": number, "startColumn": 1, "endLine": number, "endColumn": 2}
    return {"artifactLocation": {"uri": uri}, "region": region}
