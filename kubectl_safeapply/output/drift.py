"""Prints the results of `drift`, as a table or as JSON."""

from collections import Counter
from collections.abc import Iterator, Sequence

from kubectl_safeapply.kube.paths import Object
from kubectl_safeapply.output.console import Console
from kubectl_safeapply.output.scans import print_json, print_summary, print_table, print_unreadable
from kubectl_safeapply.results import Coverage, Drift


def print_drift(
    console: Console, drifts: Sequence[Drift], coverage: Coverage, *, as_json: bool, with_gaps: bool
) -> None:
    print_unreadable(console, coverage.unreadable)
    for each in drifts:
        if each.error:
            console.error(f"{each.ref.describe(with_namespace=True)}: {each.error}")
    if as_json:
        print_json(console, "results", map(_json, drifts), coverage)
        return
    header = ("NAMESPACE", "OBJECT", "FIELD", "STATE", "LAST WRITER")
    rows = [row for each in drifts for row in _rows(each, with_gaps=with_gaps)]
    print_table(console, header, rows, keep_first_column=True)
    applied = [each for each in drifts if each.has_drifted or not each.is_the_clusters]
    states = Counter(map(_state, applied))
    reasons = Counter(each.not_checked for each in applied if _state(each) == "not checked")
    totals = [
        f"{states['drifted']:,} drifted",
        f"{states['in sync']:,} in sync",
        *([f"{states['unverified']:,} unverified"] if states["unverified"] else []),
        *(f"{count:,} not checked ({reason})" for reason, count in reasons.items()),
        *(["the rest are the cluster's own"] if len(applied) < len(drifts) else []),
    ]
    print_summary(console, coverage, ", ".join(totals))
    if any(field.state == "redacted" for each in drifts for field in each.fields):
        console.note(
            "note: a redacted field holds the placeholder in place of its value, as someone has "
            "applied a stripped record or masked output; apply the original manifest again"
        )
    if any(each.is_unverified for each in drifts):
        console.note(
            "note: an unverified field's value is not in the record; to compare it, use "
            "`kubectl safeapply diff`, or --secrets encrypt and its key"
            + ("" if with_gaps else "; --show-unverified lists them")
        )


def gaps_in(drifts: Sequence[Drift]) -> dict[str, int]:
    """Counts the objects that could not be fully compared, by reason."""
    return {
        "with unverified fields": sum(each.is_unverified for each in drifts),
        "not checked": sum(bool(each.not_checked) and not each.is_the_clusters for each in drifts),
    }


def _rows(drift: Drift, *, with_gaps: bool) -> Iterator[tuple[str, ...]]:
    name = (drift.ref.namespace, str(drift.ref))
    for field in drift.fields:
        if with_gaps or field.state != "unverified":
            yield *name, field.path, field.state, field.writer or ""
    if with_gaps and drift.not_checked and not drift.is_the_clusters:
        yield *name, "", f"not checked ({drift.not_checked})", ""


def _state(drift: Drift) -> str:
    if drift.has_drifted:
        return "drifted"
    if drift.not_checked:
        return "not checked"
    return "unverified" if drift.fields else "in sync"


def _json(drift: Drift) -> Object:
    return {
        **drift.ref._asdict(),
        "state": _state(drift),
        "reason": drift.not_checked or drift.error,
        "fields": [field._asdict() for field in drift.fields],
    }
