"""Masked changes as a unified diff, or through KUBECTL_EXTERNAL_DIFF."""

import difflib
import os
import shlex
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from kubectl_safeapply.errors import InputError, printable
from kubectl_safeapply.objects import span_namespaces
from kubectl_safeapply.output.applied import print_problems, print_unchecked
from kubectl_safeapply.output.console import Console
from kubectl_safeapply.output.documents import to_yaml
from kubectl_safeapply.results import DetailedResult, Result
from kubectl_safeapply.secrecy.masking import Masked, without_managed_fields

_COLOURS = {"diff ": "1", "--- ": "1", "+++ ": "1", "@@": "36", "-": "31", "+": "32"}
_LONGEST_FILE_NAME = 240


class _Pair(NamedTuple):
    name: str
    live: str
    merged: str


def print_diff(
    console: Console, details: Sequence[DetailedResult], *, show_managed_fields: bool
) -> bool:
    """Tells whether anything differs."""
    pairs = []
    with_namespace = span_namespaces(detail.result.ref for detail in details)
    for detail in details:
        result = detail.result
        name = result.ref.describe(with_namespace=with_namespace)
        print_problems(console, detail)
        if result.action == "deferred":
            console.line(f"{name} deferred: its CRD is not installed yet")
        if result.action == "recreated":
            console.note(f"note: {name} would be deleted and created again")
        if detail.change:
            live, merged = (_text(side, show_managed_fields) for side in detail.change)
            if live == merged:
                console.note(f"note: of {name}, only the record or managedFields would change")
            else:
                pairs.append(_Pair(_file_name(result), live, merged))
    print_unchecked(console, details)
    has_deferred = any(detail.result.action == "deferred" for detail in details)
    if program := os.environ.get("KUBECTL_EXTERNAL_DIFF", "").strip():
        console.finish()
        return _run_external(program, pairs) or has_deferred
    paint = _coloured if console.uses_colour else str
    for pair in pairs:
        console.document("".join(f"{paint(line)}\n" for line in _unified(pair)))
    return bool(pairs) or has_deferred


def _text(obj: Masked | None, show_managed_fields: bool) -> str:
    if obj is None:
        return ""
    return to_yaml(obj if show_managed_fields else without_managed_fields(obj))


def _file_name(result: Result) -> str:
    """kubectl's: `apps.v1.Deployment.default.web`."""
    ref = result.ref
    name = ".".join([result.api_version, ref.kind, ref.namespace, ref.name])
    return printable(name).replace("/", ".").replace("\\", "_")


def _unified(pair: _Pair) -> Iterator[str]:
    old, new = f"LIVE/{pair.name}", f"MERGED/{pair.name}"
    yield f"diff -u -N {old} {new}"
    yield from difflib.unified_diff(
        pair.live.splitlines(), pair.merged.splitlines(), old, new, lineterm=""
    )


def _coloured(line: str) -> str:
    colour = next((code for start, code in _COLOURS.items() if line.startswith(start)), None)
    return f"\x1b[{colour}m{line}\x1b[0m" if colour else line


def _run_external(program: str, pairs: list[_Pair]) -> bool:
    with tempfile.TemporaryDirectory(prefix="kubectl-safeapply-") as root:
        folders = [os.path.join(root, side) for side in ("LIVE", "MERGED")]
        for folder in folders:
            os.mkdir(folder)
        for number, (name, *texts) in enumerate(pairs):
            if len(name) > _LONGEST_FILE_NAME:
                name = f"{name[:_LONGEST_FILE_NAME]}.{number}"
            for folder, text in zip(folders, texts, strict=True):
                with open(os.path.join(folder, name), "w", encoding="utf-8") as file:
                    file.write(text)
        try:
            code = subprocess.run([*shlex.split(program), *folders]).returncode
        except (OSError, ValueError) as error:
            raise InputError(f"cannot run KUBECTL_EXTERNAL_DIFF: {error}") from None
    if code not in (0, 1):
        raise InputError(f"KUBECTL_EXTERNAL_DIFF ended with exit code {code}")
    return code == 1
