"""Finds a credential that one edit has both renamed and left blank.

Say that a commit renames `PASSWORD` to `DB_PASSWORD`, and the pipeline doesn't set the new name
yet. No existing field is emptied then: one field is removed, and a blank one is added.
"""

from collections.abc import Iterator

from kubectl_safeapply.kube.paths import (
    Json,
    Object,
    Path,
    as_map,
    children,
    get_at,
    replace_at,
    same_field,
)
from kubectl_safeapply.secrecy.detect.findings import Findings


def new_blank_credentials(manifest: Findings, old: Object, after: Object) -> list[Path]:
    """Returns the manifest's blank fields that are new, and whose names suggest a credential."""
    versions = (old, manifest.record_of(old))
    were_blank = {name for version in versions for _, name in _blanks(version)}
    blanks = [
        path
        for path, name in _blanks(manifest.obj)
        if name not in were_blank and not _is_filled(path, manifest.obj, after)
    ]
    # The rules skip an empty value. So fill each one in, and ask whether they would hide that.
    filled = replace_at(manifest.obj, {at: f"copper-{n}-falcon" for n, at in enumerate(blanks)})
    return [path for path in blanks if path in manifest.of(filled).fields]


def _blanks(node: Json, path: Path = ()) -> Iterator[tuple[Path, str]]:
    """Yields each blank field with its name. The name of a `value` is the `name` beside it."""
    if path[-2:-1] == ("env",) and as_map(node).keys() == {"name"}:
        node = {**node, "value": ""}  # the server drops a variable's empty value
    for step, child in children(node):
        if isinstance(step, str) and (child is None or not str(child).strip()):
            if not node.get("valueFrom"):
                yield (*path, step), str(node.get("name") if step == "value" else step)
        else:
            yield from _blanks(child, (*path, step))


def _is_filled(path: Path, manifest: Object, after: Object) -> bool:
    """Whether the apply keeps a live value there, as it does for a create-only field."""
    stored = ("data", *path[1:]) if path[0] == "stringData" else same_field(path, manifest, after)
    return bool(stored and get_at(after, stored)) and not get_at(manifest, path)
