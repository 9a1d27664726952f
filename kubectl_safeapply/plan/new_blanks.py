"""Finds a credential that one edit has both renamed and left blank.

Say that a commit renames `PASSWORD` to `DB_PASSWORD`, and the pipeline doesn't set the new name
yet. No existing field is emptied then: one field is removed, and a blank one is added.
"""

import re
from collections.abc import Iterator

from kubectl_safeapply.kube.moved import source_of
from kubectl_safeapply.kube.paths import (
    Json,
    Object,
    Path,
    as_map,
    children,
    get_at,
    replace_at,
    same_field,
    scalars,
)
from kubectl_safeapply.plan.emptied import without_filler
from kubectl_safeapply.plan.placeholders import Placeholders
from kubectl_safeapply.plan.targets import Target
from kubectl_safeapply.plan.whole_input import texts_in
from kubectl_safeapply.secrecy.rules.names import Hint, hint_of

# A setting with no value inside a text. The last group of each pattern has the setting's name.
_BLANK_SETTINGS = (
    r"(?m)(?:^[ \t]{0,80}(?:export )?| -|[{,] ?)([\w.-]{1,80}) ?(?:=[ \r]*$|: *(?=[,}]))",
    # In YAML, a key is blank only if no block follows it, even after comments and empty lines.
    r"(?m)^( {0,80})([\w.-]{1,80}):[ \r]*$(?!(?:\n[ \r]*(?:#.*)?)*\n\1[ -]+[^\s#])",
)
_FILLED_SETTING = r"(?<![\w.-])([\w.-]{1,80})=\S"
_BLANK_IN_A_URL = r"://[\w.-]*:@"


def new_blank_credentials(
    target: Target, old: Object, after: Object, placeholders: Placeholders
) -> list[Path]:
    """Returns the manifest's fields that have a new blank where a credential may belong.

    In a Secret, that is any new key with no value. An unfilled variable counts as a blank.
    """

    def bare(obj: Object) -> Object:
        texts = texts_in(obj).items()
        return replace_at(
            obj, {at: without_filler(placeholders.erased(text)) for at, text in texts}
        )

    manifest, before = bare(target.recorded), bare(old)
    for section, key in target.manifest.dropped_blanks():
        manifest = manifest | {section: as_map(manifest.get(section)) | {key: None}}
    versions = (before, target.findings.record_of(old))
    were_blank = {name for version in versions for _, name in _blank_fields(version)}
    blanks = [
        path
        for path, name in _blank_fields(manifest)
        if name not in were_blank and not _keeps_its_value(path, manifest, old, after)
        if hint_of(name) or not source_of(manifest)  # a moved ConfigMap has plain settings too
    ]
    # Detection ignores empty values. So put a dummy into each blank, and see whether it is found.
    filled = replace_at(manifest, {path: f"copper-{n}-falcon" for n, path in enumerate(blanks)})
    old_settings = {name for _, name in _blank_settings(before)}
    return [
        *(path for path in blanks if path in target.findings.of(filled).fields),
        *(path for path, name in _blank_settings(manifest) if name not in old_settings),
    ]


def _blank_fields(node: Json, path: Path = ()) -> Iterator[tuple[Path, str]]:
    """Yields each blank field's path and name. For `{name: X, value: ""}`, the name is X."""
    if path[-2:-1] == ("env",) and as_map(node).keys() == {"name"}:
        node = {**node, "value": ""}  # the server and kustomize drop a variable's empty value
    for step, child in children(node):
        yield from _blank_fields(child, (*path, step))
        is_blank = child is None or (isinstance(child, str) and not child.strip())
        if is_blank and isinstance(step, str) and not node.get("valueFrom"):
            yield (*path, step), str(node.get("name") if step == "value" else step)


def _blank_settings(obj: Object) -> Iterator[tuple[Path, str]]:
    """Yields the field and the name of each credential that has no value inside a text."""
    for path, text in ((path, str(value)) for path, value in scalars(obj)):
        names = {e.groups()[-1] for pattern in _BLANK_SETTINGS for e in re.finditer(pattern, text)}
        names.difference_update(re.findall(_FILLED_SETTING, text))  # a script may set it later
        yield from ((path, name) for name in names if hint_of(name) >= Hint.LIKELY)
        yield from ((path, user) for user in re.findall(_BLANK_IN_A_URL, text))


def _keeps_its_value(path: Path, manifest: Object, old: Object, after: Object) -> bool:
    """Whether the apply leaves a live value in the field, as it does if that is create-only."""
    stored = ("data", *path[1:]) if path[0] == "stringData" else path
    was, will_be = (
        get_at(version, at) if (at := same_field(stored, manifest, version)) else None
        for version in (old, after)
    )
    return bool(was) and was == will_be
