"""The *record*: the manifest in an object's last-applied annotation, whoever wrote it.

A *stripped* record has PLACEHOLDER in place of each sensitive value, and MARKER in place of its
creationTimestamp. It may also have an *envelope*, which holds the removed values encrypted.
"""

import json
import math
from collections.abc import Collection
from functools import lru_cache

from kubectl_safeapply.kube.annotations import RECORD
from kubectl_safeapply.kube.encodings import encode_base64, go_json
from kubectl_safeapply.kube.objects import (
    ObjectRef,
    annotations,
    metadata,
    with_annotation,
    with_metadata,
)
from kubectl_safeapply.kube.paths import (
    MAX_DEPTH,
    Json,
    Object,
    Path,
    is_too_deep,
    replace_at,
    scalars,
    without,
    without_path,
)

PLACEHOLDER = "<redacted>"
BEFORE, AFTER = f"{PLACEHOLDER} (before)", f"{PLACEHOLDER} (after)"  # in a diff
PLACEHOLDERS = (PLACEHOLDER, BEFORE, AFTER)
ENCODED_PLACEHOLDERS = list(map(encode_base64, PLACEHOLDERS))
# This is not a valid timestamp, so kubectl refuses to apply the record over the real values.
MARKER = "values removed by kubectl-safeapply; this record cannot be applied"
MARKER_PATH = ("metadata", "creationTimestamp")
# The envelope and the list of guessed fields. These annotations exist only inside a record.
SEALED = "kubectl-safeapply/sealed"
GUESSED = "kubectl-safeapply/guessed"
ANNOTATION_LIMIT = 262_144
_ESCAPED_PLACEHOLDER = go_json(PLACEHOLDER)


def as_recorded(manifest: Object) -> Object:
    """Returns a manifest as kubectl would record it, with its sensitive values still in it."""
    kept = without(annotations(manifest), [RECORD])
    filled = {name: "" if value is None else value for name, value in kept.items()}
    return with_metadata(manifest, annotations=filled)


def strip(recorded: Object, sensitive: Collection[Path]) -> Object:
    if not sensitive:
        return recorded
    redacted = replace_at(recorded, dict.fromkeys(sensitive, PLACEHOLDER))
    return with_metadata(redacted, creationTimestamp=MARKER)


def redacted_paths(record: Object) -> list[Path]:
    return [path for path, value in scalars(record) if value == PLACEHOLDER]


def is_stripped(record: Object) -> bool:
    return metadata(record).get("creationTimestamp") == MARKER


def envelope_of(record: Object | None) -> Json:
    return annotations(record or {}).get(SEALED)


def with_envelope(record: Object, envelope: str) -> Object:
    return with_annotation(record, SEALED, envelope)


def without_envelope(record: Object) -> Object:
    return without_path(record, ("metadata", "annotations", SEALED))


def without_own_entries(record: Object) -> Object:
    """Returns the record without the SEALED and GUESSED annotations that the plugin adds."""
    return without_path(without_envelope(record), ("metadata", "annotations", GUESSED))


def encode_record(record: Object) -> str:
    text = go_json(record) + "\n"
    return text.replace(_ESCAPED_PLACEHOLDER, f'"{PLACEHOLDER}"') if is_stripped(record) else text


def record_text(obj: Object) -> str | None:
    text = annotations(obj).get(RECORD)
    return text if isinstance(text, str) and text else None


def read_record(obj: Object) -> Object | None:
    """Returns an object's record, or None if the annotation is missing or not a JSON object."""
    text = record_text(obj)
    return _parse_record(text) if text else None


# Cached, because planning one object reads its record several times.
@lru_cache(maxsize=32)
def _parse_record(text: str) -> Object | None:
    return parse_json_object(text)


def parse_json_object(text: str | bytes) -> Object | None:
    try:
        document = json.loads(text, parse_float=_finite, parse_constant=_finite)
        # Reject a lone surrogate such as `\ud800`: it parses, but can't be encoded as UTF-8 later.
        if isinstance(text, bytes) or not text.isascii() or "\\ud" in text or "\\uD" in text:
            go_json(document).encode()
    except (ValueError, RecursionError):
        return None
    # Anyone who can annotate an object could nest its record deeply enough to overflow the stack.
    is_deep = len(text) > 2 * MAX_DEPTH and is_too_deep(document)
    return document if isinstance(document, dict) and not is_deep else None


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError
    return number


def same_record(left: Object | None, right: Object | None) -> bool:
    """Whether two records are equal, treating empty `annotations` or GUESSED as absent."""
    if left is None or right is None:
        return left is right
    first, second = (
        as_recorded(with_annotation(each, GUESSED, annotations(each).get(GUESSED) or None))
        for each in (left, right)
    )
    return first == second and go_json(first) == go_json(second)  # `==` alone takes True for 1


def is_own_record(record: Object, obj: Object) -> bool:
    """Whether the record is this object's, and not copied from another by a controller."""
    recorded, actual = ObjectRef.of(record), ObjectRef.of(obj)
    return (recorded.kind, recorded.name) == (actual.kind, actual.name) and (
        recorded.namespace in ("", actual.namespace) or not actual.namespace
    )


def fits(other_annotations: Object, text: str) -> bool:
    """Whether the record `text` and the other annotations stay within the server's size limit."""
    return annotations_fit(other_annotations | {RECORD: text})


def annotations_fit(every: Object) -> bool:
    size = sum(len(f"{name}{value}".encode()) for name, value in every.items())
    return size <= ANNOTATION_LIMIT
