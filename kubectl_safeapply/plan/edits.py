"""An *edit* is one object before and after an apply, with the credentials that change."""

import re
from collections.abc import Callable
from typing import NamedTuple

from kubectl_safeapply.kube.encodings import text_of_base64
from kubectl_safeapply.kube.moved import is_moved_config_map
from kubectl_safeapply.kube.objects import holds_values, is_secret
from kubectl_safeapply.kube.paths import Json, Object, Path, as_map, get_at
from kubectl_safeapply.plan.targets import Target
from kubectl_safeapply.secrecy.detect.findings import Findings
from kubectl_safeapply.secrecy.detect.moved_keys import findings_as_config_map
from kubectl_safeapply.secrecy.rules.hits import Fields, Sensitive, Span
from kubectl_safeapply.secrecy.rules.names import hint_of


@holds_values
class Edit(NamedTuple):
    """The arguments of `find_losses`. For a Secret, each version is its changed keys, decoded."""

    credentials: dict[Path, list[Span]]
    old: Object
    after: Object
    manifest: Object
    is_blank: Callable[[Path], bool]

    def values_at(self, path: Path) -> list[str]:
        """Returns the credentials inside an old field, or else its whole value."""
        text = str(get_at(self.old, path))
        parts = [
            text[start:end] for start, end in self.credentials[path] if end - start < len(text)
        ]
        return parts or ([] if _is_a_setting(str(path[-1]), text) else [text])


def edit_of(target: Target, old: Findings, after: Object) -> Edit:
    if is_secret(after):
        return _edit_of_a_secret(old, after)
    credentials = _changed_credentials(old, old.obj, old.exposed(), after)
    return Edit(credentials, old.obj, after, target.body, target.manifest.is_blank)


def _edit_of_a_secret(secret: Findings, after: Object) -> Edit:
    before, now = (as_map(version.get("data")) for version in (secret.obj, after))
    changed = [key for key, value in before.items() if value != now.get(key)]
    old, new = (
        {key: _decoded(data[key]) for key in changed if key in data} for data in (before, now)
    )
    found: Fields = {
        ("data", key): Sensitive("secret")
        for key in changed
        if not (new.get(key) == "None" and _is_a_setting(key, old[key]))  # as in `SameSite=None`
    }
    if is_moved_config_map(secret.obj):  # protect only its credentials, not its other settings
        credentials = findings_as_config_map(secret).exposed()
        found = {path: each for path, each in found.items() if path in credentials}
    old_view, new_view = {"data": old}, {"data": new}
    spans = _changed_credentials(secret, old_view, found, new_view)
    return Edit(spans, old_view, new_view, new_view, lambda _path: False)


def _decoded(value: Json) -> str:
    """Decodes a `data` value. `None` and `null` are valid base64, but count as empty."""
    return "" if value in (None, "None", "null") else text_of_base64(str(value))


def _is_a_setting(key: str, value: str) -> bool:
    """Whether a value is a short word or number, under a name that suggests no credential."""
    may_be_a_credential = hint_of(key) or key == "value"  # as in `{name: PIN, value: "1234"}`
    return not may_be_a_credential and bool(re.fullmatch(r"[A-Za-z]{1,7}|\d{1,5}", value))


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
