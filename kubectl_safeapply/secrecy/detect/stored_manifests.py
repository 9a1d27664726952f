"""The copies of a manifest that kubectl and other tools keep in annotations."""

import re

from kubectl_safeapply.kube.annotations import RECORD
from kubectl_safeapply.kube.paths import Json, Object
from kubectl_safeapply.secrecy.record.format import parse_json_object
from kubectl_safeapply.secrecy.rules.guesser import BUILT_IN
from kubectl_safeapply.secrecy.rules.packed import CannotUnpackError, unpacked

_LAST_APPLIED = (
    RECORD,
    "banzaicloud.com/last-applied",
    "kapp.k14s.io/original",
    "kubecfg.ksonnet.io/last-applied-configuration",
    "qbec.io/last-applied",
)
# Lists of changes in YAML, with the old and new values.
_KAPP_DIFFS = ("kapp.k14s.io/original-diff", "kapp.k14s.io/original-diff-full")


def stored_manifest(text: Json) -> Object | None:
    """Parses an annotation as a JSON object, plain or in base64, gzip or zip. None if it isn't."""
    if not isinstance(text, str) or len(text) < 2:
        return None
    if text.startswith(("eyJ", "ew", "H4sI", "UEsDB")):
        try:
            text = unpacked(text) or ""
        except CannotUnpackError:
            return None  # the `encoded` rule hides such a text
    return parse_json_object(text) if text.lstrip().startswith("{") else None


def with_type(copy: Object, host: Object) -> Object:
    """Fills in a stored manifest's missing apiVersion and kind from the annotated object `host`."""
    kind = copy.get("kind")
    has_data = kind != "ConfigMap" and copy.keys() & {"data", "stringData"}
    # On a Secret, a manifest with data counts as a Secret even if its kind is wrong.
    if not kind or (has_data and host.get("kind") == "Secret"):
        kind = host.get("kind")
    return {"apiVersion": host.get("apiVersion")} | copy | {"kind": kind}


def may_hold_values(name: str, text: str, host: Object, *, is_named: bool) -> bool:
    """Whether an annotation that can't be parsed may be a tool's saved copy of sensitive values.

    `is_named` says that the user has marked fields of `host`, the annotated object, as sensitive.
    """
    is_secret = host.get("kind") == "Secret"
    if name in _KAPP_DIFFS:
        return bool(re.search(r"\b(data|stringData)\b" if is_secret else r"\benv\b", text))
    is_suspect = is_secret or is_named or "Secret" in text or "env" in text
    return name in _LAST_APPLIED and (is_suspect or BUILT_IN.in_text(text) is not None)
