"""Prints an audit's findings as a table or as JSON, with what the user must do about each."""

import re
from collections.abc import Iterable

from kubectl_safeapply._version import VERSION
from kubectl_safeapply.kube.annotations import RECORD
from kubectl_safeapply.kube.paths import Object
from kubectl_safeapply.output.console import Console, counted
from kubectl_safeapply.output.scans import print_json, print_summary, print_table
from kubectl_safeapply.results import Audit, Circumstances, Finding, Remedy, first_few

# In the order in which the user should do them.
REMEDIES: dict[Remedy, str] = {
    "encrypt": "encrypt the file with sops, or take it out of the repository",
    "restrict": "if the role should not read this Secret, take that right away",
    "move": "apply it with --move-to-secrets, which says why if a value can't move",
    "edit": "take it out by hand, in the manifest or the tool that writes it",
    "replace pods": "finish the rollout: resume it, lower its partition or, with OnDelete, "
    "delete the pods",
    "scrub": "run `kubectl safeapply scrub`",
    "scrub --history": "run `kubectl safeapply scrub --history`",
    "delete": "use `kubectl delete` on the leftover that holds it, unless something reads that",
}
ROTATE = "rotate each value, as it may have been read"

_WHAT_WAS_SEARCHED = (
    "Looked at each object's own annotations, for Secrets' values, named fields and guessed "
    "credentials; `--contents` also searches data, specs and old revisions."
)
_POD_SPEC_PREFIX = r"^spec\.(?:(?:jobTemplate\.spec\.)?template\.spec\.)?(?=\w*[cC]ontainers\[)"
_LOCATION_HEADER = ("SOURCE", "NAMESPACE", "OBJECT")


def remedies_for(findings: Iterable[Finding]) -> list[Remedy]:
    needed = {place.remedy for each in findings for place in each.places}
    return [remedy for remedy in REMEDIES if remedy in needed]


def print_audit(console: Console, audit: Audit) -> None:
    (_print_contents if audit.is_of_contents else _print_annotations)(console, audit)


def print_audit_as_json(console: Console, audit: Audit, circumstances: Circumstances) -> None:
    more: Object = {**circumstances._asdict(), "version": VERSION, "scope": audit.coverage.scope}
    if audit.is_of_contents:
        more |= {"accepted": audit.accepted, "forbidden": audit.coverage.forbidden}
    entries = (_json(each, with_copies=audit.is_of_contents) for each in audit.findings)
    print_json(console, "findings", entries, audit.coverage, **more)


def _print_annotations(console: Console, audit: Audit) -> None:
    found, rows = audit.findings, []
    for each in found:
        fields = ", ".join(each.fields) or "(unreadable; it may hold values)"
        rows.append((*_location(each), each.annotation, fields, ", ".join(each.rules)))
    print_table(console, (*_LOCATION_HEADER, "ANNOTATION", "FIELDS", "RULES"), rows)
    exposing = counted(len({(each.ref, each.source) for each in found}), "object")
    verdict = f"values in the metadata of {exposing}" if found else "no values in their metadata"
    print_summary(console, audit.coverage, f"found {verdict}")
    if found:
        console.note(
            "note: `kubectl safeapply scrub` takes values out of a cluster's records; "
            "then rotate them, as they may have been read. `--contents` looks beyond annotations"
        )
    elif audit.coverage.objects:
        console.line(_WHAT_WAS_SEARCHED)


def _print_contents(console: Console, audit: Audit) -> None:
    found, rows = audit.findings, []
    for each in found:
        field = re.sub(_POD_SPEC_PREFIX, "", each.fields[0])
        field = field.replace("[name=", "[").replace("].value", "]")
        field += f" line {each.line} {each.key}".rstrip() if each.line else ""
        spread = (str(len(each.places) - 1), each.writer or "", _state(each))
        remedies = ", ".join(_remedy_label(remedy, each) for remedy in remedies_for([each]))
        rows.append((*_location(each), field, each.certainty, *spread, remedies, _copied_to(each)))
    header = (*_LOCATION_HEADER, "FIELD", "SURE", "COPIES", "WRITER", "STATE", "NEXT", "COPIED TO")
    print_table(console, header, rows)
    objects = counted(len({each.ref for each in found}), "object")
    verdict = f"{counted(len(found), 'credential')} in {objects}" if found else "no credentials"
    more = f"; `public` accepts {counted(audit.accepted, 'finding')}" if audit.accepted else ""
    if closed := audit.coverage.forbidden:
        more += f"; the role can't read {counted(len(closed), 'other type')}"
    print_summary(console, audit.coverage, f"found {verdict}{more}")
    for remedy in remedies_for(found):
        console.line(f"  {remedy}: {REMEDIES[remedy]}")
    if found:
        console.line(f"Then audit again, and {ROTATE}. A `public` rule accepts a false finding.")


def _remedy_label(remedy: Remedy, found: Finding) -> str:
    """Returns the remedy's name. For `delete`, adds which objects to delete.

    Otherwise a CronJob's row would seem to say "delete the CronJob", when only an old Job must go.
    """
    names = dict.fromkeys(str(each.ref) for each in found.places if each.remedy == remedy)
    return f"delete {first_few(list(names))}" if remedy == "delete" else remedy


def _copied_to(found: Finding) -> str:
    names = (
        f"{place.ref}" if place.ref != found.ref else _annotation_label(place.annotation, "its")
        for place in found.places
        if place.annotation or place.ref != found.ref
    )
    return first_few(list(dict.fromkeys(names)))


def _annotation_label(name: str, article: str) -> str:
    return f"{article} record" if name == RECORD else name


def _location(each: Finding) -> tuple[str, ...]:
    return each.source, each.ref.namespace, str(each.ref)


def _state(each: Finding) -> str:
    if each.state == "record":
        return f"only in {_annotation_label(each.annotation, 'a')}"
    if each.state == "old revision":
        return "only in an old revision"
    return "in use, with older values" if each.has_older_values else each.state


def _json(each: Finding, *, with_copies: bool) -> Object:
    entry = {"annotation": each.annotation, "fields": each.fields, "rules": each.rules}
    spread = {
        "certainty": each.certainty,
        "state": each.state,
        "copies": len(each.places) - 1,
        "places": [{**e.ref._asdict(), "annotation": e.annotation or None} for e in each.places],
        "key": each.key or None,
        "line": each.line,
        "next": remedies_for([each]),
        "olderValues": each.has_older_values,
        "writer": each.writer,
    }
    source = {"source": each.source} if each.source else {}
    return {**each.ref._asdict(), **entry, **(spread if with_copies else {}), **source}
