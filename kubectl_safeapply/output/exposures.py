"""What `audit --contents` has found, as a table or as JSON."""

import re
from collections import Counter
from collections.abc import Sequence

from kubectl_safeapply.objects import RECORD, Object
from kubectl_safeapply.output.console import Console
from kubectl_safeapply.output.scans import print_json, print_summary, print_table
from kubectl_safeapply.output.wording import counted
from kubectl_safeapply.results import Coverage, Exposure

_HEADER = ("SOURCE", "NAMESPACE", "OBJECT", "FIELD", "SURE", "COPIES", "WRITER", "STATE")
_WAY_TO_A_CONTAINER = r"^spec\.(?:(?:jobTemplate\.spec\.)?template\.spec\.)?(?=\w*[cC]ontainers\[)"


def print_exposures(
    console: Console, found: Sequence[Exposure], accepted: int, coverage: Coverage, *, as_json: bool
) -> None:
    if as_json:
        print_json(console, "findings", map(_json, found), coverage, accepted=accepted)
        return
    first = 0 if any(each.source for each in found) else 1
    print_table(console, _HEADER[first:], (_row(each)[first:] for each in found))
    objects = counted(len({each.ref for each in found}), "object")
    verdict = f"found {counted(len(found), 'credential')} in {objects}" if found else ""
    more = f"; `public` accepts {counted(accepted, 'finding')}" if accepted else ""
    print_summary(console, coverage, (verdict or "found no credentials") + more)
    if found:
        console.line(f"Next: {advice(found)}. A `public` rule accepts a false finding.")


def advice(found: Sequence[Exposure]) -> str:
    states = Counter(each.state for each in found)
    steps = []
    if states["in use"]:
        steps.append("move what is in use into Secrets (for workloads, `--move-to-secrets`)")
    if any(each.annotation == RECORD for each in found):
        steps.append("run `kubectl safeapply scrub`")
    rotate = "rotate each value, as old revisions and earlier readers keep it"
    return ", then ".join([*steps, rotate])


def _row(each: Exposure) -> tuple[str, ...]:
    field = re.sub(_WAY_TO_A_CONTAINER, "", each.field).replace("[name=", "[")
    state = {"old revision": "only in an old revision", "record": f"only in {each.annotation}"}.get(
        each.state, "in use, with older values" if each.has_older_values else "in use"
    )
    return (
        *(each.source, each.ref.namespace, str(each.ref), field.replace("].value", "]")),
        *(each.certainty, str(each.copies), each.writer or "", state.replace(RECORD, "a record")),
    )


def _json(each: Exposure) -> Object:
    return {
        **each.ref._asdict(),
        "annotation": each.annotation,
        "fields": [each.field],
        "rules": [each.rule],
        "certainty": each.certainty,
        "state": each.state,
        "copies": each.copies,
        "olderValues": each.has_older_values,
        "writer": each.writer,
        **({"source": each.source} if each.source else {}),
    }
