"""The tables and summaries that audit, drift, scrub and rekey share, and the output of `mask`."""

import re
from collections.abc import Iterable, Mapping, Sequence

from kubectl_safeapply.errors import printable
from kubectl_safeapply.kube.paths import Json, Object
from kubectl_safeapply.output.console import Console, counted
from kubectl_safeapply.output.documents import OwnDocument, to_json, to_yaml
from kubectl_safeapply.results import Coverage, HiddenField, Unreadable
from kubectl_safeapply.secrecy.mask.objects import Masked, masked_list
from kubectl_safeapply.secrecy.mask.texts import MaskedText

_Row = Sequence[str]
_GAP = "   "


def print_table(
    console: Console, header: _Row, rows: Sequence[_Row], *, keep_first_column: bool = False
) -> None:
    """Prints a table, if there are rows. By default, an empty first column is left out."""
    if rows:
        first = 0 if keep_first_column or any(row[0] for row in rows) else 1
        table = [[printable(text) or "-" for text in row[first:]] for row in (header, *rows)]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)][:-1]
        for row in table:
            console.line(_GAP.join([*map(str.ljust, row, widths), row[-1]]))
        console.line("")


def print_unreadable(console: Console, unreadable: Sequence[Unreadable]) -> None:
    """Prints what could not be read. Dozens of types may share a cause, so group them by cause."""
    by_cause: dict[tuple[bool, str], list[str]] = {}
    for each in unreadable:
        by_cause.setdefault((each.is_error, each.why), []).append(each.what)
    for (is_error, why), names in by_cause.items():
        (console.error if is_error else console.warn)(f"cannot read {', '.join(names)}: {why}")


def print_summary(console: Console, coverage: Coverage, verdict: str) -> None:
    checked = f"Read {counted(coverage.objects, 'object')} {coverage.scope}"
    gaps = f" Incomplete: {len(coverage.unreadable)} unreadable." if coverage.unreadable else ""
    console.line(f"{checked}{f': {verdict}' if coverage.objects else ''}.{gaps}")


def print_json(
    console: Console, name: str, entries: Iterable[Object], coverage: Coverage, **more: Json
) -> None:
    document = {
        **more,
        name: list(entries),
        "objects": coverage.objects,
        "complete": not coverage.unreadable,
        "unreadable": [{"what": each.what, "why": each.why} for each in coverage.unreadable],
    }
    console.document(to_json(OwnDocument(document)))


def fails_strictly(console: Console, coverage: Coverage, gaps: Mapping[str, int]) -> bool:
    """Returns whether `--strict` fails the run, and if so prints why.

    `gaps` counts the objects with each further problem, as in `{"not checked": 2}`.
    """
    missed = [f"{counted(count, 'object')} {what}" for what, count in gaps.items() if count]
    if coverage.unreadable:
        missed.append(f"{len(coverage.unreadable):,} unreadable")
    if coverage.may_be_mistyped:
        missed.append(coverage.may_be_mistyped)
    if missed:
        console.error(f"--strict: {', '.join(missed)}")
    return bool(missed)


def print_masked(console: Console, objects: list[Masked], *, as_json: bool) -> None:
    if as_json:
        console.document(to_json(objects[0] if len(objects) == 1 else masked_list(objects)))
    else:
        console.document("---\n".join(map(to_yaml, objects)))


def print_masked_text(console: Console, text: MaskedText) -> None:
    """Prints masked text, with control characters escaped except for line breaks and tabs."""
    console.document(re.sub(r"(?:[^\t\n\r]|\r(?!\n))+", lambda part: printable(part[0]), text))


def print_hidden_fields(console: Console, fields: Sequence[HiddenField]) -> None:
    rows = [(each.ref.namespace, str(each.ref), each.path, each.rule) for each in fields]
    print_table(console, ("NAMESPACE", "OBJECT", "FIELD", "RULE"), rows)
    if not fields:
        console.note("note: no rule found anything to hide")
