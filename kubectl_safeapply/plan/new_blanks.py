"""Finds a credential that one edit has both renamed and left blank.

Say that a commit renames `PASSWORD` to `DB_PASSWORD`, and the pipeline doesn't set the new name
yet. No existing field is emptied then: one field is removed, and a blank one is added.
"""

import re
from collections.abc import Callable, Iterator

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
from kubectl_safeapply.plan.targets import Target
from kubectl_safeapply.plan.whole_input import texts_in
from kubectl_safeapply.secrecy.rules.names import Hint, hint_of

# A setting with no value inside a text. The last group of each pattern has the setting's name.
_BLANK_SETTINGS = (
    r"""(?m)(?:^[ \t"']{0,80}(?:export )?| -)([\w.-]{1,80})"? ?(?:=|[:=] ?(?:""|''))[ ,\r]*$""",
    r"(?m)^( {0,80})([\w.-]{1,80}):[ \r]*$(?!\n\1[ -])",  # in YAML, with no block below it
)
_BLANK_IN_A_URL = r"://[\w.-]*:@"


def new_blank_credentials(
    target: Target, old: Object, after: Object, is_unfilled: Callable[[str], bool]
) -> list[Path]:
    """Returns the manifest's fields with a blank that is new, and is named like a credential."""
    manifest = target.recorded
    for section, key in target.manifest.dropped_blanks():
        manifest = manifest | {section: as_map(manifest.get(section)) | {key: None}}
    versions = (_decoded(old), target.findings.record_of(old))
    were_blank = {name for version in versions for _, name in _blank_fields(version, is_unfilled)}
    blanks = [
        path
        for path, name in _blank_fields(_decoded(manifest), is_unfilled)
        if name not in were_blank and not _keeps_a_value(path, manifest, after)
    ]
    # The rules skip an empty value. So fill each one in, and ask whether they would hide that.
    filled = replace_at(manifest, {path: f"copper-{n}-falcon" for n, path in enumerate(blanks)})
    old_settings = {name for _, name in _blank_settings(old)}
    return [
        *(path for path in blanks if path in target.findings.of(filled).fields),
        *(path for path, name in _blank_settings(manifest) if name not in old_settings),
    ]


def _decoded(obj: Object) -> Object:
    return replace_at(obj, texts_in(obj))


def _blank_fields(
    node: Json, is_unfilled: Callable[[str], bool], path: Path = ()
) -> Iterator[tuple[Path, str]]:
    """Yields each blank field with its name. The name of a `value` is the `name` beside it."""
    if path[-2:-1] == ("env",) and as_map(node).keys() == {"name"}:
        node = {**node, "value": ""}  # the server and kustomize drop a variable's empty value
    for step, child in children(node):
        yield from _blank_fields(child, is_unfilled, (*path, step))
        is_blank = child is None or (isinstance(child, str) and is_unfilled(child))
        if is_blank and isinstance(step, str) and not node.get("valueFrom"):
            yield (*path, step), str(node.get("name") if step == "value" else step)


def _blank_settings(obj: Object) -> Iterator[tuple[Path, str]]:
    """Yields the field and the name of each credential that has no value inside a text."""
    for path, text in texts_in(obj).items():
        names = (e.groups()[-1] for pattern in _BLANK_SETTINGS for e in re.finditer(pattern, text))
        yield from ((path, name) for name in names if hint_of(name) >= Hint.LIKELY)
        yield from ((path, user) for user in re.findall(_BLANK_IN_A_URL, text))


def _keeps_a_value(path: Path, manifest: Object, after: Object) -> bool:
    """Whether the apply keeps a live value in an empty field, as it does for a create-only one."""
    stored = ("data", *path[1:]) if path[0] == "stringData" else same_field(path, manifest, after)
    return bool(stored and get_at(after, stored)) and not get_at(manifest, path)
