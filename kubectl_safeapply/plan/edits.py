"""Puts an apply's changes to an object's credentials into the form that `emptied` compares."""

import re
from collections.abc import Callable
from typing import NamedTuple

from kubectl_safeapply.kube.encodings import text_of_base64
from kubectl_safeapply.kube.moved import is_moved_config_map
from kubectl_safeapply.kube.objects import holds_values, is_secret
from kubectl_safeapply.kube.paths import Object, Path, as_map, get_at, replace_at, scalars
from kubectl_safeapply.plan.input_pods import VARIABLE, InputPods
from kubectl_safeapply.plan.targets import Target
from kubectl_safeapply.secrecy.detect.findings import Findings
from kubectl_safeapply.secrecy.detect.moved_keys import findings_as_config_map
from kubectl_safeapply.secrecy.rules.hits import Fields, Sensitive, Span


@holds_values
class Edit(NamedTuple):
    """The arguments of `find_losses`. Of a Secret it has only the changed keys, decoded."""

    credentials: dict[Path, list[Span]]
    old: Object
    after: Object
    manifest: Object
    is_blank: Callable[[Path], bool]


def edit_of(target: Target, old: Findings, after: Object) -> Edit:
    if is_secret(after):
        return _edit_of_a_secret(old, after)
    credentials = _changed_credentials(old, old.obj, old.exposed(), after)
    return Edit(credentials, old.obj, after, target.body, target.manifest.is_blank)


def _edit_of_a_secret(secret: Findings, after: Object) -> Edit:
    before, now = (as_map(version.get("data")) for version in (secret.obj, after))
    changed = [key for key, value in before.items() if value != now.get(key)]
    old, new = (
        {"data": {key: text_of_base64(str(data[key] or "")) for key in changed if key in data}}
        for data in (before, now)
    )
    found: Fields = {("data", key): Sensitive("secret") for key in changed}
    if is_moved_config_map(secret.obj):  # protect only its credentials, not its other settings
        credentials = findings_as_config_map(secret).exposed()
        found = {path: each for path, each in found.items() if path in credentials}
    else:
        # A value that is just a variable counts as empty, even if a container has that variable.
        # The container most likely gets it from this very value.
        for data in (old["data"], new["data"]):
            data |= {key: "" for key, text in data.items() if VARIABLE.fullmatch(text.strip())}
    return Edit(_changed_credentials(secret, old, found, new), old, new, new, lambda _path: False)


def _changed_credentials(
    findings: Findings, old: Object, found: Fields, after: Object
) -> dict[Path, list[Span]]:
    """Maps each sensitive field in `found` that `after` changes to its credentials' spans."""
    return {
        # A field that is sensitive as a whole may be a URL or a file, with a password in it.
        path: sorted({*each.spans_in(str(value)), *findings.guesses_in(str(value))})
        for path, each in found.items()
        if path[0] != "status" and each.detector != "stored-manifest"
        if (value := get_at(old, path)) != get_at(after, path) and str(value).strip()
    }


def without_unknown_variables(edit: Edit, pods: InputPods) -> Edit | None:
    """Removes each new variable that no container gets. Returns None if there is no such variable.

    No program could fill it in, so it is probably left over from a template that was not rendered.
    """
    new = _variables_in(edit.manifest) - _variables_in(edit.old)
    if not (unknown := new and new - pods.variables):
        return None

    def unless_unknown(variable: re.Match[str]) -> str:
        return "" if (variable[1] or variable[2]) in unknown else variable[0]

    after, manifest = (
        replace_at(obj, {at: VARIABLE.sub(unless_unknown, text) for at, text in _texts(obj)})
        for obj in (edit.after, edit.manifest)
    )
    return edit._replace(after=after, manifest=manifest)


def _variables_in(obj: Object) -> set[str]:
    return {each[1] or each[2] for _, text in _texts(obj) for each in VARIABLE.finditer(text)}


def _texts(obj: Object) -> list[tuple[Path, str]]:
    return [(at, value) for at, value in scalars(obj) if isinstance(value, str) and "$" in value]
