"""What `mask` prints."""

import re
from collections.abc import Sequence

from kubectl_safeapply.errors import printable
from kubectl_safeapply.output.console import Console
from kubectl_safeapply.output.documents import to_json, to_yaml
from kubectl_safeapply.output.scans import print_table
from kubectl_safeapply.results import HiddenField
from kubectl_safeapply.secrecy.mask.objects import Masked, MaskedText, masked_list


def print_masked(console: Console, objects: list[Masked], *, as_json: bool) -> None:
    if as_json:
        console.document(to_json(objects[0] if len(objects) == 1 else masked_list(objects)))
    else:
        console.document("---\n".join(map(to_yaml, objects)))


def print_masked_text(console: Console, text: MaskedText) -> None:
    """Prints masked text, with control characters escaped except for line breaks and tabs."""
    console.document(re.sub(r"(?:[^\t\n\r]|\r(?!\n))+", lambda part: printable(part[0]), text))


def print_hidden_fields(console: Console, fields: Sequence[HiddenField]) -> None:
    first = 0 if any(field.ref.namespace for field in fields) else 1
    rows = ((each.ref.namespace, str(each.ref), each.path, each.rule)[first:] for each in fields)
    print_table(console, ("NAMESPACE", "OBJECT", "FIELD", "RULE")[first:], rows)
    if not fields:
        console.note("note: no rule found anything to hide")
